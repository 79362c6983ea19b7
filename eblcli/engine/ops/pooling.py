"""Sums and maxima over sliding windows."""

import numpy as np

from .. import kernels
from ..graph import Argument, Order, Pair, Shape, Step, Tensor, reshape
from .pointwise import affine


def slide(shape: Shape, window: Pair, stride: Pair, padding: Pair = (0, 0)) -> Pair:
    """The rows and columns of a window's places. Sizes round down, for convolution and pooling alike."""
    rows, columns = ((shape[1 + i] + 2 * padding[i] - window[i]) // stride[i] + 1 for i in (0, 1))
    return rows, columns


def _geometry(x: Tensor, window: Pair, stride: Pair) -> tuple[Shape, np.ndarray]:
    places = slide(x.shape, window, stride)
    assert min(places) >= 1
    return (x.shape[0], *places), np.array([*x.shape[1:], *places, *window, *stride], np.int64)


def sum_pool(x: Tensor, window: Pair, stride: Pair, scale: float = 1) -> Tensor:
    shape, sizes = _geometry(x, window, stride)

    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        factor = float(scale**order)
        return [Tensor(x.shape, (dy,), lambda *at: Step(kernels.pooling.total_back, shape[0], *at, sizes, factor))]

    def step(*places: Argument) -> Step:
        return Step(kernels.pooling.total, shape[0], *places, sizes, float(scale))

    return Tensor(shape, (x,), step, backward)


def max_pool(x: Tensor, window: Pair, stride: Pair) -> Tensor:
    shape, sizes = _geometry(x, window, stride)

    def backward(dy: Tensor, _: Order) -> list[Tensor]:
        return [Tensor(x.shape, (dy, x, y), lambda *at: Step(kernels.pooling.maximum_back, shape[0], *at, sizes))]

    y: Tensor = Tensor(shape, (x,), lambda *at: Step(kernels.pooling.maximum, shape[0], *at, sizes), backward)
    return y


def least(x: Tensor) -> Tensor:
    """The smallest of all elements."""
    whole = (1, x.size)
    return affine(max_pool(reshape(affine(x, -1), (1, *whole)), whole, whole), -1)
