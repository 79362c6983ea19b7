"""Which sizes of object to look for, and the image at each of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from eblcli.engine import kernels

USUAL_RATIO = 1.2


@dataclass(frozen=True)
class Levels:
    heights: tuple[float, ...]  # of the objects that fill the window at each level, in the image's pixels
    ratio: float
    smallest: float  # the heights covered
    largest: float
    needed: int  # the fewest levels that would cover all that was asked


def plan_levels(smallest: float, largest: float, count: int | None, widest_ratio: float) -> Levels:
    """Levels in equal ratios. A level also finds objects up to half a ratio away, so they leave no gaps."""
    largest = max(largest, smallest)
    span = math.log(largest / smallest)
    needed = max(1, math.ceil(span / math.log(widest_ratio) - 1e-9))
    count = count or 1 + math.ceil(span / math.log(USUAL_RATIO) - 0.25)
    if count > needed:  # enough to put a level at each end
        ratio = math.exp(span / (count - 1))
        return Levels(tuple(smallest * ratio**level for level in range(count)), ratio, smallest, largest, needed)
    ratio = min(widest_ratio, math.exp(span / count))
    heights = tuple(largest / ratio ** (level + 0.5) for level in reversed(range(count)))
    return Levels(heights, ratio, largest / ratio**count, largest, needed)


class Pyramid:
    """An image with its halvings, so that any region at any scale costs about its own pixels."""

    def __init__(self, image: Image.Image, to_planes: Callable[[Image.Image], np.ndarray]) -> None:
        self.size, self._octaves = image.size, [np.ascontiguousarray(to_planes(image).transpose(1, 2, 0))]
        while max(image.size) >= 16:
            image = image.reduce(2)
            self._octaves.append(np.ascontiguousarray(to_planes(image).transpose(1, 2, 0)))
        is_bytes = self._octaves[0].dtype == np.uint8
        self._resample = (kernels.resample.from_bytes if is_bytes else kernels.resample.from_floats).function

    def cut(self, regions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """[region, map, row, column] for rows of (x, y, width, height). Beyond the image, its edge is repeated."""
        assert np.isfinite(regions).all() and (regions[:, 2:] > 0).all()
        octaves = np.log2(regions[:, 3] / size[0]).astype(int).clip(0, len(self._octaves) - 1)
        _, width, maps = self._octaves[0].shape
        results = np.empty((len(regions), maps, *size), self._octaves[0].dtype)
        taps = kernels.resample.TAPS * (size[1] + 1)
        places, work = np.empty(taps, np.int32), np.empty(taps + width * maps, np.float32)
        for octave in set(octaves.tolist()):
            image, chosen = (
                self._octaves[octave],
                (regions[octaves == octave] / 2**octave).astype(np.float32, order="C"),
            )
            part = np.empty((len(chosen), maps, *size), image.dtype)
            arrays = part, image, chosen, np.array([*image.shape, *size], np.int64), places, work
            self._resample(0, len(chosen), *(array.ctypes.data for array in arrays))
            results[octaves == octave] = part
        return results
