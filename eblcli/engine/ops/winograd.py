"""A convolution by Winograd's method, and its derivatives. `plans.winograd` has the mathematics."""

from ..graph import OPERATIONS, Operation, Order, Shape, Tensor, apply, same_shape, stated_shape
from ..plans.few_channels import Pooling
from ..plans.mixing import Mixer, selection
from ..plans.winograd import Winograd
from . import convolution
from .indexing import remap_back
from .maps import total_of_maps


def convolve_by(method: Winograd, y: Tensor) -> Tensor | None:
    """Restates a "convolve" record, unless that reads nothing but padding."""
    (x, weights, bias), geometry, work = y.inputs, method.geometry, method.direct.multiply_adds
    input_mixer = method.inputs(x.shape, y.attrs.padding)
    if not input_mixer.mixtures:
        return None
    arranged = convolution.arranged_input(y)  # it is computed only if a second derivative reads it
    x_at_points = _mix(x, input_mixer, geometry.input_shape)
    weights_at_points = _mix(weights, method.weights(), (geometry.weights,))
    if method.in_cache:
        attributes = {"method": method, "pooling": Pooling(), "work": work, "shape": y.shape}
        result = apply("few_channel_convolve", x_at_points, weights_at_points, bias, **attributes)
    else:
        at_points = convolution.forward(x_at_points, weights_at_points, bias, geometry, work)
        result = _mix(at_points, method.outputs(), y.shape)
    saved = arranged, x_at_points, weights_at_points
    return apply("winograd", result, x, weights, bias, *saved, method=method, padding=y.attrs.padding)


def _mix(x: Tensor, mixer: Mixer, shape: Shape) -> Tensor:
    return apply("mix_rows", x, mixer=mixer, shape=shape)


def _derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor | None]:
    _, x, weights, bias, arranged, x_at_points, weights_at_points = y.inputs
    method: Winograd = y.attrs.method
    geometry, work = method.geometry, method.direct.multiply_adds

    def unarranged(d_arranged: Tensor) -> Tensor:
        return remap_back(d_arranged, x.shape, *convolution.arrangement(method.direct, y.attrs.padding))

    if order == 2:  # the squares of the slopes are no sum over the points
        d_arranged, d_weights, d_bias = convolution.direct_derivative(arranged, weights, method.direct, dy, order)
        return [None, unarranged(d_arranged), d_weights, d_bias, None, None, None]
    if method.in_cache:
        attributes = {"method": method, "pooling": Pooling(), "work": work, "shape": (geometry.weights + bias.size,)}
        d_at_points = apply("few_channel_gradient", dy, dy, x_at_points, **attributes)
        d_bias = _mix(d_at_points, selection(geometry.weights, bias.size), bias.shape)
        dx = unarranged(convolution.input_gradient(dy, weights, method.direct, work))
    else:
        d_bias, shape = total_of_maps(dy, bias.shape), weights_at_points.shape
        dy_at_points = _mix(dy, method.outputs().transposed, geometry.output_shape)
        d_at_points = convolution.weight_gradient(dy_at_points, x_at_points, shape, geometry, work)
        dx_at_points = convolution.input_gradient(dy_at_points, weights_at_points, geometry, work)
        dx = _mix(dx_at_points, x_at_points.attrs.mixer.transposed, x.shape)
    d_weights = _mix(d_at_points, weights_at_points.attrs.mixer.transposed, weights.shape)
    return [None, dx, d_weights, d_bias, None, None, None]


OPERATIONS |= {
    # Its inputs are its value, the convolution's three inputs, and three tensors that only the derivative reads.
    "winograd": Operation(same_shape, _derivative, constant_inputs=[0, 4, 5, 6], is_view=True),
    "mix_rows": Operation(stated_shape),
    "few_channel_convolve": Operation(stated_shape, multiply_adds=convolution.credited_work),
    # Its inputs are dy, the winners of its pooling (or else dy again), and x at the points.
    "few_channel_gradient": Operation(stated_shape, unbatched=True, multiply_adds=convolution.credited_work),
}
