"""Image files with their labels or boxes, before any is decoded."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

UNSPLIT = "all"  # the one split of a source that names none


class Box(NamedTuple):
    """In pixels of the upright image. The top left pixel covers 0 to 1."""

    label: str
    x: float
    y: float
    width: float
    height: float
    difficult: bool = False  # or a crowd: a detector is neither asked to find it, nor blamed if it does

    def flaw(self) -> str | None:
        """What is wrong with it, as far as that shows without the image."""
        if not self.label:
            return "has no class"
        if not math.isfinite(self.x + self.y + self.width + self.height):
            return "lacks a number"
        if min(self.width, self.height) <= 0:
            return "is empty or inverted"
        if max(self.x + self.width, self.y + self.height) < 2:
            return "is in fractions of the image, and must be in pixels"
        return None


@dataclass(slots=True)
class Picture:
    path: str
    split: str = UNSPLIT
    label: str | None = None
    boxes: list[Box] | None = None
    size: tuple[int, int] | None = None  # the width and height to which the boxes refer, where the labels state it
    id: int | str | None = None  # in a COCO file
    question: str | None = None  # to which the label is the answer
    topic: str | None = None


@dataclass
class Collection:
    pictures: list[Picture]
    classes: list[str] = field(default_factory=list)  # where the source lists them; otherwise the labels decide
    category_ids: dict[str, int] = field(default_factory=dict)  # of a COCO file
    are_values: bool = False  # the labels are numbers to regress on

    @property
    def has_boxes(self) -> bool:
        return any(picture.boxes is not None for picture in self.pictures)
