"""Which sizes of true boxes a detector's levels must reach, and which they miss."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from eblcli.data.pictures.collection import Box, Picture
from eblcli.engine.graph import Pair

from ..detector import SIZE_SLACK

log = logging.getLogger(__name__)

MIN_OBJECT_SIZE = 3  # pixels. A smaller box is a slip of the mouse
MAX_LEVEL_PIXELS = 1 << 26  # that a measured size may cost, which is some seconds for each image
STRAYS = 0.01  # the smallest of each class's boxes, which are not worth slowing every search for
REACH = 1.3  # a box that is this many times smaller or larger than the sizes sought is still found


def needed_min_size(window: Pair, scenes: Sequence[Picture], min_size: float) -> float | None:
    """Returns the least height that reaches the scenes' boxes, if `min_size` does not."""
    pixels = max((math.prod(scene.size) for scene in scenes if scene.size), default=0)
    affordable = max(MIN_OBJECT_SIZE, min_size * math.sqrt(pixels / MAX_LEVEL_PIXELS))
    by_class = defaultdict(list)
    for box in _objects(scenes):
        if (size := _size(box, window)) >= affordable / REACH:
            by_class[box.label].append(size)
    smallest = min((np.quantile(sizes, STRAYS, method="lower") for sizes in by_class.values()), default=math.inf)
    needed = max(float(smallest), affordable)
    return round(needed, 1) if needed < min_size / SIZE_SLACK else None


def warn_of_unreachable(
    window: Pair, scenes: Sequence[Picture], min_size: float, max_size: float | None, remedy: str
) -> None:
    sizes = [_size(box, window) for box in _objects(scenes)]
    if small := [size for size in sizes if size < min_size / REACH]:
        log.warning(
            f"{len(small):,} of {len(sizes):,} boxes are too small for any scale, which starts at {min_size:.0f} "
            f"pixels, so the detector cannot find them. {remedy.format(size=max(1, int(min(small))))} would reach them."
        )
    if large := [size for size in sizes if max_size and size > REACH * max_size]:
        log.warning(f"{len(large):,} boxes are too large for any scale. --max-size {max(large):.0f} would reach them.")


def _objects(scenes: Sequence[Picture]) -> list[Box]:
    return [box for scene in scenes for box in scene.boxes or () if not box.difficult]


def _size(box: Box, window: Pair) -> float:
    """The height of the smallest box round this one that has the window's proportions."""
    rows, columns = window
    return max(box.height, box.width * rows / columns)
