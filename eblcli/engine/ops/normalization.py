"""Layer normalisation and batch normalisation."""

import numpy as np

from ..graph import OPERATIONS, Operation, Tensor, apply, constant, detach, require_batched, same_shape
from .maps import mean_over, repeat, scale_and_shift
from .pointwise import add, affine, divide, multiply, sqrt, subtract


def normalize_maps(x: Tensor, epsilon: float) -> Tensor:
    """Brings the maps at each position to mean 0 and variance 1. `epsilon` is added to the variance."""
    require_batched(x)
    return apply("normalize_maps", x, epsilon=float(epsilon))


def normalize_by_statistics(
    x: Tensor, gain: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    """Returns gain · (x − mean) / √(variance + epsilon) + bias for each map. The statistics get no derivative.

    It is one `scale_and_shift`, whose scale and shift are computed once for a batch.
    """
    scale = multiply(gain, apply("inverse_deviation", detach(variance), epsilon=float(epsilon)))
    negated_mean = multiply(detach(mean), constant(np.full(mean.shape, -1)))
    return scale_and_shift(x, scale, add(bias, multiply(negated_mean, scale)))


def _normalize_maps_expansion(y: Tensor) -> Tensor:
    (x,) = y.inputs
    centered = subtract(x, repeat(mean_over(x, 0), x.shape))
    deviation = sqrt(affine(mean_over(multiply(centered, centered), 0), 1, y.attrs.epsilon))
    return divide(centered, repeat(deviation, x.shape))


OPERATIONS |= {
    "normalize_maps": Operation(same_shape, expansion=_normalize_maps_expansion),
    "inverse_deviation": Operation(same_shape),
}
