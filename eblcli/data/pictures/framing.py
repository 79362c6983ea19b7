"""Where a net's input lies on the picture that it was made from, and maps of values that move between such frames."""

import math
from typing import NamedTuple

import numpy as np

from .images import Loader


class Span(NamedTuple):
    """A stretch of one axis of a picture, which runs from 0 to 1. Padding lies outside that."""

    start: float
    length: float

    def centres(self, count: int) -> np.ndarray:
        """Returns the middles of so many equal cells."""
        return self.at((np.arange(count) + 0.5) / count)

    def at(self, shares: np.ndarray) -> np.ndarray:
        return self.start + self.length * shares


WHOLE = Span(0, 1)


def frame_of(loader: Loader, size: tuple[int, int]) -> tuple[Span, Span]:
    """Returns the rows and the columns that the loader's sample covers of a picture of this width and height."""
    assert loader.size
    (rows, columns), (width, height), share = loader.size, size, loader.resampling.crop_share
    if (height, width) == loader.size:
        return WHOLE, WHOLE
    if loader.fit == "pad":
        scale = min(1, rows / height, columns / width)
        tall, wide = max(1, round(height * scale)), max(1, round(width * scale))
        return Span(-((rows - tall) // 2) / tall, rows / tall), Span(-((columns - wide) // 2) / wide, columns / wide)
    # The picture is scaled to this size, and the sample is its middle.
    down: float = math.floor(rows / (share or 1))
    across: float = math.floor(columns / (share or 1))
    if loader.fit == "crop":
        down, across = max(down, height * across / width), max(across, width * down / height)
    return Span((1 - rows / down) / 2, rows / down), Span((1 - columns / across) / 2, columns / across)


def resampled(maps: np.ndarray, known: tuple[np.ndarray, ...], wanted: tuple[np.ndarray, ...]) -> np.ndarray:
    """Interpolates [..., row, column] linearly, from the `known` places of its rows and columns to the `wanted` ones.

    Beyond the outermost places, their values are repeated.
    """
    down, across = (
        np.array([np.interp(new, old, unit) for unit in np.eye(len(old))], np.float32)
        for old, new in zip(known, wanted, strict=True)
    )
    return down.T @ maps @ across
