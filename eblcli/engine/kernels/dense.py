"""Products of a weight matrix and a tile."""

import itertools
from functools import partial

from . import blocks
from .blocks import MAX_RUNS
from .extents import Arguments, Extents, extent_of, require, same
from .interpreter import CARRIES, SCHEDULE, TILES
from .jit import inline, kernel
from .routines import ROUTINE_SIZES, call_routine
from .vectors import (
    LANES,
    LOCAL,
    Floats,
    Ints,
    Vectors,
    as_floats,
    lane_sum,
    load_run,
    local_floats,
    local_ints,
    local_vectors,
    splat,
    store_run,
    transpose,
)

DEPTH = 256  # vectors of x that stay in the cache while all rows use them
SPAN = MAX_RUNS * LANES
OUTER_ROWS, OUTER_COLUMNS = blocks.SUMS // 3, 3 * LANES  # of a block
SPARSE_SAMPLES = 512 // LANES  # SPAN floats of so many stay in the first-level cache


def matrix_routines(count: int, rows: int, row_stride: int, column_stride: int) -> tuple[int, int, int]:
    """Returns the rows in a unit of `product`, and the code for a whole unit and for the last of `count` rows."""
    whole, last = (blocks.matrix(n, row_stride, column_stride) for n in (min(rows, count), count % rows or rows))
    return rows, whole, last


def sparse_routines(columns: int, out_is_transposed: bool) -> tuple[int, int]:
    """Returns the code for SPAN columns and for the last ones. The results are transposed, or else the rows added."""
    steps = (LANES * LANES, LANES) if out_is_transposed else (LANES, LANES * LANES)
    whole, last = (blocks.sparse(n, *steps) for n in (min(SPAN, columns), columns % SPAN or SPAN))
    return whole, last


def outer_routines(rows: int, columns: int, is_sparse: bool) -> list[int]:
    """Returns the code for a whole block of an outer product, and for those at the right, bottom and corner."""
    if is_sparse:
        return [*sparse_routines(columns, False)]
    heights = min(rows, OUTER_ROWS), rows % OUTER_ROWS or OUTER_ROWS
    widths = min(columns, OUTER_COLUMNS), columns % OUTER_COLUMNS or OUTER_COLUMNS
    return list(itertools.starmap(blocks.outer, itertools.product(heights, widths)))


def _whole_squares(count: int) -> int:
    return -(-count // LANES) * LANES


def _product_extents(units: int, a: Arguments) -> Extents:
    for code, rows in ((a.routine, min(a.rows, a.outputs)), (a.last_routine, a.outputs % a.rows or a.rows)):
        require(ROUTINE_SIZES[code] == (rows, a.row_stride, a.column_stride))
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


def _outer_extents(units: int, a: Arguments, is_sparse: bool) -> Extents:
    require(a.samples <= LANES and a.routines.tolist() == outer_routines(a.rows, a.columns, is_sparse))
    pairs = a.pairs[: 2 * a.terms * a.max_tiles]
    return same(a.rows * a.columns, "out", "wanted", "also_wanted") | {
        "a": extent_of(pairs[::2]) - 1 + a.rows * LANES,
        "b": extent_of(pairs[1::2]) - 1 + _whole_squares(a.columns) * LANES,
        "pairs": 2 * a.terms * a.max_tiles,
        "schedule": SCHEDULE,
        "routines": len(a.routines),
    }


@kernel(partial(_outer_extents, is_sparse=False))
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
) -> None:
    """out = Σ a · bᵀ over a batch's samples, strictly in their order. A unit is LANES rows.

    For each tile, `pairs` has the places of a and of transposed b in each of `terms` products. The `wanted` arrays are
    laid out like `out`, and are prefetched at the rate at which it is written.
    """
    count, done = min(schedule[TILES], max_tiles) * terms, first * LANES * columns
    for top in range(first * LANES, last * LANES, 2 * LANES):
        for column in range(0, columns, OUTER_COLUMNS):
            for row in range(top, min(top + 2 * LANES, last * LANES, rows), OUTER_ROWS):
                code = routines[2 * (row + OUTER_ROWS > rows) + (column + OUTER_COLUMNS > columns)]
                corner, left, right = out + (row * columns + column), a + row * LANES, b + column * LANES
                size = min(OUTER_ROWS, rows - row) * min(OUTER_COLUMNS, columns - column)
                stride, one, other = size // max(count * samples, 1), wanted + done, also_wanted + done
                adds, done = schedule[CARRIES], done + size
                call_routine(code, corner, columns, adds, left, right, pairs, count, samples, stride, one, other)


@kernel(partial(_outer_extents, is_sparse=True))
def sparse_outer_products(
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
) -> None:
    """The same, a row at a time, so that zeros in `a` cost nothing."""
    offsets, values, counts = local_ints(), local_floats(), local_ints()
    count = min(schedule[TILES], max_tiles) * terms
    for top in range(first * LANES, last * LANES, LANES):
        height = min(LANES, rows - top)
        for begin in range(0, max(count, 1), SPARSE_SAMPLES // LANES):
            for r in range(height):
                end = r * SPARSE_SAMPLES
                for pair in range(begin, min(begin + SPARSE_SAMPLES // LANES, count)):
                    source = a + (pairs[2 * pair] + (top + r) * LANES)
                    end = list_nonzero(offsets, values, end, source, 1, samples, pairs[2 * pair + 1], LANES)
                counts[r] = end - r * SPARSE_SAMPLES
            adds = int(begin > 0 or schedule[CARRIES] > 0)
            for column in range(0, columns, SPAN):
                code, squares = routines[int(column + SPAN > columns)], b + column * LANES
                for r in range(height):
                    row, at = out + ((top + r) * columns + column), r * SPARSE_SAMPLES
                    call_routine(code, row, adds, squares, offsets + at, values + at, counts[r])


def _small_batch_extents(units: int, a: Arguments) -> Extents:
    require(a.samples <= LANES)
    return same(units, "out", "bias") | {"transposed_x": _whole_squares(a.inputs), "weights": units * a.inputs}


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


def _sparse_extents(units: int, a: Arguments) -> Extents:
    require((a.routine, a.last_routine) == sparse_routines(a.outputs, True) and a.samples <= LANES)
    return {"out": _whole_squares(a.outputs), "x": a.inputs, "weights": a.inputs * a.outputs, "bias": a.outputs}


@kernel(_sparse_extents)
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
    offsets, values, counts = local_ints(), local_floats(), local_ints()
    low, high, depth = first * SPAN, min(last * SPAN, outputs), LOCAL // LANES
    for start in range(0, inputs, depth):
        for lane in range(samples):
            at, source, size = lane * depth, as_floats(x + start) + lane, min(depth, inputs - start)
            counts[lane] = list_nonzero(offsets, values, at, source, LANES, size, start * outputs, outputs) - at
        for column in range(low, high, SPAN):
            code, matrix = routine if column + SPAN <= high else last_routine, weights + column
            for lane in range(samples):
                row, at = as_floats(out + (column + lane)), lane * depth
                call_routine(code, row, min(start, 1), matrix, offsets + at, values + at, counts[lane])
    for column in range(low, high, LANES):
        for lane in range(samples, LANES):
            out[column + lane] = splat(0)
        transpose(out + column, out + column)
        for i in range(column, min(column + LANES, high)):
            out[i] += bias[i]


@inline
def list_nonzero(
    offsets: Ints, values: Floats, end: int, source: Floats, stride: int, size: int, offset: int, step: int
) -> int:
    """Appends those of `size` values that are not zero, without a branch. Returns the list's new end."""
    for i in range(size):
        offsets[end], values[end] = offset + i * step, source[i * stride]
        end += source[i * stride] != 0
    return end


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
