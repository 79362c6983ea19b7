"""Pairs of bfloat16 values, each in the place of one float. One instruction adds up both products of two pairs.

A pair is only ever moved or multiplied so. Any other arithmetic on it would spoil its low half.
"""

from llvmlite import ir

from .extents import Arguments, Extents, require
from .jit import kernel
from .processor import HAS_BFLOAT16
from .routines import multiply_add
from .vectors import (
    INTEGERS,
    LANES,
    REGISTER,
    Floats,
    call,
    every_lane,
    load_run,
    operation,
    shuffle,
    store_run,
    vector,
)

HIGH_HALF = -1 << 16


def paired(builder: ir.IRBuilder, low: ir.Value, high: ir.Value) -> ir.Value:
    """Rounds both to the nearest bfloat16, which is the high half of a float."""
    low, high = (builder.add(builder.bitcast(x, INTEGERS), every_lane(1 << 15)) for x in (low, high))
    halves = builder.lshr(low, every_lane(16)), builder.and_(high, every_lane(HIGH_HALF))
    return builder.bitcast(builder.or_(*halves), REGISTER)


def add_products(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
    """Without the instruction it is slower than float32, and serves only to test the kernels."""
    a, b = (builder.bitcast(x, INTEGERS) for x in (a, b))
    if HAS_BFLOAT16:
        return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", REGISTER, total, a, b)
    for keep, how in ((builder.and_, HIGH_HALF), (builder.shl, 16)):
        left, right = (builder.bitcast(keep(x, every_lane(how)), REGISTER) for x in (a, b))
        total = multiply_add(builder, left, right, total)
    return total


MULTIPLY_ADDS = {1: multiply_add, 2: add_products}  # by the packing, which is the values in the place of one float

_lanes_paired = operation(vector)(paired)


@operation(vector)
def _neighbours_paired(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return paired(builder, *(shuffle(builder, first, second, [*range(start, 2 * LANES, 2)]) for start in (0, 1)))


def _rows_extents(units: int, a: Arguments) -> Extents:
    require(a.width >= LANES)
    return {"out": units * a.width, "x": 2 * units * a.width}


@kernel(_rows_extents)
def pair_rows(first: int, last: int, out: Floats, x: Floats, width: int) -> None:
    """A unit is a row of out, which has two of x."""
    for row in range(first, last):
        for step in range((width + LANES - 1) // LANES):
            column = min(step * LANES, width - LANES)
            upper = x + (2 * row * width + column)
            store_run(out + (row * width + column), _lanes_paired(load_run(upper), load_run(upper + width)))


def _neighbours_extents(units: int, a: Arguments) -> Extents:
    require(a.pairs >= LANES)
    return {"out": a.pairs, "x": 2 * a.pairs}


@kernel(_neighbours_extents)
def pair_neighbours(first: int, last: int, out: Floats, x: Floats, pairs: int) -> None:
    """A unit is a vector of out. The last may overlap the one before it."""
    for unit in range(first, last):
        start = min(unit * LANES, pairs - LANES)
        store_run(out + start, _neighbours_paired(load_run(x + 2 * start), load_run(x + (2 * start + LANES))))
