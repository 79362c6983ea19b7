"""COCO: one JSON file for each split."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from eblcli.errors import InputError

from ..pictures import Box, Collection, Picture
from ..selection import Skips
from .finder import Finder


def is_coco(file: Path) -> bool:
    content = file.read_bytes()
    return all(key in content for key in (b'"images"', b'"annotations"', b'"categories"'))


def read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from None


def read_coco(files: dict[str, Path], finder: Finder | None, skips: Skips) -> Collection:
    """`files` by split. Without a finder, the images need not exist."""
    collection = Collection([])
    for split, file in files.items():
        try:
            _add(collection, read_json(file), split, file, finder, skips)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            problem = f"a record lacks the key {error}" if isinstance(error, KeyError) else "a record has another form"
            raise InputError(f"{file} is not a COCO file of images, annotations and categories: {problem}.") from None
    return collection


def _add(collection: Collection, coco: Any, split: str, file: Path, finder: Finder | None, skips: Skips) -> None:
    if any(category["name"] in (None, "") for category in coco["categories"]):
        raise InputError(f"{file}: a category has no name. Give it one.")
    # Ids are compared as text, since exports write 7 in one place and "7" in another.
    names = {str(category["id"]): str(category["name"]) for category in coco["categories"]}
    collection.category_ids |= {str(category["name"]): category["id"] for category in coco["categories"]}
    collection.classes = list(dict.fromkeys([*collection.classes, *names.values()]))

    boxes: dict[str, list[Box]] = {str(image["id"]): [] for image in coco["images"]}
    if len(boxes) < len(coco["images"]) or len(names) < len(coco["categories"]):
        raise InputError(f"{file}: two images or two categories have the same id.")
    for annotation in coco["annotations"]:
        place = f"{file}: annotation {annotation.get('id')}"
        image, category = str(annotation["image_id"]), str(annotation["category_id"])
        x, y, width, height = map(float, annotation.get("bbox") or [math.nan] * 4)
        box = Box(names.get(category, ""), x, y, width, height, annotation.get("iscrowd") in (1, "1"))
        if image not in boxes or category not in names:
            skips.add(f"{place} has the image {image} and the category {category}, and one of them is not listed.")
        elif flaw := box.flaw():
            skips.add(f"{place}: the box {annotation.get('bbox')} {flaw}.")
        else:
            boxes[image].append(box)

    for image in coco["images"]:
        size = (int(image["width"]), int(image["height"])) if image.get("width") and image.get("height") else None
        if path := finder.find(image["file_name"], file) if finder else image["file_name"]:
            collection.pictures.append(Picture(path, split, None, boxes[str(image["id"])], size, image["id"]))
        else:
            skips.add(f"{file}: cannot find the image '{image['file_name']}'. Say where the images are with `images`.")


def as_coco(pictures: Iterable[Picture], classes: list[str]) -> dict[str, Any]:
    """Each picture's path becomes its `file_name`."""
    ids = {name: number for number, name in enumerate(classes, 1)}
    images, annotations = [], list[dict[str, Any]]()
    for number, picture in enumerate(pictures, 1):
        size = dict(zip(("width", "height"), picture.size or (), strict=False))
        images.append({"id": number, "file_name": picture.path, **size})
        for box in picture.boxes or ():
            record = {"id": len(annotations) + 1, "image_id": number, "category_id": ids[box.label]}
            annotations.append(
                record | {"bbox": box[1:5], "area": box.width * box.height, "iscrowd": int(box.difficult)}
            )
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}
