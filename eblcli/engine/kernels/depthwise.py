"""Convolutions in which each map has one kernel of its own. They read the input as it lies, with no padded copy.

The routines are written for a whole row, and leave out the taps that fall on the padding. A unit is a map.
"""

import itertools
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from llvmlite import ir

from .extents import Arguments, Extents, require
from .jit import kernel
from .processor import REGISTERS
from .routines import FLOATS, ROUTINE_SIZES, VECTORS, Values, at, call_routine, load, multiply_add, repeated, routine
from .vectors import INT32, INT64, REGISTER, Floats, Ints, Vectors, broadcast, keep_order, lane_sums

MAX_TAPS = 7  # in a row of a kernel, since they all stay in registers
BAND = 256  # vectors of dy that stay in the first-level cache for all rows of the kernel's gradient
Term = tuple[int, int, int]  # a column that is read, the tap that multiplies it, and the column that it is added to


class Axis(NamedTuple):
    """How a kernel slides along the rows or the columns."""

    inputs: int
    outputs: int
    taps: int
    stride: int
    padding: int

    def terms(self, goes_back: bool = False) -> list[Term]:
        pairs = itertools.product(range(self.outputs), range(self.taps))
        terms = ((output * self.stride + tap - self.padding, tap, output) for output, tap in pairs)
        return [term[::-1] if goes_back else term for term in terms if 0 <= term[0] < self.inputs]


class _Stretch(NamedTuple):
    """Equal blocks of columns, one after another. The terms' columns are counted from the start of their block."""

    written: int  # the first column of the first block
    read: int
    read_step: int  # from one block to the next
    width: int
    blocks: int
    terms: list[Term]


def _stretches(terms: list[Term], width: int, block: int) -> Iterator[_Stretch]:
    """Cuts a row of this width into blocks. Those in the middle are alike, and so take a loop."""
    blocks = []
    for start in range(0, width, block):
        own = sorted(term for term in terms if start <= term[2] < start + block)
        read = own[0][0] if own else 0
        blocks.append((start, read, min(block, width - start), [(r - read, tap, w - start) for r, tap, w in own]))
    for (columns, relative), alike in itertools.groupby(blocks, lambda one: one[2:]):
        (written, read, *_), *others = alike
        yield _Stretch(written, read, others[0][1] - read if others else 0, columns, 1 + len(others), relative)


@routine(VECTORS, VECTORS, FLOATS, INT64, INT64, INT64, FLOATS)
def filter_row(builder: ir.IRBuilder, arguments: Values, sizes: list[int], goes_back: bool) -> None:
    """A row of out = the bias + Σ over `count` rows of x, each filtered by its row of the kernel."""
    (first_out, first_x, first_weight, count, x_step, weight_step, bias), axis = arguments, Axis(*sizes)
    width, period = (axis.inputs, axis.stride) if goes_back else (axis.outputs, 1)
    most = REGISTERS - axis.taps - 2
    block = min(most, -(-width // -(-width // most)))
    block = max(1, block // period) * period if width > most else block

    def add_row(terms: list[Term], x: ir.Value, weights: ir.Value, *earlier: ir.Value) -> Values:
        sums, value = list(earlier), cache(partial(load, builder, x))
        weight = cache(lambda tap: broadcast(builder, load(builder, weights, tap)))
        for read, tap, written in terms:
            sums[written] = multiply_add(builder, weight(tap), value(read), sums[written])
        return [at(builder, x, x_step), at(builder, weights, weight_step), *sums]

    def filter_block(stretch: _Stretch, out: ir.Value, x: ir.Value) -> Values:
        start = [x, first_weight, *[broadcast(builder, load(builder, bias))] * stretch.width]
        for column, total in enumerate(repeated(builder, count, start, partial(add_row, stretch.terms))[2:]):
            builder.store(total, at(builder, out, column))
        return at(builder, out, stretch.width), at(builder, x, stretch.read_step)

    for stretch in _stretches(axis.terms(goes_back), width, block):
        start = [at(builder, first_out, stretch.written), at(builder, first_x, stretch.read)]
        repeated(builder, INT64(stretch.blocks), start, partial(filter_block, stretch), may_be_none=False)


@routine(FLOATS, VECTORS, VECTORS, INT64, INT64)
def correlate_rows(builder: ir.IRBuilder, arguments: Values, sizes: list[int]) -> None:
    """Adds to one row of the kernel's gradient what `count` rows of dy and of x give it."""
    (out, first_dy, first_x, count, x_step), axis = arguments, Axis(*sizes)
    sets = max(1, 10 // axis.taps)  # of sums, so that no multiply-add waits for the one before it

    def add_block(stretch: _Stretch, dy: ir.Value, x: ir.Value, *earlier: ir.Value) -> Values:
        sums, value = list(earlier), cache(partial(load, builder, x))
        for column, terms in itertools.groupby(sorted(term[::-1] for term in stretch.terms), lambda term: term[0]):
            slope = load(builder, dy, column)
            for _, tap, read in terms:
                place = column % sets * axis.taps + tap
                sums[place] = multiply_add(builder, slope, value(read), sums[place])
            keep_order(builder)
        return [at(builder, dy, stretch.width), at(builder, x, stretch.read_step), *sums]

    def add_row(dy: ir.Value, x: ir.Value, *earlier: ir.Value) -> Values:
        sums: Values = earlier
        for stretch in _stretches(axis.terms(), axis.outputs, 12):
            start = [at(builder, dy, stretch.written), at(builder, x, stretch.read), *sums]
            sums = repeated(builder, INT64(stretch.blocks), start, partial(add_block, stretch), may_be_none=False)[2:]
        return [at(builder, dy, axis.outputs), at(builder, x, x_step), *sums]

    sums = repeated(builder, count, [first_dy, first_x, *[REGISTER(None)] * (sets * axis.taps)], add_row)[2:]
    for place in range(axis.taps, len(sums)):
        sums[place % axis.taps] = builder.fadd(sums[place % axis.taps], sums[place])
    totals = lane_sums(builder, sums[: axis.taps])
    for tap in range(axis.taps):
        total = builder.fadd(load(builder, out, tap), builder.extract_element(totals, INT32(tap)))
        builder.store(total, at(builder, out, tap))


def row_table(rows: Axis, goes_back: bool) -> list[tuple[int, int, int]]:
    """Returns for each row that is written the first row that it reads, that row's tap, and how many it reads."""
    read: list[list[Term]] = [[] for _ in range(rows.inputs if goes_back else rows.outputs)]
    for term in sorted(rows.terms(goes_back), key=lambda term: term[1]):
        read[term[2]].append(term)
    return [(*terms[0][:2], len(terms)) if terms else (0, 0, 0) for terms in read]


def _axes(a: Arguments) -> tuple[Axis, Axis]:
    rows, columns = Axis(*a.sizes[:5].tolist()), Axis(*a.sizes[5:].tolist())
    require(ROUTINE_SIZES[a.code][0] == columns and columns.taps <= MAX_TAPS)
    return rows, columns


def _filter_extents(units: int, a: Arguments) -> Extents:
    rows, columns = _axes(a)
    require(ROUTINE_SIZES[a.code][1] == a.goes_back and [*map(tuple, a.table)] == row_table(rows, a.goes_back))
    sizes = [units * rows.outputs * columns.outputs, units * rows.inputs * columns.inputs]
    out, x = sizes[::-1] if a.goes_back else sizes
    weights = units * rows.taps * columns.taps
    return {"out": out, "x": x, "weights": weights, "bias": units, "table": a.table.size, "sizes": 10}


@kernel(_filter_extents)
def depthwise(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    weights: Floats,
    bias: Floats,
    table: Ints,
    sizes: Ints,
    code: int,
    goes_back: int,
) -> None:
    """`sizes` are the two axes. One that `goes_back` is the transpose, and so gives the gradient of the input."""
    rows, x_rows, tall, down = sizes[1 - goes_back], sizes[goes_back], sizes[2], sizes[3]
    width, x_width, wide = sizes[6 - goes_back], sizes[5 + goes_back], sizes[7]
    x_step, weight_step = (-x_width, down * wide) if goes_back else (x_width, wide)
    for unit in range(first, last):
        for row in range(rows):
            line, source = out + (unit * rows + row) * width, x + (unit * x_rows + table[3 * row]) * x_width
            taps = weights + (unit * tall + table[3 * row + 1]) * wide
            call_routine(code, line, source, taps, table[3 * row + 2], x_step, weight_step, bias + unit)


def _gradient_extents(units: int, a: Arguments) -> Extents:
    rows, columns = _axes(a)
    each = {"out": rows.taps * columns.taps, "dy": rows.outputs * columns.outputs, "x": rows.inputs * columns.inputs}
    return {name: units * size for name, size in each.items()} | {"sizes": 10}


@kernel(_gradient_extents)
def depthwise_gradient(first: int, last: int, out: Floats, dy: Vectors, x: Vectors, sizes: Ints, code: int) -> None:
    x_rows, rows, tall, down, padding = sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]
    x_width, width, wide = sizes[5], sizes[6], sizes[7]
    band = max(1, BAND // (width * down))
    for unit in range(first, last):
        for i in range(unit * tall * wide, (unit + 1) * tall * wide):
            out[i] = 0
        for top in range(0, rows, band):
            for tap in range(tall):
                start = max(top, (padding - tap + down - 1) // down)
                stop = min(top + band, rows, (x_rows - 1 + padding - tap) // down + 1)
                slopes = dy + (unit * rows + start) * width
                source = x + (unit * x_rows + start * down + tap - padding) * x_width
                call_routine(code, out + (unit * tall + tap) * wide, slopes, source, stop - start, down * x_width)
