"""Computes a convolution, and the pooling and activations after it, on pieces of its input. The values are the same."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from eblcli.engine import ops
from eblcli.engine.executor import lanes
from eblcli.engine.graph import Tensor
from eblcli.modules.base import Layer
from eblcli.modules.convolution import Convolution
from eblcli.modules.pointwise import Abs, Bias, Gain, Relu, Sigmoid, Stdsig, Tanh
from eblcli.modules.pooling import Pooling

LARGE, BAND = 8000, 6400  # values of a sample. A tile of the first takes half of a second-level cache
MAX_BANDS = 128
MAX_STRETCH = 8  # layers. Each of them builds all before it again, for every band
MIN_GAIN = 1.5  # of patches, in the positions that a lane computes

Build = Callable[[int, Layer, Tensor], Tensor]


@dataclass(frozen=True)
class Stretch:
    """Layers from a convolution on, in which each output depends only on one window of the input."""

    start: int  # the convolution's index
    convolution: Convolution
    others: Sequence[Layer]
    states: Sequence[Tensor]  # the input, and the output of each
    build: Build

    @classmethod
    def ending(cls, layers: Sequence[Layer], states: Sequence[Tensor], build: Build) -> "Stretch | None":
        start = len(layers) - 1
        while start > max(0, len(layers) - MAX_STRETCH) and _is_local(layers[start]):
            start -= 1
        first = layers[start]
        return cls(start, first, layers[start + 1 :], states[start:], build) if type(first) is Convolution else None

    @property
    def pooled(self) -> np.ndarray:
        """The rows and columns of the convolution's output in one of the last output."""
        return np.prod([(1, 1), *(layer.size for layer in self.others if isinstance(layer, Pooling))], 0)

    def reads(self, axis: int, first: int, count: int) -> np.ndarray:
        """The rows (axis 0) or columns (axis 1) of the input under some of the output. Padding lies outside it."""
        own, pooled = self.convolution, self.pooled[axis]
        size = (count * pooled - 1) * own.stride[axis] + own.kernel[axis]
        return first * pooled * own.stride[axis] - own.padding[axis] + np.arange(size)

    def apply(self, x: Tensor) -> Tensor:
        for index, layer in enumerate([self.convolution.model_copy(update={"padding": (0, 0)}), *self.others]):
            x = self.build(self.start + index, layer, x)
        return x


def _is_local(layer: Layer) -> bool:
    if isinstance(layer, Pooling):
        is_tiled = (layer.stride or layer.size) == layer.size and layer.padding == (0, 0)
        return is_tiled and not layer.plain().get("append_zeros")
    return isinstance(layer, Abs | Bias | Gain | Relu | Sigmoid | Stdsig | Tanh)


def in_bands(stretch: Stretch) -> Tensor:
    """Maps that outgrow the cache go through their pooling a few rows at a time. The input's derivative is costly."""
    x, large, y = (stretch.states[index] for index in (0, 1, -1))
    if large.size <= LARGE or not stretch.others or not isinstance(stretch.others[-1], Pooling):
        return y
    _, rows, columns = y.shape
    step, result = max(rows * BAND // large.size, -(-rows // MAX_BANDS)), ops.blank(y.shape)
    for top in range(0, rows, step):
        band = ops.remap(x, stretch.reads(0, top, min(step, rows - top)), stretch.reads(1, 0, columns))
        result = ops.paste(result, stretch.apply(band), top)
    return result


def in_patches(stretch: Stretch, few: int) -> Tensor:
    """With only a `few` samples in a tile, the spare lanes take patches of them."""
    x, y, share = stretch.states[0], stretch.states[-1], lanes() // few
    _, rows, columns = y.shape
    sizes = ((-(-rows // down), -(-columns // (share // down))) for down in range(share, 0, -1))
    tall, wide = min(sizes, key=math.prod)
    if tall * wide * MIN_GAIN > rows * columns:
        return y
    corners = list(itertools.product(range(0, rows, tall), range(0, columns, wide)))
    inputs = [_elements(x, stretch.reads(0, top, tall), stretch.reads(1, left, wide)) for top, left in corners]
    outputs = [_elements(y, top + np.arange(tall), left + np.arange(wide)) for top, left in corners]
    patches = stretch.apply(ops.to_patches(x, np.stack(inputs, -1), few))
    return ops.from_patches(patches, np.stack(outputs, -1), y.shape, few)


def _elements(x: Tensor, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[map, row, column]: their numbers, or −1 outside x."""
    maps, height, width = x.shape
    is_inside = np.outer((rows >= 0) & (rows < height), (columns >= 0) & (columns < width))
    return np.where(is_inside, (np.arange(maps)[:, None, None] * height + rows[:, None]) * width + columns, -1)
