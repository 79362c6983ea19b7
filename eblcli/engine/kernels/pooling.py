"""Sums and maxima over windows. One kernel walks the rows, and calls the routine for a row of windows of its size."""

from collections.abc import Callable

from llvmlite import ir

from .extents import Arguments, Extents, require, same
from .jit import kernel
from .routines import FLOATS, ROUTINE_SIZES, VECTORS, Values, at, call_routine, load, multiply_add, repeated, routine
from .vectors import INT64, Floats, Ints, Vectors, broadcast, every, splat

UNROLLED = 4  # sides of a window up to this take no loop

# A row of the large maps and one of the small, with a second of each; settings; windows, their stride, the large width.
row_routine = routine(VECTORS, VECTORS, VECTORS, VECTORS, FLOATS, INT64, INT64, INT64)


def _extents(units: int, a: Arguments) -> Extents:
    height, width, rows, columns, tall, wide, down, across = a.sizes.tolist()
    require(a.sizes.min() > 0 and (rows - 1) * down + tall <= height and (columns - 1) * across + wide <= width)
    require(ROUTINE_SIZES[a.code][-2:] == (tall, wide))
    large = same(units * height * width, "large", "other_large")
    return large | same(units * rows * columns, "small", "other_small") | {"sizes": 8, "settings": 4}


@kernel(_extents)
def slide(
    first: int,
    last: int,
    large: Vectors,
    other_large: Vectors,
    small: Vectors,
    other_small: Vectors,
    settings: Floats,
    sizes: Ints,
    code: int,
    kept_rows: int,
    kept_columns: int,
) -> None:
    """A unit is a map. All of `large` beyond the kept rows and columns is first set to zero.

    `sizes` are the rows and columns of the large maps, the small ones, the window and the stride.
    """
    height, width, rows, columns = sizes[0], sizes[1], sizes[2], sizes[3]
    for unit in range(first, last):
        for r in range(kept_rows * (kept_columns == width), height):
            for c in range(kept_columns * (r < kept_rows), width):
                large[(unit * height + r) * width + c] = splat(0)
        for r in range(rows):
            top, line = (unit * height + r * sizes[6]) * width, (unit * rows + r) * columns
            window, result = large + top, small + line
            call_routine(
                code, window, other_large + top, result, other_small + line, settings, columns, sizes[7], width
            )


def first_best(corner: ir.Value, rectifies: bool) -> Values:
    """Returns the maximum and its number before any comparison. ReLU's zero has number −1."""
    return (every(0), every(-1)) if rectifies else (corner, every(0))


def challenge(builder: ir.IRBuilder, value: ir.Value, number: ir.Value, best: ir.Value, winner: ir.Value) -> Values:
    wins = builder.fcmp_unordered(">", value, best)
    return builder.select(wins, value, best), builder.select(wins, number, winner)


def won_share(builder: ir.IRBuilder, share: ir.Value, winner: ir.Value, number: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("==", winner, number), share, every(0))


def _each_window(builder: ir.IRBuilder, arguments: Values, visit: Callable[[ir.Value, ir.Value], None]) -> None:
    """`visit` takes the window's corner and its number."""
    *_, columns, across, _ = arguments

    def step(corner: ir.Value, column: ir.Value) -> Values:
        visit(corner, column)
        return builder.add(corner, across), builder.add(column, INT64(1))

    repeated(builder, columns, [INT64(0), INT64(0)], step)


def _fold(
    builder: ir.IRBuilder,
    corner: ir.Value,
    width: ir.Value,
    window: list[int],
    start: Values,
    visit: Callable[..., Values],
) -> Values:
    """Takes values through `visit(offset, number, *values)` for each element of a window. Its number is a vector."""

    def times(count: int, state: Values, step: Callable[..., Values]) -> Values:
        if count > UNROLLED:
            return repeated(builder, INT64(count), state, step)
        for _ in range(count):
            state = step(*state)
        return state

    def element(offset: ir.Value, number: ir.Value, *values: ir.Value) -> Values:
        return [builder.add(offset, INT64(1)), builder.fadd(number, every(1)), *visit(offset, number, *values)]

    def row(offset: ir.Value, *rest: ir.Value) -> Values:
        return [builder.add(offset, width), *times(window[1], [offset, *rest], element)[1:]]

    return times(window[0], [corner, every(0), *start], row)[2:]


@row_routine
def total(builder: ir.IRBuilder, arguments: Values, *window: int) -> None:
    """small = settings[0] · the sum of large."""
    x, _, out, _, settings, *_, width = arguments
    scale = broadcast(builder, load(builder, settings))

    def add_up(corner: ir.Value, column: ir.Value) -> None:
        def add(offset: ir.Value, _: ir.Value, result: ir.Value) -> Values:
            return [builder.fadd(result, load(builder, x, offset))]

        (result,) = _fold(builder, corner, width, [*window], [every(-0.0)], add)
        builder.store(builder.fmul(result, scale), at(builder, out, column))

    _each_window(builder, arguments, add_up)


@row_routine
def total_back(builder: ir.IRBuilder, arguments: Values, adds: bool, is_sloped: bool, *window: int) -> None:
    """large = settings[0] · small; if it `is_sloped`, times the quadratic in other_large whose terms follow."""
    dx, y, dy, _, settings, *_, width = arguments
    scale, *terms = (broadcast(builder, load(builder, settings, i)) for i in range(4 if is_sloped else 1))

    def distribute(corner: ir.Value, column: ir.Value) -> None:
        share = builder.fmul(load(builder, dy, column), scale)

        def give(offset: ir.Value, _: ir.Value) -> Values:
            value = share
            if is_sloped:
                output = load(builder, y, offset)
                slope = multiply_add(builder, output, multiply_add(builder, output, terms[2], terms[1]), terms[0])
                value = builder.fmul(share, slope)
            _put(builder, value, at(builder, dx, offset), adds)
            return []

        _fold(builder, corner, width, [*window], [], give)

    _each_window(builder, arguments, distribute)


@row_routine
def maximum(builder: ir.IRBuilder, arguments: Values, rectifies: bool, keeps_winners: bool, *window: int) -> None:
    """small = the maximum of large, and other_small = the number of its first place."""
    x, _, out, winners, *_, width = arguments

    def compare(offset: ir.Value, number: ir.Value, best: ir.Value, winner: ir.Value) -> Values:
        return challenge(builder, load(builder, x, offset), number, best, winner)

    def find(corner: ir.Value, column: ir.Value) -> None:
        start = first_best(load(builder, x, corner), rectifies)
        best, winner = _fold(builder, corner, width, [*window], start, compare)
        builder.store(best, at(builder, out, column))
        if keeps_winners:
            builder.store(winner, at(builder, winners, column))

    _each_window(builder, arguments, find)


@row_routine
def maximum_back(builder: ir.IRBuilder, arguments: Values, adds: bool, *window: int) -> None:
    """large = small at the winner, and zero elsewhere."""
    dx, _, dy, winners, *_, width = arguments

    def credit(corner: ir.Value, column: ir.Value) -> None:
        share, winner = load(builder, dy, column), load(builder, winners, column)

        def give(offset: ir.Value, number: ir.Value) -> Values:
            _put(builder, won_share(builder, share, winner, number), at(builder, dx, offset), adds)
            return []

        _fold(builder, corner, width, [*window], [], give)

    _each_window(builder, arguments, credit)


def _put(builder: ir.IRBuilder, value: ir.Value, place: ir.Value, adds: bool) -> None:
    builder.store(builder.fadd(builder.load(place), value) if adds else value, place)
