"""Products of a weight matrix and a tile."""

from .blocks import MOST_ROWS, MOST_RUNS, matrix_block, sparse_block, spin_block
from .jit import Kernel, inline
from .player import CARRIES, TILES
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


@Kernel
def forward(
    first: int, last: int, out: Vectors, x: Vectors, weights: Floats, bias: Floats, outputs: int, inputs: int
) -> None:
    """out = weights · x + bias. A unit is MOST_ROWS outputs."""
    low, high = first * MOST_ROWS, min(last * MOST_ROWS, outputs)
    for row in range(low, high):
        out[row] = splat(bias[row])
    for start in range(0, inputs, DEPTH):
        for row in range(low, high, MOST_ROWS):
            rows, count = min(MOST_ROWS, high - row), min(DEPTH, inputs - start)
            matrix_block(rows, out + row, weights + (row * inputs + start), inputs, 1, x + start, count)


@Kernel
def backward(first: int, last: int, dx: Vectors, dy: Vectors, weights: Floats, outputs: int, inputs: int) -> None:
    """dx = weightsᵀ · dy. A unit is MOST_ROWS inputs. Few rows of weights at a time, so that each is read in order."""
    low, high = first * MOST_ROWS, min(last * MOST_ROWS, inputs)
    for row in range(low, high):
        dx[row] = splat(0)
    for start in range(0, outputs, 32):
        for row in range(low, high, MOST_ROWS):
            rows, count = min(MOST_ROWS, high - row), min(32, outputs - start)
            matrix_block(rows, dx + row, weights + (start * inputs + row), 1, inputs, dy + start, count)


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
                width, squares = min(SPAN, columns - column), operands + column * LANES
                for r in range(height):
                    row, at = out + ((top + r) * columns + column), r * OUTER_SAMPLES
                    sparse_block(width, row, LANES, adds, squares, LANES * LANES, offsets + at, values + at, counts[r])


@Kernel
def sparse_forward(
    first: int, last: int, out: Vectors, x: Vectors, weights: Floats, bias: Floats, outputs: int, inputs: int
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
            width, matrix = min(SPAN, high - column), weights + column
            for lane in range(LANES):
                row, at = as_floats(out + (column + lane)), lane * depth
                sparse_block(width, row, LANES * LANES, start, matrix, LANES, offsets + at, values + at, counts[lane])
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


@Kernel
def spin(first: int, last: int, out: Vectors) -> None:
    """For measuring the processor's peak."""
    spin_block(out, last - first)
