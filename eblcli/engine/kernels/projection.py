"""A dense 1×1 convolution, as the product of a weight matrix and [maps, positions].

A strip of positions is copied, some maps at a time, into a panel that stays in the first-level cache for all outputs.
In their own places, the maps of a large picture would compete for a few of its sets.
"""

import itertools

from llvmlite import ir

from .extents import Arguments, Extents, require
from .jit import kernel
from .routines import FLOATS, ROUTINE_SIZES, VECTORS, Values, at, call_routine, load, multiply_add, repeated, routine
from .vectors import INT64, LANES, PANEL, Floats, Ints, Vectors, broadcast, keep_order, local_panel

MAPS, COLUMNS = (6, 4) if LANES == 16 else (4, 3)  # of a block of sums
MIN_STRIP = 4 if LANES == 16 else 6  # positions, which are whole blocks and whole cache lines


@routine(VECTORS, VECTORS, FLOATS, FLOATS, INT64, INT64, INT64)
def projection_block(
    builder: ir.IRBuilder, arguments: Values, maps: int, columns: int, positions: int, inputs: int, strip: int
) -> None:
    """out[i·positions + j] = bias[i] + Σₖ weights[i·inputs + k] · panel[k·strip + j], for k below `depth`.

    With `adds`, what out holds stands for the bias. It is repeated for `blocks` sets of columns.
    """
    first_out, first_panel, first_weight, bias, depth, adds, blocks = arguments

    def add_input(panel: ir.Value, weights: ir.Value, *earlier: ir.Value) -> Values:
        held, sums = [load(builder, panel, j) for j in range(columns)], list(earlier)
        for i in range(maps):
            weight = broadcast(builder, load(builder, weights, i * inputs))
            for place, value in enumerate(held, i * columns):
                sums[place] = multiply_add(builder, weight, value, sums[place])
            keep_order(builder)
        return [at(builder, panel, strip), at(builder, weights, 1), *sums]

    def block(out: ir.Value, panel: ir.Value) -> Values:
        places = [at(builder, out, i * positions + j) for i in range(maps) for j in range(columns)]
        biases = [value for i in range(maps) for value in [broadcast(builder, load(builder, bias, i))] * columns]
        sums = repeated(builder, adds, biases, lambda *_: [builder.load(place) for place in places])
        sums = repeated(builder, depth, [panel, first_weight, *sums], add_input, may_be_none=False)[2:]
        for total, place in zip(sums, places, strict=True):
            builder.store(total, place)
        return at(builder, out, columns), at(builder, panel, columns)

    repeated(builder, blocks, [first_out, first_panel], block)


def panel_of(inputs: int) -> tuple[int, int]:
    """Returns the maps and the positions in a panel."""
    depth = -(-inputs // -(-inputs // (PANEL // MIN_STRIP)))
    return depth, PANEL // depth // MIN_STRIP * MIN_STRIP


def routine_sizes(outputs: int, inputs: int, positions: int) -> list[tuple[int, ...]]:
    """Returns the sizes of a whole block, and of those at the last positions, the last maps and the corner."""
    blocks = itertools.product((min(outputs, MAPS), outputs % MAPS or MAPS), (COLUMNS, positions % COLUMNS or COLUMNS))
    return [(*block, positions, inputs, panel_of(inputs)[1]) for block in blocks]


def _extents(units: int, a: Arguments) -> Extents:
    require((a.depth, a.strip) == panel_of(a.inputs) and (units - 1) * a.strip < a.positions)
    require([ROUTINE_SIZES[code] for code in a.routines] == routine_sizes(a.outputs, a.inputs, a.positions))
    maps = {"out": a.outputs * a.positions, "x": a.inputs * a.positions}
    return maps | {"weights": a.outputs * a.inputs, "bias": a.outputs, "routines": 4}


@kernel(_extents)
def project(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    weights: Floats,
    bias: Floats,
    outputs: int,
    inputs: int,
    positions: int,
    depth: int,
    strip: int,
    routines: Ints,
) -> None:
    """A unit is a strip."""
    panel = local_panel()
    for unit in range(first, last):
        width = min(strip, positions - unit * strip)
        whole = width // COLUMNS * COLUMNS
        for source in range(0, inputs, depth):
            count, adds = min(depth, inputs - source), min(source, 1)
            for k in range(count):
                row = x + ((source + k) * positions + unit * strip)
                for j in range(width):
                    panel[k * strip + j] = row[j]
            for top in range(0, outputs, MAPS):
                line, taps = out + (top * positions + unit * strip), weights + (top * inputs + source)
                code = routines + 2 * (top + MAPS > outputs)
                call_routine(code[0], line, panel, taps, bias + top, count, adds, whole // COLUMNS)
                if whole < width:
                    call_routine(code[1], line + whole, panel + whole, taps, bias + top, count, adds, 1)
