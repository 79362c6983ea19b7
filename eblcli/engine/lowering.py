"""The table that says how each kind of operation is computed: by one step, as a view, or by lying somewhere already.

Composite operations have no row, since they are expanded first. Nor has "outer", which `gradients` forms.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from . import kernels
from .graph import Pair, Shape, Tensor
from .memory import LINE, Layout, aligned_zeros, whole_lines
from .ops.activations import ACTIVATIONS
from .ops.attention import product_depth
from .ops.pointwise import STDSIG_HEIGHT, STDSIG_STEEPNESS
from .ops.pooling import slide, windows_are_tiled
from .plans import convolution, few_channels
from .plans.mixing import plan_mixing
from .steps import Address, Argument, Step

COPY, ADD, MULTIPLY = range(3)  # what `kernels.pointwise.combine_unbatched` does
INPUT_GRADIENT_DEPTH = 32  # few rows of weights at a time, so that each is read in order


class Call(NamedTuple):
    """The tensor is computed by `step(y, out, *operands)`, which is given the addresses of its buffers."""

    step: Callable[..., Step]
    in_place: bool = False  # the step may write over an operand of the same size
    operands: tuple[int, ...] | None = None  # the positions of the inputs that it reads, if not all
    size: Callable[[Tensor], int] = lambda y: y.size  # the elements of its buffer
    joins_tiles: bool = False  # the step reads its one operand of every tile, given as an address and a stride
    # For `chains`: the result and each batched operand have so many parts, and no unit reads or writes two of them.
    parts: Callable[[Tensor], int] | None = None


class View(NamedTuple):
    """The tensor lies in the buffer of its first input."""

    offset: Callable[[Tensor], int] = lambda _: 0  # in elements


class Given(NamedTuple):
    """The tensor's values are there before the program runs."""

    place: Callable[[Tensor, Layout], Address | np.ndarray]


def _vectors(count: int) -> int:
    return -(-count // kernels.vectors.LANES)


def _elements(y: Tensor) -> int:
    return y.size


def _maps(y: Tensor) -> int:
    return y.shape[0]


def _maps_of_input(y: Tensor) -> int:
    return y.inputs[0].shape[0]


def _outside_axis(y: Tensor) -> int:
    return math.prod(y.shape[: y.attrs.axis])


def _pointwise(kernel: str, settings: Callable[[Tensor], tuple[Argument, ...]] = lambda _: ()) -> Call:
    def step(y: Tensor, *places: Argument) -> Step:
        return Step(getattr(kernels.pointwise, kernel), y.size, *places, *settings(y))

    return Call(step, in_place=True, parts=_elements)


def _activation(y: Tensor, *places: Argument) -> Step:
    return Step(getattr(kernels.activations, y.kind), y.size, *places)


def _for_each_map(kernel: str, in_place: bool = False) -> Call:
    """Lowers an operation whose units are the leading axis of an input, or the elements of an unbatched result."""

    def maps(y: Tensor) -> int:
        return y.size if y.unbatched else y.shape[0]

    def step(y: Tensor, *places: Argument) -> Step:
        return Step(getattr(kernels.maps, kernel), maps(y), *places, y.inputs[0].size // maps(y))

    return Call(step, in_place, parts=maps)


def _of_statistics(y: Tensor, *places: Argument) -> Step:
    maps = _maps_of_input(y)
    return Step(getattr(kernels.statistics, y.kind), maps, *places, maps, y.inputs[0].size // maps)


def _batch_moments(y: Tensor, *places: Argument) -> Step:
    return Step(kernels.statistics.batch_moments, y.shape[1], *places, Address("schedule"), y.shape[1])


def _table_row(y: Tensor, out: Argument, table: Address) -> Step:
    row = table.moved(y.attrs.row * y.size)
    return Step(kernels.pointwise.combine_unbatched, y.size, out, row, row, COPY)


def _running_average(y: Tensor, *places: Argument) -> Step:
    settings = y.attrs.momentum, y.attrs.row, y.attrs.batch, y.size, y.attrs.size
    return Step(kernels.statistics.running_average, y.size, *places, *settings)


def _scale_kernels(y: Tensor, *places: Argument) -> Step:
    maps = y.inputs[1].size
    return Step(kernels.maps.scale_kernels, maps, *places, y.size // maps)


def _along_axis(y: Tensor, *places: Argument) -> Step:
    axis = y.attrs.axis
    length, inner = max(y.shape[axis], y.inputs[0].shape[axis]), math.prod(y.shape[axis + 1 :])
    return Step(getattr(kernels.maps, y.kind), _outside_axis(y) * inner, *places, length, inner)


def _one_of_k_distances(y: Tensor, *places: Argument) -> Step:
    classes, positions = y.shape[0], y.size // y.shape[0]
    return Step(kernels.maps.one_of_k_distances, positions, *places, classes, positions)


def _first_lane(*_: object) -> np.ndarray:
    values = aligned_zeros(LINE)
    values[0] = 1
    return values


def _remapping(y: Tensor, source_shape: Shape) -> tuple[Argument, ...]:
    (_, height, width), rows, columns = source_shape, y.attrs.rows, y.attrs.columns
    row_offsets = np.where((rows >= 0) & (rows < height), rows * width, -1).astype(np.int64)
    column_offsets = np.where((columns >= 0) & (columns < width), columns, -1).astype(np.int64)
    return row_offsets, column_offsets, len(rows), len(columns), height * width


def _remap(y: Tensor, *places: Argument) -> Step:
    return Step(kernels.maps.remap, y.shape[0], *places, *_remapping(y, y.inputs[0].shape), y.attrs.fill)


def _paste(y: Tensor, out: Argument, whole: Argument, band: Argument) -> Step:
    (maps, rows, columns), height = y.shape, y.inputs[1].shape[1]
    sizes = rows * columns, y.attrs.top * columns, height * columns
    return Step(kernels.maps.paste, maps, out, whole, band, *sizes, out != whole)


def _move(y: Tensor, *places: Argument) -> Step:
    targets, sources = y.attrs.targets, y.attrs.sources
    lists = targets.floats.astype(np.int32), sources.floats.astype(np.int32), len(targets.floats)
    sizes = y.size, targets.step, sources.step, y.attrs.samples
    return Step(kernels.samples.move, 1, *places, *lists, *sizes, y.attrs.fills)


def _load(y: Tensor, out: Argument) -> Step:
    kernel = kernels.samples.load_bytes if y.attrs.dtype == np.uint8 else kernels.samples.load_floats
    return Step(kernel, _vectors(y.size), out, Address(y.attrs.source), Address(y.attrs.rows), y.size)


def _store(y: Tensor, *places: Argument) -> Step:
    target, rows = Address(y.attrs.target), Address(y.attrs.rows)
    return Step(kernels.samples.store, kernels.vectors.LANES, *places, target, rows, y.inputs[0].size)


def _noise(y: Tensor, *places: Argument) -> Step:
    kernel = kernels.pointwise.normal if y.attrs.normal else kernels.pointwise.noise
    return Step(kernel, y.size, *places, Address("keys"), y.attrs.stream, y.size)


def _warp(y: Tensor, *places: Argument) -> Step:
    amounts, knots = np.array(y.attrs.amounts, np.float32), y.inputs[2]
    return Step(kernels.warp.warp, y.shape[1], *places, amounts, *y.shape, *knots.shape[1:])


def _delay(y: Tensor, *places: Argument) -> Step:
    (maps, height, width), saved = y.inputs[0].shape, Address("memory", y.attrs.offset * kernels.vectors.LANES)
    return Step(kernels.maps.delay, maps, *places, saved, y.attrs.history, y.shape[1], height, width, 0, width)


def _pooling_step(y: Tensor, routine: str, flags: list[bool], places: list[Argument], *settings: float) -> Step:
    """`places` are two large maps and two small ones. A routine that goes back writes the large ones."""
    goes_back, window, stride = routine.endswith("back"), y.attrs.window, y.attrs.stride
    large = y.shape if goes_back else y.inputs[0].shape
    rows, columns = slide(large, window, stride)
    kept = large[1:]
    if goes_back:  # where windows are tiled, derivatives are written once, and need not be added up from zero
        is_tiled = windows_are_tiled(large, window, stride)
        kept = (rows * window[0], columns * window[1]) if is_tiled else (0, 0)
        flags = [not is_tiled, *flags]
    numbers = np.zeros(4, np.float32)
    numbers[: len(settings)] = settings
    sizes = np.array([*large[1:], rows, columns, *window, *stride], np.int64)
    code = getattr(kernels.pooling, routine)(*flags, *window)
    return Step(kernels.pooling.slide, large[0], *places, numbers, sizes, code, *kept)


def _max_pool(y: Tensor, out: Address, x: Argument) -> Step:
    winners = out.moved(y.size * kernels.vectors.LANES)
    return _pooling_step(y, "maximum", [y.attrs.rectifies, y.attrs.keeps_winners], [x, x, out, winners])


def _sum_pool_back_times_quadratic(y: Tensor, dx: Argument, activation: Argument, dy: Argument) -> Step:
    return _pooling_step(y, "total_back", [True], [dx, activation, dy, dy], y.attrs.scale, *y.attrs.terms)


def _product(y: Tensor, places: tuple[Argument, ...], strides: Pair, depth: int) -> Step:
    rows = 16 if kernels.vectors.LANES == 16 else 12
    if strides[0] % 512 == 0:  # such rows share a cache set
        rows = 8
    routines = kernels.dense.matrix_routines(y.size, rows, *strides, y.attrs.packing)
    return Step(
        kernels.dense.product, -(-y.size // rows), *places, y.size, y.inputs[0].size, *strides, depth, *routines
    )


def _matrix_product(y: Tensor, *places: Argument) -> Step:
    return _product(y, places, (y.inputs[0].size, 1), kernels.dense.DEPTH)


def _matrix_product_back(y: Tensor, *places: Argument) -> Step:
    return _product(y, (*places, np.zeros(y.size, np.float32)), (1, y.size), INPUT_GRADIENT_DEPTH)


def _pair_neighbours(y: Tensor, *places: Argument) -> Step:
    pairs = y.size if y.unbatched else y.size * kernels.vectors.LANES
    return Step(kernels.bfloat16.pair_neighbours, _vectors(pairs), *places, pairs)


def _pair_rows(y: Tensor, *places: Argument) -> Step:
    width = y.attrs.width if y.unbatched else y.attrs.width * kernels.vectors.LANES
    return Step(kernels.bfloat16.pair_rows, y.size // y.attrs.width, *places, width)


def _small_batch_product(y: Tensor, *places: Argument) -> Step:
    return Step(kernels.dense.small_batch_product, y.size, *places, y.inputs[0].size, y.attrs.samples)


def _sparse_dense(y: Tensor, *places: Argument) -> Step:
    sizes = y.size, y.inputs[0].size, y.attrs.samples or kernels.vectors.LANES
    routines = kernels.sparse.row_routines(y.size, True)
    return Step(kernels.sparse.sparse_forward, -(-y.size // kernels.sparse.SPAN), *places, *sizes, *routines)


def _transposed_matrix(y: Tensor, *places: Argument) -> Step:
    rows, columns = y.inputs[0].shape
    return Step(kernels.dense.transposed_matrix, _vectors(rows), *places, rows, columns)


def _gram(y: Tensor, *places: Argument) -> Step:
    size, settings = y.shape[0], np.array([y.attrs.scale, y.attrs.ridge], np.float32)
    return Step(kernels.lasso.gram, size, *places, y.inputs[0].size // size, size, settings)


def _lasso(y: Tensor, *places: Argument) -> Step:
    _, *routines = kernels.dense.matrix_routines(y.size, kernels.lasso.ROWS, y.size, 1)
    return Step(kernels.lasso.lasso, 1, *places, y.size, y.attrs.sweeps, float(y.attrs.tolerance), *routines)


def _transpose_lanes(y: Tensor, *places: Argument) -> Step:
    return Step(kernels.dense.transpose_lanes, _vectors(y.inputs[0].size), *places, y.inputs[0].size)


def _sample_product(y: Tensor, *places: Argument) -> Step:
    (matrices, rows, columns), depth = y.shape, product_depth(y)
    strides = [
        *((1, rows) if y.attrs.transpose_a else (depth, 1)),
        *((1, depth) if y.attrs.transpose_b else (columns, 1)),
    ]
    tables = (
        np.array(table, np.int64) for table in (strides, kernels.attention.product_routines(rows, columns, strides))
    )
    units = matrices * -(-rows // kernels.attention.ROWS)
    return Step(kernels.attention.sample_product, units, *places, rows, columns, depth, *tables)


def _softmax(y: Tensor, *places: Argument) -> Step:
    axis = y.attrs.axis
    return Step(kernels.attention.softmax, _outside_axis(y), *places, y.shape[axis], math.prod(y.shape[axis + 1 :]))


def _convolve(y: Tensor, *places: Argument) -> Step:
    plan, zeros = convolution.plan_forward(y.attrs.geometry), np.zeros(y.inputs[2].size, np.float32)
    return Step(kernels.convolution.convolve, plan.units, *places, zeros, *plan.arguments, False)


def _convolve_input_gradient(y: Tensor, *places: Argument) -> Step:
    plan = convolution.plan_input_gradient(y.attrs.geometry)
    return Step(kernels.convolution.convolve, plan.units, *places, 0.0, 0.0, *plan.arguments, True)


def _convolve_weight_gradient(y: Tensor, *places: Argument) -> Step:
    plan = convolution.plan_weight_gradient(y.attrs.geometry)
    return Step(kernels.convolution.weight_gradient, plan.units, *places, *plan.arguments)


def _depthwise(y: Tensor, *places: Argument) -> Step:
    (rows, columns), goes_back = y.attrs.axes, y.kind != "depthwise"
    table = np.array(kernels.depthwise.row_table(kernels.depthwise.Axis(*rows), goes_back), np.int64)
    zeros = [np.zeros(y.shape[0], np.float32)] if goes_back else []  # in place of a bias
    sizes, code = np.array(rows + columns, np.int64), kernels.depthwise.filter_row(columns, goes_back)
    return Step(kernels.depthwise.depthwise, y.shape[0], *places, *zeros, table, sizes, code, goes_back)


def _depthwise_weight_gradient(y: Tensor, *places: Argument) -> Step:
    rows, columns = y.attrs.axes
    sizes, code = np.array(rows + columns, np.int64), kernels.depthwise.correlate_rows(columns)
    return Step(kernels.depthwise.depthwise_gradient, y.shape[0], *places, sizes, code)


def _packed_product(y: Tensor, *places: Argument) -> Step:
    sizes = y.attrs.sizes
    tables = (np.array(table, np.int64) for table in (sizes, kernels.packed.routines_for(sizes)))
    return Step(kernels.packed.packed_product, sizes.units, *places, np.zeros(sizes.rows, np.float32), *tables)


def _mix_rows(y: Tensor, *places: Argument) -> Step:
    """The maps at the points are no `parts` of their buffer, but only convolutions touch that, and join no chain."""
    units, arguments = plan_mixing(y.attrs.mixer, y.unbatched)
    return Step(kernels.mixing.mix_rows, units, *places, *arguments)


def _few_channel_convolve(y: Tensor, *places: Argument) -> Step:
    units, arguments = few_channels.plan_forward(y.attrs.method, y.attrs.pooling)
    return Step(kernels.few_channels.few_channel_convolve, units, *places, *arguments)


def _few_channel_gradient(y: Tensor, *places: Argument) -> Step:
    units, arguments = few_channels.plan_gradient(y.attrs.method, y.attrs.pooling)
    return Step(kernels.few_channels.few_channel_gradient, units, *places, *arguments)


def _routine(y: Tensor, *places: Argument) -> Step:
    return Step(y.attrs.routine, y.attrs.routine.units, *places)


def _first_sample(y: Tensor, out: Argument, *scalings: Argument) -> Step:
    return _routine(y, out, Address(y.attrs.source), Address(y.attrs.rows), *scalings)


_FUNCTIONS = ["tanh", "sigmoid", "exp", "softplus", "relu", "absolute", "sqrt", "log"]
LOWERINGS: dict[str, Call | View | Given] = {
    "parameter": Given(lambda y, layout: Address("weights", layout.offsets[y.attrs.name])),
    "constant": Given(lambda y, _: y.attrs.values),
    "external": Given(lambda y, _: Address(y.attrs.source, y.attrs.offset)),
    "batch_share": Given(lambda y, _: Address("share")),
    "first_lane": Given(_first_lane),
    **dict.fromkeys(["reshape", "detach", "with_derivative_of", "streamed_rows", "winograd", "batch_norm"], View()),
    "part": View(lambda y: y.attrs.start),
    "remap_view": View(lambda y: int(y.attrs.rows[0]) * y.shape[2]),
    "max_pool_winners": View(lambda y: y.size),
    # Each element alone.
    **{kind: _pointwise(kind) for kind in [*_FUNCTIONS, "multiply", "divide", "above", "shrink", "times_sign"]},
    **{
        kind + suffix: Call(_activation, in_place=True, parts=_elements)
        for kind in ACTIVATIONS
        for suffix in ("", "_back")
    },
    "stdsig": _pointwise("stdsig", lambda _: (STDSIG_HEIGHT, STDSIG_STEEPNESS)),
    "affine": _pointwise("affine", lambda y: (y.attrs.scale, y.attrs.shift)),
    "add": _pointwise("add", lambda y: (y.attrs.times,)),
    "keep_where_positive": _pointwise("times_sign"),
    "times_quadratic": _pointwise("times_quadratic", lambda y: (np.array(y.attrs.terms, np.float32),)),
    "copy_unbatched": _pointwise("combine_unbatched", lambda _: (COPY,))._replace(operands=(0, 0)),
    "add_unbatched": _pointwise("combine_unbatched", lambda _: (ADD,)),
    "multiply_unbatched": _pointwise("combine_unbatched", lambda _: (MULTIPLY,)),
    "choose": _pointwise("choose")._replace(in_place=False),
    # Along axes.
    "scale_and_shift": _for_each_map("scale_and_shift", in_place=True),
    "total_of_maps": _for_each_map("total"),
    "dot_of_maps": _for_each_map("dot"),
    "sum_axis": Call(_along_axis, parts=_outside_axis),
    "repeat_axis": Call(_along_axis, parts=_outside_axis),
    "standardize": Call(lambda y, *at: Step(kernels.maps.standardize, 1, *at, y.size, y.attrs.epsilon), in_place=True),
    "broadcast": Call(lambda y, *at: Step(kernels.maps.broadcast, y.size, *at)),
    "one_hot": Call(lambda y, *at: Step(kernels.maps.one_hot, y.attrs.classes, *at, y.inputs[0].size)),
    "one_of_k_distances": Call(_one_of_k_distances),
    "softmax": Call(_softmax, in_place=True, parts=_outside_axis),
    # Batch normalisation.
    "inverse_deviation": Call(lambda y, *at: Step(kernels.statistics.inverse_deviation, y.size, *at, y.attrs.epsilon)),
    "tile_moments": Call(_of_statistics, parts=_maps_of_input),
    "tile_slopes": Call(_of_statistics, parts=_maps_of_input),
    "batch_moments": Call(_batch_moments, joins_tiles=True),
    "batch_total": Call(
        lambda y, *at: Step(kernels.statistics.batch_total, y.size, *at, Address("schedule")), joins_tiles=True
    ),
    "table_row": Call(_table_row),
    "batch_norm_back": Call(_of_statistics, in_place=True, parts=_maps),
    "running_average": Call(_running_average),
    # Moving elements.
    "remap": Call(_remap, parts=_maps),
    "remap_back": Call(
        lambda y, *at: Step(kernels.maps.remap_back, y.shape[0], *at, *_remapping(y, y.shape)), parts=_maps
    ),
    "join": Call(lambda y, *at: Step(kernels.maps.join, y.size, *at, y.inputs[0].size)),
    "blank": Call(lambda y, out: Step(kernels.pointwise.affine, 0, out, out, 0.0, 0.0)),
    "paste": Call(_paste, in_place=True),
    "move": Call(_move),
    # Samples.
    "samples": Call(_load),
    "store": Call(_store),
    "noise": Call(_noise),
    "warp": Call(_warp),
    "delay": Call(_delay),
    # This step only copies the first state. `program` writes the body after it.
    "loop": Call(lambda y, out, first, *_: Step(kernels.pointwise.affine, y.size, out, first, 1.0, 0.0)),
    # Pooling.
    "sum_pool": Call(lambda y, out, x: _pooling_step(y, "total", [], [x, x, out, out], y.attrs.scale), parts=_maps),
    "sum_pool_back": Call(
        lambda y, dx, dy: _pooling_step(y, "total_back", [False], [dx, dx, dy, dy], y.attrs.scale), parts=_maps
    ),
    "sum_pool_back_times_quadratic": Call(_sum_pool_back_times_quadratic, in_place=True, parts=_maps),
    "max_pool": Call(_max_pool, size=lambda y: 2 * y.size, parts=_maps),
    "max_pool_back": Call(
        lambda y, dx, dy, winners: _pooling_step(y, "maximum_back", [], [dx, dx, dy, winners]), parts=_maps
    ),
    # Matrices.
    "matrix_product": Call(_matrix_product, operands=(0, 1, 2)),
    "small_batch_product": Call(_small_batch_product, operands=(3, 1, 2)),
    "matrix_product_back": Call(_matrix_product_back),
    "sparse_dense": Call(_sparse_dense, size=lambda y: whole_lines(y.size)),
    "transposed_matrix": Call(_transposed_matrix),
    "transpose_lanes": Call(_transpose_lanes),
    "pair_neighbours": Call(_pair_neighbours, parts=_elements),
    "pair_rows": Call(_pair_rows),
    "gram": Call(_gram),
    "lasso": Call(_lasso),
    "sample_product": Call(_sample_product),
    # The channels-last layout.
    **dict.fromkeys(["channels_last", "from_channels_last", "packed_weights"], Call(_routine)),
    "first_sample": Call(_first_sample),
    "as_vectors": View(),
    # Convolutions.
    "convolve_arranged": Call(_convolve),
    "convolve_input_gradient": Call(_convolve_input_gradient),
    "convolve_weight_gradient": Call(_convolve_weight_gradient),
    "depthwise": Call(_depthwise, parts=_maps),
    "depthwise_input_gradient": Call(_depthwise, parts=_maps),
    "depthwise_weight_gradient": Call(_depthwise_weight_gradient, parts=_maps),
    "packed_product": Call(_packed_product, operands=(1, 0, 2)),
    "packed_gradient": Call(_packed_product),
    "scale_kernels": Call(_scale_kernels),
    "dot_of_kernels": _for_each_map("dot_of_kernels"),
    "mix_rows": Call(_mix_rows, parts=lambda y: y.attrs.mixer.maps),
    "few_channel_convolve": Call(_few_channel_convolve, size=lambda y: y.size * (1 + y.attrs.pooling.keeps_winners)),
    "few_channel_gradient": Call(_few_channel_gradient),
}
