"""COCO: one JSON file for each split."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from eblcli.errors import InputError

from ..pictures.collection import Box, Collection, Picture, RunLengths
from ..selection import Skips
from .finder import Finder

YES = (1, "1", "true", "True")


def is_coco(file: Path) -> bool:
    content = file.read_bytes()
    return all(key in content for key in (b'"images"', b'"annotations"', b'"categories"'))


def read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from None


def id_text(id: Any) -> str:
    """An id in the form in which ids are compared, since exports write 7, 7.0 and "7" for the same one."""
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)


def read_coco(
    files: dict[str, Path], finder: Finder | None, skips: Skips, by_id: bool = False, with_outlines: bool = False
) -> Collection:
    """Reads `files`, which are given by split. Without a finder, the images need not exist, and nothing is cropped.

    Categories of one name are one class. With `by_id` they stay apart, and each has its id in its name.
    """
    collection = Collection([])
    for split, file in files.items():
        try:
            coco = read_json(file)
            names = class_names(coco["categories"], file, by_id)
            collection.classes = list(dict.fromkeys([*collection.classes, *names.values()]))
            collection.category_ids |= {names[id_text(kind["id"])]: kind["id"] for kind in coco["categories"]}
            pictures = _pictures(coco["images"], split, file)
            _add_boxes(pictures, coco["annotations"], names, file, skips, bool(finder), with_outlines)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            problem = f"a record lacks the key {error}" if isinstance(error, KeyError) else "a record has another form"
            raise InputError(f"{file} is not a COCO file of images, annotations and categories: {problem}.") from None
        for picture in pictures.values():
            if not finder:
                collection.pictures.append(picture)
            elif not picture.path:
                skips.add(f"{file}: image {picture.id} has no file_name.")
            elif path := finder.find(picture.path, file):
                picture.path = path
                collection.pictures.append(picture)
            else:
                skips.add(f"{file}: cannot find the image '{picture.path}'. Say where the images are with `images`.")
    return collection


def class_names(categories: list[Any], file: Path, by_id: bool) -> dict[str, str]:
    """The name for each category's id. With `by_id`, a name that several have also states the id."""
    names: dict[str, str] = {}
    for category in categories:
        id, name = id_text(category["id"]), category["name"]
        if name in (None, ""):
            raise InputError(f"{file}: a category has no name. Give one to category {id}.")
        if names.setdefault(id, str(name)) != str(name):
            raise InputError(f"{file}: the categories '{names[id]}' and '{name}' have the same id, {id}.")
    counts = Counter(names.values())
    return {id: with_id(name, id) if by_id and counts[name] > 1 else name for id, name in names.items()}


def with_id(name: str, id: str) -> str:
    return f"{name} (id {id})"


def _pictures(images: list[Any], split: str, file: Path) -> dict[str, Picture]:
    """A picture without boxes for each image's id. Its path is the `file_name` as written."""
    pictures: dict[str, Picture] = {}
    for image in images:
        width, height = _number(image.get("width")), _number(image.get("height"))
        size = (int(width), int(height)) if width >= 1 and height >= 1 else None
        picture = Picture(str(image.get("file_name") or ""), split, None, [], size, image["id"])
        picture.frame = int(image["ebl_frame"]) if "ebl_frame" in image else None
        picture.has_all_boxes = image.get("ebl_has_all_boxes") is not False
        if (first := pictures.setdefault(id_text(image["id"]), picture)) != picture:
            raise InputError(f"{file}: the images '{first.path}' and '{picture.path}' have the same id, {first.id}.")
    return pictures


def _add_boxes(
    pictures: dict[str, Picture],
    annotations: list[Any],
    names: dict[str, str],
    file: Path,
    skips: Skips,
    is_for_cropping: bool,
    with_outlines: bool,
) -> None:
    """Gives each picture its boxes, and marks those that lose one."""
    records = [annotation if isinstance(annotation, dict) else {} for annotation in annotations]
    for key in ("image_id", "category_id"):
        if records and not any(key in record for record in records):  # such as COCO's captions
            raise KeyError(key)
    boxes = [_box(record, names.get(id_text(record.get("category_id")), "")) for record in records]
    boxes = list(map(_outlined, boxes, records)) if with_outlines else boxes
    is_in_pixels = not all(box.defect() for box in boxes)
    for number, (record, box) in enumerate(zip(records, boxes, strict=True), 1):
        place = f"{file}: annotation {record.get('id', f'number {number}')}"
        picture = pictures.get(id_text(record.get("image_id")))
        if not picture or not box.label:
            ids = f"the image {record.get('image_id')} and the category {record.get('category_id')}"
            skips.add(f"{place} has {ids}, and one of them is not listed.")
        elif defect := box.defect():
            is_scored = math.isfinite(sum(box[1:5])) and (is_in_pixels or min(box.width, box.height) <= 0)
            if is_scored:
                picture.flawed_boxes += (box,)
            if is_for_cropping or not is_scored:
                skips.add(f"{place}: the box {json.dumps(record.get('bbox'))} {defect}.")
        else:
            assert picture.boxes is not None
            picture.boxes.append(box)
            continue
        if picture:
            picture.has_all_boxes = False


def _box(annotation: dict[str, Any], label: str) -> Box:
    """The annotation's box, with NaN for numbers that cannot be read."""
    bbox, attributes = annotation.get("bbox"), annotation.get("attributes")
    x, y, width, height = map(_number, bbox if isinstance(bbox, list) and len(bbox) == 4 else [None] * 4)
    is_difficult, area = annotation.get("iscrowd") in YES, _number(annotation.get("area"))
    is_crowd = is_difficult and not annotation.get("ebl_is_single")
    box = Box(label, x, y, width, height, is_difficult, is_crowd=is_crowd, area=area if math.isfinite(area) else None)
    rotation = attributes.get("rotation") if isinstance(attributes, dict) else None  # CVAT's, in degrees
    return box.turned(_number(rotation)) if rotation and not box.defect() else box


def _outlined(box: Box, annotation: dict[str, Any]) -> Box:
    found = annotation.get("segmentation") or ()
    if isinstance(found, dict):
        counts = found["counts"] if isinstance(found["counts"], str) else tuple(map(int, found["counts"]))
        return box._replace(outline=RunLengths(int(found["size"][0]), int(found["size"][1]), counts))
    polygons = tuple(
        tuple(map(_number, each)) for each in (found if not found or isinstance(found[0], list) else [found])
    )
    if any(len(each) % 2 or not math.isfinite(sum(each)) for each in polygons):
        return box._replace(x=math.nan)
    corners = [pair for each in polygons for pair in zip(each[::2], each[1::2], strict=True)]
    return Box.around(box.label, corners)._replace(outline=tuple(filter(None, polygons))) if corners else box


def _number(value: Any) -> float:
    """A finite number, or else NaN."""
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    return math.nan


def as_coco(pictures: Iterable[Picture], classes: list[str]) -> dict[str, Any]:
    """Each picture's path becomes its `file_name`. Keys that begin with `ebl_` hold what COCO has no word for."""
    ids = {name: number for number, name in enumerate(classes, 1)}
    images, annotations = [], list[dict[str, Any]]()
    for number, picture in enumerate(pictures, 1):
        image: dict[str, Any] = {"id": number, "file_name": picture.path}
        image |= zip(("width", "height"), picture.size or (), strict=False)
        if picture.frame is not None:
            image["ebl_frame"] = picture.frame
        if not picture.has_all_boxes:
            image["ebl_has_all_boxes"] = False
        images.append(image)
        empty = [box for box in picture.flawed_boxes if box.label in ids and min(box.width, box.height) <= 0]
        for box in (*(picture.boxes or ()), *empty):
            record = {"id": len(annotations) + 1, "image_id": number, "category_id": ids[box.label]}
            area = box.width * box.height if box.area is None else box.area
            annotations.append(record | {"bbox": box[1:5], "area": area, "iscrowd": int(box.difficult)})
            if box.difficult and not box.is_crowd:
                annotations[-1]["ebl_is_single"] = True
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}
