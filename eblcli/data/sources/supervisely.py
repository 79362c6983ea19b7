"""Supervisely: a JSON file for each image, such as ann/a.jpg.json for img/a.jpg."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..pictures.collection import Box
from ..selection import Selection
from . import masks
from .coco import read_json
from .entries import Entry, size_from, without_keypoints


def entries(file: Path, _: Selection) -> Iterator[Entry]:
    record = read_json(file)
    if isinstance(record, dict) and "objects" in record:  # meta.json has none
        if any("bitmap" in shape for shape in record["objects"]):
            raise masks.refusal(file, "its bitmaps", "Export the project as COCO, which gives them boxes.")
        size = size_from(record["size"]["width"], record["size"]["height"])
        yield Entry([], without_keypoints(list(map(_box, record["objects"]))), size)


def _box(shape: dict[str, Any]) -> Box:
    box = Box.around(str(shape["classTitle"]), shape.get("points", {}).get("exterior", ()))
    if shape.get("geometryType") == "rectangle":  # its corners are the first and the last pixel
        return box._replace(width=box.width + 1, height=box.height + 1)
    return box
