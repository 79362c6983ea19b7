"""Functions like NumPy's, which take values of the graph as well as constants."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eblcli.engine.graph import Shape
from eblcli.modules.steps import require, require_small

from .patterns import emit
from .steps import weights
from .values import Operand, Value, combine, fixed, laid_out

MAX_LENGTH = 1 << 20  # of an axis whose places are listed one by one
_CONSTANT_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in ("absolute", "exp", "log", "sqrt", "tanh")},
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "softplus": lambda x: np.logaddexp(x, 0),
    "erf": np.vectorize(math.erf, otypes=[float]),
}


def are_constant(*operands: Any) -> bool:
    return not any(isinstance(x, Value) for x in operands)


def apply(function: str, x: Operand) -> Operand:
    return x.apply(function) if isinstance(x, Value) else np.asarray(_CONSTANT_FUNCTIONS[function](x))


def axis_of(x: Operand, axis: int) -> int:
    require(-x.ndim <= axis < x.ndim, f"a value of the shape {list(x.shape)} has no axis {axis}")
    return axis % x.ndim


def require_listable(length: int) -> None:
    require(length <= MAX_LENGTH, f"an axis of {length:,} is over the limit of {MAX_LENGTH:,}")


def with_length(shape: Shape, axes: Sequence[int], length: int) -> Shape:
    return tuple(length if axis in axes else old for axis, old in enumerate(shape))


def along(x: Operand, axis: int, numbers: np.ndarray) -> np.ndarray:
    """Shapes a list so that it broadcasts along one axis of x."""
    return numbers.reshape(with_length((1,) * x.ndim, [axis], -1))


def times_fixed(x: Operand, factors: np.ndarray) -> Operand:
    """Multiplies by numbers that follow from an operator's formula, and so are no weights."""
    if (factors == factors.flat[0]).all():
        return x * float(factors.flat[0])
    return x * (fixed(factors) if isinstance(x, Value) else factors)


def expanded(x: Operand, shape: Sequence[int]) -> Operand:
    require_small(tuple(shape))
    return x.expanded(shape) if isinstance(x, Value) else np.broadcast_to(x, shape)


# Truth values of the graph are 0 and 1.


def greater(a: Any, b: Any) -> Operand:
    return np.greater(a, b) if are_constant(a, b) else combine("above", a, b)


def negation(x: Operand) -> Operand:
    return 1 - x if isinstance(x, Value) else np.logical_not(x)


def equal(a: Any, b: Any) -> Operand:
    return np.equal(a, b) if are_constant(a, b) else negation(greater(a, b) + greater(b, a))


def where(condition: Any, yes: Any, no: Any) -> Operand:
    if are_constant(condition, yes, no):
        return np.where(condition, yes, no)
    gate = condition if isinstance(condition, Value) else fixed(condition)
    return combine("keep_where_positive", yes, gate) + combine("keep_where_positive", no, 1 - gate)


def maximum(a: Any, b: Any) -> Operand:
    if are_constant(a, b):
        return np.maximum(a, b)
    for x, limit in ((a, b), (b, a)):
        if are_constant(limit) and np.size(limit) == 1 and np.ndim(limit) <= x.ndim and not np.any(limit):
            return x.apply("relu")
    return where(greater(a, b), a, b)


def minimum(a: Any, b: Any) -> Operand:
    return np.minimum(a, b) if are_constant(a, b) else where(greater(a, b), b, a)


def reduce(x: Operand, how: str, axes: Sequence[int]) -> Operand:
    """Takes the "sum", "mean" or "max" over axes, which stay with length 1."""
    if not isinstance(x, Value):
        return np.asarray(getattr(np, how)(x, tuple(axes), keepdims=True))
    if not (axes := [axis for axis in axes if x.shape[axis] > 1]):
        return x
    shape, maps_axes = x.maps_shape, x.maps_axes(axes)
    if maps_axes is None or (how == "max" and 0 in maps_axes):
        if len(axes) > 1:
            return reduce(reduce(x, how, axes[1:]), how, axes[:1])
        shape, maps_axes = x.around(axes[0]), [1]
    step = x.arranged(shape, x.order)
    if how == "max":
        window = tuple(shape[axis] if axis in maps_axes else 1 for axis in (1, 2))
        step = emit("max_pool", step, window=window, stride=window)
    else:
        step = emit(f"{how}_over", step, axes=maps_axes)
    return Value.of(step, with_length(x.shape, axes, 1), x.order)


def softmax(x: Operand, axis: int) -> Operand:
    if not isinstance(x, Value):
        powers = np.exp(x - x.max(axis, keepdims=True))
        return powers / powers.sum(axis, keepdims=True)
    if len(axes := x.maps_axes([axis]) or []) == 1:
        return x.apply("softmax", axis=axes[0])
    return Value.of(emit("softmax", x.arranged(x.around(axis), x.order), axis=1), x.shape, x.order)


def standardized(x: Operand, axes: Sequence[int], epsilon: float) -> Operand:
    centered = x - reduce(x, "mean", axes)
    return centered / apply("sqrt", reduce(centered * centered, "mean", axes) + epsilon)


def take(x: Operand, axis: int, indices: np.ndarray, fill: float = 0) -> Operand:
    """Returns the listed places along an axis. Those that lie outside hold `fill`."""
    shape, is_inside = with_length(x.shape, [axis], len(indices)), (indices >= 0) & (indices < x.shape[axis])
    require_small(shape)
    if not isinstance(x, Value):
        return np.where(along(x, axis, is_inside), x.take(indices, axis, mode="clip"), np.array(fill, x.dtype))
    if is_inside.all() and len(indices) and (np.diff(indices) == 1).all():
        return x[(*[slice(None)] * axis, slice(indices[0], indices[-1] + 1))]
    maps_shape, maps_axes = x.maps_shape, x.maps_axes([axis])
    if maps_axes not in ([1], [2]):
        maps_shape, maps_axes = x.around(axis), [1]
    rows, columns = (indices.tolist() if maps_axes == [i] else list(range(maps_shape[i])) for i in (1, 2))
    return Value.of(
        emit("remap", x.arranged(maps_shape, x.order), rows=rows, columns=columns, fill=fill), shape, x.order
    )


def concatenate(parts: Sequence[Operand], axis: int) -> Operand:
    require(len({with_length(x.shape, [axis], 0) for x in parts}) == 1, "the shapes of the parts differ")
    shape = with_length(parts[0].shape, [axis], sum(x.shape[axis] for x in parts))
    require_small(shape)
    if are_constant(*parts):
        return np.concatenate(parts, axis)  # type: ignore[arg-type]
    parts = [x for x in parts if x.size]
    leader = max((x for x in parts if isinstance(x, Value)), key=lambda x: (x.step.reads_input, x.size))
    order, (before, length, after) = leader.order, leader.around(axis)
    if length == 1:  # it has no place in the order, so it goes first
        order, before, after = [axis, *(other for other in order if other != axis)], 1, before * after
    if before == 1:
        _, rows, columns = leader.maps_shape
        sides = (rows, columns) if after % (rows * columns) == 0 else (1, after)
        steps = [laid_out(x, x.shape, order, (x.size // math.prod(sides), *sides)) for x in parts]
        step = emit("join", *steps, shape=(math.prod(shape) // math.prod(sides), *sides))
    else:
        steps = [laid_out(x, x.shape, order, (before, 1, x.size // before)) for x in parts]
        step = functools.reduce(lambda a, b: emit("join_columns", a, b), steps)
    return Value.of(step, shape, order)


def matmul(a: Operand, b: Operand) -> Operand:
    require(a.ndim and b.ndim, "a number is no matrix")
    if a.ndim == 1:
        y = matmul(a.reshape((1, -1)), b)
        return y.reshape(y.shape[:-1] if b.ndim == 1 else (*y.shape[:-2], y.shape[-1]))
    if b.ndim == 1:
        y = matmul(a, b.reshape((-1, 1)))
        return y.reshape(y.shape[:-1])
    require(a.shape[-1] == b.shape[-2], f"matrices of the shapes {list(a.shape)} and {list(b.shape)} do not fit")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    require_small(shape)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a @ b
    if isinstance(a, Value) and isinstance(b, np.ndarray) and math.prod(b.shape[:-2]) == 1:
        return _weighted_sums(a, b.reshape(b.shape[-2:]).T).reshape(shape)
    if isinstance(b, Value) and isinstance(a, np.ndarray) and math.prod(a.shape[:-2]) == 1:
        return _weighted_sums(b.swapaxes(-1, -2), a.reshape(a.shape[-2:])).swapaxes(-1, -2).reshape(shape)
    if isinstance(a, Value) and a.step.op == "softmax":  # attention is recognised in its transposed form
        return _sample_product(b.swapaxes(-1, -2), a.swapaxes(-1, -2)).swapaxes(-1, -2)
    return _sample_product(a, b)


def _weighted_sums(x: Value, matrix: np.ndarray) -> Value:
    """Multiplies along the last axis by [output, input] weights. That axis becomes the maps."""
    (outputs, inputs), last = matrix.shape, x.ndim - 1
    order = [last, *(axis for axis in x.order if axis != last)]
    if x.size == inputs:
        step = emit("dense", x.arranged(x.maps_shape), weights(matrix, (outputs, inputs, 1)))
    else:
        shape = x.maps_shape if x.maps_shape[0] == inputs else (inputs, 1, x.size // inputs)
        step = emit("convolve", x.arranged(shape, order), weights(matrix))
    return Value.of(step, (*x.shape[:-1], outputs), order)


def _sample_product(a: Operand, b: Operand) -> Value:
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    steps, flags = [], []
    for x in (a, b):
        is_transposed = isinstance(x, Value) and x.order.index(x.ndim - 1) < x.order.index(x.ndim - 2)
        stored = x.swapaxes(-1, -2) if is_transposed else x
        shape = (*stack, *stored.shape[-2:])
        steps.append(laid_out(stored, shape, range(len(shape)), (math.prod(stack), *shape[-2:])))
        flags.append(is_transposed)
    step = emit("sample_product", *steps, transpose_a=flags[0], transpose_b=flags[1])
    return Value.of(step, (*stack, a.shape[-2], b.shape[-1]))
