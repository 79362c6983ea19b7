"""Image files with their labels or boxes, before any is decoded."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

UNSPLIT = "all"  # the one split of a source that names none


class Frame(NamedTuple):
    """One picture of a file that holds several, counted from 0."""

    path: str
    number: int


class RunLengths(NamedTuple):
    """COCO's form of a mask: how many pixels are alternately outside and inside, down each column in turn."""

    rows: int
    columns: int
    counts: str | tuple[int, ...]


Outline = tuple[tuple[float, ...], ...] | RunLengths  # or polygons, each as x, y, x, y and so on


class Box(NamedTuple):
    """In pixels of the upright image. The top left pixel covers 0 to 1."""

    label: str
    x: float
    y: float
    width: float
    height: float
    difficult: bool = False  # a detector is neither asked to find it, nor blamed if it does
    is_crowd: bool = False  # a difficult box round many objects, so that whatever lies inside it may be one
    area: float | None = None  # of the object itself, where a COCO file states it
    outline: Outline | None = None  # is read only for masks

    @classmethod
    def around(cls, label: str, points: Iterable[Sequence[float]]) -> "Box":
        """The smallest box that holds these (x, y) points. Without any, it lacks its numbers."""
        corners = [(float(x), float(y)) for x, y in points]
        if not corners or not all(math.isfinite(x + y) for x, y in corners):
            return cls(label, math.nan, math.nan, math.nan, math.nan)
        xs, ys = zip(*corners, strict=True)
        return cls(label, min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))

    @classmethod
    def of_ellipse(cls, label: str, x: float, y: float, radii: tuple[float, float], degrees: float = 0) -> "Box":
        """The smallest box that holds the ellipse with this centre, turned by `degrees`."""
        cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        across, down = math.hypot(radii[0] * cosine, radii[1] * sine), math.hypot(radii[0] * sine, radii[1] * cosine)
        return cls(label, x - across, y - down, 2 * across, 2 * down)

    def turned(self, degrees: float) -> "Box":
        """The upright box round this one, once it is turned about its centre."""
        cosine, sine = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
        width = round(self.width * cosine + self.height * sine, 6)
        height = round(self.width * sine + self.height * cosine, 6)
        x, y = self.x + (self.width - width) / 2, self.y + (self.height - height) / 2
        return self._replace(x=x, y=y, width=width, height=height)

    def defect(self) -> str | None:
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


def without_repeats(boxes: Iterable[Box]) -> list[Box]:
    """A box that is given twice, with the same class, is one object."""
    first: dict[tuple[str, float, float, float, float], Box] = {}
    for box in boxes:
        first.setdefault(box[:5], box)
    return list(first.values())


class Mask(NamedTuple):
    """Where the classes of a picture's pixels are: in a file, in one for each object, or in the objects' outlines."""

    files: tuple[str | Frame, ...] = ()
    objects: tuple[Box, ...] = ()
    digest: int = 0  # of the files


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
    frame: int | None = None  # in a file that holds several pictures
    has_all_boxes: bool = True  # otherwise some were lost, so what lies outside its boxes may be an object
    flawed_boxes: tuple[Box, ...] = ()  # without a size to crop, but still objects to a score, as in pycocotools
    labels: tuple[str, ...] | None = None  # in place of `label`, where a picture may have several classes or none
    mask: Mask | None = None

    @property
    def file(self) -> str | Frame:
        return self.path if self.frame is None else Frame(self.path, self.frame)


@dataclass
class Collection:
    pictures: list[Picture]
    classes: list[str] = field(default_factory=list)  # where the source lists them; otherwise the labels decide
    category_ids: dict[str, int] = field(default_factory=dict)  # of a COCO file
    are_values: bool = False  # the labels are numbers to regress on
    has_settled_splits: bool = False  # the labels state the splits in full, so no other list or name does
    is_inspection: bool = False  # its folders say that all the training pictures are good ones

    @property
    def has_boxes(self) -> bool:
        return any(picture.boxes is not None for picture in self.pictures)

    @property
    def has_class_sets(self) -> bool:
        return any(picture.labels is not None for picture in self.pictures)
