"""Functions of each element alone. A unit is an element, and `out` may be one of the inputs."""

import math

from .extents import Rule, same
from .jit import inline, kernel
from .vectors import (
    Floats,
    Vector,
    Vectors,
    exponent_of,
    magnitude,
    nearest,
    power_of_two,
    square_root,
    uniform,
    where,
    with_sign_of,
)

LOG_2 = math.log(2)


def _elementwise(**settings: int) -> Rule:
    """Every pointer has an element for each unit, except the `settings`, which have the stated lengths."""
    return lambda units, a: same(units, *vars(a)) | settings


@inline
def exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """A power of two p and a small r with exp(x) = p·(1 + r), for x from −87 to 87."""
    exponent = nearest(x * (1 / LOG_2))
    t = x - exponent * LOG_2
    return power_of_two(exponent), t + t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720)))))


@inline
def exp_of(x: Vector) -> Vector:
    power, rest = exp_parts(where(x < -87, -87, where(x > 87, 87, x)))
    return power + power * rest


@inline
def tanh_of(x: Vector) -> Vector:
    """A ratio of polynomials, fitted for the least relative error up to 9, where tanh rounds to 1."""
    x = where(x > 9, 9, x)
    x = where(x < -9, -9, x)
    t = x * x
    above = 1 + t * (0.133839681 + t * (0.00349898162 + t * (2.0661023e-05 + t * 1.3419486e-08)))
    return x * above / (1 + t * (0.467172896 + t * (0.0258901514 + t * (0.000329101466 + t * 7.80459278e-07))))


@inline
def log_one_plus(x: Vector) -> Vector:
    """For x from −½ to 1, as 2 artanh(x / (2 + x))."""
    s = x / (2 + x)
    t = s * s
    return s * (2 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * (2 / 9 + t * (2 / 11 + t * (2 / 13)))))))


@inline
def log_of(x: Vector) -> Vector:
    exponent = exponent_of(x * math.sqrt(2))
    value = exponent * LOG_2 + log_one_plus(x * power_of_two(0 - exponent) - 1)
    return where(x > 0, where(x < 1e38, value, math.inf), where(x == 0, -math.inf, math.nan))


@kernel(_elementwise())
def softplus(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = where(x[i] < 0, 0, x[i]) + log_one_plus(exp_of(0 - magnitude(x[i])))


@kernel(_elementwise())
def tanh(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = tanh_of(x[i])


@kernel(_elementwise(height=1, steepness=1))
def stdsig(first: int, last: int, out: Vectors, x: Vectors, height: Floats, steepness: Floats) -> None:
    """EBLearn's polynomial for height · tanh(steepness · x)."""
    top, slope = height[0], steepness[0]
    for i in range(first, last):
        u = magnitude(x[i])
        u = where(u > 13, 13, u) * slope
        less_one = u * (1 / 8 + u * (1 / 128 + u * (1 / 3072)))
        for _ in range(4):
            less_one = less_one * (less_one + 2)  # squares 1 + less_one without losing small values
        out[i] = with_sign_of(top * less_one / (less_one + 2), x[i])


@kernel(_elementwise())
def sigmoid(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = 1 / (1 + exp_of(0 - x[i]))


@kernel(_elementwise())
def exp(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = exp_of(x[i])


@kernel(_elementwise(terms=3))
def times_quadratic(first: int, last: int, out: Vectors, dy: Vectors, y: Vectors, terms: Floats) -> None:
    """The slopes of tanh, stdsig, sigmoid and exp are all quadratic in their outputs."""
    constant, linear, square = terms[0], terms[1], terms[2]
    for i in range(first, last):
        out[i] = dy[i] * (constant + y[i] * (linear + y[i] * square))


@kernel(_elementwise())
def relu(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = where(x[i] < 0, 0, x[i])


@kernel(_elementwise())
def absolute(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = magnitude(x[i])


@kernel(_elementwise())
def times_sign(first: int, last: int, out: Vectors, dy: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = where(x[i] > 0, dy[i], where(x[i] < 0, 0 - dy[i], 0))


@kernel(_elementwise())
def sqrt(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = square_root(x[i])


@kernel(_elementwise())
def log(first: int, last: int, out: Vectors, x: Vectors) -> None:
    for i in range(first, last):
        out[i] = log_of(x[i])


@kernel(_elementwise(scale=1, shift=1))
def affine(first: int, last: int, out: Vectors, x: Vectors, scale: Floats, shift: Floats) -> None:
    a, b = scale[0], shift[0]
    for i in range(first, last):
        out[i] = x[i] * a + b


@kernel(_elementwise(factor=1))
def add(first: int, last: int, out: Vectors, a: Vectors, b: Vectors, factor: Floats) -> None:
    times = factor[0]
    for i in range(first, last):
        out[i] = a[i] + b[i] * times


@kernel(_elementwise())
def multiply(first: int, last: int, out: Vectors, a: Vectors, b: Vectors) -> None:
    for i in range(first, last):
        out[i] = a[i] * b[i]


@kernel(_elementwise())
def divide(first: int, last: int, out: Vectors, a: Vectors, b: Vectors) -> None:
    """Zero where b is zero: that is the slope which a square root is given there."""
    for i in range(first, last):
        out[i] = where(b[i] == 0, 0, a[i] / b[i])


@kernel(_elementwise())
def above(first: int, last: int, out: Vectors, a: Vectors, b: Vectors) -> None:
    for i in range(first, last):
        out[i] = where(a[i] > b[i], 1, 0)


@kernel(_elementwise(gate=1))
def choose(first: int, last: int, out: Vectors, gate: Vectors, yes: Vectors, no: Vectors) -> None:
    """One gate for all elements."""
    is_open = gate[0] > 0
    for i in range(first, last):
        out[i] = where(is_open, yes[i], no[i])


@kernel(_elementwise())
def shrink(first: int, last: int, out: Vectors, x: Vectors, amount: Vectors) -> None:
    for i in range(first, last):
        left = magnitude(x[i]) - amount[i]
        out[i] = where(left < 0, 0, with_sign_of(left, x[i]))


@kernel(_elementwise(iteration=1, keys=1))
def noise(first: int, last: int, out: Vectors, iteration: Floats, keys: Vectors, stream: int, size: int) -> None:
    key, start = keys[0], stream + int(iteration[0]) * size
    for i in range(first, last):
        out[i] = uniform(key, start + i)


@kernel(_elementwise(iteration=1, keys=1))
def normal(first: int, last: int, out: Vectors, iteration: Floats, keys: Vectors, stream: int, size: int) -> None:
    """Box and Muller's method."""
    key, start = keys[0], stream + 2 * int(iteration[0]) * size
    for i in range(first, last):
        radius = square_root(-2 * log_of(1 - uniform(key, start + 2 * i)))
        angle = (uniform(key, start + 2 * i + 1) - 0.5) * math.pi
        t = angle * angle
        out[i] = radius * angle * (1 - t * (1 / 6 - t * (1 / 120 - t * (1 / 5040 - t * (1 / 362880)))))


@kernel(_elementwise())
def combine_unbatched(first: int, last: int, out: Floats, a: Floats, b: Floats, how: int) -> None:
    """For weights and their gradients: a copy of a (0), a + b (1) or a · b (2)."""
    for i in range(first, last):
        out[i] = a[i] if how == 0 else a[i] + b[i] if how == 1 else a[i] * b[i]
