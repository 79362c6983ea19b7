"""Winograd's method for a layer with few input channels, whose results at the points stay in the first-level cache."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..graph import Pair, Shape
from ..steps import Argument
from . import polynomials
from .blocks import MISS_COST, even_parts
from .mixing import as_sizes
from .winograd import Winograd

MAX_STRETCH = 24  # positions of the gradient, whose products are all written out
MAX_WINDOW = 4  # columns of a pooling, so that the smallest block holds a window
MIN_SUMS = 8  # that are added to in turn, so that none waits for its last result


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


class _Stretch(NamedTuple):
    """Some columns of one tile of rows."""

    top: int
    rows: int
    left: int
    positions: int

    def stages(self, method: Winograd) -> polynomials.Stages:
        """Lead from its rows to the points."""
        powers, butterflies = polynomials.of_outputs(method.points, method.m)
        return powers[:, : self.rows], butterflies

    def corner(self, maps: range, shape: Shape, window: Pair) -> int:
        return (maps[0] * shape[1] + self.top // window[0]) * shape[2] + self.left // window[1]


def _stretches(method: Winograd, pooling: Pooling, most_positions: int) -> Iterator[_Stretch]:
    """Covers all of the output that lies in a window."""
    (tall, wide), (_, rows, columns) = pooling.window, pooling.shape(method)
    for top in range(0, rows * tall, method.m):
        for part in even_parts(columns, most_positions // wide):
            yield _Stretch(top, min(method.m, rows * tall - top), part[0] * wide, len(part) * wide)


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
    """Returns the number of jobs, and the kernel's arguments that follow the bias."""
    lines, shape = _Lines.of(method), pooling.shape(method)
    (most_maps, most_positions), jobs = _forward_block(method, pooling), []
    reading = tuple(lines.reads), lines.x_step, lines.weight_step, lines.map_step
    writing = pooling.window, _steps(shape), pooling.rectifies, pooling.keeps_winners * math.prod(shape)
    for stretch in _stretches(method, pooling, most_positions):
        stages = as_sizes(polynomials.transposed(stretch.stages(method)))
        x = stretch.top // method.m * lines.x_width + stretch.left
        for maps in even_parts(shape[0], most_maps):
            multiply = kernels.panels.convolve_at_points(len(maps), method.points, stretch.positions, *reading)
            mix = kernels.panels.interpolate(len(maps), stretch.positions, stages, *writing)
            jobs.append([multiply, mix, stretch.corner(maps, shape, pooling.window), x, maps[0]])
    return len(jobs), (np.array(jobs, np.int64), lines.starts, len(lines.starts), lines.map_step)


def plan_gradient(method: Winograd, pooling: Pooling) -> tuple[int, tuple[Argument, ...]]:
    """Returns the number of units, and the kernel's arguments that follow x."""
    lines, shape = _Lines.of(method), pooling.shape(method)
    longest = max(taps for taps in range(1, MAX_STRETCH) if kernels.blocks.max_correlated_maps(taps) >= 2)
    runs = even_parts(len(lines.reads), longest)
    reading = tuple(tuple(lines.reads[run]) for run in runs), lines.x_step, lines.map_step
    fitting = (kernels.vectors.SUMS_ON_THE_STACK - kernels.vectors.LANES) // (method.points * lines.map_step + 1)
    most_maps = min(kernels.blocks.max_correlated_maps(len(runs[0])), -(-MIN_SUMS // len(runs[-1])), fitting)
    most_positions = min(MAX_STRETCH, kernels.vectors.PANEL // (method.points * most_maps))
    groups, jobs = [], list[list[int]]()
    for maps in even_parts(shape[0], most_maps):
        first = len(jobs)
        for stretch in _stretches(method, pooling, most_positions):
            stages = as_sizes(stretch.stages(method))
            multiply = kernels.panels.correlate_at_points(len(maps), method.points, stretch.positions, *reading)
            mix = kernels.panels.evaluate(len(maps), stretch.positions, stages, pooling.window, _steps(shape))
            x = stretch.top // method.m * lines.x_width + stretch.left
            jobs.append([multiply, mix, stretch.corner(maps, shape, pooling.window), x, maps[0]])
        groups.append([first, len(jobs) - first, maps[0], len(maps)])
    tables = np.array(groups, np.int64), np.array(jobs, np.int64), lines.starts
    return len(groups) * method.points, (*tables, len(lines.starts), method.points, lines.weight_step, lines.map_step)
