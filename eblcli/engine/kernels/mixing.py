"""Replaces small grids of values by fixed sums of them. `plans.mixing` writes the jobs."""

from functools import partial

from llvmlite import ir

from .extents import Arguments, Extents, extent_of, require, widest
from .jit import kernel
from .routines import (
    FLOATS,
    INTS,
    ROUTINE_SIZES,
    Values,
    as_run,
    at,
    call_routine,
    load,
    multiply_add,
    prefetch,
    repeated,
    routine,
)
from .vectors import FLOAT, INT32, INT64, LANES, Floats, Ints, splat, store_run

# The record of a job, in floats. GRIDS is a place in the list of offsets, which has out's and then x's.
ROUTINE, GRIDS, REPEATS, OUT_STEP, X_STEP, JOB = range(6)

Matrix = list[list[float]]


def _dot(builder: ir.IRBuilder, factors: list[float], values: Values) -> ir.Value:
    total, kind = None, values[0].type
    for factor, value in sorted(zip(factors, values, strict=True), key=lambda term: term[0] != 1):
        if factor:
            each = kind([float(factor)] * kind.count)
            total = multiply_add(builder, each, value, total) if total else builder.fmul(each, value)
    return total or kind(None)


def times(builder: ir.IRBuilder, stages: list[Matrix], values: Values) -> Values:
    """Applies one matrix after another. LLVM drops the results that are not used."""
    for matrix in stages:
        values = [_dot(builder, factors, values) for factors in matrix]
    return values


def _gather(builder: ir.IRBuilder, place: ir.Value, width: int, apart: int) -> ir.Value:
    if apart == 1:
        return builder.load(as_run(builder, place, width), align=4)
    value = ir.VectorType(FLOAT, width)(None)
    for lane in range(width):
        value = builder.insert_element(value, load(builder, place, lane * apart), INT32(lane))
    return value


def _scatter(builder: ir.IRBuilder, value: ir.Value, place: ir.Value, apart: int) -> None:
    if apart == 1:
        builder.store(value, as_run(builder, place, value.type.count), align=4)
        return
    for lane in range(value.type.count):
        builder.store(builder.extract_element(value, INT32(lane)), at(builder, place, lane * apart))


@routine(FLOATS, FLOATS, INTS, INTS, INT64, INT64, INT64)
def mix(
    builder: ir.IRBuilder,
    arguments: Values,
    shape: list[int],
    down: list[Matrix],
    across: list[Matrix],
    adds: list[bool],
    width: int,
    apart: list[int],
    ahead: list[int],
) -> None:
    """Takes grids of x, of this shape, through stages along each axis, and writes or `adds` each result to out.

    An element is `width` floats, which lie `apart` in out and in x. Where they are not 0, the floats `ahead` of each
    element of out and of x are prefetched.
    """
    first_out, first_x, job, offsets, maps, out_size, x_size = arguments
    get, (tall, wide) = partial(load, builder), shape
    repeats, out_step, x_step = (get(job, field) for field in (REPEATS, OUT_STEP, X_STEP))

    def mix_grid(out: ir.Value, x: ir.Value) -> Values:
        columns = []
        for j in range(wide):
            places = [at(builder, x, get(offsets, len(adds) + i * wide + j)) for i in range(tall)]
            for place in places if ahead[1] else ():
                prefetch(builder, at(builder, place, ahead[1]))
            columns.append(times(builder, down, [_gather(builder, place, width, apart[1]) for place in places]))
        results = (value for row in zip(*columns, strict=True) for value in times(builder, across, row))
        for number, value in enumerate(results):
            place = at(builder, out, get(offsets, number))
            if ahead[0]:
                prefetch(builder, at(builder, place, ahead[0]))
            total = builder.fadd(_gather(builder, place, width, apart[0]), value) if adds[number] else value
            _scatter(builder, total, place, apart[0])
        return at(builder, out, out_step), at(builder, x, x_step)

    def mix_map(out: ir.Value, x: ir.Value) -> Values:
        repeated(builder, repeats, [out, x], mix_grid)
        return at(builder, out, out_size), at(builder, x, x_size)

    repeated(builder, maps, [first_out, first_x], mix_map)


def _extents(units: int, a: Arguments) -> Extents:
    last_blank = extent_of(a.blanks[: a.blank_count]) - 1
    parts = [{"out": last_blank + LANES if a.blank_count else 0, "x": 0, "offsets": 0}]
    for routine_address, start, repeats, out_step, x_step in a.jobs[: a.job_count].tolist():
        (tall, wide), down, across, adds, width, apart, _ = ROUTINE_SIZES[routine_address]
        require(len(adds) == (len(down[-1]) if down else tall) * (len(across[-1]) if across else wide))
        require(min(start, out_step, x_step, *apart) >= 0 and min(repeats, a.at_once) > 0)
        middle, stop = start + len(adds), start + len(adds) + tall * wide
        out = extent_of(a.offsets[start:middle]) + (repeats - 1) * out_step + (width - 1) * apart[0]
        x = extent_of(a.offsets[middle:stop]) + (repeats - 1) * x_step + (width - 1) * apart[1]
        parts.append({"out": out, "x": x, "offsets": stop})
    extents = widest(parts) | {"jobs": a.job_count * JOB, "blanks": a.blank_count}
    extents["out"] += (units - 1) * a.out_size
    extents["x"] += (units - 1) * a.x_size
    return extents


@kernel(_extents)
def mix_rows(
    first: int,
    last: int,
    out: Floats,
    x: Floats,
    jobs: Ints,
    job_count: int,
    offsets: Ints,
    blanks: Ints,
    blank_count: int,
    out_size: int,
    x_size: int,
    at_once: int,
) -> None:
    """A unit is a map. `blanks` are the vectors of it that start from zero."""
    while first < last:
        maps, target = min(at_once, last - first), out + first * out_size
        for unit in range(maps):
            for i in range(blank_count):
                store_run(target + (unit * out_size + blanks[i]), splat(0))
        for number in range(job_count):
            job = jobs + number * JOB
            call_routine(job[ROUTINE], target, x + first * x_size, job, offsets + job[GRIDS], maps, out_size, x_size)
        first += at_once
