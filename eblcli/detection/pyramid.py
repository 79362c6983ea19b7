"""Which sizes of object to look for, and the image at each of them."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from eblcli.data.images import cut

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

    def __init__(self, image: Image.Image) -> None:
        self.size, self._octaves = image.size, [image]
        while min(self._octaves[-1].size) >= 16:
            self._octaves.append(self._octaves[-1].reduce(2))

    def region(self, region: np.ndarray | tuple[float, ...], size: tuple[int, int]) -> Image.Image:
        """(x, y, width, height), scaled to `size` rows and columns."""
        x, y, width, height = region
        octave = min(len(self._octaves) - 1, max(0, int(math.log2(height / size[0]))))
        factor = 0.5**octave
        return cut(self._octaves[octave], (x * factor, y * factor, width * factor, height * factor), size)
