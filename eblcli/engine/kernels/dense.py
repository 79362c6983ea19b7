"""Products of a weight matrix and a tile."""

from . import blocks
from .blocks import MOST_RUNS
from .jit import Kernel, inline
from .player import CARRIES, TILES
from .routines import call_routine
from .vectors import (
    LANES,
    LOCAL,
    Floats,
    Ints,
    Vectors,
    as_floats,
    load_run,
    local_floats,
    local_ints,
    local_vectors,
    splat,
    store_run,
    transpose,
)

DEPTH = 256  # vectors of x that stay in the cache while all rows use them
SPAN = MOST_RUNS * LANES
OUTER_ROWS, OUTER_SAMPLES = 16, 512 // LANES  # SPAN floats of so many samples stay in the first-level cache


def matrix_routines(count: int, rows: int, row_stride: int, column_stride: int) -> tuple[int, int, int]:
    """For `product`: the rows in a unit, and the code for a whole unit and for the last of `count` rows."""
    usual, last = (blocks.matrix(n, row_stride, column_stride) for n in (min(rows, count), count % rows or rows))
    return rows, usual, last


def sparse_routines(columns: int, out_step: int, step: int) -> tuple[int, int]:
    """The code for SPAN columns, and for the last ones."""
    usual, last = (blocks.sparse(n, out_step, step) for n in (min(SPAN, columns), columns % SPAN or SPAN))
    return usual, last


@Kernel
def product(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    weights: Floats,
    bias: Floats,
    outputs: int,
    inputs: int,
    row_stride: int,
    column_stride: int,
    depth: int,
    rows: int,
    routine: int,
    last_routine: int,
) -> None:
    """out = weights · x + bias, for a matrix or its transpose. A unit is `rows` outputs."""
    for row in range(first * rows, min(last * rows, outputs)):
        out[row] = splat(bias[row])
    for piece in range((inputs + depth - 1) // depth):
        start = piece * depth
        for unit in range(first, last):
            row, corner = unit * rows, weights + (unit * rows * row_stride + start * column_stride)
            code = routine if row + rows <= outputs else last_routine
            call_routine(code, out + row, corner, x + start, min(depth, inputs - start))


@Kernel
def turn(first: int, last: int, out: Vectors, x: Vectors, size: int) -> None:
    """Transposes each square of LANES vectors, filling the last with zeros. A unit is a square."""
    square = local_vectors()
    for start in range(first * LANES, last * LANES, LANES):
        for i in range(LANES):
            square[i] = x[start + i] if start + i < size else splat(0)
        transpose(out + start, square)


@Kernel
def outer_products(
    first: int,
    last: int,
    out: Floats,
    operands: Floats,
    slot_size: int,
    terms: Ints,
    term_count: int,
    schedule: Ints,
    rows: int,
    columns: int,
    routine: int,
    last_routine: int,
) -> None:
    """out[r] = Σ a[r] · b over a batch's samples, strictly in their order. Zeros in `a` cost nothing.

    `terms` has the places of each pair, a and turned b, in a tile's `operands`. A unit is OUTER_ROWS rows.
    """
    offsets, values, counts = local_ints(), local_floats(), local_ints()
    pieces = schedule[TILES] * term_count
    for top in range(first * OUTER_ROWS, last * OUTER_ROWS, OUTER_ROWS):
        height = min(OUTER_ROWS, rows - top)
        for begin in range(0, max(pieces, 1), OUTER_SAMPLES // LANES):
            for r in range(height):
                counts[r] = 0
            for piece in range(begin, min(begin + OUTER_SAMPLES // LANES, pieces)):
                tile, term = piece // term_count * slot_size, terms + 2 * (piece % term_count)
                a, b = operands + (tile + term[0] + top * LANES), tile + term[1]
                for r in range(height):
                    at = r * OUTER_SAMPLES
                    counts[r] = list_nonzero(offsets + at, values + at, counts[r], a + r * LANES, 1, LANES, b, LANES)
            adds = int(begin > 0 or schedule[CARRIES] > 0)
            for column in range(0, columns, SPAN):
                code, squares = routine if column + SPAN <= columns else last_routine, operands + column * LANES
                for r in range(height):
                    row, at = out + ((top + r) * columns + column), r * OUTER_SAMPLES
                    call_routine(code, row, adds, squares, offsets + at, values + at, counts[r])


@Kernel
def sparse_forward(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    weights: Floats,
    bias: Floats,
    outputs: int,
    inputs: int,
    routine: int,
    last_routine: int,
) -> None:
    """out = xᵀ · weights + bias, one sample at a time, so that its zeros cost nothing. A unit is SPAN outputs.

    `out` is a whole number of squares, and holds them transposed until the end.
    """
    offsets, values, counts = local_ints(), local_floats(), local_ints()
    low, high, depth = first * SPAN, min(last * SPAN, outputs), LOCAL // LANES
    for start in range(0, inputs, depth):
        for lane in range(LANES):
            at, own, size = lane * depth, as_floats(x + start) + lane, min(depth, inputs - start)
            counts[lane] = list_nonzero(offsets + at, values + at, 0, own, LANES, size, start * outputs, outputs)
        for column in range(low, high, SPAN):
            code, matrix = routine if column + SPAN <= high else last_routine, weights + column
            for lane in range(LANES):
                row, at = as_floats(out + (column + lane)), lane * depth
                call_routine(code, row, min(start, 1), matrix, offsets + at, values + at, counts[lane])
    for column in range(low, high, LANES):
        transpose(out + column, out + column)
        for i in range(column, min(column + LANES, high)):
            out[i] += bias[i]


@inline
def list_nonzero(
    offsets: Ints, values: Floats, count: int, source: Floats, stride: int, size: int, offset: int, step: int
) -> int:
    """Appends those of `size` values that are not zero, without a branch. Returns the list's new length."""
    for i in range(size):
        offsets[count], values[count] = offset + i * step, source[i * stride]
        count += source[i * stride] != 0
    return count


@Kernel
def transposed_matrix(first: int, last: int, out: Floats, matrix: Floats, rows: int, columns: int) -> None:
    """A unit is LANES rows of `matrix`."""
    square = local_vectors()
    for top in range(first * LANES, last * LANES, LANES):
        whole = columns // LANES * LANES if top + LANES <= rows else 0
        for left in range(0, whole, LANES):
            for i in range(LANES):
                square[i] = load_run(matrix + ((top + i) * columns + left))
            transpose(square, square)
            for i in range(LANES):
                store_run(out + ((left + i) * rows + top), square[i])
        for column in range(whole, columns):
            for row in range(top, min(top + LANES, rows)):
                out[column * rows + row] = matrix[row * columns + column]
