"""What both kinds of detector are asked, and what they answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eblcli.data.arrays.conversion import whole_picture
from eblcli.data.pictures.collection import Picture
from eblcli.data.pictures.images import ImageFile
from eblcli.errors import InputError
from eblcli.model.model import Model
from eblcli.model.net import Detect

from .boxes import Found

SIZE_SLACK = 1.15  # a box may go this far beyond the sizes that are sought


@dataclass(frozen=True)
class Search:
    """What to look for. Sizes are heights of objects in pixels."""

    min_size: float | None = None
    max_size: float | None = None
    scales: int | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.min_size and self.max_size and self.min_size > self.max_size:
            raise InputError("--min-size must not be larger than --max-size.")
        if not all(value is None or value >= 1 for value in (self.min_size, self.max_size, self.scales)):
            raise InputError("Sizes and the number of scales must be 1 or more.")
        if not 0 <= (self.threshold or 0) <= 1:
            raise InputError("The threshold must be from 0 to 1.")


class Grid(NamedTuple):
    """The log-odds of an object at evenly spaced places of the image."""

    first: tuple[float, float]  # x and y of the first place
    step: tuple[float, float]
    margins: np.ndarray


Watcher = Callable[[Grid], None]


class Detector(ABC):
    def __init__(self, model: Model) -> None:
        self.model, self.settings = model, model.net.detect or Detect()
        model.net.input.loader()  # refuses a net that takes no pictures

    @property
    def threshold(self) -> float:
        return 0.5 if self.settings.threshold is None else self.settings.threshold

    def open(self, file: ImageFile | np.ndarray) -> np.ndarray:
        """Returns the whole image, upright, as [map, row, column] with the net's maps."""
        return whole_picture(file, self.model.net.input)

    @abstractmethod
    def detect(self, image: np.ndarray, search: Search, watch: Watcher | None = None) -> Found:
        """Returns boxes round the objects, best first."""

    @abstractmethod
    def coverage(self, size: tuple[int, int], search: Search) -> str:
        """Says how an image of this width and height is searched, and refuses a search that is too large."""

    @abstractmethod
    def pixels(self, size: tuple[int, int], search: Search) -> float:
        """Counts the pixels that the net is run on, in an image of this width and height."""

    @abstractmethod
    def warn_of_unreachable(self, scenes: Sequence[Picture], search: Search, remedy: str) -> None:
        """Counts the boxes that the search cannot find. `remedy` is a format for the `size` or `zoom` that would."""

    def affordable(self, scenes: Sequence[Picture], pixels: float, search: Search) -> list[Picture]:
        """Returns scenes from all over the list, as many as can be searched with so many pixels, and at least one."""
        total = sum(self.pixels(scene.size or (1, 1), search) for scene in scenes)
        count = min(len(scenes), max(1, int(len(scenes) * pixels / max(total, 1))))
        return [scenes[number * len(scenes) // count] for number in range(count)]
