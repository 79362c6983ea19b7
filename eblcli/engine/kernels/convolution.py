"""Convolutions of stride 1 with any connectivity. `plans.convolution` writes the jobs that they read.

A convolution may have several copies, each with weights of its own. Their maps lie one copy after another.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .extents import Arguments, Extents, extent_of, require, same, widest
from .jit import kernel
from .routines import ROUTINE_SIZES, call_routine
from .vectors import Floats, Ints, Vectors

# The record of a job. TARGETS and TAPS are places in the list of offsets.
ROUTINE, TARGETS, TAPS, ROW_TAPS, KERNEL_ROWS, COLUMN, BLOCKS, GROUP, JOB = range(9)
STRETCHES, BAND = COLUMN, GROUP  # in that of a weight gradient
# The sizes: rows and columns of out (or dy) and x, and how far these and the weights move from one copy to the next.
ROWS, WIDTH, X_ROWS, X_WIDTH, COPIES, STEP, X_STEP, WEIGHT_STEP, SIZES = range(9)


class _Limits(NamedTuple):
    """The least and the greatest value of each field in a list of offsets."""

    low: list[int]
    high: list[int]


def _limits(offsets: np.ndarray, start: int, count: int, fields: int) -> _Limits:
    records = offsets[start : start + count * fields].reshape(count, fields)
    return _Limits(records.min(0).tolist(), records.max(0).tolist())


def _convolve_extents(units: int, a: Arguments) -> Extents:
    rows, width, x_rows, x_width, copies, *steps = a.sizes.tolist()
    out_start, x_start, weight_start = ((copies - 1) * step for step in steps)
    limits = cache(partial(_limits, a.offsets))  # many jobs share each list

    @cache
    def inputs_read(taps: int, kernel_rows: int, row_taps: int) -> int:
        reads = a.offsets[taps : taps + 2 * kernel_rows * row_taps : 2].reshape(kernel_rows, row_taps).T
        first_row = np.arange(kernel_rows) * a.clips
        last_row = np.minimum(first_row + x_rows, rows) - 1 if a.clips else rows - 1
        require((reads + first_row * x_width).min() >= 0)
        return extent_of(reads + last_row * x_width)

    parts = []
    for routine, targets, taps, row_taps, kernel_rows, column, blocks, group in a.jobs[: a.job_count].tolist():
        maps, positions, run, apart, scatters, starts = ROUTINE_SIZES[routine]
        (first_out, first_kernel, first_bias), (last_out, last_kernel, last_bias) = limits(targets, maps, 3)
        require(min(targets, taps, column, first_out, first_bias, *steps) >= 0 and group * rows * copies < units)
        columns = column + blocks * positions
        out_columns, x_columns = (columns + run - 1, columns) if scatters else (columns, columns + run - 1)
        extents = same(0, "x", "weights") | same(last_bias + 1 if starts else 0, "bias", "zeros")
        extents["out"] = out_start + last_out + (rows - 1) * width + out_columns
        extents["offsets"] = max(taps + 2 * kernel_rows * row_taps, targets + 3 * maps)
        if row_taps:
            (_, first_weight), (_, last_weight) = limits(taps, kernel_rows * row_taps, 2)
            require(first_kernel + first_weight >= 0)
            extents["x"] = x_start + inputs_read(taps, kernel_rows, row_taps) - 1 + x_columns
            extents["weights"] = weight_start + last_kernel + last_weight + (run - 1) * apart + 1
        parts.append(extents)
    return widest(parts) | {"jobs": a.job_count * JOB, "sizes": SIZES}


@kernel(_convolve_extents)
def convolve(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    weights: Floats,
    bias: Floats,
    zeros: Floats,
    jobs: Ints,
    job_count: int,
    offsets: Ints,
    sizes: Ints,
    clips: int,
) -> None:
    """A unit is one row of one copy of a group of maps. With `clips`, kernel row u reads row − u of x, if it exists."""
    rows, x_rows = sizes[ROWS], sizes[X_ROWS]
    for copy in range(sizes[COPIES]):
        for row in range(rows):
            line, source = copy * sizes[STEP] + row * sizes[WIDTH], copy * sizes[X_STEP] + row * sizes[X_WIDTH]
            for number in range(job_count):
                job = jobs + number * JOB
                if first <= (job[GROUP] * sizes[COPIES] + copy) * rows + row < last:
                    low, high = max(0, row - x_rows + 1), min(job[KERNEL_ROWS], row + 1)
                    call_routine(
                        job[ROUTINE],
                        out + (line + job[COLUMN]),
                        offsets + job[TARGETS],
                        x + (source + job[COLUMN]),
                        offsets + (job[TAPS] + 2 * low * job[ROW_TAPS] * clips),
                        (high - low if clips else job[KERNEL_ROWS]) * job[ROW_TAPS],
                        weights + copy * sizes[WEIGHT_STEP],
                        job[BLOCKS],
                        zeros if copy else bias,
                    )


def _weight_gradient_extents(units: int, a: Arguments) -> Extents:
    rows, width, _, x_width, copies, *steps = a.sizes.tolist()
    dy_start, x_start, out_start = ((copies - 1) * step for step in steps)
    limits, parts = cache(partial(_limits, a.offsets)), []
    require(units == copies * a.job_count)
    for routine, targets, taps, count, _, stretches, blocks, band in a.jobs[: a.job_count].tolist():
        maps, lines, stretch, rest, reads, is_joined = ROUTINE_SIZES[routine]
        require(lines * blocks == count and stretches * stretch + rest == width)
        require(min(targets, taps, *steps) >= 0 and min(band, blocks, stretches) > 0)
        (first_dy, first_kernel), (last_dy, last_kernel) = limits(targets, maps, 2)
        (first_x, first_weight), (last_x, last_weight) = limits(taps, count, 2)
        require(min(first_dy, first_kernel + first_weight, first_x + min(reads)) >= 0)
        require(not is_joined or (np.diff(a.offsets[taps + 1 : taps + 2 * count : 2]) == len(reads)).all())
        extents = {
            "out": out_start + last_kernel + last_weight + len(reads),
            "dy": dy_start + last_dy + rows * width,
            "x": x_start + last_x + max(reads) + (rows - 1) * x_width + width,
            "offsets": max(taps + 2 * count, targets + 2 * maps),
        }
        parts.append(extents)
    return widest(parts) | {"jobs": a.job_count * JOB, "sizes": SIZES}


@kernel(_weight_gradient_extents)
def weight_gradient(
    first: int, last: int, out: Floats, dy: Vectors, x: Vectors, jobs: Ints, job_count: int, offsets: Ints, sizes: Ints
) -> None:
    """A unit is a job in one copy. It goes through dy in bands of rows that stay in the cache for all its taps."""
    rows, width, x_width = sizes[ROWS], sizes[WIDTH], sizes[X_WIDTH]
    for copy in range(sizes[COPIES]):
        for number in range(max(first - copy * job_count, 0), min(last - copy * job_count, job_count)):
            job, top = jobs + number * JOB, 0
            while top < rows:
                call_routine(
                    job[ROUTINE],
                    out + copy * sizes[WEIGHT_STEP],
                    min(top, 1),
                    dy + (copy * sizes[STEP] + top * width),
                    offsets + job[TARGETS],
                    x + (copy * sizes[X_STEP] + top * x_width),
                    offsets + job[TAPS],
                    job[BLOCKS],
                    min(job[BAND], rows - top),
                    job[STRETCHES],
                    x_width,
                )
                top += job[BAND]
