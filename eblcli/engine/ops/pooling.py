"""Sums and maxima over sliding windows."""

import numpy as np

from .. import kernels
from ..graph import Argument, Order, Pair, Shape, Step, Tensor, detach, reshape
from .maps import repeat, sum_over
from .pointwise import add, affine, exp, log, subtract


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
    if x.rising:  # the same values, with the function applied to fewer of them
        return x.rising(max_pool(x.inputs[0], window, stride))
    shape, sizes = _geometry(x, window, stride)

    def backward(dy: Tensor, _: Order) -> list[Tensor]:
        return [Tensor(x.shape, (dy, winners), lambda *at: Step(kernels.pooling.maximum_back, shape[0], *at, sizes))]

    y = Tensor(shape, (x,), lambda *at: Step(kernels.pooling.maximum, shape[0], *at, sizes), backward)
    # Found at once, if a derivative needs them, so that x need not be kept.
    winners = Tensor(shape, (x, y), lambda *at: Step(kernels.pooling.winners, shape[0], *at, sizes))
    return y


def least(x: Tensor, beta: float | None = None) -> Tensor:
    """The minimum over the first axis; or with `beta`, the soft minimum −(1/β) log Σ exp(−βx)."""
    length, rest = x.shape[0], x.shape[1:] or (1,)
    rows = reshape(x, (1, length, x.size // length))
    floor = affine(max_pool(affine(rows, -1), (length, 1), (length, 1)), -1)
    if beta:
        floor = detach(floor)  # cancels out, and keeps exp from overflowing
        weights = exp(affine(subtract(rows, repeat(floor, rows.shape)), -beta))
        floor = add(floor, log(sum_over(weights, 1)), -1 / beta)
    return reshape(floor, rest)
