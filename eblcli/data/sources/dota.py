"""DOTA: a text file for each image. A line has four corners, the class, and whether the object is difficult."""

from collections.abc import Iterator
from pathlib import Path

from ..formats.text import names_in
from ..pictures.collection import Box
from ..selection import Selection
from .entries import Entry


def entries(file: Path, _: Selection) -> Iterator[Entry]:
    boxes = []
    for line in names_in(file):
        if not line.startswith(("imagesource:", "gsd:")):
            fields = line.split()
            values = list(map(float, fields[:8]))
            box = Box.around(fields[8], zip(values[::2], values[1::2], strict=True))
            boxes.append(box._replace(difficult=fields[9:] not in ([], ["0"])))
    yield Entry([], boxes)
