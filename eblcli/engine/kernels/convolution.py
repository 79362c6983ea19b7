"""Convolutions of stride 1 over any connection table. `ops.convolution_plan` writes the jobs that they read.

A convolution may have several copies, each with weights of its own. Their rows lie one copy after another in each map.
"""

from .jit import Kernel
from .routines import call_routine
from .vectors import Floats, Ints, Vectors

# The record of a job. TARGETS and TAPS are places in the list of offsets.
ROUTINE, TARGETS, TAPS, ROW_TAPS, KERNEL_ROWS, COLUMN, BLOCKS, GROUP, JOB = range(9)
STRETCHES, BAND = COLUMN, GROUP  # in that of a weight gradient
# The sizes: rows and columns of out (or dy) and x, and how far these and the weights move from one copy to the next.
ROWS, WIDTH, X_ROWS, X_WIDTH, COPIES, STEP, X_STEP, WEIGHT_STEP, SIZES = range(9)


@Kernel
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
    """A unit is one row of a group of output maps. With `clips`, kernel row u reads row − u of x, if it exists."""
    rows, x_rows = sizes[ROWS], sizes[X_ROWS]
    for copy in range(sizes[COPIES]):
        for row in range(rows):
            line, source = copy * sizes[STEP] + row * sizes[WIDTH], copy * sizes[X_STEP] + row * sizes[X_WIDTH]
            for number in range(job_count):
                job = jobs + number * JOB
                if first <= job[GROUP] * rows + row < last:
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


@Kernel
def weight_gradient(
    first: int, last: int, out: Floats, dy: Vectors, x: Vectors, jobs: Ints, offsets: Ints, sizes: Ints
) -> None:
    """A unit is a job. It goes through dy in bands of rows that stay in the cache for all of the job's taps."""
    rows, width, x_width = sizes[ROWS], sizes[WIDTH], sizes[X_WIDTH]
    for copy in range(sizes[COPIES]):
        for number in range(first, last):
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
