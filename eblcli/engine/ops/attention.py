"""Attention, and its parts: products of matrices that belong to a sample, and the softmax."""

import math

from ..graph import (
    OPERATIONS,
    Attributes,
    Operation,
    Order,
    Shape,
    Tensor,
    apply,
    require_batched,
    reshape,
    same_shape,
)
from .indexing import part
from .maps import repeat, sum_over
from .pointwise import add, affine, multiply, raised, subtract


def sample_product(a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """Multiplies each matrix of a, [matrices, rows, depth], with that of b, [matrices, depth, columns].

    An input that is to be transposed has its last two axes the other way round.
    """
    return apply("sample_product", a, b, transpose_a=transpose_a, transpose_b=transpose_b)


def softmax(x: Tensor, axis: int) -> Tensor:
    """Returns exp(x), scaled so that it adds up to 1 along the axis."""
    require_batched(x)
    return apply("softmax", x, axis=axis % len(x.shape))


def attention(qkv: Tensor, heads: int) -> Tensor:
    """Gives each position a mean of all positions' values, weighted by how well their keys match its query.

    The maps of `qkv` are ordered as [3, heads, head size]: the queries, the keys, and the values.
    """
    require_batched(qkv)
    assert qkv.shape[0] % (3 * heads) == 0
    return apply("attention", qkv, heads=heads)


def product_depth(y: Tensor) -> int:
    """Counts the terms of each sum in a "sample_product"."""
    return y.inputs[0].shape[1 if y.attrs.transpose_a else 2]


def _product_shape(attrs: Attributes, a: Tensor, b: Tensor) -> Shape:
    require_batched(a, b)
    rows, depth = a.shape[:0:-1] if attrs.transpose_a else a.shape[1:]
    b_depth, columns = b.shape[:0:-1] if attrs.transpose_b else b.shape[1:]
    assert a.shape[0] == b.shape[0] and depth == b_depth
    return a.shape[0], rows, columns


def _product_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    (a, b), transpose_a, transpose_b = (raised(x, order) for x in y.inputs), y.attrs.transpose_a, y.attrs.transpose_b
    da = sample_product(b, dy, transpose_b, True) if transpose_a else sample_product(dy, b, False, not transpose_b)
    db = sample_product(dy, a, True, transpose_a) if transpose_b else sample_product(a, dy, not transpose_a, False)
    return [da, db]


def _softmax_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    """The slope of yᵢ along xⱼ is yⱼ(δᵢⱼ − yᵢ)."""
    slopes = raised(y, order)
    summed = repeat(sum_over(multiply(dy, slopes), y.attrs.axis), y.shape)
    return [multiply(slopes, subtract(dy, summed) if order == 1 else add(multiply(dy, affine(y, -2, 1)), summed))]


def _attention_expansion(y: Tensor) -> Tensor:
    heads, tokens = y.attrs.heads, math.prod(y.shape[1:])
    size = y.shape[0] // heads
    queries, keys, values = (part(y.inputs[0], i * y.size, (heads, size, tokens)) for i in range(3))
    scores = sample_product(affine(queries, size**-0.5), keys, transpose_a=True)
    return reshape(sample_product(values, softmax(scores, 2), transpose_b=True), y.shape)


OPERATIONS |= {
    "sample_product": Operation(_product_shape, _product_derivative, multiply_adds=lambda y: y.size * product_depth(y)),
    "softmax": Operation(same_shape, _softmax_derivative),
    "attention": Operation(
        lambda _, qkv: (qkv.shape[0] // 3, *qkv.shape[1:]),
        expansion=_attention_expansion,
        multiply_adds=lambda y: 2 * y.size * math.prod(y.shape[1:]),
    ),
}
