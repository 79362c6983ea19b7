"""Convolutions of stride 1 over any connection table. `ops.convolution_plan` writes the jobs that they read."""

from .blocks import convolve_block, correlate_block
from .jit import Kernel
from .vectors import LANES, Floats, Indices, Ints, Vectors, lane_sums, local_vectors, splat

JOB = 8  # integers in the record of a job


@Kernel
def convolve(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    weights: Floats,
    bias: Floats,
    jobs: Ints,
    job_count: int,
    offsets: Ints,
    out_maps: int,
    out_rows: int,
    out_width: int,
    x_rows: int,
    x_width: int,
    width: int,
    clips: int,
) -> None:
    """A unit is one row of every output map. With `clips`, kernel row u reads row − u of x, where there is one."""
    for row in range(first, last):
        for target in range(out_maps):
            line, start = out + (target * out_rows + row) * out_width, splat(bias[target])
            for column in range(out_width):
                line[column] = start
        for number in range(job_count):
            job = jobs + number * JOB
            maps, targets, taps, row_taps, kernel_rows, packed = job[0], job[1], job[2], job[3], job[4], job[5]
            low, high = (max(0, row - x_rows + 1), min(kernel_rows, row + 1)) if clips else (0, kernel_rows)
            skipped, span, column = low * row_taps, job[6], 0
            while column < width and low < high:
                convolve_block(
                    maps,
                    min(span, width - column),
                    out + (row * out_width + column),
                    offsets + targets,
                    x + (row * x_width + column),
                    offsets + (taps + skipped),
                    weights + (packed + skipped * maps),
                    (high - low) * row_taps,
                )
                column += span


@Kernel
def weight_gradient(
    first: int,
    last: int,
    out: Vectors,
    dy: Vectors,
    x: Vectors,
    jobs: Ints,
    offsets: Ints,
    rows: int,
    width: int,
    x_width: int,
    band: int,
) -> None:
    """A unit is a job. It goes through dy in bands of rows that stay in the cache for all of the job's taps."""
    sums = local_vectors()
    for number in range(first, last):
        job = jobs + number * JOB
        maps, targets, taps, tap_count, span = job[0], job[1], job[2], job[3], job[6]
        for top in range(0, rows, band):
            place = job[5]
            for tap in range(0, tap_count, span):
                count = min(span, tap_count - tap)
                correlate_block(
                    maps,
                    count,
                    sums,
                    dy + top * width,
                    offsets + targets,
                    x + top * x_width,
                    offsets + (taps + tap),
                    min(band, rows - top),
                    width,
                    x_width,
                )
                for start in range(0, maps * count, LANES):
                    total = lane_sums(sums + start)
                    out[place] = out[place] + total if top else total
                    place += 1


@Kernel
def pick(first: int, last: int, out: Floats, source: Floats, indices: Indices) -> None:
    for i in range(first, last):
        out[i] = source[indices[i]]
