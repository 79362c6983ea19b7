"""Operations that select, pad and join elements, and compute nothing."""

import math
from collections.abc import Sequence

import numpy as np

from ..graph import OPERATIONS, Attributes, Operation, Order, Pair, Shape, Tensor, apply, reshape, stated_shape
from .pointwise import add


def remap(x: Tensor, rows: np.ndarray, columns: np.ndarray, fill: float = 0) -> Tensor:
    """Returns the listed rows and columns of every map. Those that lie outside x hold `fill`."""
    if _keeps_all(x.shape, rows, columns):
        return x
    return apply("remap", x, rows=rows, columns=columns, fill=float(fill))


def remap_back(dy: Tensor, shape: Shape, rows: np.ndarray, columns: np.ndarray) -> Tensor:
    """Applies the transpose of `remap`, for an x of this shape."""
    if _keeps_all(shape, rows, columns):
        return dy
    return apply("remap_back", dy, shape=shape, rows=rows, columns=columns)


def pad(x: Tensor, before: Pair, after: Pair, fill: float = 0) -> Tensor:
    rows, columns = (np.arange(-low, size + high) for size, low, high in zip(x.shape[1:], before, after, strict=True))
    return remap(x, rows, columns, fill)


def take(x: Tensor, indices: np.ndarray) -> Tensor:
    """Returns the listed elements, in the shape of the list. A negative index gives zero."""
    return reshape(remap(reshape(x, (1, 1, x.size)), np.arange(1), indices.ravel()), indices.shape)


def part(x: Tensor, start: int, shape: Shape) -> Tensor:
    """Returns a run of consecutive elements, without copying them."""
    assert 0 <= start <= x.size - math.prod(shape) and not x.unbatched
    return apply("part", x, start=start, shape=shape)


def concatenate(tensors: Sequence[Tensor]) -> Tensor:
    """Returns all their elements in order, as [size, 1, 1]."""
    if len(tensors) == 1:
        return reshape(tensors[0], (tensors[0].size, 1, 1))
    middle = len(tensors) // 2
    return apply("join", concatenate(tensors[:middle]), concatenate(tensors[middle:]))


def join_columns(a: Tensor, b: Tensor) -> Tensor:
    """Returns maps with the columns of a, and then those of b."""
    assert a.shape[:2] == b.shape[:2] and not (a.unbatched or b.unbatched)
    return apply("join_columns", a, b)


def is_range(values: np.ndarray, start: int, stop: int) -> bool:
    return len(values) == stop - start and np.array_equal(values, np.arange(start, stop))


def _keeps_all(shape: Shape, rows: np.ndarray, columns: np.ndarray) -> bool:
    return is_range(rows, 0, shape[1]) and is_range(columns, 0, shape[2])


def _remap_shape(attrs: Attributes, x: Tensor) -> Shape:
    return x.shape[0], len(attrs.rows), len(attrs.columns)


def _remap_derivative(y: Tensor, dy: Tensor, _: Order) -> list[Tensor]:
    return [remap_back(dy, y.inputs[0].shape, y.attrs.rows, y.attrs.columns)]


def _part_derivative(y: Tensor, dy: Tensor, _: Order) -> list[Tensor]:
    x, start = y.inputs[0], y.attrs.start
    return [take(dy, np.arange(-start, x.size - start).reshape(x.shape))]


def _join_derivative(y: Tensor, dy: Tensor, _: Order) -> list[Tensor]:
    a, b = y.inputs
    return [part(dy, 0, a.shape), part(dy, a.size, b.shape)]


def _join_columns_expansion(y: Tensor) -> Tensor:
    a, b = y.inputs
    return add(pad(a, (0, 0), (0, b.shape[2])), pad(b, (0, a.shape[2]), (0, 0)))


OPERATIONS |= {
    "remap": Operation(_remap_shape, _remap_derivative),
    "remap_view": Operation(_remap_shape, _remap_derivative, is_view=True),
    "remap_back": Operation(stated_shape),
    "part": Operation(stated_shape, _part_derivative, is_view=True),
    "join": Operation(lambda _, a, b: (a.size + b.size, 1, 1), _join_derivative),
    "join_columns": Operation(
        lambda _, a, b: (*a.shape[:2], a.shape[2] + b.shape[2]), expansion=_join_columns_expansion
    ),
}
