"""The inner loops of convolutions and matrix products, which hold a block of sums in registers.

A block of m × n sums takes about m + n loads for m·n multiply-adds. Calling one of these with its sizes gives the
address of its code, which kernels call.
"""

from collections.abc import Sequence
from functools import partial

from llvmlite import ir

from .routines import FLOATS, INTS, VECTORS, at, repeated, routine
from .vectors import INT32, INT64, INTEGERS, LANES, REGISTER, broadcast, call

REGISTERS = 32 if LANES == 16 else 16
SUMS = REGISTERS * 3 // 4  # the other registers hold operands
MOST_MAPS = 4 if LANES == 16 else 3  # of a weight gradient's block
MOST_TAPS = SUMS // MOST_MAPS
MOST_RUNS = 8

Values = Sequence[ir.Value]


def most_positions(maps: int, taps: int, scatters: bool) -> int:
    """That `convolve` has registers for: the sums, one input for each position, and a weight."""
    return (REGISTERS - 1 - maps * (taps - 1) * scatters) // (maps + 1)


def _multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", REGISTER, a, b, total)


def _load(builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value | int = 0) -> ir.Value:
    return builder.load(at(builder, pointer, offset))


@routine(VECTORS, INTS, VECTORS, INTS, INT64, FLOATS, INT64, FLOATS)
def convolve(
    builder: ir.IRBuilder, arguments: Values, maps: int, positions: int, run: int, scatters: int, starts: int
) -> None:
    """out[targets[i] + j] += Σ over t < count and k < run of weights[t, k, i] · x[taps[t] + j + k].

    One that `scatters` is the transpose: x[taps[t] + j] goes to out[targets[i] + j + k]. One that `starts` adds to
    bias[targets[maps + i]], and not to what out holds. It is repeated for `blocks` stretches of positions.
    """
    first_out, targets, first_x, first_tap, count, first_weight, blocks, bias = arguments
    width, load = positions + (run - 1) * scatters, partial(_load, builder)

    def add_tap(x: ir.Value, tap: ir.Value, weights: ir.Value, *earlier: ir.Value) -> Values:
        row, sums = at(builder, x, load(tap)), list(earlier)
        inputs = [load(row, j) for j in range(positions)]
        for k in range(run):
            if k and not scatters:  # the window slides along, so each input is loaded once for the whole run
                inputs = [*inputs[1:], load(row, positions + k - 1)]
            for i in range(maps):
                weight = broadcast(builder, load(weights, k * maps + i))
                for place, value in enumerate(inputs, i * width + k * scatters):
                    sums[place] = _multiply_add(builder, weight, value, sums[place])
        return [at(builder, tap, 1), at(builder, weights, run * maps), *sums]

    def block(out: ir.Value, x: ir.Value) -> Values:
        rows = [at(builder, out, load(targets, i)) for i in range(maps)]
        places = [at(builder, row, j) for row in rows for j in range(width)]
        if starts:
            biases = [broadcast(builder, load(bias, load(targets, maps + i))) for i in range(maps)]
            sums = [value for value in biases for _ in range(width)]
        else:
            sums = [load(place) for place in places]
        _, _, *sums = repeated(builder, count, [first_tap, first_weight, *sums], partial(add_tap, x))
        for number, total in enumerate(sums):
            builder.store(total, at(builder, rows[number // width], number % width))
        return at(builder, out, positions), at(builder, x, positions)

    repeated(builder, blocks, [first_out, first_x], block)


@routine(VECTORS, VECTORS, INTS, VECTORS, INTS, INT64, INT64, INT64)
def correlate(builder: ir.IRBuilder, arguments: Values, maps: int, count: int) -> None:
    """out[i·count + j] = Σ over rows r and columns c of dy[targets[i] + r·width + c] · x[taps[j] + r·x_width + c]."""
    out, dy, targets, x, taps, rows, width, x_width = arguments
    load = partial(_load, builder)
    lefts = [at(builder, dy, load(targets, i)) for i in range(maps)]
    rights = [at(builder, x, load(taps, j)) for j in range(count)]

    def add_position(here: ir.Value, there: ir.Value, *earlier: ir.Value) -> Values:
        held, sums = [load(left, here) for left in lefts], list(earlier)
        for j, right in enumerate(rights):
            passing = load(right, there)
            for i, value in enumerate(held):
                sums[i * count + j] = _multiply_add(builder, value, passing, sums[i * count + j])
        return [builder.add(here, INT64(1)), builder.add(there, INT64(1)), *sums]

    def add_row(here: ir.Value, there: ir.Value, *earlier: ir.Value) -> Values:
        _, _, *sums = repeated(builder, width, [here, there, *earlier], add_position)
        return [builder.add(here, width), builder.add(there, x_width), *sums]

    _, _, *totals = repeated(builder, rows, [INT64(0), INT64(0), *[REGISTER(None)] * (maps * count)], add_row)
    for place, total in enumerate(totals):
        builder.store(total, at(builder, out, place))


@routine(VECTORS, FLOATS, VECTORS, INT64)
def matrix(builder: ir.IRBuilder, arguments: Values, rows: int, row_stride: int, column_stride: int) -> None:
    """out[i] += Σₖ weights[i·row_stride + k·column_stride] · x[k], for i < rows, k < count."""
    out, first_weight, first_x, count = arguments

    def add_column(weights: ir.Value, x: ir.Value, *sums: ir.Value) -> Values:
        value = _load(builder, x)
        factors = (broadcast(builder, _load(builder, weights, i * row_stride)) for i in range(rows))
        added = [_multiply_add(builder, factor, value, total) for factor, total in zip(factors, sums, strict=True)]
        return [at(builder, weights, column_stride), at(builder, x, 1), *added]

    start = [first_weight, first_x, *(_load(builder, out, i) for i in range(rows))]
    for i, total in enumerate(repeated(builder, count, start, add_column)[2:]):
        builder.store(total, at(builder, out, i))


@routine(FLOATS, INT64, FLOATS, INTS, FLOATS, INT64)
def sparse(builder: ir.IRBuilder, arguments: Values, columns: int, out_step: int, step: int) -> None:
    """Adds Σₖ values[k] · (the row at table + offsets[k]) to the row at out, or without `adds` writes it.

    A row has `columns` floats, at most MOST_RUNS vectors, and these lie `out_step` or `step` floats apart.
    """
    out, adds, table, first_offset, first_value, count = arguments
    runs, lanes = range(-(-columns // LANES)), INTEGERS([INT32(lane) for lane in range(LANES)])
    inside = builder.icmp_signed("<", lanes, broadcast(builder, INT32(columns % LANES)))

    def place(row: ir.Value, apart: int, j: int) -> ir.Value:
        return builder.bitcast(at(builder, row, apart * j), VECTORS)

    def load(row: ir.Value, apart: int, j: int) -> ir.Value:
        if j < columns // LANES:
            return builder.load(place(row, apart, j), align=4)
        name = f"llvm.masked.load.v{LANES}f32.p0"
        return call(builder, name, REGISTER, place(row, apart, j), INT32(4), inside, REGISTER(None))

    def add_row(offset: ir.Value, value: ir.Value, *sums: ir.Value) -> Values:
        row, factor = at(builder, table, _load(builder, offset)), broadcast(builder, _load(builder, value))
        added = [_multiply_add(builder, factor, load(row, step, j), sums[j]) for j in runs]
        return [at(builder, offset, 1), at(builder, value, 1), *added]

    start = repeated(builder, adds, [REGISTER(None)] * len(runs), lambda *_: [load(out, out_step, j) for j in runs])
    for j, total in enumerate(repeated(builder, count, [first_offset, first_value, *start], add_row)[2:]):
        if j < columns // LANES:
            builder.store(total, place(out, out_step, j), align=4)
        else:
            name = f"llvm.masked.store.v{LANES}f32.p0"
            call(builder, name, ir.VoidType(), total, place(out, out_step, j), INT32(4), inside)


@routine(VECTORS, INT64)
def spin(builder: ir.IRBuilder, arguments: Values) -> None:
    """SUMS multiply-adds in each turn, which touch no memory: for measuring the processor's peak."""
    out, turns = arguments
    start = [_load(builder, out, j) for j in range(SUMS)]
    sums = repeated(builder, turns, start, lambda *sums: [_multiply_add(builder, start[0], start[0], s) for s in sums])
    for j, total in enumerate(sums):
        builder.store(total, at(builder, out, j))
