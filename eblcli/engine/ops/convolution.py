"""Convolution over a connection table, with any kernel, stride and padding."""

from collections.abc import Callable
from functools import cache

import numpy as np

from .. import kernels
from ..graph import Argument, Order, Pair, Shape, Step, Tensor, constant, reshape
from .convolution_plan import Geometry, Plan, plan_forward, plan_input_gradient, plan_weight_gradient
from .dense import dense
from .maps import remap, total_of_maps
from .pointwise import raised
from .pooling import slide


def convolve(
    x: Tensor, weights: Tensor, bias: Tensor | None, table: np.ndarray, stride: Pair = (1, 1), padding: Pair = (0, 0)
) -> Tensor:
    """Kernel k of `weights`, [K, rows, columns], adds map table[k, 0] into map table[k, 1]. No pair is listed twice."""
    kernel = (weights.shape[1], weights.shape[2])
    rows, columns = slide(x.shape, kernel, stride, padding)
    geometry = Geometry(table, x.shape[0], kernel, stride, rows, columns)
    assert min(rows, columns) >= 1 and len(table) == weights.shape[0]
    assert table.min() >= 0 and table[:, 0].max() < x.shape[0]
    arranged = remap(x, geometry.arrangement(0) - padding[0], geometry.arrangement(1) - padding[1])
    if (rows, columns, *stride) == (1, 1, 1, 1) and geometry.is_full:
        return dense(arranged, reshape(weights, (geometry.outputs, arranged.size)), bias)
    return _convolve_arranged(arranged, weights, bias or constant(np.zeros(geometry.outputs)), geometry)


def convolve_fixed(x: Tensor, kernel: np.ndarray, stride: Pair = (1, 1)) -> Tensor:
    """Filters each map alone with one constant kernel."""
    maps = np.arange(x.shape[0])
    return convolve(x, constant(np.tile(kernel, (len(maps), 1, 1))), None, np.stack([maps, maps], 1), stride)


def _convolve_arranged(x: Tensor, weights: Tensor, bias: Tensor, geometry: Geometry) -> Tensor:
    shape = (geometry.outputs, geometry.rows, geometry.columns)
    work = weights.size * geometry.rows * geometry.columns
    # Plans depend on the processor, so they are made only when a tape is written.
    forward = cache(lambda: plan_forward(geometry))
    to_input = cache(lambda: plan_input_gradient(geometry))
    to_weights = cache(lambda: plan_weight_gradient(geometry))

    def step(*places: Argument) -> Step:
        sizes = (0 if forward().starts else shape[0], *shape[1:], *x.shape[1:], False)
        return Step(kernels.convolution.convolve, geometry.rows, *places, *forward().arguments, *sizes)

    def input_step(*places: Argument) -> Step:
        planes, rows = x.shape[0] * geometry.phases(0), geometry.span(0)
        sizes = (planes, rows, x.shape[2], *shape[1:], True)
        zeros = np.zeros(planes, np.float32)
        return Step(kernels.convolution.convolve, rows, *places, zeros, *to_input().arguments, *sizes)

    def weight_step(*places: Argument) -> Step:
        jobs, count, offsets = to_weights().arguments
        sizes = (*shape[1:], x.shape[2], geometry.band)
        return Step(kernels.convolution.weight_gradient, count, *places, jobs, offsets, *sizes)

    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        d_bias = total_of_maps(dy, bias.shape)
        packed = Tensor((to_weights().size,), (dy, raised(x, order)), weight_step, shared=True, multiply_adds=work)
        d_weights = _pick(packed, to_weights, weights.shape)
        back = _pick(raised(weights, order), to_input, weights.shape)
        return [Tensor(x.shape, (dy, back), input_step, multiply_adds=work), d_weights, d_bias]

    # The packed weights are no input to differentiate: a view gives the gradient straight to `weights`.
    y = Tensor(shape, (x, _pick(weights, forward, weights.shape), bias), step, multiply_adds=work)
    return Tensor(shape, (y, x, weights, bias), backward=lambda dy, order: [None, *backward(dy, order)])


def _pick(source: Tensor, plan: Callable[[], Plan], shape: Shape) -> Tensor:
    def step(*places: Argument) -> Step:
        return Step(kernels.convolution.pick, len(plan().order), *places, plan().order)

    return Tensor(shape, (source,), step, shared=True)
