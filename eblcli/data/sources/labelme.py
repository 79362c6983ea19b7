"""The labelme program and its offspring, such as AnyLabeling: a JSON file of shapes for each image."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..pictures.collection import Box
from ..selection import Selection
from .coco import read_json
from .entries import Entry, size_from, without_keypoints


def entries(file: Path, _: Selection) -> Iterator[Entry]:
    record = read_json(file)
    if isinstance(record, dict) and "shapes" in record:
        boxes = without_keypoints(list(map(_box, record["shapes"])))
        size = size_from(record.get("imageWidth"), record.get("imageHeight"))
        flags = [name for name, is_set in (record.get("flags") or {}).items() if is_set]
        yield Entry([str(record.get("imagePath") or "")], boxes, size, flags)


def _box(shape: dict[str, Any]) -> Box:
    label, points = str(shape["label"] or ""), shape["points"]
    if shape.get("shape_type") == "circle":  # its centre, and a point on its rim
        radius = math.dist(*points)
        box = Box.of_ellipse(label, points[0][0], points[0][1], (radius, radius))
    else:
        box = Box.around(label, points)
    is_ignored = label == "__ignore__"
    return box._replace(difficult=is_ignored or shape.get("difficult") is True, is_crowd=is_ignored)
