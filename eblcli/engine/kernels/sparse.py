"""Products in which one side is mostly zero. Its other values are listed, and each adds a multiple of a row."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .blocks import load_padded, runs_of, store_runs, zeros_or_loaded
from .dense import outer_extents, whole_squares
from .extents import Arguments, Extents, require
from .interpreter import CARRIES, TILES
from .jit import kernel
from .routines import FLOATS, Values, at, call_routine, load, multiply_add, repeated, routine
from .vectors import (
    INT32,
    INT64,
    LANES,
    LISTED,
    REGISTER,
    Floats,
    Ints,
    Vectors,
    broadcast,
    call,
    local_counts,
    local_list,
    local_vectors,
    operation,
    shuffle,
    splat,
    transpose,
)

SPAN = 8 * LANES  # floats of a row whose sums are held in registers
DEPTH = 128  # inputs or samples in one list
ROOM = DEPTH + LANES  # for a list, beyond whose end `list_nonzero` writes
assert LANES * ROOM <= LISTED

_EIGHT = ir.VectorType(INT32, 8)
# For each byte, the numbers of its set bits.
_SET_BITS = np.argsort(1 - np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little"), 1, "stable")


@operation(types.int64)
def list_nonzero(
    builder: ir.IRBuilder, lists: ir.Value, end: ir.Value, x: ir.Value, lanes: ir.Value, *lines: ir.Value
) -> ir.Value:
    """Appends to two lists, which lie LISTED apart, for each of x's first `lanes` that is not zero. Returns their end.

    `lines` has a start and a step for each list, and lane i appends start + i·step. There is no branch to mispredict.
    """
    table = cgutils.global_constant(builder, "set_bits", cgutils.make_bytearray(_SET_BITS.astype(np.uint8).tobytes()))
    bits = builder.zext(builder.bitcast(builder.fcmp_unordered("!=", x, REGISTER(None)), ir.IntType(LANES)), INT64)
    bits = builder.and_(bits, builder.sub(builder.shl(INT64(1), lanes), INT64(1)))
    numbers = [
        shuffle(builder, every, every, [0] * 8)
        for every in (broadcast(builder, builder.trunc(n, INT32)) for n in lines)
    ]
    entries = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
    for first in range(0, LANES, 8):
        byte = builder.and_(builder.lshr(bits, INT64(first)), INT64(255))
        found = builder.add(
            builder.zext(builder.load(at(builder, entries, byte), align=1), _EIGHT), _EIGHT([INT32(first)] * 8)
        )
        for offset, start, step in zip((0, LISTED), numbers[::2], numbers[1::2], strict=True):
            place = builder.bitcast(at(builder, at(builder, lists, offset), end), _EIGHT.as_pointer())
            builder.store(builder.add(start, builder.mul(found, step)), place, align=4)
        end = builder.add(end, call(builder, "llvm.ctpop.i64", INT64, byte))
    return end


@routine(FLOATS, INT64, FLOATS, FLOATS, INT32.as_pointer(), INT64)
def add_rows(builder: ir.IRBuilder, arguments: Values, columns: int, out_step: int, step: int) -> None:
    """Adds Σ factors[f] · (the row at table + r) to the row at out, or without `adds` writes it.

    Two lists have r and f. A row has `columns` floats, whose vectors lie `out_step` or `step` floats apart.
    """
    out, adds, table, factors, first_entry, count = arguments
    places = runs_of(builder, out, columns, out_step)

    def add_row(entry: ir.Value, *sums: ir.Value) -> Values:
        row, factor = (builder.zext(load(builder, entry, offset), INT64) for offset in (0, LISTED))
        factor = broadcast(builder, load(builder, factors, factor))
        terms = zip(runs_of(builder, at(builder, table, row), columns, step), sums, strict=True)
        return [
            at(builder, entry, 1),
            *(multiply_add(builder, factor, load_padded(builder, run), total) for run, total in terms),
        ]

    start = [first_entry, *zeros_or_loaded(builder, adds, places)]
    store_runs(builder, repeated(builder, count, start, add_row)[1:], places)


def row_routines(columns: int, out_is_transposed: bool) -> list[int]:
    """Returns the code for SPAN columns and for the last ones. The results are transposed, or else the rows added."""
    steps = (LANES * LANES, LANES) if out_is_transposed else (LANES, LANES * LANES)
    return [add_rows(count, *steps) for count in (min(SPAN, columns), columns % SPAN or SPAN)]


def _forward_extents(units: int, a: Arguments) -> Extents:
    require([a.routine, a.last_routine] == row_routines(a.outputs, True) and a.samples <= LANES)
    require(DEPTH * a.outputs < 1 << 31)
    return {"out": whole_squares(a.outputs), "x": a.inputs, "weights": a.inputs * a.outputs, "bias": a.outputs}


@kernel(_forward_extents)
def sparse_forward(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    weights: Floats,
    bias: Floats,
    outputs: int,
    inputs: int,
    samples: int,
    routine: int,
    last_routine: int,
) -> None:
    """out = xᵀ · weights + bias, one sample at a time, so that its zeros cost nothing. A unit is SPAN outputs.

    `out` is a whole number of squares, and holds them transposed until the end. Beyond `samples`, x counts as zero.
    """
    lists, ends, square = local_list(), local_counts(), local_vectors()
    low, high = first * SPAN, min(last * SPAN, outputs)
    for start in range(0, inputs, DEPTH):
        for lane in range(samples):
            ends[lane] = lane * ROOM
        for top in range(0, min(DEPTH, inputs - start), LANES):
            size = min(LANES, inputs - start - top)
            for i in range(size if size < LANES else 0):
                square[i] = x[start + top + i]
            transpose(square, square if size < LANES else x + (start + top))
            for lane in range(samples):
                ends[lane] = list_nonzero(
                    lists, ends[lane], square[lane], size, top * outputs, outputs, top * LANES + lane, LANES
                )
        for column in range(low, high, SPAN):
            code, matrix = routine if column + SPAN <= high else last_routine, weights + (start * outputs + column)
            for lane in range(samples):
                row, begin = out + (column + lane), lane * ROOM
                call_routine(code, row, min(start, 1), matrix, x + start, lists + begin, ends[lane] - begin)
    for column in range(low, high, LANES):
        for lane in range(samples, LANES):
            out[column + lane] = splat(0)
        transpose(out + column, out + column)
        for i in range(column, min(column + LANES, high)):
            out[i] += bias[i]


def _outer_extents(units: int, a: Arguments) -> Extents:
    require(a.routines.tolist() == row_routines(a.columns, False) and a.pairs.max() + LANES * LANES < 1 << 31)
    extents = outer_extents(units, a)
    require(not (a.pairs % LANES).any())
    return extents | {"a": extents["a"] // LANES}


@kernel(_outer_extents)
def sparse_outer_products(
    first: int,
    last: int,
    out: Floats,
    a: Vectors,
    b: Floats,
    pairs: Ints,
    terms: int,
    max_tiles: int,
    samples: int,
    schedule: Ints,
    rows: int,
    columns: int,
    routines: Ints,
) -> None:
    """As `dense.outer_products`, but a row at a time, so that zeros in `a` cost nothing."""
    lists, ends = local_list(), local_counts()
    count = min(schedule[TILES], max_tiles) * terms
    for top in range(first * LANES, last * LANES, LANES):
        height = min(LANES, rows - top)
        for begin in range(0, max(count, 1), DEPTH // LANES):
            for r in range(height):
                ends[r] = r * ROOM
                for pair in range(begin, min(begin + DEPTH // LANES, count)):
                    left, right = pairs[2 * pair], pairs[2 * pair + 1]
                    ends[r] = list_nonzero(lists, ends[r], a[left // LANES + top + r], samples, right, LANES, left, 1)
            adds = int(begin > 0 or schedule[CARRIES] > 0)
            for column in range(0, columns, SPAN):
                code, squares = routines[int(column + SPAN > columns)], b + column * LANES
                for r in range(height):
                    row = out + ((top + r) * columns + column)
                    call_routine(code, row, adds, squares, a + (top + r), lists + r * ROOM, ends[r] - r * ROOM)
