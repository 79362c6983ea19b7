"""Label Studio's JSON and JSON-MIN: a list of tasks, with regions in percent of the image."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from eblcli.errors import InputError

from ..names import suffix_of
from ..pictures.collection import Box
from ..pictures.images import SUFFIXES
from ..selection import Selection
from . import masks
from .coco import read_json
from .entries import UNNAMED_CLASS, Entry, size_from, without_keypoints

Record = dict[str, Any]
UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}(-|__)(?=[^/]*$)")


def entries(file: Path, _: Selection) -> Iterator[Entry]:
    """Tasks that nobody has labelled yet are left out. Of several annotations, the last counts."""
    content = read_json(file)
    for task in content if isinstance(content, list) else [content]:
        if "data" not in task:
            values = [value for field in task.values() if isinstance(field, list) for value in field]
            regions = [value for value in values if isinstance(value, dict)]
            choice = task.get("choice")
            labels = [choice] if isinstance(choice, str) else list(choice["choices"]) if choice else []
            if regions or labels or task.get("annotation_id"):
                yield _entry(file, task, regions, labels)
        elif done := [
            a for a in task.get("annotations") or task.get("completions") or () if not a.get("was_cancelled")
        ]:
            # A shape and its labels may be two results with one id.
            by_id: dict[object, Record] = {}
            for number, result in enumerate(done[-1]["result"]):
                by_id.setdefault(result.get("id", number), {}).update(result | result.get("value", {}))
            labels = [label for result in by_id.values() for label in result.get("choices", ())]
            yield _entry(file, task["data"], list(by_id.values()), labels)


def _entry(file: Path, data: Record, regions: list[Record], labels: list[str]) -> Entry:
    addresses = [
        unquote(value.rpartition("?d=")[2].partition("?")[0]) for value in data.values() if isinstance(value, str)
    ]
    image = next((address for address in addresses if suffix_of(address) in SUFFIXES), None)
    if image is None:
        raise InputError(f"{file}: a task of Label Studio names no image file.")
    if any("rle" in region for region in regions):
        raise masks.refusal(file, f"the brush strokes on {image}", "Draw rectangles or polygons.")
    shapes = [region for region in regions if "x" in region or "points" in region]
    size = size_from(shapes[0]["original_width"], shapes[0]["original_height"]) if shapes else None
    boxes = [box for shape in shapes for box in _boxes(shape)]
    return Entry([image, UPLOAD_PREFIX.sub("", f"/{image}")[1:]], without_keypoints(boxes), size, labels)


def _boxes(shape: Record) -> list[Box]:
    """A box for each label of the shape."""
    across, down = shape["original_width"] / 100, shape["original_height"] / 100
    degrees = float(shape.get("rotation") or 0)
    if "points" in shape:
        box = Box.around("", ((x * across, y * down) for x, y in shape["points"]))
    elif "radiusX" in shape:
        radii = shape["radiusX"] * across, shape["radiusY"] * down
        box = Box.of_ellipse("", shape["x"] * across, shape["y"] * down, radii, degrees)
    else:  # turned about its top left corner. A keypoint has a width, but no height
        left, top = shape["x"] * across, shape["y"] * down
        width, height = (shape["width"] * across, shape["height"] * down) if "height" in shape else (0, 0)
        cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        corners = [(x, y) for x in (0, width) for y in (0, height)]
        box = Box.around("", ((left + x * cosine - y * sine, top + x * sine + y * cosine) for x, y in corners))
    lists = [labels for key, labels in shape.items() if key.endswith("labels")]
    labels = ([label for labels in lists for label in labels] or [""]) if lists else [UNNAMED_CLASS]
    return [box._replace(label=str(label)) for label in labels]
