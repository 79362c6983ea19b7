"""Operations along the axes of a tensor: sums, repeats, one gain and bias for each map, and classes."""

import math
from collections.abc import Callable

import numpy as np

from ..graph import (
    ALL_INPUTS,
    OPERATIONS,
    Attributes,
    Operation,
    Order,
    Shape,
    Tensor,
    apply,
    constant,
    require_batched,
    reshape,
    same_shape,
    stated_shape,
)
from .pointwise import add, affine, divide, multiply, raised, sqrt, subtract


def scale_and_shift(x: Tensor, gain: Tensor | None, bias: Tensor | None) -> Tensor:
    """Multiplies each map by its gain, and adds its bias."""
    maps = x.shape[0]
    scale, shift = gain or constant(np.ones(maps)), bias or constant(np.zeros(maps))
    return apply("scale_and_shift", x, scale, shift, has_gain=gain is not None)


def standardized_input(x: Tensor, epsilon: float) -> Tensor:
    """Brings a sample to mean 0 and variance 1 in one step."""
    return apply("standardize", x, epsilon=epsilon)


def sum_over(x: Tensor, *axes: int) -> Tensor:
    """Sums over axes, which stay with length 1. It takes one at a time, which keeps rounding errors small."""
    for axis in sorted(axes, reverse=True):
        if x.shape[axis] > 1:
            x = apply("sum_axis", x, axis=axis % len(x.shape), length=1)
    return x


def mean_over(x: Tensor, *axes: int) -> Tensor:
    summed = sum_over(x, *axes)
    return x if summed is x else affine(summed, summed.size / x.size)


def total(x: Tensor) -> Tensor:
    """Returns the sum of all elements."""
    return reshape(sum_over(x, *range(len(x.shape))), (1, 1, 1))


def dot(a: Tensor, b: Tensor) -> Tensor:
    return total(multiply(a, b))


def repeat(x: Tensor, shape: Shape) -> Tensor:
    """Stretches the axes of length 1 to `shape`."""
    for axis, length in enumerate(shape):
        if x.shape[axis] != length:
            assert x.shape[axis] == 1
            x = apply("repeat_axis", x, axis=axis, length=length)
    return x


def scaled(x: Tensor, factor: Tensor) -> Tensor:
    """Multiplies x by one number for each sample."""
    return multiply(x, repeat(reshape(factor, (1,)), (x.size,)))


def broadcast(values: Tensor, shape: Shape) -> Tensor:
    """Gives every sample a copy of unbatched values."""
    assert math.prod(shape) == values.size
    return apply("broadcast", values, shape=shape)


def fixed(values: np.ndarray | float) -> Tensor:
    """Gives every sample the same values."""
    values = np.asarray(values)
    return broadcast(constant(values.ravel()), values.shape or (1, 1, 1))


def total_of_maps(x: Tensor, shape: Shape) -> Tensor:
    """Sums x over the samples of a tile, and over all but its leading `shape`. That is the gradient of a bias."""
    return apply("total_of_maps", x, shape=shape)


def once(product: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Applies a linear function to an x that all samples share. All lanes but one get zeros, which kernels may skip."""
    y = product(scaled(x, apply("first_lane", shape=(1, 1, 1))))
    return broadcast(total_of_maps(y, y.shape), y.shape)


def choose(gate: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    """Returns `yes` for the samples whose gate is positive, and `no` for the others. Not even NaN leaks across."""
    assert gate.size == 1 and yes.size == no.size
    return apply("choose", gate, yes, no)


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """Returns [class, 1, label]. A number that is no class gives zeros."""
    return apply("one_hot", labels, classes=classes)


def one_of_k_distances(x: Tensor) -> Tensor:
    """Returns ½‖x − t‖² for each target t that is +1 at one map and −1 at the others."""
    return apply("one_of_k_distances", x)


def _shape_along_axis(attrs: Attributes, x: Tensor) -> Shape:
    require_batched(x)
    return *x.shape[: attrs.axis], attrs.length, *x.shape[attrs.axis + 1 :]


def _scale_and_shift_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    x, gain, _ = y.inputs
    d_gain = apply("dot_of_maps", dy, raised(x, order), shape=x.shape[:1])
    d_bias = total_of_maps(dy, x.shape[:1])
    dx = scale_and_shift(dy, raised(gain, order), None) if y.attrs.has_gain else dy
    return [dx, d_gain, d_bias]


def _total_of_maps_derivative(y: Tensor, dy: Tensor, _: Order) -> list[Tensor]:
    return [repeat(broadcast(dy, (y.size, 1)), (y.size, y.inputs[0].size // y.size))]


def _choose_derivative(y: Tensor, dy: Tensor, _: Order) -> list[Tensor | None]:
    gate, zeros = y.inputs[0], fixed(np.zeros(dy.shape))
    return [None, choose(gate, dy, zeros), choose(gate, zeros, dy)]


def _distances_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    summed = repeat(sum_over(dy, 0), y.shape)
    return [add(multiply(affine(y.inputs[0], 1, 1), summed), dy, -2) if order == 1 else summed]


def _standardize_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    def mean(values: Tensor) -> Tensor:
        return repeat(mean_over(values, *range(len(y.shape))), y.shape)

    centered = subtract(y.inputs[0], mean(y.inputs[0]))
    variance = affine(mean(multiply(centered, centered)), 1, y.attrs.epsilon)
    if order == 2:  # one value moves the statistics too little to matter to its curvature
        return [divide(dy, variance)]
    return [divide(subtract(subtract(dy, mean(dy)), multiply(y, mean(multiply(dy, y)))), sqrt(variance))]


OPERATIONS |= {
    "scale_and_shift": Operation(same_shape, _scale_and_shift_derivative),
    "standardize": Operation(same_shape, _standardize_derivative),
    "sum_axis": Operation(_shape_along_axis, lambda y, dy, _: [repeat(dy, y.inputs[0].shape)]),
    "repeat_axis": Operation(_shape_along_axis, lambda y, dy, _: [sum_over(dy, y.attrs.axis)]),
    "broadcast": Operation(stated_shape, lambda y, dy, _: [total_of_maps(dy, y.inputs[0].shape)], unbatched=False),
    "total_of_maps": Operation(stated_shape, _total_of_maps_derivative, unbatched=True),
    "dot_of_maps": Operation(stated_shape, unbatched=True),
    "first_lane": Operation(stated_shape, unbatched=False),
    "choose": Operation(lambda _, gate, yes, no: yes.shape, _choose_derivative, constant_inputs=[0]),
    "one_hot": Operation(lambda attrs, labels: (attrs.classes, 1, labels.size), constant_inputs=ALL_INPUTS),
    "one_of_k_distances": Operation(same_shape, _distances_derivative),
}
