"""A dense 1×1 convolution as a matrix product, and its derivatives. Only a rewrite uses it."""

import numpy as np

from ..graph import OPERATIONS, Operation, Order, Tensor, apply, constant, reshape
from .convolution import arranged_input, weight_gradient
from .dense import transposed_matrix
from .maps import total_of_maps
from .pointwise import raised


def as_projection(y: Tensor) -> Tensor:
    """Restates a "convolve" record."""
    _, weights, bias = y.inputs
    return apply("project", arranged_input(y), weights, bias, geometry=y.attrs.geometry)


def _derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    (x, weights, bias), geometry = y.inputs, y.attrs.geometry
    d_bias = total_of_maps(dy, bias.shape)
    d_weights = weight_gradient(dy, raised(x, order), weights.shape, geometry, geometry.multiply_adds)
    slopes = transposed_matrix(reshape(raised(weights, order), (y.shape[0], x.shape[0])))
    return [apply("project_back", dy, slopes, constant(np.zeros(x.shape[0])), geometry=geometry), d_weights, d_bias]


def _multiply_adds(y: Tensor) -> int:
    return y.attrs.geometry.multiply_adds


OPERATIONS |= {
    "project": Operation(lambda attrs, *_: attrs.geometry.output_shape, _derivative, multiply_adds=_multiply_adds),
    "project_back": Operation(lambda attrs, *_: attrs.geometry.input_shape, multiply_adds=_multiply_adds),
}
