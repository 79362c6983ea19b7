"""The operations that an imported graph may list. Their names and options are a stored format (`docs/formats.md`).

Each function takes the values of earlier steps, and then its options. Its annotations check both.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, PlainValidator, validate_call

from eblcli.config.options import LARGEST, Count, Index, NonNegative
from eblcli.engine import graph, ops
from eblcli.engine.connectivity import Dense, Grouped
from eblcli.engine.graph import Tensor
from eblcli.engine.ops.activations import NORMAL_LOGIT_FACTORS

from .base import MAX_ELEMENTS, show

HUGE = float(np.finfo(np.float32).max)  # stands for infinity, which JSON cannot hold


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def require_small(shape: tuple[int, ...]) -> None:
    require(math.prod(shape) <= MAX_ELEMENTS, f"{show(shape)} is over the limit of {MAX_ELEMENTS:,} numbers")


def _maps(x: Tensor) -> Tensor:
    require(not x.unbatched, "expected a sample's values, not weights")
    return x


def _weights(x: Tensor) -> Tensor:
    require(x.unbatched, "expected weights, not a sample's values")
    return x


Maps = Annotated[Tensor, PlainValidator(_maps)]
Weights = Annotated[Tensor, PlainValidator(_weights)]
Length = Annotated[int, Field(ge=1, le=MAX_ELEMENTS)]
Offset = Annotated[int, Field(ge=-MAX_ELEMENTS, le=MAX_ELEMENTS)]
Shape = tuple[Length, Length, Length]
Axis = Annotated[int, Field(ge=0, le=2)]
Places = Annotated[list[Offset], Field(min_length=1, max_length=LARGEST)]


def constant(*, shape: Shape, values: list[float]) -> Tensor:
    return graph.constant(np.reshape(values, shape))


def reshape(x: Maps, *, shape: Shape) -> Tensor:
    return graph.reshape(x, shape)


def part(x: Maps, *, start: Offset, shape: Shape) -> Tensor:
    return ops.part(x, start, shape)


def gather(x: Maps, *, start: Offset, lengths: list[Length], strides: list[Offset], shape: Shape) -> Tensor:
    """Reads x as a strided array, which covers every transposition, slice and repetition."""
    require_small(tuple(lengths))
    indices = np.array(start)
    for length, stride in zip(lengths, strides, strict=True):
        indices = indices[..., None] + stride * np.arange(length)
    return ops.take(x, indices.reshape(shape))


def remap(x: Maps, *, rows: Places, columns: Places, fill: float = 0) -> Tensor:
    return ops.remap(x, np.array(rows), np.array(columns), fill if abs(fill) < HUGE else fill * math.inf)


def join(*parts: Maps, shape: Shape) -> Tensor:
    return graph.reshape(ops.concatenate(parts), shape)


def join_columns(a: Maps, b: Maps) -> Tensor:
    return ops.join_columns(a, b)


def broadcast(values: Weights) -> Tensor:
    return ops.broadcast(values, values.shape)


def repeat(x: Maps, *, shape: Shape) -> Tensor:
    return ops.repeat(x, shape)


def convolve(
    x: Maps,
    kernels: Weights,
    bias: Weights | None = None,
    *,
    groups: Count = 1,
    stride: tuple[Count, Count] = (1, 1),
    padding: tuple[Index, Index] = (0, 0),
    dilation: tuple[Count, Count] = (1, 1),
) -> Tensor:
    inputs, (count, rows, columns) = x.shape[0], kernels.shape
    outputs = count * groups // inputs
    require(outputs and (bias is None or bias.size == outputs), "the weights do not fit the maps")
    padded = (inputs, x.shape[1] + 2 * padding[0], x.shape[2] + 2 * padding[1])
    require_small(padded)
    window = ops.dilated_window((rows, columns), dilation)
    require(min(ops.slide(padded, window, stride)) > 0, f"a window of {show(window)} does not fit {show(x.shape)}")
    connectivity = Dense(inputs, outputs) if groups == 1 else Grouped(inputs, outputs, groups)
    if dilation == (1, 1):
        return ops.convolve(x, kernels, bias, connectivity, stride, padding)
    return ops.convolve_dilated(x, kernels, bias, connectivity, stride, padding, dilation)


def dense(x: Maps, matrix: Weights, bias: Weights | None = None) -> Tensor:
    outputs = matrix.shape[0]
    require(matrix.size == outputs * x.size and (bias is None or bias.size == outputs), "the weights do not fit")
    return ops.dense(x, graph.reshape(matrix, (outputs, x.size)), bias)


def scale(x: Maps, gain: Weights, bias: Weights | None = None) -> Tensor:
    require(gain.size == x.shape[0] == (bias or gain).size, "expected a number for each map")
    return ops.scale_and_shift(x, gain, bias)


def shift(x: Maps, bias: Weights) -> Tensor:
    require(bias.size == x.shape[0], "expected a number for each map")
    return ops.scale_and_shift(x, None, bias)


def affine(x: Maps, *, scale: float, shift: float) -> Tensor:
    return ops.affine(x, scale, shift)


def erf(x: Maps) -> Tensor:
    """It is 2Φ(√2·x) − 1, with the approximation of Φ that `gelu` has."""
    logit = ops.affine(x, math.sqrt(2))
    square = ops.multiply(logit, logit)
    for first, linear, quadratic in NORMAL_LOGIT_FACTORS:
        factor = ops.affine(ops.multiply(square, ops.affine(square, quadratic, linear)), 1, first)
        logit = ops.multiply(logit, factor)
    return ops.affine(ops.sigmoid(logit), 2, -1)


def sum_over(x: Maps, *, axes: list[Axis]) -> Tensor:
    return ops.sum_over(x, *axes)


def mean_over(x: Maps, *, axes: list[Axis]) -> Tensor:
    return ops.mean_over(x, *axes)


def softmax(x: Maps, *, axis: Axis) -> Tensor:
    return ops.softmax(x, axis)


def max_pool(x: Maps, *, window: tuple[Count, Count], stride: tuple[Count, Count]) -> Tensor:
    return ops.max_pool(x, window, stride)


def average_pool(x: Maps, *, window: tuple[Count, Count], stride: tuple[Count, Count]) -> Tensor:
    return ops.sum_pool(x, window, stride, 1 / math.prod(window))


def normalize_maps(x: Maps, *, epsilon: NonNegative) -> Tensor:
    return ops.normalize_maps(x, epsilon)


def sample_product(a: Maps, b: Maps, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    return ops.sample_product(a, b, transpose_a, transpose_b)


def attention(qkv: Maps, *, heads: Count) -> Tensor:
    require_small((heads, *qkv.shape[1:], *qkv.shape[1:]))
    return ops.attention(qkv, heads)


def _unary(name: str) -> Callable[..., Tensor]:
    def function(x: Maps) -> Tensor:
        return getattr(ops, name)(x)

    return function


def _binary(name: str) -> Callable[..., Tensor]:
    def function(a: Maps, b: Maps) -> Tensor:
        return getattr(ops, name)(a, b)

    return function


_FUNCTIONS: list[Callable[..., Tensor]] = [
    constant, reshape, part, gather, remap, join, join_columns, broadcast, repeat, convolve, dense, scale, shift,
    affine, erf, sum_over, mean_over, softmax, max_pool, average_pool, normalize_maps, sample_product, attention,
]  # fmt: skip
_UNARY = "relu relu6 sigmoid hard_sigmoid hard_swish silu gelu tanh softplus absolute exp log sqrt"
_BINARY = "add subtract multiply divide above keep_where_positive"
STEPS = {function.__name__: function for function in _FUNCTIONS}
STEPS |= {name: _unary(name) for name in _UNARY.split()} | {name: _binary(name) for name in _BINARY.split()}


@cache
def _checked(op: str) -> Callable[..., Tensor]:
    return validate_call(config=ConfigDict(allow_inf_nan=False))(STEPS[op])


def compute(op: str, inputs: list[Tensor], options: dict[str, Any]) -> Tensor:
    """Returns the result of one step. A step that makes no sense raises ValueError."""
    require(op in STEPS, f"there is no operation '{op}'")
    require(
        all(isinstance(value, list | tuple | str | int | float) for value in options.values()), "an option is blank"
    )
    try:
        y = _checked(op)(*inputs, **options)
    except (AssertionError, AttributeError, IndexError, RecursionError):  # from the shape rules of operations
        raise ValueError(f"{op} cannot take {' and '.join(show(x.shape) for x in inputs)}") from None
    require_small(y.shape)
    return y
