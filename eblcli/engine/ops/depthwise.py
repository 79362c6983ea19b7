"""A convolution in which each map has one kernel of its own, and its derivatives. Only a rewrite uses it."""

from ..graph import OPERATIONS, Operation, Order, Tensor, apply, stated_shape
from .maps import total_of_maps
from .pointwise import raised


def convolve_depthwise(y: Tensor) -> Tensor:
    """Restates a "convolve" record."""
    (x, weights, _), geometry = y.inputs, y.attrs.geometry
    axes = tuple(zip(x.shape[1:], y.shape[1:], weights.shape[1:], geometry.stride, y.attrs.padding, strict=True))
    return apply("depthwise", *y.inputs, axes=axes, work=geometry.multiply_adds, shape=y.shape)


def _derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    (x, weights, bias), sizes = y.inputs, {"axes": y.attrs.axes, "work": y.attrs.work}
    d_bias = total_of_maps(dy, bias.shape)
    d_weights = apply("depthwise_weight_gradient", dy, raised(x, order), shape=weights.shape, **sizes)
    return [apply("depthwise_input_gradient", dy, raised(weights, order), shape=x.shape, **sizes), d_weights, d_bias]


def _work(y: Tensor) -> int:
    return y.attrs.work


OPERATIONS |= {
    "depthwise": Operation(stated_shape, _derivative, multiply_adds=_work),
    "depthwise_input_gradient": Operation(stated_shape, multiply_adds=_work),
    "depthwise_weight_gradient": Operation(stated_shape, unbatched=True, multiply_adds=_work),
}
