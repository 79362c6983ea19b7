"""Operations on each element alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .. import kernels
from ..graph import Argument, Order, Step, Tensor

STDSIG_HEIGHT, STDSIG_STEEPNESS = 1.71593428, 0.66666666

Backward = Callable[[Tensor, Order], Sequence[Tensor | None]]


def _each(kernel: str, inputs: tuple[Tensor, ...], *settings: Argument, backward: Backward | None = None) -> Tensor:
    first = inputs[0]
    assert all(x.size == first.size and x.unbatched == first.unbatched for x in inputs)

    def step(*places: Argument) -> Step:
        return Step(getattr(kernels.pointwise, kernel), first.size, *places, *settings)

    return Tensor(first.shape, inputs, step, backward, unbatched=first.unbatched, in_place=True)


def _rising(function: Callable[[Tensor], Tensor], y: Tensor) -> Tensor:
    """The function that gave y never falls. So a maximum may be taken before it, which leaves it fewer values."""
    return replace(y, fused={"max_pool": lambda pool: function(pool(y.inputs[0]))})


def _chained(times_slope: Callable[[Tensor], Tensor]) -> Backward:
    return lambda dy, order: [times_slope(dy if order == 1 else times_slope(dy))]


def _quadratic_slope(kernel: str, x: Tensor, terms: Sequence[float], settings: Sequence[float] = ()) -> Tensor:
    def times_slope(d: Tensor) -> Tensor:
        if fused := d.fused.get("times_quadratic"):
            return fused(y, terms)
        return _each("times_quadratic", (d, y), np.array(terms, np.float32))

    function = partial(_quadratic_slope, kernel, terms=terms, settings=settings)
    y: Tensor = _rising(function, _each(kernel, (x,), *settings, backward=_chained(times_slope)))
    return y


def tanh(x: Tensor) -> Tensor:
    return _quadratic_slope("tanh", x, [1, 0, -1])


def stdsig(x: Tensor) -> Tensor:
    height, steepness = STDSIG_HEIGHT, STDSIG_STEEPNESS
    return _quadratic_slope("stdsig", x, [height * steepness, 0, -steepness / height], (height, steepness))


def sigmoid(x: Tensor) -> Tensor:
    return _quadratic_slope("sigmoid", x, [0, 1, -1])


def exp(x: Tensor) -> Tensor:
    return _quadratic_slope("exp", x, [0, 1, 0])


def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x))"""
    return _each("softplus", (x,), backward=_chained(lambda d: multiply(d, sigmoid(x))))


def above(a: Tensor, b: Tensor) -> Tensor:
    """1 where a > b, and 0 elsewhere, also where either is NaN."""
    return _each("above", (a, b))


def shrink(x: Tensor, amount: Tensor) -> Tensor:
    """x moved towards zero by `amount`, and no further."""

    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        dx = keep_where_positive(dy, absolute(y))
        return [dx, affine(_each("times_sign", (dy, y)), -1) if order == 1 else dx]

    y: Tensor = _each("shrink", (x, amount), backward=backward)
    return y


def relu(x: Tensor) -> Tensor:
    if fused := x.fused.get("relu"):
        return fused()
    y: Tensor = _rising(relu, _each("relu", (x,), backward=lambda dy, _: [keep_where_positive(dy, y)]))
    return y


def keep_where_positive(x: Tensor, gate: Tensor) -> Tensor:
    """x where the gate, which is never negative, is above zero; elsewhere zero."""
    return _each("times_sign", (x, gate), backward=lambda dy, _: [keep_where_positive(dy, gate), None])


def absolute(x: Tensor) -> Tensor:
    return _each("absolute", (x,), backward=_chained(lambda d: _each("times_sign", (d, x))))


def sqrt(x: Tensor) -> Tensor:
    y: Tensor = _each("sqrt", (x,), backward=_chained(lambda d: affine(divide(d, y), 0.5)))
    return y


def log(x: Tensor) -> Tensor:
    return _each("log", (x,), backward=_chained(lambda d: divide(d, x)))


def affine(x: Tensor, scale: float, shift: float = 0) -> Tensor:
    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        return [dy if scale**order == 1 else affine(dy, scale**order)]

    return _each("affine", (x,), float(scale), float(shift), backward=backward)


def copy(x: Tensor) -> Tensor:
    return _each("combine_shared", (x, x), 0) if x.unbatched else affine(x, 1)


def add(a: Tensor, b: Tensor, times: float = 1) -> Tensor:
    """a + times · b"""
    if a.unbatched:
        assert times == 1
        return replace(_each("combine_shared", (a, b), 1), is_sum=True)

    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        return [dy, dy if times**order == 1 else affine(dy, times**order)]

    return _each("add", (a, b), float(times), backward=backward)


def subtract(a: Tensor, b: Tensor) -> Tensor:
    return add(a, b, -1)


def multiply(a: Tensor, b: Tensor) -> Tensor:
    if a.unbatched:
        return _each("combine_shared", (a, b), 2)

    def backward(dy: Tensor, order: Order) -> list[Tensor | None]:
        if a is b:  # one slope of 2a: two slopes of a would square to half as much
            return [affine(multiply(dy, raised(a, order)), 2**order), None]
        return [multiply(dy, raised(b, order)), multiply(dy, raised(a, order))]

    return _each("multiply", (a, b), backward=backward)


def divide(a: Tensor, b: Tensor) -> Tensor:
    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        da = divide(dy, raised(b, order))
        return [da, affine(multiply(da, raised(y, order)), (-1) ** order)]

    y: Tensor = _each("divide", (a, b), backward=backward)
    return y


def maximum(a: Tensor, b: Tensor) -> Tensor:
    excess = relu(subtract(a, b))

    def backward(dy: Tensor, _: Order) -> list[Tensor | None]:
        da = keep_where_positive(dy, excess)
        return [None, da, subtract(dy, da)]

    return Tensor(a.shape, (add(b, excess), a, b), backward=backward)


def half_square(x: Tensor) -> Tensor:
    """½x² as an energy: the Gauss-Newton second derivative starts here, at 1."""
    value = affine(multiply(x, x), 0.5)
    return Tensor(x.shape, (value, x), backward=lambda dy, order: [None, multiply(dy, x) if order == 1 else dy])


def raised(slope: Tensor, order: Order) -> Tensor:
    return slope if order == 1 else multiply(slope, slope)
