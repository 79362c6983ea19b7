"""Winograd's method for a layer with few input channels, whose results at the points stay in registers."""

import itertools
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..steps import Argument
from .blocks import even_parts
from .mixing import as_sizes
from .winograd import Winograd


class _Lines(NamedTuple):
    """A line is one piece of one input map, at the first point."""

    starts: np.ndarray
    reads: np.ndarray  # along a line, for each column of the kernel
    x_width: int
    steps: tuple[int, int]  # of x and of the weights, from point to point
    map_step: int  # of the weights

    @classmethod
    def of(cls, method: Winograd) -> "_Lines":
        geometry = method.geometry
        (_, height, width), offsets = geometry.input_shape, geometry.tap_offsets.astype(np.int64)
        steps = height * width // method.points, geometry.weights // method.points
        return cls(offsets[..., 0].ravel(), offsets[0, 0], width, steps, offsets.size)


def plan_forward(method: Winograd) -> tuple[Argument, ...]:
    lines, (butterflies, powers), (_, rows, width) = _Lines.of(method), method.stages, method.direct.output_shape
    positions, jobs = min(width, kernels.blocks.SUMS // method.points), []
    whole, rest = divmod(width, positions)
    stretches = [(0, positions, whole)]
    if rest:
        stretches.append((width - rest, rest, 1))
    for tile, top in enumerate(range(0, rows, method.m)):
        stages = as_sizes(butterflies), as_sizes(powers[: rows - top])
        for column, size, blocks in stretches:
            routine = kernels.few_channels.interpolate(size, stages, tuple(lines.reads), width, *lines.steps)
            jobs.append([routine, top * width + column, tile * lines.x_width + column, blocks])
    return np.array(jobs, np.int64), len(jobs), lines.starts, len(lines.starts), rows * width, lines.map_step


def plan_gradient(method: Winograd) -> np.ndarray:
    """A job holds the sums of a run of weights, at a pair of points, for as many maps as fit the registers."""
    lines, (maps, rows, width), jobs = _Lines.of(method), method.direct.output_shape, []
    stages = tuple(as_sizes(matrix.T) for matrix in reversed(method.stages))
    runs = even_parts(len(lines.reads), kernels.blocks.SUMS // 2 - 1)
    groups = even_parts(maps, (kernels.blocks.REGISTERS - 2) // (2 * len(runs[0]) + 2))
    for targets, points, (line, start), run in itertools.product(groups, method.pairs, enumerate(lines.starts), runs):
        sizes = tuple(lines.reads[run]), (rows, width), lines.x_width, *lines.steps, lines.map_step
        out = targets[0] * lines.map_step + line * len(lines.reads) + run[0]
        routine = kernels.few_channels.correlate(len(targets), points, stages, *sizes)
        jobs.append([routine, out, start, targets[0] * rows * width])
    return np.array(jobs, np.int64)
