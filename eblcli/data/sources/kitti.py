"""KITTI: a text file for each image. A line has the class, three other values, two corners, and values in 3D."""

from collections.abc import Iterator
from pathlib import Path

from ..formats.text import names_in
from ..pictures.collection import Box
from ..selection import Selection
from .entries import Entry


def entries(file: Path, _: Selection) -> Iterator[Entry]:
    boxes = []
    for line in names_in(file):
        label, *values = line.split()
        left, top, right, bottom = map(float, values[3:7])
        is_ignored = label.lower() == "dontcare"
        boxes.append(Box(label, left, top, right - left, bottom - top, difficult=is_ignored, is_crowd=is_ignored))
    yield Entry([], boxes)
