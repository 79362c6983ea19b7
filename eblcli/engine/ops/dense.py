"""The product of a weight matrix and all the elements of a sample."""

from collections.abc import Callable
from functools import cache

import numpy as np

from .. import kernels
from ..graph import (
    OPERATIONS,
    Attributes,
    Operation,
    Order,
    Shape,
    Tensor,
    apply,
    constant,
    owner_of,
    reshape,
    stated_shape,
)
from ..memory import whole_lines
from .maps import total_of_maps
from .pointwise import raised


def dense(x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    """Returns weights · x + bias, for [output, input] weights."""
    assert weights.size % x.size == 0
    return apply("dense", x, weights, bias or constant(np.zeros(weights.size // x.size)))


def sparse_dense(x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    """Returns xᵀ · weights + bias, for [input, output] weights, in a time proportional to the nonzero values of x."""
    inputs, outputs = weights.shape
    assert inputs == x.size
    return apply("sparse_dense", x, weights, bias or constant(np.zeros(outputs)), samples=None)


def transposed_matrix(weights: Tensor) -> Tensor:
    """Returns the transpose of unbatched weights. It has no derivative."""
    return apply("transposed_matrix", weights)


def matrix_product(x: Tensor, weights: Tensor, bias: Tensor, samples: int | None = None) -> Tensor:
    """Computes `dense`. A promise that no tile has more than so many `samples` puts the weights in the lanes."""
    kind = "small_batch_product" if samples else "matrix_product"
    return apply(kind, x, weights, bias, _transpose_lanes(x), samples=samples, packing=1)


def pair_neighbours(x: Tensor) -> Tensor:
    """Rounds to bfloat16, and puts two floats that lie side by side in the place of one: see `kernels.bfloat16`."""
    return apply("pair_neighbours", x)


def pair_rows(x: Tensor, width: int) -> Tensor:
    """The same for the floats of each two rows, which have `width` elements."""
    return apply("pair_rows", x, width=width)


def weight_pairer() -> Callable[[Tensor, int], Tensor]:
    """Returns a function that pairs rows of this width, or neighbours for 1, only once for all uses of the weights."""

    @cache
    def paired(weights: Tensor, width: int) -> Tensor:
        return pair_neighbours(weights) if width == 1 else pair_rows(weights, width)

    return lambda weights, width: paired(owner if (owner := owner_of(weights)).size == weights.size else weights, width)


def _transpose_lanes(x: Tensor) -> Tensor:
    """Gives each sample whole vectors, as the small-batch product and the weights' gradient need them."""
    return apply("transpose_lanes", x)


def _outer(a: Tensor, transposed_b: Tensor, shape: Shape, a_is_sparse: bool, samples: int | None = None) -> Tensor:
    """Returns the sum of a·bᵀ over the samples. The executor forms it for a whole batch, so only a gradient may use it.

    If `samples` is given, a is zero beyond so many lanes.
    """
    return apply("outer", a, transposed_b, shape=shape, a_is_sparse=a_is_sparse, samples=samples, packing=1)


def _expansion(y: Tensor) -> Tensor:
    x, weights, bias = y.inputs
    return matrix_product(x, weights, bias)


def _dense_shape(_: Attributes, x: Tensor, weights: Tensor, *others: Tensor) -> Shape:
    return weights.size // x.size, 1, 1


def _product_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor | None]:
    (x, weights, _, transposed_x), samples = y.inputs, y.attrs.samples
    slopes = raised(weights, order)
    if samples:
        matrix = reshape(slopes, (y.size, x.size))
        dx = apply("sparse_dense", dy, matrix, constant(np.zeros(x.size)), samples=samples)
    else:
        dx = apply("matrix_product_back", dy, slopes, shape=x.shape, packing=1)
    if order == 2:
        transposed_x = _transpose_lanes(raised(x, order))
    return [dx, _outer(dy, transposed_x, weights.shape, False, samples), total_of_maps(dy, (y.size,)), None]


def _sparse_dense_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    x, weights, _ = y.inputs
    dx = dense(dy, raised(weights, order), None)
    d_weights = _outer(raised(x, order), _transpose_lanes(dy), weights.shape, a_is_sparse=True)
    return [dx, d_weights, total_of_maps(dy, (y.size,))]


def _multiply_adds(y: Tensor) -> int:
    """Counts one for each weight. In a small batch, the samples share that work among the lanes."""
    count = y.inputs[1].size * getattr(y.attrs, "packing", 1)
    if samples := getattr(y.attrs, "samples", None):
        return count * samples // kernels.vectors.LANES
    return count


_PRODUCT = Operation(_dense_shape, _product_derivative, constant_inputs=[3], multiply_adds=_multiply_adds)
OPERATIONS |= {
    "dense": Operation(_dense_shape, expansion=_expansion, multiply_adds=_multiply_adds),
    "sparse_dense": Operation(_dense_shape, _sparse_dense_derivative, multiply_adds=_multiply_adds),
    "transposed_matrix": Operation(lambda _, weights: weights.shape[::-1]),
    "matrix_product": _PRODUCT,
    "small_batch_product": _PRODUCT,
    "matrix_product_back": Operation(stated_shape, multiply_adds=_multiply_adds),
    **dict.fromkeys(["pair_neighbours", "pair_rows"], Operation(lambda _, x: (x.size // 2,))),
    "transpose_lanes": Operation(lambda _, x: (whole_lines(x.size),)),
    "outer": Operation(stated_shape, unbatched=True, multiply_adds=lambda y: y.size),
}
