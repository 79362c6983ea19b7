"""Products of two matrices that both belong to a sample, and the softmax."""

import itertools

from llvmlite import ir

from .extents import Arguments, Extents, require, same
from .jit import kernel
from .pointwise import exp_of
from .routines import ROUTINE_SIZES, VECTORS, Values, at, call_routine, load, multiply_add, repeated, routine
from .vectors import INT64, LANES, REGISTER, Ints, Vectors, keep_order, splat, where

ROWS, COLUMNS = (6, 4) if LANES == 16 else (4, 3)  # of a block of sums, which leaves registers for a row of b


@routine(VECTORS, VECTORS, VECTORS, INT64)
def sample_block(
    builder: ir.IRBuilder, arguments: Values, rows: int, columns: int, width: int, strides: list[int]
) -> None:
    """out[i·width + j] = Σₖ a[i, k] · b[k, j]. The `strides` are those of a's two axes, and then of b's."""
    (out, first_a, first_b, depth), (a_row, a_column, b_row, b_column) = arguments, strides

    def add_term(a: ir.Value, b: ir.Value, *earlier: ir.Value) -> Values:
        held, sums = [load(builder, b, j * b_column) for j in range(columns)], list(earlier)
        for i in range(rows):
            factor = load(builder, a, i * a_row)
            for place, value in enumerate(held, i * columns):
                sums[place] = multiply_add(builder, factor, value, sums[place])
            keep_order(builder)
        return [at(builder, a, a_column), at(builder, b, b_row), *sums]

    start = [first_a, first_b, *[REGISTER(None)] * (rows * columns)]
    for place, total in enumerate(repeated(builder, depth, start, add_term, may_be_none=False)[2:]):
        builder.store(total, at(builder, out, place // columns * width + place % columns))


def _block_sizes(rows: int, columns: int) -> list[tuple[int, int]]:
    """Returns the sizes of a whole block, and of those at the right, the bottom and the corner."""
    heights, widths = (min(rows, ROWS), rows % ROWS or ROWS), (min(columns, COLUMNS), columns % COLUMNS or COLUMNS)
    return list(itertools.product(heights, widths))


def product_routines(rows: int, columns: int, strides: list[int]) -> list[int]:
    return [sample_block(height, width, columns, tuple(strides)) for height, width in _block_sizes(rows, columns)]


def _product_extents(units: int, a: Arguments) -> Extents:
    matrices, strides = -(-units // -(-a.rows // ROWS)), tuple(a.strides.tolist())
    for code, sizes in zip(a.routines, _block_sizes(a.rows, a.columns), strict=True):
        require(ROUTINE_SIZES[code] == (*sizes, a.columns, strides))
    require(strides[:2] in ((a.depth, 1), (1, a.rows)) and strides[2:] in ((a.columns, 1), (1, a.depth)))
    vectors = {"out": a.rows * a.columns, "a": a.rows * a.depth, "b": a.depth * a.columns}
    return {name: matrices * size for name, size in vectors.items()} | same(4, "strides", "routines")


@kernel(_product_extents)
def sample_product(
    first: int,
    last: int,
    out: Vectors,
    a: Vectors,
    b: Vectors,
    rows: int,
    columns: int,
    depth: int,
    strides: Ints,
    routines: Ints,
) -> None:
    """A unit is ROWS rows of one of the matrices."""
    bands = (rows + ROWS - 1) // ROWS
    for unit in range(first, last):
        matrix, top = unit // bands, unit % bands * ROWS
        line, left = out + (matrix * rows + top) * columns, a + (matrix * rows * depth + top * strides[0])
        for start in range(0, columns, COLUMNS):
            code = routines[2 * (top + ROWS > rows) + (start + COLUMNS > columns)]
            call_routine(code, line + start, left, b + (matrix * depth * columns + start * strides[3]), depth)


@kernel(lambda units, a: same(units * a.length * a.inner, "out", "x"))
def softmax(first: int, last: int, out: Vectors, x: Vectors, length: int, inner: int) -> None:
    """x is [units, length, inner], and each run along `length` comes to add up to 1."""
    for unit in range(first, last):
        for start in range(unit * length * inner, unit * length * inner + inner):
            values, results, top, total = x + start, out + start, x[start], splat(0)
            for k in range(length):
                top = where(values[k * inner] > top, values[k * inner], top)
            for k in range(length):
                results[k * inner] = exp_of(values[k * inner] - top)
                total += results[k * inner]
            share = 1 / total
            for k in range(length):
                results[k * inner] *= share
