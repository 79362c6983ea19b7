"""Activations that are composed of simpler operations.

Each is one operation, so that its second derivative squares its whole slope, and so that ONNX gets it by name.
"""

import math
from collections.abc import Callable

from ..graph import OPERATIONS, Operation, Order, Tensor, apply, require_batched, same_shape
from .pointwise import add, affine, exp, keep_where_positive, multiply, raised, relu, sigmoid

# The logit of the normal distribution function Φ(x) is x times a polynomial in x². These are the constant, linear and
# square terms of that polynomial's factors, fitted for the least error in x·Φ(x), which is 7e-8 before rounding.
NORMAL_LOGIT_FACTORS = (
    (1.59576899, 1.59576899 * 0.107634583, 1.59576899 * 0.00431448508),
    (1, -0.0189828845, 0.000964727778),
    (1, -0.04311389, 0.000544818938),
)


def relu6(x: Tensor) -> Tensor:
    """Returns x, clipped to the range from 0 to 6."""
    return _activation("relu6", x)


def hard_sigmoid(x: Tensor) -> Tensor:
    """Returns x/6 + ½, clipped to the range from 0 to 1."""
    return _activation("hard_sigmoid", x)


def hard_swish(x: Tensor) -> Tensor:
    """Returns x · hard_sigmoid(x)."""
    return _activation("hard_swish", x)


def silu(x: Tensor) -> Tensor:
    """Returns x · sigmoid(x)."""
    return _activation("silu", x)


def gelu(x: Tensor) -> Tensor:
    """Returns x · Φ(x), where Φ is the standard normal distribution function."""
    return _activation("gelu", x)


def _activation(kind: str, x: Tensor) -> Tensor:
    require_batched(x)
    return apply(kind, x)


def _times_quadratic(factor: Tensor, x: Tensor, *terms: float) -> Tensor:
    """Returns factor · (terms[0] + terms[1]·x + terms[2]·x²)."""
    return apply("times_quadratic", factor, x, terms=terms)


def _clipped(x: Tensor, top: float) -> Tensor:
    return affine(relu(affine(relu(x), -1, top)), -1, top)


def _where_unclipped(values: Tensor, x: Tensor, top: float) -> Tensor:
    """Returns the values where x lies strictly between 0 and `top`, and elsewhere zero."""
    return keep_where_positive(keep_where_positive(values, relu(x)), relu(affine(x, -1, top)))


def _ramp(x: Tensor) -> Tensor:
    return affine(x, 1 / 6, 0.5)


def _hard_sigmoid(x: Tensor) -> Tensor:
    return _clipped(_ramp(x), 1)


def _hard_sigmoid_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    return [_where_unclipped(affine(dy, 6.0**-order), affine(y.inputs[0], 1, 3), 6)]


def _hard_swish_slope(x: Tensor) -> Tensor:
    return add(_hard_sigmoid(x), _where_unclipped(x, affine(x, 1, 3), 6), 1 / 6)


def _silu_slope(x: Tensor) -> Tensor:
    gate = sigmoid(x)
    return add(gate, _times_quadratic(x, gate, 0, 1, -1))


def _normal_distribution(x: Tensor) -> Tensor:
    logit, square = x, multiply(x, x)
    for terms in NORMAL_LOGIT_FACTORS:
        logit = _times_quadratic(logit, square, *terms)
    return sigmoid(logit)


def _gelu_slope(x: Tensor) -> Tensor:
    bell = exp(affine(multiply(x, x), -0.5))
    return add(_normal_distribution(x), multiply(x, bell), 1 / math.sqrt(2 * math.pi))


def _gated(gate: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor]) -> Operation:
    """Defines x · gate(x), given the slope of that product."""
    return Operation(
        same_shape,
        lambda y, dy, order: [multiply(dy, raised(slope(y.inputs[0]), order))],
        expansion=lambda y: multiply(y.inputs[0], gate(y.inputs[0])),
    )


OPERATIONS |= {
    "relu6": Operation(
        same_shape,
        lambda y, dy, _: [_where_unclipped(dy, y.inputs[0], 6)],
        expansion=lambda y: _clipped(y.inputs[0], 6),
    ),
    "hard_sigmoid": Operation(same_shape, _hard_sigmoid_derivative, expansion=lambda y: _hard_sigmoid(y.inputs[0])),
    "hard_swish": _gated(_hard_sigmoid, _hard_swish_slope),
    "silu": _gated(sigmoid, _silu_slope),
    "gelu": _gated(_normal_distribution, _gelu_slope),
}
