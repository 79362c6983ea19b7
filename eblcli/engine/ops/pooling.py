"""Sums and maxima over sliding windows."""

from ..graph import (
    OPERATIONS,
    Attributes,
    Operation,
    Order,
    Pair,
    Shape,
    Tensor,
    apply,
    detach,
    require_batched,
    reshape,
    same_shape,
    stated_shape,
)
from .maps import repeat, sum_over
from .pointwise import add, affine, exp, log, subtract


def slide(shape: Shape, window: Pair, stride: Pair, padding: Pair = (0, 0)) -> Pair:
    """Counts the rows and columns of a window's places. Sizes round down, for convolution and pooling alike."""
    rows, columns = ((shape[1 + i] + 2 * padding[i] - window[i]) // stride[i] + 1 for i in (0, 1))
    return rows, columns


def windows_are_tiled(shape: Shape, window: Pair, stride: Pair) -> bool:
    """Says whether the windows lie side by side, with neither overlaps nor gaps between them."""
    places = slide(shape, window, stride)
    return all(window[axis] == stride[axis] or places[axis] == 1 for axis in (0, 1))


def sum_pool(x: Tensor, window: Pair, stride: Pair, scale: float = 1) -> Tensor:
    return apply("sum_pool", x, window=tuple(window), stride=tuple(stride), scale=scale)


def max_pool(x: Tensor, window: Pair, stride: Pair) -> Tensor:
    return apply("max_pool", x, window=tuple(window), stride=tuple(stride), rectifies=False, keeps_winners=True)


def min_over(x: Tensor, beta: float | None = None) -> Tensor:
    """Returns the minimum over the first axis, or with `beta` the soft minimum −(1/β) log Σ exp(−βx)."""
    length, rest = x.shape[0], x.shape[1:] or (1,)
    rows = reshape(x, (1, length, x.size // length))
    minimum = affine(max_pool(affine(rows, -1), (length, 1), (length, 1)), -1)
    if beta:
        minimum = detach(minimum)  # cancels out, and keeps exp from overflowing
        weights = exp(affine(subtract(rows, repeat(minimum, rows.shape)), -beta))
        minimum = add(minimum, log(sum_over(weights, 1)), -1 / beta)
    return reshape(minimum, rest)


def _pooled_shape(attrs: Attributes, x: Tensor) -> Shape:
    require_batched(x)
    places = slide(x.shape, attrs.window, attrs.stride)
    assert min(places) >= 1
    return x.shape[0], *places


def _sum_pool_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    shape, window, stride = y.inputs[0].shape, y.attrs.window, y.attrs.stride
    return [apply("sum_pool_back", dy, shape=shape, window=window, stride=stride, scale=y.attrs.scale**order)]


def _max_pool_derivative(y: Tensor, dy: Tensor, _: Order) -> list[Tensor]:
    winners = apply("max_pool_winners", y)  # they are kept beside the maxima, so that the input need not be
    return [apply("max_pool_back", dy, winners, shape=y.inputs[0].shape, window=y.attrs.window, stride=y.attrs.stride)]


OPERATIONS |= {
    "sum_pool": Operation(_pooled_shape, _sum_pool_derivative),
    "max_pool": Operation(_pooled_shape, _max_pool_derivative),
    "sum_pool_back": Operation(stated_shape),
    "sum_pool_back_times_quadratic": Operation(stated_shape),
    "max_pool_winners": Operation(same_shape, is_view=True),
    "max_pool_back": Operation(stated_shape),
}
