"""Winograd's method with the results at the points in registers. `plans.few_channels` writes the jobs.

`stages` are matrices that lead, one after another, from the points to the rows of a tile. Column v of a kernel reads
`reads[v]` vectors along a line of x, and a point's lines and weights lie `x_step` and `weight_step` after the last's.
"""

from functools import cache, partial

from llvmlite import ir

from .extents import Arguments, Extents, extent_of, require, widest
from .jit import kernel
from .mixing import Matrix, times
from .routines import (
    FLOATS,
    INTS,
    ROUTINE_SIZES,
    VECTORS,
    Values,
    at,
    call_routine,
    load,
    multiply_add,
    repeated,
    routine,
)
from .vectors import INT32, INT64, LANES, REGISTER, Floats, Ints, Vectors, broadcast, keep_order, lane_sums

ROUTINE, OUT, X, BLOCKS, JOB = range(5)  # the record of a job
DY = BLOCKS  # in that of a weight gradient


@routine(VECTORS, VECTORS, FLOATS, FLOATS, INTS, INT64, INT64)
def interpolate(
    builder: ir.IRBuilder,
    arguments: Values,
    positions: int,
    stages: list[Matrix],
    reads: list[int],
    width: int,
    x_step: int,
    weight_step: int,
) -> None:
    """One map's rows in a tile, for `blocks` stretches of positions, from `count` lines whose weights follow on."""
    first_out, first_x, first_weight, bias, first_line, count, blocks = arguments
    get, points = partial(load, builder), len(stages[0])

    def add_line(x: ir.Value, line: ir.Value, weights: ir.Value, *earlier: ir.Value) -> Values:
        input_at, sums = cache(partial(get, at(builder, x, get(line)))), list(earlier)
        for point in range(points):
            for read, v in sorted((read, v) for v, read in enumerate(reads)):
                weight = broadcast(builder, get(weights, point * weight_step + v))
                for j, place in enumerate(range(point, len(sums), points)):
                    sums[place] = multiply_add(builder, weight, input_at(point * x_step + read + j), sums[place])
            keep_order(builder)
        return [at(builder, line, 1), at(builder, weights, len(reads)), *sums]

    def block(out: ir.Value, x: ir.Value) -> Values:
        start = [broadcast(builder, get(bias)), *[REGISTER(None)] * (points - 1)] * positions  # the first point is 1
        _, _, *sums = repeated(builder, count, [first_line, first_weight, *start], partial(add_line, x), False)
        for j in range(positions):
            for i, value in enumerate(times(builder, stages, sums[j * points : (j + 1) * points])):
                builder.store(value, at(builder, out, i * width + j))
        return at(builder, out, positions), at(builder, x, positions)

    repeated(builder, blocks, [first_out, first_x], block)


@routine(FLOATS, VECTORS, VECTORS)
def correlate(
    builder: ir.IRBuilder,
    arguments: Values,
    maps: int,
    points: list[int],
    stages: list[Matrix],
    reads: list[int],
    shape: list[int],
    x_width: int,
    x_step: int,
    weight_step: int,
    map_step: int,
) -> None:
    """The gradient of a run of one line's weights, for some points and maps. Its stages are the transposes."""
    out, first_dy, first_x = arguments
    get, (rows, width), tall = partial(load, builder), shape, len(stages[0][0])
    places = [p * weight_step + i * map_step + k for p in points for k in range(len(reads)) for i in range(maps)]

    def add_column(height: int, dy: ir.Value, x: ir.Value, *earlier: ir.Value) -> Values:
        cropped = [[row[:height] for row in stages[0]], *stages[1:]]
        slopes = [
            times(builder, cropped, [get(dy, (i * rows + r) * width) for r in range(height)]) for i in range(maps)
        ]
        inputs = [(point, get(x, point * x_step + read)) for point in points for read in reads]
        terms = zip(((slope[point], value) for point, value in inputs for slope in slopes), earlier, strict=True)
        return [at(builder, dy, 1), at(builder, x, 1), *(multiply_add(builder, *pair, total) for pair, total in terms)]

    def add_tile(height: int, dy: ir.Value, x: ir.Value, *earlier: ir.Value) -> Values:
        _, _, *sums = repeated(builder, INT64(width), [dy, x, *earlier], partial(add_column, height), False)
        return [at(builder, dy, tall * width), at(builder, x, x_width), *sums]

    start = [first_dy, first_x, *[REGISTER(None)] * len(places)]
    state = repeated(builder, INT64(rows // tall), start, partial(add_tile, tall))
    _, _, *sums = add_tile(rows % tall, *state) if rows % tall else state
    for first in range(0, len(sums), LANES):
        totals = lane_sums(builder, sums[first : first + LANES])
        for lane, place in enumerate(places[first : first + LANES]):
            builder.store(builder.extract_element(totals, INT32(lane)), at(builder, out, place))


def _convolve_extents(units: int, a: Arguments) -> Extents:
    parts, last_line = [], extent_of(a.lines[: a.line_count]) - 1
    for routine_address, out, x, blocks in a.jobs[: a.job_count].tolist():
        positions, stages, reads, width, x_step, weight_step = ROUTINE_SIZES[routine_address]
        require(min(out, x, *reads, width, x_step, weight_step) >= 0 and a.line_count > 0)
        columns, last_point = blocks * positions, len(stages[0]) - 1
        extents = {
            "out": (units - 1) * a.out_size + out + (len(stages[-1]) - 1) * width + columns,
            "x": x + last_line + last_point * x_step + max(reads) + columns,
            "weights": (units - 1) * a.map_step + last_point * weight_step + a.line_count * len(reads),
        }
        parts.append(extents)
    return widest(parts) | {"bias": units, "jobs": a.job_count * JOB, "lines": a.line_count}


@kernel(_convolve_extents)
def few_channel_convolve(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    weights: Floats,
    bias: Floats,
    jobs: Ints,
    job_count: int,
    lines: Ints,
    line_count: int,
    out_size: int,
    map_step: int,
) -> None:
    """A unit is a map."""
    for number in range(job_count):
        job = jobs + number * JOB
        for unit in range(first, last):
            rows, kernels = out + (unit * out_size + job[OUT]), weights + unit * map_step
            call_routine(job[ROUTINE], rows, x + job[X], kernels, bias + unit, lines, line_count, job[BLOCKS])


def _gradient_extents(units: int, a: Arguments) -> Extents:
    parts = []
    for routine_address, out, x, dy in a.jobs[:units].tolist():
        maps, points, stages, reads, (rows, width), *steps = ROUTINE_SIZES[routine_address]
        require(min(out, x, dy, *points, *reads, *steps) >= 0 and min(rows, width) > 0)
        (x_width, x_step, weight_step, map_step), last_tile = steps, (rows - 1) // len(stages[0][0])
        extents = {
            "out": out + max(points) * weight_step + (maps - 1) * map_step + len(reads),
            "dy": dy + maps * rows * width,
            "x": x + max(points) * x_step + last_tile * x_width + max(reads) + width,
        }
        parts.append(extents)
    return widest(parts) | {"jobs": units * JOB}


@kernel(_gradient_extents)
def few_channel_gradient(first: int, last: int, out: Floats, dy: Vectors, x: Vectors, jobs: Ints) -> None:
    """A unit is a job."""
    for number in range(first, last):
        job = jobs + number * JOB
        call_routine(job[ROUTINE], out + job[OUT], dy + job[DY], x + job[X])
