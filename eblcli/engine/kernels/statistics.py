"""What batch normalisation computes for each map."""

import math

from .extents import same
from .jit import kernel
from .vectors import Floats


@kernel(lambda units, _: same(units, "out", "variance") | {"epsilon": 1})
def inverse_deviation(first: int, last: int, out: Floats, variance: Floats, epsilon: Floats) -> None:
    for i in range(first, last):
        out[i] = 1 / math.sqrt(variance[i] + epsilon[0])
