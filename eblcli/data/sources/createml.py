"""Apple's Create ML: a JSON list of images, whose boxes are given by their centres."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..pictures.collection import Box
from ..selection import Selection
from .coco import read_json
from .entries import Entry


def entries(file: Path, _: Selection) -> Iterator[Entry]:
    for image in read_json(file):
        name = image.get("imagefilename") or image.get("imageFilename") or image["image"]
        objects = image["annotation"] if "annotation" in image else image["annotations"]
        yield Entry([str(name)], list(map(_box, objects)))


def _box(record: dict[str, Any]) -> Box:
    x, y, width, height = (float(record["coordinates"][key]) for key in ("x", "y", "width", "height"))
    return Box(str(record["label"] or ""), x - width / 2, y - height / 2, width, height)
