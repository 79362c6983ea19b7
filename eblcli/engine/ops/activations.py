"""The activations of modern nets.

Each is one operation, so that it takes one pass over its maps, its second derivative squares its whole slope, and ONNX
gets it by name.
"""

from ..graph import OPERATIONS, Operation, Order, Tensor, apply, require_batched, same_shape

ACTIVATIONS = ("relu6", "hard_sigmoid", "hard_swish", "silu", "gelu")
CLIPPING = ("relu6", "hard_sigmoid")  # their slopes follow from their outputs, so their inputs need not be kept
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


def _derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    for _ in range(order):
        dy = apply(f"{y.kind}_back", dy, y if y.kind in CLIPPING else y.inputs[0])
    return [dy]


OPERATIONS |= {kind: Operation(same_shape, _derivative) for kind in ACTIVATIONS}
OPERATIONS |= {f"{kind}_back": Operation(same_shape) for kind in ACTIVATIONS}
