"""Products of a weight matrix and a tile."""

import itertools

from . import blocks
from .extents import Arguments, Extents, extent_of, require, same
from .interpreter import CARRIES, SCHEDULE, TILES
from .jit import kernel
from .routines import ROUTINE_SIZES, call_routine
from .vectors import (
    LANES,
    Floats,
    Ints,
    Vectors,
    as_floats,
    lane_sum,
    load_run,
    local_vectors,
    splat,
    store_run,
    transpose,
)

DEPTH = 256  # vectors of x that stay in the cache while all rows use them
OUTER_ROWS, OUTER_COLUMNS = blocks.SUMS // 3, 3 * LANES  # of a block


def matrix_routines(
    count: int, rows: int, row_stride: int, column_stride: int, packing: int = 1
) -> tuple[int, int, int]:
    """Returns the rows in a unit of `product`, and the code for a whole unit and for the last of `count` rows."""
    whole, last = (
        blocks.matrix(n, row_stride, column_stride, packing) for n in (min(rows, count), count % rows or rows)
    )
    return rows, whole, last


def outer_routines(rows: int, columns: int, packing: int) -> list[int]:
    """Returns the code for a whole block of an outer product, and for those at the right, bottom and corner."""
    heights = min(rows, OUTER_ROWS), rows % OUTER_ROWS or OUTER_ROWS
    widths = min(columns, OUTER_COLUMNS), columns % OUTER_COLUMNS or OUTER_COLUMNS
    return [blocks.outer(*block, packing) for block in itertools.product(heights, widths)]


def whole_squares(count: int) -> int:
    return -(-count // LANES) * LANES


def _product_extents(units: int, a: Arguments) -> Extents:
    strides, packing = (a.row_stride, a.column_stride), ROUTINE_SIZES[a.routine][-1]
    require((a.rows, a.routine, a.last_routine) == matrix_routines(a.outputs, a.rows, *strides, packing))
    require((units - 1) * a.rows < a.outputs)
    weights = (a.outputs - 1) * a.row_stride + (a.inputs - 1) * a.column_stride + 1
    return same(a.outputs, "out", "bias") | {"x": a.inputs, "weights": weights}


@kernel(_product_extents)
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


@kernel(lambda units, a: {"out": units * LANES, "x": a.size})
def transpose_lanes(first: int, last: int, out: Vectors, x: Vectors, size: int) -> None:
    """Transposes each square of LANES vectors, filling the last with zeros. A unit is a square."""
    square = local_vectors()
    for start in range(first * LANES, last * LANES, LANES):
        for i in range(LANES):
            square[i] = x[start + i] if start + i < size else splat(0)
        transpose(out + start, square)


def outer_extents(units: int, a: Arguments, lanes: int = LANES) -> Extents:
    require(a.samples <= lanes)
    pairs = a.pairs[: 2 * a.terms * a.max_tiles]
    return same(a.rows * a.columns, "out", "wanted", "also_wanted") | {
        "a": extent_of(pairs[::2]) - 1 + a.rows * lanes,
        "b": extent_of(pairs[1::2]) - 1 + whole_squares(a.columns) * lanes,
        "pairs": 2 * a.terms * a.max_tiles,
        "schedule": SCHEDULE,
        "routines": len(a.routines),
    }


def _dense_outer_extents(units: int, a: Arguments) -> Extents:
    require(a.routines.tolist() == outer_routines(a.rows, a.columns, LANES // a.lanes) and LANES % a.lanes == 0)
    return outer_extents(units, a, a.lanes)


@kernel(_dense_outer_extents)
def outer_products(
    first: int,
    last: int,
    out: Floats,
    a: Floats,
    b: Floats,
    pairs: Ints,
    terms: int,
    max_tiles: int,
    samples: int,
    schedule: Ints,
    rows: int,
    columns: int,
    routines: Ints,
    wanted: Floats,
    also_wanted: Floats,
    lanes: int,
) -> None:
    """out = Σ a · bᵀ over a batch's samples, strictly in their order. A unit is LANES rows.

    For each tile, `pairs` has the places of a and of transposed b in each of `terms` products. The `wanted` arrays are
    laid out like `out`, and are prefetched at the rate at which it is written. A tile's samples take `lanes` floats.
    """
    count, done = min(schedule[TILES], max_tiles) * terms, first * LANES * columns
    for top in range(first * LANES, last * LANES, 2 * LANES):
        for column in range(0, columns, OUTER_COLUMNS):
            for row in range(top, min(top + 2 * LANES, last * LANES, rows), OUTER_ROWS):
                code = routines[2 * (row + OUTER_ROWS > rows) + (column + OUTER_COLUMNS > columns)]
                corner, left, right = out + (row * columns + column), a + row * lanes, b + column * lanes
                size = min(OUTER_ROWS, rows - row) * min(OUTER_COLUMNS, columns - column)
                stride, one, other = size // max(count * samples, 1), wanted + done, also_wanted + done
                adds, done = schedule[CARRIES], done + size
                call_routine(code, corner, columns, adds, left, right, pairs, count, samples, stride, one, other)


def _small_batch_extents(units: int, a: Arguments) -> Extents:
    require(a.samples <= LANES)
    return same(units, "out", "bias") | {"transposed_x": whole_squares(a.inputs), "weights": units * a.inputs}


@kernel(_small_batch_extents)
def small_batch_product(
    first: int, last: int, out: Vectors, transposed_x: Vectors, weights: Floats, bias: Floats, inputs: int, samples: int
) -> None:
    """As `product`, with the inputs in the lanes. A unit is an output, and spare lanes repeat the last sample."""
    whole = inputs // LANES * LANES
    for row in range(first, last):
        line = weights + row * inputs
        for sample in range(samples - 1, -1, -1):
            sums, rest = splat(0), bias[row]
            for start in range(0, whole, LANES):
                sums += load_run(line + start) * transposed_x[start + sample]
            for column in range(whole, inputs):
                rest += line[column] * as_floats(transposed_x + (whole + sample))[column - whole]
            if sample == samples - 1:
                out[row] = splat(lane_sum(sums) + rest)
            else:
                as_floats(out + row)[sample] = lane_sum(sums) + rest


@kernel(lambda _, a: same(a.rows * a.columns, "out", "matrix"))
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
