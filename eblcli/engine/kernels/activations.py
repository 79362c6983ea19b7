"""The activations of modern nets, each in one pass. NAME_back multiplies dy by the slope of NAME."""

import math

from ..ops.activations import NORMAL_LOGIT_FACTORS
from .extents import Arguments, Extents, same
from .jit import inline, kernel
from .pointwise import exp_of
from .vectors import Vector, Vectors, where


def _elementwise(units: int, a: Arguments) -> Extents:
    return same(units, *vars(a))


@inline
def clipped(x: Vector, top: float) -> Vector:
    return where(x < 0, 0, where(x > top, top, x))


@inline
def where_unclipped(values: Vector, y: Vector, top: float) -> Vector:
    return where(y > 0, where(y < top, values, 0), 0)


@inline
def logistic(x: Vector) -> Vector:
    return 1 / (1 + exp_of(0 - x))


@inline
def normal_distribution(x: Vector) -> Vector:
    square, (a, b, c) = x * x, NORMAL_LOGIT_FACTORS
    logit = x * (a[0] + square * (a[1] + square * a[2]))
    return logistic(logit * (b[0] + square * (b[1] + square * b[2])) * (c[0] + square * (c[1] + square * c[2])))


@kernel(_elementwise)
def relu6(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = clipped(x[i], 6)


@kernel(_elementwise)
def relu6_back(first: int, last: int, out: Vectors, dy: Vectors, y: Vectors) -> None:
    for i in range(first, last):
        out[i] = where_unclipped(dy[i], y[i], 6)


@kernel(_elementwise)
def hard_sigmoid(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = clipped(x[i] + 3, 6) * (1 / 6)


@kernel(_elementwise)
def hard_sigmoid_back(first: int, last: int, out: Vectors, dy: Vectors, y: Vectors) -> None:
    for i in range(first, last):
        out[i] = where_unclipped(dy[i] * (1 / 6), y[i], 1)


@kernel(_elementwise)
def hard_swish(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = x[i] * (clipped(x[i] + 3, 6) * (1 / 6))


@kernel(_elementwise)
def hard_swish_back(first: int, last: int, out: Vectors, dy: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = dy[i] * where(x[i] > -3, where(x[i] < 3, x[i] * (1 / 3) + 0.5, 1), 0)


@kernel(_elementwise)
def silu(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = x[i] * logistic(x[i])


@kernel(_elementwise)
def silu_back(first: int, last: int, out: Vectors, dy: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        gate = logistic(x[i])
        out[i] = dy[i] * (gate + x[i] * (gate * (1 - gate)))


@kernel(_elementwise)
def gelu(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = x[i] * normal_distribution(x[i])


@kernel(_elementwise)
def gelu_back(first: int, last: int, out: Vectors, dy: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        density = exp_of(x[i] * x[i] * -0.5) * (1 / math.sqrt(2 * math.pi))
        out[i] = dy[i] * (normal_distribution(x[i]) + x[i] * density)
