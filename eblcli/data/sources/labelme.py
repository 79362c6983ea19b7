"""The labelme program and its offspring, such as AnyLabeling: a JSON file of shapes for each image."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..pictures.collection import Box
from ..selection import Selection
from .coco import read_json
from .entries import Entry, size_from, without_keypoints

CIRCLE_CORNERS = 64


def entries(file: Path, choice: Selection) -> Iterator[Entry]:
    record = read_json(file)
    if isinstance(record, dict) and "shapes" in record:
        boxes = without_keypoints(list(map(_outlined if choice.task == "masks" else _box, record["shapes"])))
        size = size_from(record.get("imageWidth"), record.get("imageHeight"))
        flags = [name for name, is_set in (record.get("flags") or {}).items() if is_set]
        yield Entry([str(record.get("imagePath") or "")], boxes, size, flags)


def _box(shape: dict[str, Any]) -> Box:
    label, points = str(shape["label"] or "").strip(), shape["points"]
    if shape.get("shape_type") == "circle":  # its centre, and a point on its rim
        radius = math.dist(*points)
        box = Box.of_ellipse(label, points[0][0], points[0][1], (radius, radius))
    else:
        box = Box.around(label, points)
    is_ignored = label == "__ignore__"
    return box._replace(difficult=is_ignored or shape.get("difficult") is True, is_crowd=is_ignored)


def _outlined(shape: dict[str, Any]) -> Box:
    """A line, or a painted bitmap, has no outline, so its box is ignored."""
    box, kind = _box(shape), shape.get("shape_type") or "polygon"
    if box.is_crowd or box.defect() or kind not in ("polygon", "rectangle", "circle"):
        return box
    points, (x, y, width, height) = shape["points"], box[1:5]
    if kind == "circle":
        angles = (math.tau * step / CIRCLE_CORNERS for step in range(CIRCLE_CORNERS))
        points = [(x + width * (1 + math.cos(a)) / 2, y + height * (1 + math.sin(a)) / 2) for a in angles]
    elif len(points) == 2:
        points = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
    return box._replace(outline=(tuple(float(value) for point in points for value in point),))
