"""The inner loops of `few_channels`, which fill a *panel* and empty it.

A panel has a block's values at Winograd's points, as [map, point, position]. `stages` are matrices that lead, one after
another, from the points to the rows of a tile, or back. A *line* is a row of x at one point, along which column v of a
kernel reads `reads[v]` vectors ahead. A `window` is that of a max pooling of the rows, or else 1×1. `steps` lead to the
next row and the next map.
"""

from functools import cache, partial

from llvmlite import ir

from .mixing import Matrix, times
from .pooling import challenge, first_best, won_share
from .routines import FLOATS, INTS, VECTORS, Values, at, load, multiply_add, repeated, routine
from .vectors import INT64, REGISTER, broadcast, every, keep_order


@routine(VECTORS, VECTORS, FLOATS, INTS, INT64)
def convolve_at_points(
    builder: ir.IRBuilder,
    arguments: Values,
    maps: int,
    points: int,
    positions: int,
    reads: list[int],
    x_step: int,
    weight_step: int,
    map_step: int,
) -> None:
    """Fills the panel from `count` lines. The steps lead to the next point's x and weights, and to the next map's."""
    first_place, first_x, first_weight, first_line, count = arguments
    get, loop = partial(load, builder), partial(repeated, builder, may_be_none=False)

    def add_line(x: ir.Value, line: ir.Value, weights: ir.Value, *earlier: ir.Value) -> Values:
        input_at, sums = cache(partial(get, at(builder, x, get(line)))), list(earlier)
        for read, v in sorted((read, v) for v, read in enumerate(reads)):
            inputs = [input_at(read + j) for j in range(positions)]
            for i in range(maps):
                weight = broadcast(builder, get(weights, i * map_step + v))
                for place, value in enumerate(inputs, i * positions):
                    sums[place] = multiply_add(builder, weight, value, sums[place])
                keep_order(builder)
        return [at(builder, line, 1), at(builder, weights, len(reads)), *sums]

    def at_point(panel: ir.Value, x: ir.Value, weights: ir.Value) -> Values:
        _, _, *sums = loop(count, [first_line, weights, *[REGISTER(None)] * (maps * positions)], partial(add_line, x))
        for number, total in enumerate(sums):
            builder.store(total, at(builder, panel, number // positions * points * positions + number % positions))
        return at(builder, panel, positions), at(builder, x, x_step), at(builder, weights, weight_step)

    loop(INT64(points), [first_place, first_x, first_weight], at_point)


@routine(VECTORS, VECTORS, FLOATS)
def interpolate(
    builder: ir.IRBuilder,
    arguments: Values,
    maps: int,
    positions: int,
    stages: list[Matrix],
    window: list[int],
    steps: list[int],
    rectifies: bool,
    winners: int,
) -> None:
    """Turns the panel into rows, and stores their maxima. Unless it is 0, `winners` is how far on those are stored."""
    get, points, (tall, wide), (width, plane) = partial(load, builder), len(stages[0]), window, steps

    def of_window(bias: ir.Value, out: ir.Value, panel: ir.Value) -> Values:
        columns = []
        for j in range(wide):
            at_one, *others = (get(panel, point * positions + j) for point in range(points))
            columns.append(times(builder, stages, [builder.fadd(at_one, bias), *others]))
        for row in range(len(stages[-1]) // tall):
            values = [column[row * tall + i] for i in range(tall) for column in columns]
            best, winner = first_best(values[0], rectifies)
            for number, value in [*enumerate(values)][not rectifies :]:
                best, winner = challenge(builder, value, every(number), best, winner)
            builder.store(best, at(builder, out, row * width))
            if winners:
                builder.store(winner, at(builder, out, row * width + winners))
        return at(builder, out, 1), at(builder, panel, wide)

    def of_map(out: ir.Value, panel: ir.Value, bias: ir.Value) -> Values:
        step = partial(of_window, broadcast(builder, get(bias)))
        repeated(builder, INT64(positions // wide), [out, panel], step, may_be_none=False)
        return at(builder, out, plane), at(builder, panel, points * positions), at(builder, bias, 1)

    repeated(builder, INT64(maps), arguments, of_map, may_be_none=False)


@routine(VECTORS, VECTORS, VECTORS, VECTORS)
def evaluate(
    builder: ir.IRBuilder,
    arguments: Values,
    maps: int,
    positions: int,
    stages: list[Matrix],
    window: list[int],
    steps: list[int],
) -> None:
    """The way back: gives dy to the winners, fills the panel from that, and adds to each bias's gradient."""
    get, points, rows, (tall, wide) = partial(load, builder), len(stages[-1]), len(stages[0][0]), window

    def spread(dy: ir.Value, winners: ir.Value, i: int, j: int) -> ir.Value:
        share, winner = (get(array, i // tall * steps[0]) for array in (dy, winners))
        return won_share(builder, share, winner, every(i % tall * wide + j)) if tall * wide > 1 else share

    def of_window(dy: ir.Value, winners: ir.Value, panel: ir.Value, total: ir.Value) -> Values:
        for j in range(wide):
            values = times(builder, stages, [spread(dy, winners, i, j) for i in range(rows)])
            for point, value in enumerate(values):
                builder.store(value, at(builder, panel, point * positions + j))
            total = builder.fadd(total, values[0])
        return at(builder, dy, 1), at(builder, winners, 1), at(builder, panel, wide), total

    def of_map(dy: ir.Value, winners: ir.Value, panel: ir.Value, bias: ir.Value) -> Values:
        *_, total = repeated(builder, INT64(positions // wide), [dy, winners, panel, get(bias)], of_window, False)
        builder.store(total, bias)
        following = (at(builder, array, steps[1]) for array in (dy, winners))
        return *following, at(builder, panel, points * positions), at(builder, bias, 1)

    repeated(builder, INT64(maps), arguments, of_map, may_be_none=False)


@routine(VECTORS, VECTORS, VECTORS, INTS, INT64, INT64, INT64)
def correlate_at_points(
    builder: ir.IRBuilder,
    arguments: Values,
    maps: int,
    points: int,
    positions: int,
    runs: list[list[int]],
    x_step: int,
    map_step: int,
) -> None:
    """At some points, adds the panel's products with `count` lines to sums that lie as [point, map, line, v].

    The reads are cut into `runs`, whose sums fit the registers.
    """
    sums, panel, x, first_line, count, first_point, point_count = arguments
    get, loop = partial(load, builder), partial(repeated, builder, may_be_none=False)

    def add_line(panel: ir.Value, x: ir.Value, line: ir.Value, target: ir.Value) -> Values:
        row = at(builder, x, get(line))
        for reads in runs:
            places = [at(builder, target, i * map_step + k) for i in range(maps) for k in range(len(reads))]
            sums, input_at = [*map(builder.load, places)], cache(partial(get, row))
            for j in range(positions):
                window = [input_at(j + read) for read in reads]
                for i in range(maps):
                    slope = get(panel, i * points * positions + j)
                    for place, value in enumerate(window, i * len(reads)):
                        sums[place] = multiply_add(builder, slope, value, sums[place])
                    keep_order(builder)
            for total, place in zip(sums, places, strict=True):
                builder.store(total, place)
            target = at(builder, target, len(reads))
        return at(builder, line, 1), target

    def at_point(panel: ir.Value, x: ir.Value, target: ir.Value) -> Values:
        loop(count, [first_line, target], partial(add_line, panel, x))
        return at(builder, panel, positions), at(builder, x, x_step), at(builder, target, maps * map_step)

    steps = (panel, positions), (x, x_step), (sums, maps * map_step)
    loop(point_count, [at(builder, array, builder.mul(first_point, INT64(step))) for array, step in steps], at_point)
