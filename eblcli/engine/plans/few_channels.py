"""Winograd's method for a layer with few input channels, whose results at the points stay in the first-level cache."""

import itertools
import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..graph import Pair, Shape
from ..steps import Argument
from . import polynomials
from .blocks import MIN_SUMS, MISS_COST, even_parts
from .mixing import as_sizes
from .winograd import Winograd

MAX_STRETCH = 24  # positions of the gradient, whose products are all written out
MAX_WINDOW = 4  # columns of a pooling, so that the smallest block holds a window


class _Lines(NamedTuple):
    """A line is one piece of one input map, at the first point."""

    starts: np.ndarray
    reads: np.ndarray  # along a line, for each column of the kernel
    x_width: int
    x_step: int  # from point to point
    weight_step: int
    map_step: int  # of the weights

    @classmethod
    def of(cls, method: Winograd) -> "_Lines":
        geometry = method.geometry
        offsets = geometry.tap_offsets.astype(np.int64)
        return cls(
            offsets[..., 0].ravel(), offsets[0, 0], geometry.arranged_shape[2], *geometry.copy_steps[1:], offsets.size
        )


class Pooling(NamedTuple):
    """A max pooling of the convolution's output, which is done on the way out of the panel or into it."""

    window: Pair = (1, 1)  # the windows lie side by side
    rectifies: bool = False
    keeps_winners: bool = False

    def suits(self, method: Winograd) -> bool:
        return method.m % self.window[0] == 0 and self.window[1] <= MAX_WINDOW

    def shape(self, method: Winograd) -> Shape:
        maps, rows, columns = method.direct.output_shape
        return maps, rows // self.window[0], columns // self.window[1]


def _tables(
    method: Winograd, pooling: Pooling, block: Pair, routines: Callable[[int, int, polynomials.Stages], Pair]
) -> tuple[int, int, tuple[Argument, ...]]:
    """Covers all of the output that lies in a window, in blocks of at most so many maps and positions.

    `routines` takes a block's maps, its positions, and the stages from its rows to the points. Returns the numbers of
    groups and of a group's jobs, and the arguments that both kernels have.
    """
    lines, (maps, rows, columns), (tall, wide) = _Lines.of(method), pooling.shape(method), pooling.window
    powers, butterflies = polynomials.of_outputs(method.points, method.m)

    @cache
    def code(maps: int, positions: int, height: int) -> Pair:
        return routines(maps, positions, (powers[:, :height], butterflies))

    groups, stretches = even_parts(maps, block[0]), even_parts(columns, block[1] // wide)
    sizes, tops = sorted({len(group) for group in groups}), range(0, rows * tall, method.m)
    jobs = [
        [
            *code(size, len(stretch) * wide, min(method.m, rows * tall - top)),
            top // tall * columns + stretch[0],
            top // method.m * lines.x_width + stretch[0] * wide,
        ]
        for size, top, stretch in itertools.product(sizes, tops, stretches)
    ]
    count = len(tops) * len(stretches)
    records = [[sizes.index(len(group)) * count, group[0], len(group)] for group in groups]
    tables = np.array(records, np.int64), np.array(jobs, np.int64), count, lines.starts, len(lines.starts)
    return len(groups), count, (*tables, rows * columns, lines.map_step)


def _steps(shape: Shape) -> Pair:
    return shape[2], shape[1] * shape[2]


def _forward_block(method: Winograd, pooling: Pooling) -> Pair:
    """Returns the most maps and positions of a block, such that the fewest instructions cover a tile."""
    (maps, _, columns), taps, wide = pooling.shape(method), method.direct.kernel[1], pooling.window[1]

    def cost(block: Pair) -> float:
        heights = [len(part) for part in even_parts(maps, block[0])]
        widths = [len(part) * wide for part in even_parts(columns, block[1] // wide)]
        return sum(taps * (max(i * j, MIN_SUMS) + i) + MISS_COST * (j + taps) for i in heights for j in widths)

    fitting = kernels.vectors.PANEL // method.points
    blocks = [(i, min(kernels.blocks.max_positions(i, taps, False), fitting // i)) for i in range(1, 7)]
    return min((block for block in blocks if block[1] >= wide), key=cost)


def plan_forward(method: Winograd, pooling: Pooling) -> tuple[int, tuple[Argument, ...]]:
    """Returns the number of units, and the kernel's arguments that follow the bias."""
    lines, shape = _Lines.of(method), pooling.shape(method)
    reading = tuple(lines.reads), lines.x_step, lines.weight_step, lines.map_step
    writing = pooling.window, _steps(shape), pooling.rectifies, pooling.keeps_winners * math.prod(shape)

    def routines(maps: int, positions: int, stages: polynomials.Stages) -> Pair:
        multiply = kernels.panels.convolve_at_points(maps, method.points, positions, *reading)
        return multiply, kernels.panels.interpolate(maps, positions, as_sizes(polynomials.transposed(stages)), *writing)

    groups, jobs, arguments = _tables(method, pooling, _forward_block(method, pooling), routines)
    return groups * jobs, (*arguments, groups)


def plan_gradient(method: Winograd, pooling: Pooling) -> tuple[int, tuple[Argument, ...]]:
    """Returns the number of units, and the kernel's arguments that follow x."""
    lines, steps = _Lines.of(method), _steps(pooling.shape(method))
    longest = max(taps for taps in range(1, MAX_STRETCH) if kernels.blocks.max_correlated_maps(taps) >= 2)
    runs = even_parts(len(lines.reads), longest)
    reading = tuple(tuple(lines.reads[run]) for run in runs), lines.x_step, lines.map_step

    def routines(maps: int, positions: int, stages: polynomials.Stages) -> Pair:
        multiply = kernels.panels.correlate_at_points(maps, method.points, positions, *reading)
        return multiply, kernels.panels.evaluate(maps, positions, as_sizes(stages), pooling.window, steps)

    fitting = (kernels.vectors.SUMS_ON_THE_STACK - kernels.vectors.LANES) // (method.points * lines.map_step + 1)
    maps = min(kernels.blocks.max_correlated_maps(len(runs[0])), -(-MIN_SUMS // len(runs[-1])), fitting)
    positions = min(MAX_STRETCH, kernels.vectors.PANEL // (method.points * maps))
    groups, _, arguments = _tables(method, pooling, (maps, positions), routines)
    return groups * method.points, (*arguments, method.points, lines.weight_step)
