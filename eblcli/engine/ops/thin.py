"""Winograd's method for a layer with few inputs, whose results at the points cost more to store than to compute."""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..graph import Argument, Step, Tensor
from .mixing import as_sizes
from .table_blocks import even_parts
from .winograd import Winograd


def forward(way: Winograd, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """From the input and the weights at the points to the finished output."""
    plan = cache(lambda: _plan_forward(way))

    def step(*places: Argument) -> Step:
        return Step(kernels.thin.convolve_thin, way.direct.outputs, *places, *plan())

    return Tensor(way.direct.output_shape, (x, weights, bias), step, multiply_adds=way.direct.multiply_adds)


def to_weights(way: Winograd, dy: Tensor, x: Tensor) -> Tensor:
    """The gradient of the weights at the points."""
    plan = cache(lambda: _plan_gradient(way))

    def step(*places: Argument) -> Step:
        return Step(kernels.thin.thin_gradient, len(plan()), *places, plan())

    return Tensor((way.geometry.weights,), (dy, x), step, unbatched=True, multiply_adds=way.direct.multiply_adds)


class _Lines(NamedTuple):
    """A line is one piece of one input map, at the first point."""

    starts: np.ndarray
    reads: np.ndarray  # along a line, for each column of the kernel
    x_width: int
    steps: tuple[int, int]  # of x and of the weights, from point to point
    map_step: int  # of the weights

    @classmethod
    def of(cls, way: Winograd) -> "_Lines":
        own = way.geometry
        (_, height, width), offsets = own.input_shape, own.tap_offsets.astype(np.int64)
        steps = height * width // way.points, own.weights // way.points
        return cls(offsets[..., 0].ravel(), offsets[0, 0], width, steps, offsets.size)


def _plan_forward(way: Winograd) -> tuple[Argument, ...]:
    lines, (butterflies, powers), (_, rows, width) = _Lines.of(way), way.stages, way.direct.output_shape
    positions, jobs = min(width, kernels.blocks.SUMS // way.points), []
    whole, rest = divmod(width, positions)
    for tile, top in enumerate(range(0, rows, way.m)):
        stages = as_sizes(butterflies), as_sizes(powers[: rows - top])
        for column, size, blocks in [(0, positions, whole)] + [(width - rest, rest, 1)] * bool(rest):
            routine = kernels.thin.interpolate(size, stages, tuple(lines.reads), width, *lines.steps)
            jobs.append([routine, top * width + column, tile * lines.x_width + column, blocks])
    return np.array(jobs, np.int64), len(jobs), lines.starts, len(lines.starts), rows * width, lines.map_step


def _plan_gradient(way: Winograd) -> np.ndarray:
    """A job holds the sums of a run of weights, at a pair of points, for as many maps as fit the registers."""
    lines, (maps, rows, width), jobs = _Lines.of(way), way.direct.output_shape, []
    stages = tuple(as_sizes(matrix.T) for matrix in reversed(way.stages))
    runs = even_parts(len(lines.reads), kernels.blocks.SUMS // 2 - 1)
    groups = even_parts(maps, (kernels.blocks.REGISTERS - 2) // (2 * len(runs[0]) + 2))
    for targets, points, (line, start), run in itertools.product(groups, way.pairs, enumerate(lines.starts), runs):
        sizes = tuple(lines.reads[run]), (rows, width), lines.x_width, *lines.steps, lines.map_step
        out = targets[0] * lines.map_step + line * len(lines.reads) + run[0]
        routine = kernels.thin.correlate(len(targets), points, stages, *sizes)
        jobs.append([routine, out, start, targets[0] * rows * width])
    return np.array(jobs, np.int64)
