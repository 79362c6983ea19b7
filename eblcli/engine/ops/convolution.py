"""Convolution over a connection table, with any kernel, stride and padding."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .. import kernels
from ..graph import Argument, Order, Pair, Step, Tensor, ancestors, constant, reshape
from . import winograd
from .convolution_plan import Geometry, Plan, plan_forward, plan_input_gradient, plan_weight_gradient
from .dense import dense
from .maps import remap, remap_back, total_of_maps
from .mixing import mix
from .pointwise import raised
from .pooling import slide


def convolve(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    table: np.ndarray,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    few: int = 0,
    directly: bool = False,
) -> Tensor:
    """Kernel k of `weights`, [K, rows, columns], adds map table[k, 0] into map table[k, 1]. No pair is listed twice.

    `few` is as for `dense`. Unless it is done `directly`, an output's rounding depends on the rows near its window.
    """
    kernel = (weights.shape[1], weights.shape[2])
    rows, columns = slide(x.shape, kernel, stride, padding)
    geometry = Geometry(table, x.shape[0], kernel, stride, rows, columns)
    assert min(rows, columns) >= 1 and len(table) == weights.shape[0]
    assert table.min() >= 0 and table[:, 0].max() < x.shape[0]
    arrangement = [geometry.arrangement(axis) - padding[axis] for axis in (0, 1)]
    arranged = remap(x, arrangement[0], arrangement[1])
    if (rows, columns, *stride) == (1, 1, 1, 1) and geometry.is_full:
        return dense(arranged, reshape(weights, (geometry.outputs, arranged.size)), bias, few)
    bias, direct = bias or constant(np.zeros(geometry.outputs)), _Passes(geometry, weights.size * rows * columns)

    def backward(dy: Tensor, order: Order) -> Sequence[Tensor]:
        d_bias, d_weights = total_of_maps(dy, bias.shape), direct.to_weights(dy, raised(arranged, order), weights.shape)
        return [direct.to_input(dy, raised(weights, order)), d_weights, d_bias]

    passes = 2 + any(tensor.parameter for tensor in ancestors([x]))  # in training
    way = None if directly else winograd.fastest(geometry, passes, arranged is x)
    if not way or not (inputs := way.inputs(x.shape, padding)).mixtures or not inputs.columns:
        y = direct.forward(arranged, weights, bias)
        return Tensor(y.shape, (y, arranged, weights, bias), backward=lambda dy, order: [None, *backward(dy, order)])

    fast, outputs, kernel_rows = _Passes(way.geometry, direct.work), way.outputs(), way.weights()
    x_at_points = mix(x, inputs, way.geometry.input_shape)
    weights_at_points = mix(weights, kernel_rows, (way.geometry.weights,))

    def fast_backward(dy: Tensor, order: Order) -> list[Tensor | None]:
        if order == 2:  # the squares of the slopes are no sum over the points
            dx, *others = backward(dy, order)
            return [None, remap_back(dx, x.shape, *arrangement), *others]
        d_bias, dz = total_of_maps(dy, bias.shape), mix(dy, outputs.transposed, way.geometry.output_shape)
        d_weights = mix(
            fast.to_weights(dz, x_at_points, weights_at_points.shape), kernel_rows.transposed, weights.shape
        )
        return [None, mix(fast.to_input(dz, weights_at_points), inputs.transposed, x.shape), d_weights, d_bias]

    y = mix(fast.forward(x_at_points, weights_at_points, bias), outputs, geometry.output_shape)
    return Tensor(y.shape, (y, x, weights, bias), backward=fast_backward)


def convolve_fixed(x: Tensor, kernel: np.ndarray, stride: Pair = (1, 1)) -> Tensor:
    """Filters each map alone with one constant kernel. A sum of positive terms stays positive."""
    maps = np.arange(x.shape[0])
    weights = constant(np.tile(kernel, (len(maps), 1, 1)))
    return convolve(x, weights, None, np.stack([maps, maps], 1), stride, directly=True)


class _Passes:
    """Of a convolution whose input is arranged. Plans depend on the processor, so they wait until a tape is written."""

    def __init__(self, geometry: Geometry, work: int) -> None:
        self._geometry, self.work = geometry, work

    def forward(self, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        def step(*places: Argument) -> Step:
            plan, zeros = self._forward, np.zeros(bias.size, np.float32)
            return Step(kernels.convolution.convolve, plan.units, *places, zeros, *plan.arguments, False)

        return Tensor(self._geometry.output_shape, (x, weights, bias), step, multiply_adds=self.work)

    def to_input(self, dy: Tensor, weights: Tensor) -> Tensor:
        def step(*places: Argument) -> Step:
            plan = self._to_input
            return Step(kernels.convolution.convolve, plan.units, *places, 0.0, 0.0, *plan.arguments, True)

        return Tensor(self._geometry.input_shape, (dy, weights), step, multiply_adds=self.work)

    def to_weights(self, dy: Tensor, x: Tensor, shape: tuple[int, ...]) -> Tensor:
        def step(*places: Argument) -> Step:
            units, *plan = self._to_weights
            return Step(kernels.convolution.weight_gradient, units, *places, *plan)

        return Tensor(shape, (dy, x), step, shared=True, multiply_adds=self.work)

    @cached_property
    def _forward(self) -> Plan:
        return plan_forward(self._geometry)

    @cached_property
    def _to_input(self) -> Plan:
        return plan_input_gradient(self._geometry)

    @cached_property
    def _to_weights(self) -> Plan:
        return plan_weight_gradient(self._geometry)
