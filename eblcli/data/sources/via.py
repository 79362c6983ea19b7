"""The VGG Image Annotator (VIA): its project file, and its exports as JSON and as CSV."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eblcli.errors import InputError

from ..formats.sheet import Sheet
from ..pictures.collection import Box
from ..selection import Selection
from .coco import read_json
from .entries import UNNAMED_CLASS, Entry, without_keypoints

Record = dict[str, Any]
CLASS_ATTRIBUTES = ("label", "class", "category", "type", "kind", "name")


def entries(file: Path, choice: Selection) -> Iterator[Entry]:
    images = _from_json(file) if file.suffix.lower() == ".json" else _from_csv(file)
    regions = [region for image in images for region in image["regions"]]
    owners = [region["region_attributes"] for region in regions] or [image["file_attributes"] for image in images]
    key = _class_attribute(owners, file, choice)
    for image in images:
        boxes = []
        for region in image["regions"]:
            labels = _values(region["region_attributes"].get(key)) if key else [UNNAMED_CLASS]
            boxes += [_box(label, region["shape_attributes"]) for label in labels or [""]]
        labels = [] if regions else _values(image["file_attributes"].get(key))
        yield Entry([image["filename"]], without_keypoints(boxes), labels=labels)


def _from_json(file: Path) -> list[Record]:
    content = read_json(file)
    images = []
    for image in content.get("_via_img_metadata", content).values():
        regions = image["regions"].values() if isinstance(image["regions"], dict) else image["regions"]  # version 1
        regions = [{"region_attributes": {}} | region for region in regions if region]
        images.append({"file_attributes": {}} | image | {"regions": regions})
    return images


def _from_csv(file: Path) -> list[Record]:
    sheet, images = Sheet(file), dict[str, Record]()
    name = sheet.find("filename", "#filename") or 0
    columns = [sheet.require(key) for key in ("file_attributes", "region_shape_attributes", "region_attributes")]
    for line, cells in sheet.rows():
        try:
            about_file, shape, about_region = (json.loads(cells[column] or "{}") for column in columns)
        except (ValueError, RecursionError):
            raise InputError(f"{file}, line {line}: expected VIA's attributes, as JSON in braces.") from None
        image = images.setdefault(cells[name], {"filename": cells[name], "file_attributes": about_file, "regions": []})
        if shape:
            image["regions"].append({"shape_attributes": shape, "region_attributes": about_region})
    return list(images.values())


def _class_attribute(owners: list[Record], file: Path, choice: Selection) -> str | None:
    """Users name their own attributes. None if they filled in none."""
    keys = list(dict.fromkeys(key for attributes in owners for key, value in attributes.items() if _values(value)))
    chosen = [key for key in keys if key in (choice.target or ())]
    chosen = chosen or [key for key in keys if key.lower() in CLASS_ATTRIBUTES] or keys
    if len(chosen) > 1:
        raise InputError(
            f"{file}: cannot tell which of VIA's attributes is the class: {', '.join(keys[:20])}. Name it in `target`."
        )
    return next(iter(chosen), None)


def _values(attribute: Any) -> list[str]:
    """Check boxes give a table of what is ticked, and other attributes give text."""
    if isinstance(attribute, dict):
        return [name for name, is_ticked in attribute.items() if is_ticked]
    text = "" if attribute is None else str(attribute).strip()
    return [text] if text else []


def _box(label: str, shape: Record) -> Box:
    if shape["name"] == "rect":
        x, y, width, height = (float(shape[key]) for key in ("x", "y", "width", "height"))
        return Box(label, x, y, width, height)
    if "all_points_x" in shape:
        return Box.around(label, zip(shape["all_points_x"], shape["all_points_y"], strict=True))
    radius = float(shape.get("r", 0))  # a point has none
    radii = (float(shape["rx"]), float(shape["ry"])) if "rx" in shape else (radius, radius)
    return Box.of_ellipse(label, float(shape["cx"]), float(shape["cy"]), radii, math.degrees(shape.get("theta", 0)))
