"""Operations on each element alone."""

from collections.abc import Callable

from ..graph import ALL_INPUTS, OPERATIONS, Attributes, Operation, Order, Shape, Tensor, apply, require_batched

STDSIG_HEIGHT, STDSIG_STEEPNESS = 1.71593428, 0.66666666


def tanh(x: Tensor) -> Tensor:
    return apply("tanh", x)


def stdsig(x: Tensor) -> Tensor:
    return apply("stdsig", x)


def sigmoid(x: Tensor) -> Tensor:
    return apply("sigmoid", x)


def exp(x: Tensor) -> Tensor:
    return apply("exp", x)


def softplus(x: Tensor) -> Tensor:
    """Returns log(1 + exp(x))."""
    return apply("softplus", x)


def relu(x: Tensor) -> Tensor:
    return apply("relu", x)


def absolute(x: Tensor) -> Tensor:
    return apply("absolute", x)


def sqrt(x: Tensor) -> Tensor:
    return apply("sqrt", x)


def log(x: Tensor) -> Tensor:
    return apply("log", x)


def affine(x: Tensor, scale: float, shift: float = 0) -> Tensor:
    return apply("affine", x, scale=float(scale), shift=float(shift))


def half_square(x: Tensor) -> Tensor:
    """Returns ½x² as an energy: the Gauss-Newton second derivative starts here, at 1."""
    return apply("half_square", x)


def copy(x: Tensor) -> Tensor:
    return apply("copy_unbatched", x) if x.unbatched else affine(x, 1)


def add(a: Tensor, b: Tensor, times: float = 1) -> Tensor:
    """Returns a + times · b."""
    if a.unbatched and b.unbatched and times == 1:
        return apply("add_unbatched", a, b)
    return apply("add", a, b, times=float(times))


def subtract(a: Tensor, b: Tensor) -> Tensor:
    return add(a, b, -1)


def multiply(a: Tensor, b: Tensor) -> Tensor:
    return apply("multiply_unbatched" if a.unbatched and b.unbatched else "multiply", a, b)


def divide(a: Tensor, b: Tensor) -> Tensor:
    """Returns a / b, and zero where b is zero."""
    return apply("divide", a, b)


def maximum(a: Tensor, b: Tensor) -> Tensor:
    excess = relu(subtract(a, b))  # both the value and the derivative follow from it
    return apply("maximum", a, b, excess)


def above(a: Tensor, b: Tensor) -> Tensor:
    """Returns 1 where a > b, and 0 elsewhere, also where either is NaN."""
    return apply("above", a, b)


def shrink(x: Tensor, amount: Tensor) -> Tensor:
    """Moves x towards zero by `amount`, and no further."""
    return apply("shrink", x, amount)


def times_sign(x: Tensor, gate: Tensor) -> Tensor:
    """Returns x, −x or zero, as the gate is positive, negative or zero."""
    return apply("times_sign", x, gate)


def keep_where_positive(x: Tensor, gate: Tensor) -> Tensor:
    """Returns x where the gate, which is never negative, is above zero, and elsewhere zero."""
    return apply("keep_where_positive", x, gate)


def raised(slope: Tensor, order: Order) -> Tensor:
    """Returns a local slope for a gradient, and its square for a second derivative."""
    return slope if order == 1 else multiply(slope, slope)


def _shape(_: Attributes, first: Tensor, *others: Tensor) -> Shape:
    require_batched(first, *others)
    assert all(x.size == first.size for x in others)
    return first.shape


def _unbatched_shape(_: Attributes, first: Tensor, *others: Tensor) -> Shape:
    assert all(x.size == first.size and x.unbatched for x in others)
    return first.shape


def _function(times_slope: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Operation:
    """Defines y = f(x), given `times_slope(d, x, y)`, which multiplies d by the slope of f."""

    def derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
        for _ in range(order):
            dy = times_slope(dy, y.inputs[0], y)
        return [dy]

    return Operation(_shape, derivative)


def _with_quadratic_slope(*terms: float) -> Operation:
    """Defines a function whose slope is terms[0] + terms[1]·y + terms[2]·y²."""
    return _function(lambda d, x, y: apply("times_quadratic", d, y, terms=terms))


def _times(dy: Tensor, factor: float) -> Tensor:
    return dy if factor == 1 else affine(dy, factor)


def _multiply_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor | None]:
    a, b = y.inputs
    if a is b:  # one slope of 2a: two slopes of a would square to half as much
        return [affine(multiply(dy, raised(a, order)), 2**order), None]
    return [multiply(dy, raised(b, order)), multiply(dy, raised(a, order))]


def _divide_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    da = divide(dy, raised(y.inputs[1], order))
    return [da, affine(multiply(da, raised(y, order)), (-1) ** order)]


def _maximum_derivative(y: Tensor, dy: Tensor, _: Order) -> list[Tensor | None]:
    da = keep_where_positive(dy, y.inputs[2])
    return [da, subtract(dy, da), None]


def _shrink_derivative(y: Tensor, dy: Tensor, order: Order) -> list[Tensor]:
    dx = keep_where_positive(dy, absolute(y))
    return [dx, affine(times_sign(dy, y), -1) if order == 1 else dx]


OPERATIONS |= {
    "tanh": _with_quadratic_slope(1, 0, -1),
    "stdsig": _with_quadratic_slope(STDSIG_HEIGHT * STDSIG_STEEPNESS, 0, -STDSIG_STEEPNESS / STDSIG_HEIGHT),
    "sigmoid": _with_quadratic_slope(0, 1, -1),
    "exp": _with_quadratic_slope(0, 1, 0),
    "softplus": _function(lambda d, x, y: multiply(d, sigmoid(x))),
    "absolute": _function(lambda d, x, y: times_sign(d, x)),
    "sqrt": _function(lambda d, x, y: affine(divide(d, y), 0.5)),
    "log": _function(lambda d, x, y: divide(d, x)),
    "relu": Operation(_shape, lambda y, dy, _: [keep_where_positive(dy, y)]),
    "affine": Operation(_shape, lambda y, dy, order: [_times(dy, y.attrs.scale**order)]),
    "half_square": Operation(
        _shape,
        lambda y, dy, order: [multiply(dy, y.inputs[0]) if order == 1 else dy],
        expansion=lambda y: affine(multiply(y.inputs[0], y.inputs[0]), 0.5),
    ),
    "add": Operation(_shape, lambda y, dy, order: [dy, _times(dy, y.attrs.times**order)]),
    "multiply": Operation(_shape, _multiply_derivative),
    "divide": Operation(_shape, _divide_derivative),
    "maximum": Operation(
        _shape, _maximum_derivative, constant_inputs=[2], expansion=lambda y: add(y.inputs[1], y.inputs[2])
    ),
    "shrink": Operation(_shape, _shrink_derivative),
    "above": Operation(_shape, constant_inputs=ALL_INPUTS),
    "keep_where_positive": Operation(
        _shape, lambda y, dy, _: [keep_where_positive(dy, y.inputs[1]), None], constant_inputs=[1]
    ),
    "add_unbatched": Operation(_unbatched_shape, lambda y, dy, _: [dy, dy]),
    "multiply_unbatched": Operation(
        _unbatched_shape, lambda y, dy, order: [multiply(dy, raised(x, order)) for x in reversed(y.inputs)]
    ),
    # These serve derivatives, and have none themselves.
    "times_sign": Operation(_shape),
    "times_quadratic": Operation(_shape),
    "copy_unbatched": Operation(_unbatched_shape),
}
