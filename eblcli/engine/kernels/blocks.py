"""The inner loops of convolutions and matrix products, which hold a block of sums in registers.

A block of m × n sums takes about m + n loads for m·n multiply-adds. Calling one of these with its sizes gives the
address of its code, which kernels call.
"""

from functools import cache, partial

from llvmlite import ir

from .bfloat16 import MULTIPLY_ADDS
from .processor import REGISTERS, SPARE_REGISTERS
from .routines import FLOATS, INTS, VECTORS, Values, as_run, at, load, multiply_add, prefetch, repeated, routine
from .vectors import INT64, LANES, REGISTER, broadcast, keep_order, lane_sums, shuffle

SUMS = REGISTERS * 3 // 4  # the other registers hold operands


def max_positions(maps: int, taps: int, scatters: bool) -> int:
    """Counts the positions that `convolve` has registers for: sums, an input for each position, and a weight."""
    return (REGISTERS - 1 - maps * (taps - 1) * scatters) // (maps + 1)


def max_correlated_maps(taps: int) -> int:
    """Counts the maps that `correlate` has registers for: the sums, an input for each tap, and a derivative."""
    return (REGISTERS - SPARE_REGISTERS - 1) // taps - 1


def plus_outer_product(
    builder: ir.IRBuilder, sums: Values, factors: ir.Value, apart: int, held: Values, packing: int = 1
) -> list[ir.Value]:
    """Returns the sums, with factors[i·apart] times each of the `held` vectors added to row i."""
    added = list(sums)
    for i in range(len(sums) // len(held)):
        factor = broadcast(builder, load(builder, factors, i * apart))
        for place, value in enumerate(held, i * len(held)):
            added[place] = MULTIPLY_ADDS[packing](builder, factor, value, added[place])
        keep_order(builder)
    return added


@routine(VECTORS, INTS, VECTORS, INTS, INT64, FLOATS, INT64, FLOATS)
def convolve(
    builder: ir.IRBuilder,
    arguments: Values,
    maps: int,
    positions: int,
    run: int,
    apart: int,
    scatters: bool,
    starts: bool,
) -> None:
    """out[oᵢ + j] += Σ over `count` taps and k < run of weights[wᵢ + w + k·apart] · x[t + j + k].

    `targets` has (oᵢ, wᵢ, bᵢ) for each map, and `taps` has (t, w) for each tap. One that `scatters` is the transpose:
    x[t + j] goes to out[oᵢ + j + k]. One that `starts` adds to bias[bᵢ], and not to what out holds. It is repeated for
    `blocks` stretches of positions.
    """
    first_out, targets, first_x, first_tap, count, weights, blocks, bias = arguments
    width, get = positions + (run - 1) * scatters, partial(load, builder)
    kernels = [at(builder, weights, get(targets, 3 * i + 1)) for i in range(maps)]

    def add_tap(x: ir.Value, tap: ir.Value, *earlier: ir.Value) -> Values:
        row, offset, sums = at(builder, x, get(tap)), get(tap, 1), list(earlier)
        inputs, runs = [get(row, j) for j in range(positions)], [at(builder, kernel, offset) for kernel in kernels]
        for k in range(run):
            if k and not scatters:  # the window slides along, so each input is loaded once for the whole run
                inputs = [*inputs[1:], get(row, positions + k - 1)]
            for i in range(maps):
                weight = broadcast(builder, get(runs[i], k * apart))
                for place, value in enumerate(inputs, i * width + k * scatters):
                    sums[place] = multiply_add(builder, weight, value, sums[place])
                keep_order(builder)  # or a block that fills the registers has its sums spilt
        return [at(builder, tap, 2), *sums]

    def block(out: ir.Value, x: ir.Value) -> Values:
        def places() -> Values:  # found twice, so that they take no registers in between
            rows = [at(builder, out, get(targets, 3 * i)) for i in range(maps)]
            return [at(builder, row, j) for row in rows for j in range(width)]

        if starts:
            biases = [broadcast(builder, get(bias, get(targets, 3 * i + 2))) for i in range(maps)]
            sums = [value for value in biases for _ in range(width)]
        else:
            sums = [builder.load(place) for place in places()]
        _, *sums = repeated(builder, count, [first_tap, *sums], partial(add_tap, x))
        for total, place in zip(sums, places(), strict=True):
            builder.store(total, place)
        return at(builder, out, positions), at(builder, x, positions)

    repeated(builder, blocks, [first_out, first_x], block)


@routine(FLOATS, INT64, VECTORS, INTS, VECTORS, INTS, INT64, INT64, INT64, INT64)
def correlate(
    builder: ir.IRBuilder,
    arguments: Values,
    maps: int,
    lines: int,
    stretch: int,
    rest: int,
    reads: list[int],
    is_joined: bool,
) -> None:
    """out[wᵢ + w + k] = Σ over lanes, rows r and columns c of dy[oᵢ + r·width + c] · x[t + r·x_width + c + reads[k]].

    `targets` has (oᵢ, wᵢ) for each map, and `taps` has (t, w) for each line, a run of a kernel's row. It is repeated
    for `blocks` sets of lines. With `adds`, out is added to. A row has some stretches of columns, within which each
    input is loaded once, and then the rest. No count is zero. If it `is_joined`, a map's lines lie end to end in out.
    """
    out, adds, dy, targets, x, first_tap, blocks, rows, stretches, x_width = arguments
    get, run, loop = partial(load, builder), len(reads), partial(repeated, builder, may_be_none=False)
    lefts = [at(builder, dy, get(targets, 2 * i)) for i in range(maps)]

    def add_columns(rights: Values, columns: int, here: ir.Value, there: ir.Value, *earlier: ir.Value) -> Values:
        sums, input_at = list(earlier), cache(lambda line, column: get(at(builder, rights[line], there), column))
        for c in range(columns):
            window = [input_at(line, c + column) for line in range(lines) for column in reads]
            for i, left in enumerate(lefts):
                slope = get(at(builder, left, here), c)
                for place, value in enumerate(window, i * len(window)):
                    sums[place] = multiply_add(builder, slope, value, sums[place])
            keep_order(builder)
        return [builder.add(here, INT64(columns)), builder.add(there, INT64(columns)), *sums]

    def add_row(rights: Values, here: ir.Value, there: ir.Value, *earlier: ir.Value) -> Values:
        state = loop(stretches, [here, there, *earlier], partial(add_columns, rights, stretch))
        here, _, *sums = add_columns(rights, rest, *state)
        return [here, builder.add(there, x_width), *sums]

    def block(taps: ir.Value) -> Values:
        rights = [at(builder, x, get(taps, 2 * line)) for line in range(lines)]
        start = [INT64(0), INT64(0), *[REGISTER(None)] * (maps * lines * run)]
        _, _, *sums = loop(rows, start, partial(add_row, rights))
        totals = [lane_sums(builder, sums[first : first + LANES]) for first in range(0, len(sums), LANES)]
        runs, places, size = [], [], run * lines if is_joined else run
        for number in range(0, maps * lines, size // run):
            vector, lane = divmod(number * run, LANES)
            runs.append(
                shuffle(builder, totals[vector], totals[(vector + 1) % len(totals)], [*range(lane, lane + size)])
            )
            offset = builder.add(get(targets, number // lines * 2 + 1), get(taps, number % lines * 2 + 1))
            places.append(as_run(builder, at(builder, out, offset), size))

        def add_earlier(*new: ir.Value) -> Values:
            return [builder.fadd(builder.load(place, align=4), value) for place, value in zip(places, new, strict=True)]

        for place, value in zip(places, repeated(builder, adds, runs, add_earlier), strict=True):
            builder.store(value, place, align=4)
        return [at(builder, taps, 2 * lines)]

    loop(blocks, [first_tap], block)


@routine(VECTORS, FLOATS, VECTORS, INT64)
def matrix(
    builder: ir.IRBuilder, arguments: Values, rows: int, row_stride: int, column_stride: int, packing: int
) -> None:
    """out[i] += Σₖ weights[i·row_stride + k·column_stride] · x[k], for i < rows, k < count."""
    out, first_weight, first_x, count = arguments

    def add_column(weights: ir.Value, x: ir.Value, *sums: ir.Value) -> Values:
        value = load(builder, x)
        factors = (broadcast(builder, load(builder, weights, i * row_stride)) for i in range(rows))
        added = [
            MULTIPLY_ADDS[packing](builder, factor, value, total) for factor, total in zip(factors, sums, strict=True)
        ]
        return [at(builder, weights, column_stride), at(builder, x, 1), *added]

    start = [first_weight, first_x, *(load(builder, out, i) for i in range(rows))]
    for i, total in enumerate(repeated(builder, count, start, add_column)[2:]):
        builder.store(total, at(builder, out, i))


def runs_of(builder: ir.IRBuilder, row: ir.Value, columns: int, step: int) -> Values:
    """Pointers to a row's floats, a vector at a time and `step` apart. The last may be short."""
    sizes = (min(LANES, columns - start) for start in range(0, columns, LANES))
    return [as_run(builder, at(builder, row, step * j), size) for j, size in enumerate(sizes)]


def load_padded(builder: ir.IRBuilder, place: ir.Value) -> ir.Value:
    run = builder.load(place, align=4)
    return shuffle(builder, run, run.type(None), [min(lane, run.type.count) for lane in range(LANES)])


def store_runs(builder: ir.IRBuilder, values: Values, places: Values) -> None:
    for value, place in zip(values, places, strict=True):
        builder.store(shuffle(builder, value, value, [*range(place.type.pointee.count)]), place, align=4)


def zeros_or_loaded(builder: ir.IRBuilder, adds: ir.Value, places: Values) -> Values:
    return repeated(builder, adds, [REGISTER(None)] * len(places), lambda *_: [load_padded(builder, p) for p in places])


@routine(FLOATS, INT64, INT64, FLOATS, FLOATS, INTS, INT64, INT64, INT64, FLOATS, FLOATS)
def outer(builder: ir.IRBuilder, arguments: Values, rows: int, columns: int, packing: int) -> None:
    """out[i·pitch + j] = Σ over `count` pairs of places, and the first `samples` lanes, of a[i] · b[j].

    a has samples in its lanes, and b is transposed. With `adds`, out is added to. For each sample, `stride` more floats
    of the `wanted` arrays are prefetched. With a `packing` of 2, both have pairs of samples.
    """
    out, pitch, adds, a, b, first_pair, count, samples, stride, *wanted = arguments
    lines = (at(builder, out, builder.mul(pitch, INT64(i))) for i in range(rows))
    places = [place for line in lines for place in runs_of(builder, line, columns, LANES)]
    width, lanes = len(places) // rows, LANES // packing

    def add_sample(left: ir.Value, right: ir.Value, ahead: ir.Value, *earlier: ir.Value) -> Values:
        for array in wanted:
            prefetch(builder, at(builder, array, ahead))
        held = [load(builder, right, j * lanes) for j in range(width)]
        sums = plus_outer_product(builder, earlier, left, lanes, held, packing)
        return [at(builder, left, 1), at(builder, right, 1), builder.add(ahead, stride), *sums]

    def add_pair(pair: ir.Value, ahead: ir.Value, *sums: ir.Value) -> Values:
        left, right = at(builder, a, load(builder, pair)), at(builder, b, load(builder, pair, 1))
        start = [left, builder.bitcast(right, VECTORS), ahead, *sums]
        return [at(builder, pair, 2), *repeated(builder, samples, start, add_sample)[2:]]

    start = [first_pair, INT64(0), *zeros_or_loaded(builder, adds, places)]
    store_runs(builder, repeated(builder, count, start, add_pair)[2:], places)


@routine(VECTORS, INT64)
def spin(builder: ir.IRBuilder, arguments: Values) -> None:
    """SUMS multiply-adds in each iteration, which touch no memory: for measuring the processor's peak."""
    out, iterations = arguments
    start = [load(builder, out, j) for j in range(SUMS)]
    sums = repeated(
        builder, iterations, start, lambda *sums: [multiply_add(builder, start[0], start[0], s) for s in sums]
    )
    for j, total in enumerate(sums):
        builder.store(total, at(builder, out, j))
