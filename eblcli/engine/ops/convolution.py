"""Convolution over a connection table, with any kernel, stride and padding."""

from functools import cached_property

import numpy as np

from .. import kernels
from ..graph import Argument, Order, Pair, Shape, Step, Tensor, constant, reshape
from . import thin, winograd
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
    own = _Convolution(x, weights, bias or constant(np.zeros(geometry.outputs)), geometry, padding)
    if (rows, columns, *stride) == (1, 1, 1, 1) and geometry.is_full:
        return dense(own.arranged, reshape(weights, (geometry.outputs, own.arranged.size)), bias, few)
    passes = 2 + x.is_learnt  # in training, data needs no derivative
    way = None if directly else winograd.fastest(geometry, passes, own.arranged is x)
    return own.by_winograd(way) if way else own.directly()


def convolve_fixed(x: Tensor, kernel: np.ndarray, stride: Pair = (1, 1)) -> Tensor:
    """Filters each map alone with one constant kernel. A sum of positive terms stays positive."""
    maps = np.arange(x.shape[0])
    weights = constant(np.tile(kernel, (len(maps), 1, 1)))
    return convolve(x, weights, None, np.stack([maps, maps], 1), stride, directly=True)


class _Convolution:
    def __init__(self, x: Tensor, weights: Tensor, bias: Tensor, geometry: Geometry, padding: Pair) -> None:
        self._x, self._weights, self._bias, self._padding = x, weights, bias, padding
        self._rows, self._columns = (geometry.arrangement(axis) - padding[axis] for axis in (0, 1))
        self.arranged = remap(x, self._rows, self._columns)
        self._direct = _Passes(geometry, geometry.multiply_adds)

    def directly(self) -> Tensor:
        y = self._direct.forward(self.arranged, self._weights, self._bias)
        return Tensor(y.shape, (y, self._x, self._weights, self._bias), backward=self._direct_backward)

    def _direct_backward(self, dy: Tensor, order: Order) -> list[Tensor | None]:
        d_bias = total_of_maps(dy, self._bias.shape)
        d_weights = self._direct.to_weights(dy, raised(self.arranged, order), self._weights.shape)
        return [None, self._to_input(dy, order), d_weights, d_bias]

    def _to_input(self, dy: Tensor, order: Order) -> Tensor:
        d_arranged = self._direct.to_input(dy, raised(self._weights, order))
        return remap_back(d_arranged, self._x.shape, self._rows, self._columns)

    def by_winograd(self, way: winograd.Winograd) -> Tensor:
        x, weights, bias, geometry = self._x, self._weights, self._bias, way.geometry
        inputs, kernel_rows, outputs = way.inputs(x.shape, self._padding), way.weights(), way.outputs()
        if not inputs.mixtures or not inputs.columns:  # it reads nothing but padding
            return self.directly()
        passes = _Passes(geometry, way.direct.multiply_adds)
        x_at_points = mix(x, inputs, geometry.input_shape)
        weights_at_points = mix(weights, kernel_rows, (geometry.weights,))

        def backward(dy: Tensor, order: Order) -> list[Tensor | None]:
            if order == 2:  # the squares of the slopes are no sum over the points
                return self._direct_backward(dy, order)
            d_bias = total_of_maps(dy, bias.shape)
            if way.is_thin:
                d_at_points, dx = thin.to_weights(way, dy, x_at_points), self._to_input(dy, 1)
            else:
                dz = mix(dy, outputs.transposed, geometry.output_shape)
                d_at_points = passes.to_weights(dz, x_at_points, weights_at_points.shape)
                dx = mix(passes.to_input(dz, weights_at_points), inputs.transposed, x.shape)
            d_weights = mix(d_at_points, kernel_rows.transposed, weights.shape)
            return [None, dx, d_weights, d_bias]

        if way.is_thin:
            y = thin.forward(way, x_at_points, weights_at_points, bias)
        else:
            y = mix(passes.forward(x_at_points, weights_at_points, bias), outputs, way.direct.output_shape)
        return Tensor(y.shape, (y, x, weights, bias), backward=backward, rows_together=way.m)


class _Passes:
    """Of a convolution whose input is arranged. Plans depend on the processor, so they wait for the program."""

    def __init__(self, geometry: Geometry, work: int) -> None:
        self._geometry, self._work = geometry, work

    def forward(self, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        def step(*places: Argument) -> Step:
            plan, zeros = self._forward, np.zeros(bias.size, np.float32)
            return Step(kernels.convolution.convolve, plan.units, *places, zeros, *plan.arguments, False)

        return Tensor(self._geometry.output_shape, (x, weights, bias), step, multiply_adds=self._work)

    def to_input(self, dy: Tensor, weights: Tensor) -> Tensor:
        def step(*places: Argument) -> Step:
            plan = self._to_input
            return Step(kernels.convolution.convolve, plan.units, *places, 0.0, 0.0, *plan.arguments, True)

        return Tensor(self._geometry.input_shape, (dy, weights), step, multiply_adds=self._work)

    def to_weights(self, dy: Tensor, x: Tensor, shape: Shape) -> Tensor:
        def step(*places: Argument) -> Step:
            units, *plan = self._to_weights
            return Step(kernels.convolution.weight_gradient, units, *places, *plan)

        return Tensor(shape, (dy, x), step, unbatched=True, multiply_adds=self._work)

    @cached_property
    def _forward(self) -> Plan:
        return plan_forward(self._geometry)

    @cached_property
    def _to_input(self) -> Plan:
        return plan_input_gradient(self._geometry)

    @cached_property
    def _to_weights(self) -> Plan:
        return plan_weight_gradient(self._geometry)
