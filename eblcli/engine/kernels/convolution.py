"""Convolutions of stride 1 over any connection table. `ops.convolution_plan` writes the jobs that they read."""

from .jit import Kernel
from .routines import call_routine
from .vectors import LANES, Floats, Indices, Ints, Vectors, lane_sums, local_vectors, splat

# The record of a job. TARGETS and TAPS are places in the list of offsets, and PACKED one among the packed weights.
ROUTINE, TARGETS, TAPS, ROW_TAPS, KERNEL_ROWS, PACKED, TAP_SIZE, COLUMN, BLOCKS, JOB = range(10)
MAPS, SPAN, LAST_ROUTINE = TAP_SIZE, COLUMN, BLOCKS  # in that of a weight gradient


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
    filled_maps: int,
    out_rows: int,
    out_width: int,
    x_rows: int,
    x_width: int,
    clips: int,
) -> None:
    """A unit is one row of every output map. With `clips`, kernel row u reads row − u of x, where there is one."""
    for row in range(first, last):
        for target in range(filled_maps):
            line, start = out + (target * out_rows + row) * out_width, splat(bias[target])
            for column in range(out_width):
                line[column] = start
        for number in range(job_count):
            job = jobs + number * JOB
            low, high = (max(0, row - x_rows + 1), min(job[KERNEL_ROWS], row + 1)) if clips else (0, job[KERNEL_ROWS])
            skipped = low * job[ROW_TAPS]
            call_routine(
                job[ROUTINE],
                out + (row * out_width + job[COLUMN]),
                offsets + job[TARGETS],
                x + (row * x_width + job[COLUMN]),
                offsets + (job[TAPS] + skipped),
                (high - low) * job[ROW_TAPS],
                weights + (job[PACKED] + skipped * job[TAP_SIZE]),
                job[BLOCKS],
                bias,
            )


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
        job, top = jobs + number * JOB, 0
        while top < rows:
            place, tap = job[PACKED], 0
            while tap < job[ROW_TAPS]:
                count = min(job[SPAN], job[ROW_TAPS] - tap)
                call_routine(
                    job[ROUTINE] if count == job[SPAN] else job[LAST_ROUTINE],
                    sums,
                    dy + top * width,
                    offsets + job[TARGETS],
                    x + top * x_width,
                    offsets + (job[TAPS] + tap),
                    min(band, rows - top),
                    width,
                    x_width,
                )
                for square in range((job[MAPS] * count + LANES - 1) // LANES):
                    total = lane_sums(sums + square * LANES)
                    out[place] = out[place] + total if top else total
                    place += 1
                tap += count
            top += band


@Kernel
def pick(first: int, last: int, out: Floats, source: Floats, indices: Indices) -> None:
    for i in range(first, last):
        out[i] = source[indices[i]]
