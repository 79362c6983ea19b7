"""Products of a weight matrix and a tile."""

from .blocks import MOST_ROWS, OUTER_ROWS, OUTER_SQUARES, matrix_block, outer_block
from .jit import Kernel
from .vectors import LANES, Floats, Vectors, as_floats, local_vectors, splat, transpose

DEPTH = 256  # vectors of x that stay in the cache while all rows use them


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
def weight_gradient(
    first: int, last: int, out: Floats, dy: Vectors, turned: Vectors, outputs: int, inputs: int
) -> None:
    """out = Σ over lanes of dy · xᵀ. A unit is OUTER_ROWS outputs."""
    low, high, span = first * OUTER_ROWS, min(last * OUTER_ROWS, outputs), OUTER_SQUARES * LANES
    for start in range(0, inputs, DEPTH):
        for row in range(low, high, OUTER_ROWS):
            for column in range(start, min(start + DEPTH, inputs), span):
                rows, columns = min(OUTER_ROWS, high - row), min(span, inputs - column)
                squares, corner = (columns + LANES - 1) // LANES, out + (row * inputs + column)
                outer_block(rows, squares, corner, inputs, columns, as_floats(dy + row), turned + column)
