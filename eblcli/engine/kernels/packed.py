"""A matrix product out = a · b + bias that keeps the processor busy even if all three come from memory.

A strip of b's columns is copied, a chunk of rows at a time, into a panel that stays in the first-level cache for all
rows of a. Meanwhile, what comes next is fetched: the processor's own prefetchers cannot follow so many short runs.
"""

import itertools
from functools import partial
from typing import NamedTuple

from llvmlite import ir

from ..memory import LINE
from .bfloat16 import paired
from .blocks import load_padded, plus_outer_product, runs_of, store_runs
from .extents import Arguments, Extents, require
from .jit import kernel
from .routines import (
    FLOATS,
    ROUTINE_SIZES,
    VECTORS,
    Values,
    at,
    call_routine,
    load,
    prefetch,
    repeated,
    routine,
)
from .vectors import INT64, LANES, PANEL, REGISTER, Floats, Ints, broadcast, local_panel, transposed

BLOCKS_AHEAD = 2  # of a's rows
FRACTION = 16  # bits


class Sizes(NamedTuple):
    """All in floats. The rows of out lie end to end, and either the rows or the columns of a and of b."""

    rows: int
    columns: int
    depth: int
    a_down: int
    a_along: int  # the depth
    b_along: int
    b_across: int
    copies: int  # separate products, of which only the first has the bias
    out_step: int  # from one copy to the next
    a_step: int
    b_step: int
    block_rows: int  # of the sums in registers
    block_columns: int
    chunk: int  # of the depth, in a panel
    strip: int  # of the columns, in a panel
    packing: int  # 2 if a has pairs of bfloat16 along the depth. The depth then counts pairs, and `pack` makes b's

    @property
    def is_turned(self) -> bool:
        """Whether b lies as its transpose."""
        return self.b_across > 1

    @property
    def units(self) -> int:
        return self.copies * -(-self.columns // self.strip) * -(-self.rows // self.block_rows)


ROWS, COLUMNS, DEPTH, A_DOWN, A_ALONG, B_ALONG, B_ACROSS, COPIES, OUT_STEP, A_STEP, B_STEP = range(11)
BLOCK_ROWS, BLOCK_COLUMNS, CHUNK, STRIP, PACKING = range(B_STEP + 1, len(Sizes._fields))
PACK, WHOLE_BLOCK, LAST_BLOCK, CODES = range(4)  # the routines of a strip


@routine(VECTORS, FLOATS, INT64)
def pack(
    builder: ir.IRBuilder, arguments: Values, columns: int, along: int, across: int, strip: int, packing: int
) -> None:
    """panel[k·strip + j] = b[k·along + j·across], for k below `count`. A turned b is read in whole squares."""
    first_panel, first_b, count = arguments
    width, side = strip // LANES, LANES // packing

    def store(place: ir.Value, values: Values) -> None:
        builder.store(paired(builder, *values) if packing == 2 else values[0], place)

    def copy_row(panel: ir.Value, b: ir.Value) -> Values:
        rows = (runs_of(builder, at(builder, b, half * along // 2), columns, LANES) for half in range(packing))
        for j, places in enumerate(zip(*rows, strict=True)):
            store(at(builder, panel, j), [load_padded(builder, place) for place in places])
        return at(builder, panel, width), at(builder, b, along)

    def turn_square(height: int, panel: ir.Value, b: ir.Value) -> Values:
        rows = [load_padded(builder, *runs_of(builder, at(builder, b, j * across), LANES, 0)) for j in range(height)]
        rows = transposed(builder, rows + [REGISTER(None)] * (LANES - height))
        for k in range(side):
            store(at(builder, panel, k * width), rows[k * packing : (k + 1) * packing])
        return at(builder, panel, 1), at(builder, b, LANES * across)

    def turn_squares(panel: ir.Value, b: ir.Value) -> Values:
        rest = repeated(builder, INT64(columns // LANES), [panel, b], lambda *places: turn_square(LANES, *places))
        if columns % LANES:
            turn_square(columns % LANES, *rest)
        return at(builder, panel, side * width), at(builder, b, LANES)

    if across > 1:
        repeated(builder, builder.udiv(count, INT64(side)), [first_panel, first_b], turn_squares)
    else:
        repeated(builder, count, [first_panel, first_b], copy_row)


def _fetch_run(builder: ir.IRBuilder, start: ir.Value, floats: int) -> None:
    for offset in range(0, floats, LINE):
        prefetch(builder, at(builder, start, offset))


@routine(FLOATS, VECTORS, FLOATS, FLOATS, INT64, INT64, INT64, FLOATS, FLOATS, FLOATS)
def multiply(builder: ir.IRBuilder, arguments: Values, rows: int, columns: int, sizes: list[int]) -> None:
    """Does so many rows and columns, from `count` rows of the panel. With `adds`, what out holds stands for the bias.

    For each row of each block of sums, it does a part of the depth, and prefetches a share of what comes next. So the
    requests are spread out, and the innermost loop has none. `top` is the first row, which says what b's share is.
    """
    first_out, first_panel, first_a, bias, count, adds, top, next_out, next_a, next_b = arguments
    s = Sizes(*sizes)
    deep = s.chunk * s.packing
    b_runs, b_run, b_pitch = (s.strip, deep, s.b_across) if s.is_turned else (deep, s.strip, s.b_along // s.packing)
    blocks, rest = divmod(columns, s.block_columns)
    shares = s.rows * -(-columns // s.block_columns)
    b_runs_in_a_share, a_pitch = (b_runs << FRACTION) // shares, s.a_down if s.a_along == 1 else s.chunk
    part = builder.udiv(builder.add(count, INT64(rows - 1)), INT64(rows))

    def add_row_of_panel(panel: ir.Value, a: ir.Value, *earlier: ir.Value) -> Values:
        held = [load(builder, panel, j) for j in range(len(earlier) // rows)]
        sums = plus_outer_product(builder, earlier, a, s.a_down, held, s.packing)
        return [at(builder, panel, s.strip // LANES), at(builder, a, s.a_along), *sums]

    def add_part(out: ir.Value, a: ir.Value, b_place: ir.Value, left: ir.Value, *state: ir.Value) -> Values:
        _fetch_run(builder, out, s.block_columns)
        _fetch_run(builder, a, s.chunk)
        b = at(builder, next_b, builder.mul(builder.lshr(b_place, INT64(FRACTION)), INT64(b_pitch)))
        for run in range(-(-b_runs // shares)):
            _fetch_run(builder, at(builder, b, run * b_pitch), b_run)
        now = builder.select(builder.icmp_signed("<", left, part), left, part)
        ahead = at(builder, out, s.columns), at(builder, a, a_pitch), builder.add(b_place, INT64(b_runs_in_a_share))
        return [*ahead, builder.sub(left, now), *repeated(builder, now, state, add_row_of_panel)]

    def block(width: int, out: ir.Value, panel: ir.Value, out_ahead: ir.Value, b_place: ir.Value) -> Values:
        places = [
            place for i in range(rows) for place in runs_of(builder, at(builder, out, i * s.columns), width, LANES)
        ]
        biases = [x for i in range(rows) for x in [broadcast(builder, load(builder, bias, i))] * (len(places) // rows)]
        sums = repeated(builder, adds, biases, lambda *_: [load_padded(builder, place) for place in places])
        state = [out_ahead, next_a, b_place, count, panel, first_a, *sums]
        _, _, b_place, _, _, _, *sums = repeated(builder, INT64(rows), state, add_part, may_be_none=False)
        store_runs(builder, sums, places)
        return at(builder, out, width), at(builder, panel, width // LANES), at(builder, out_ahead, width), b_place

    state = [first_out, first_panel, next_out, builder.mul(top, INT64(b_runs_in_a_share * shares // s.rows))]
    if blocks:
        state = repeated(builder, INT64(blocks), state, partial(block, s.block_columns), may_be_none=False)
    if rest:
        block(rest, *state)


def routine_sizes(s: Sizes) -> list[tuple[object, ...]]:
    """Returns what the routines are written for: those of a whole strip, and then those of the last."""
    heights = min(s.rows, s.block_rows), s.rows % s.block_rows or s.block_rows
    widths = min(s.columns, s.strip), s.columns % s.strip or s.strip
    return [x for n in widths for x in [(n, s.b_along, s.b_across, s.strip, s.packing), *((m, n, s) for m in heights)]]


def routines_for(s: Sizes) -> list[int]:
    return [write(*sizes) for write, sizes in zip(itertools.cycle([pack, multiply, multiply]), routine_sizes(s))]


def _extents(units: int, a: Arguments) -> Extents:
    s = Sizes(*a.sizes.tolist())
    require(units == s.units and min(s) >= 0 and [ROUTINE_SIZES[code] for code in a.routines] == routine_sizes(s))
    require(s.chunk * s.strip <= PANEL * LANES and s.strip % s.block_columns == s.block_columns % LANES == 0)
    side = LANES // s.packing
    require(s.b_across == 1 or (s.b_along == s.packing and s.depth % side == s.chunk % side == 0))
    copies, rows, columns, depth = s.copies - 1, s.rows - 1, s.columns - 1, s.depth - 1
    return {
        "out": copies * s.out_step + s.rows * s.columns,
        "a": copies * s.a_step + rows * s.a_down + depth * s.a_along + 1,
        "b": copies * s.b_step + (s.depth * s.packing - 1) * s.b_along // s.packing + columns * s.b_across + 1,
        "bias": s.rows,
        "zeros": s.rows,
        "sizes": len(s),
        "routines": 2 * CODES,
    }


@kernel(_extents)
def packed_product(
    first: int, last: int, out: Floats, a: Floats, b: Floats, bias: Floats, zeros: Floats, sizes: Ints, routines: Ints
) -> None:
    """A unit is a block of rows in one strip of one copy."""
    rows, columns, depth, height = sizes[ROWS], sizes[COLUMNS], sizes[DEPTH], sizes[BLOCK_ROWS]
    a_down, a_along, chunk, strip = sizes[A_DOWN], sizes[A_ALONG], sizes[CHUNK], sizes[STRIP]
    panel, blocks, strips = local_panel(), (rows + height - 1) // height, (columns + strip - 1) // strip
    for number in range(first // blocks, (last + blocks - 1) // blocks):
        low, high = max(first - number * blocks, 0), min(last - number * blocks, blocks)
        copy, left, start = number // strips, number % strips * strip, 0
        next_copy, next_left = (copy, left + strip) if left + strip < columns else (copy + 1, 0)
        code = routines + CODES * (left + strip > columns)
        corner, next_corner = copy * sizes[OUT_STEP] + left, next_copy * sizes[OUT_STEP] + next_left
        while start < depth:
            count = min(chunk, depth - start)
            a_start = copy * sizes[A_STEP] + start * a_along
            b_start = copy * sizes[B_STEP] + start * sizes[B_ALONG] + left * sizes[B_ACROSS]
            if start + count < depth:
                next_a, next_b = a_start + chunk * a_along, b_start + chunk * sizes[B_ALONG]
            else:
                next_a, next_b = next_copy * sizes[A_STEP], next_copy * sizes[B_STEP] + next_left * sizes[B_ACROSS]
            call_routine(code[PACK], panel, b + b_start, count)
            for block in range(low, high):
                top, later = block * height, block + BLOCKS_AHEAD
                if a_along > 1:  # a chunk of a lies in one piece
                    a_ahead = next_a + top * chunk
                elif later < high:
                    a_ahead = a_start + later * height * a_down
                else:
                    a_ahead = next_a + min(later - high + low, blocks - 1) * height * a_down
                call_routine(
                    code[LAST_BLOCK if top + height > rows else WHOLE_BLOCK],
                    out + (corner + top * columns),
                    panel,
                    a + (a_start + top * a_down),
                    (zeros if copy else bias) + top,
                    count,
                    min(start, 1),
                    top,
                    out + (next_corner + top * columns),
                    a + a_ahead,
                    b + next_b,
                )
            start += count
