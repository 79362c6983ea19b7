"""Replaces rows by fixed sums of rows. `plans.mixing` writes the jobs."""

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
    repeated,
    routine,
)
from .vectors import INT64, LANES, Floats, Indices, Ints, splat, store_run

# The record of a job, in floats. ROWS is the place of its rows in the list of offsets: those of out, then those of x.
ROUTINE, ROWS, COLUMNS, OUT_STEP, X_STEP, JOB = range(6)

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


@routine(FLOATS, FLOATS, INTS, INTS, INT64, INT64, INT64)
def mix(builder: ir.IRBuilder, arguments: Values, matrix: Matrix, adds: list[bool], width: int) -> None:
    """Row i of out = Σⱼ matrix[i][j] · row j of x, or with adds[i] is added to. An element is `width` floats."""
    first_out, first_x, job, rows, maps, out_size, x_size = arguments
    get = partial(load, builder)
    columns, out_step, x_step = (get(job, field) for field in (COLUMNS, OUT_STEP, X_STEP))
    offsets = [get(rows, i) for i in range(len(matrix) + len(matrix[0]))]

    def mix_column(out: ir.Value, x: ir.Value) -> Values:
        inputs = [builder.load(as_run(builder, at(builder, x, row), width), align=4) for row in offsets[len(matrix) :]]
        for factors, row, is_added in zip(matrix, offsets, adds, strict=False):
            place = as_run(builder, at(builder, out, row), width)
            earlier = [builder.load(place, align=4)] if is_added else []
            builder.store(_dot(builder, [1, *factors] if is_added else factors, earlier + inputs), place, align=4)
        return at(builder, out, out_step), at(builder, x, x_step)

    def mix_map(out: ir.Value, x: ir.Value) -> Values:
        repeated(builder, columns, [out, x], mix_column)
        return at(builder, out, out_size), at(builder, x, x_size)

    repeated(builder, maps, [first_out, first_x], mix_map)


def _extents(units: int, a: Arguments) -> Extents:
    last_blank = extent_of(a.blanks[: a.blank_count]) - 1
    parts = [{"out": last_blank + LANES if a.blank_count else 0, "x": 0, "offsets": 0}]
    for routine_address, start, columns, out_step, x_step in a.jobs[: a.job_count].tolist():
        matrix, _, width = ROUTINE_SIZES[routine_address]
        require(min(start, out_step, x_step) >= 0 and min(columns, a.at_once) > 0)
        middle, stop = start + len(matrix), start + len(matrix) + len(matrix[0])
        out = extent_of(a.offsets[start:middle]) - 1 + (columns - 1) * out_step + width
        x = extent_of(a.offsets[middle:stop]) - 1 + (columns - 1) * x_step + width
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
    blanks: Indices,
    blank_count: int,
    out_size: int,
    x_size: int,
    at_once: int,
) -> None:
    """A unit is a map. `blanks` are the vectors of it that no job writes."""
    while first < last:
        maps, target = min(at_once, last - first), out + first * out_size
        for number in range(job_count):
            job = jobs + number * JOB
            call_routine(job[ROUTINE], target, x + first * x_size, job, offsets + job[ROWS], maps, out_size, x_size)
        for unit in range(maps):
            for i in range(blank_count):
                store_run(target + (unit * out_size + blanks[i]), splat(0))
        first += at_once
