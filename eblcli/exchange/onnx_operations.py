"""Translates a graph of operations into ONNX nodes, by one table. It knows nothing of layers."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from eblcli.engine.connectivity import Connectivity, Grouped
from eblcli.engine.graph import Tensor, ancestors
from eblcli.engine.ops.indexing import is_range
from eblcli.engine.ops.pointwise import STDSIG_HEIGHT, STDSIG_STEEPNESS
from eblcli.errors import InputError

from .onnx_graph import FLOAT, Graph

Value = Any  # the name of an ONNX value of the shape [batch, *tensor.shape], or an array if the tensor is constant


class Translator:
    """`values` holds the tensors that are translated already, and at first those that the caller supplies.

    With `any_size`, the maps may have more rows and columns than the tensors' shapes say.
    """

    def __init__(
        self, g: Graph, parameters: Mapping[str, np.ndarray], values: dict[Tensor, Value], any_size: bool = False
    ) -> None:
        self.g, self.parameters, self.any_size, self._values = g, parameters, any_size, values
        self._first_input = next(iter(values.values()))

    def translate(self, result: Tensor) -> str:
        for y in ancestors([result], known=self._values, inputs_of=_read_inputs):
            if y.kind not in TRANSLATIONS:
                raise InputError(f"{y.part.name or 'The net'} uses the operation '{y.kind}', which ONNX cannot hold.")
            self._values[y] = TRANSLATIONS[y.kind](self, y, *(self._values[x] for x in _read_inputs(y)))
        return self._values[result]

    def batch_size(self) -> str:
        return self.g("Shape", self._first_input, start=0, end=1)


def _read_inputs(y: Tensor) -> tuple[Tensor, ...]:
    """Leaves out the inputs that only derivatives need."""
    return y.inputs[: {"with_derivative_of": 1, "maximum": 2}.get(y.kind)]


def _reshape(t: Translator, y: Tensor, x: Value) -> Value:
    if isinstance(x, np.ndarray):
        return x.reshape(y.shape)
    return x if y.inputs[0].shape == y.shape else t.g.reshape(x, *y.shape)


def _pointwise(translate: str | Callable[..., str]) -> Callable[..., str]:
    """Takes a kind of ONNX node, or `translate(g, attrs, *inputs)`. Inputs get the result's shape first."""

    def translation(t: Translator, y: Tensor, *values: str) -> str:
        pairs = zip(y.inputs, values, strict=False)
        inputs = [value if x.shape == y.shape else t.g.reshape(value, *y.shape) for x, value in pairs]
        return t.g(translate, *inputs) if isinstance(translate, str) else translate(t.g, y.attrs, *inputs)

    return translation


def _affine(g: Graph, attrs: Any, x: str) -> str:
    x = x if attrs.scale == 1 else g("Mul", x, attrs.scale)
    return g("Add", x, attrs.shift) if attrs.shift else x


def _add(g: Graph, attrs: Any, a: str, b: str) -> str:
    if attrs.times == -1:
        return g("Sub", a, b)
    return g("Add", a, b if attrs.times == 1 else g("Mul", b, attrs.times))


def _stdsig(g: Graph, _: Any, x: str) -> str:
    """EBLearn's (p − 1) / (p + 1) is tanh(½ log p), where p is the 16th power of a cubic."""
    u = g("Mul", g("Min", g("Abs", x), 13), STDSIG_STEEPNESS)
    cubic = g("Add", g("Mul", u, g("Add", g("Mul", u, g("Add", g("Div", u, 3072), 1 / 128)), 1 / 8)), 1)
    return g("Mul", g("Mul", g("Sign", x), STDSIG_HEIGHT), g("Tanh", g("Mul", g("Log", cubic), 8)))


def _gelu(g: Graph, _: Any, x: str) -> str:
    return g("Mul", g("Mul", x, g("Add", g("Erf", g("Div", x, math.sqrt(2))), 1)), 0.5)


def _scale_and_shift(t: Translator, y: Tensor, x: str, gain: np.ndarray, bias: np.ndarray) -> str:
    for_each_map = (-1, *[1] * (len(y.shape) - 1))
    x = t.g("Mul", x, gain.reshape(for_each_map)) if y.attrs.has_gain else x
    return t.g("Add", x, bias.reshape(for_each_map)) if bias.any() else x


def _standardize(t: Translator, y: Tensor, x: str) -> str:
    g, axes = t.g, list(range(1, len(y.shape) + 1))
    for _ in range(2):  # the second pass removes the rounding error of the first, which a flat picture would magnify
        x = g("Sub", x, g("ReduceMean", x, axes=axes))
    return g("Div", x, g("Sqrt", g("Add", g("ReduceMean", g("Mul", x, x), axes=axes), y.attrs.epsilon)))


def _normalize_maps(t: Translator, y: Tensor, x: str) -> str:
    g = t.g
    x = g("Sub", x, g("ReduceMean", x, axes=[1]))
    return g("Div", x, g("Sqrt", g("Add", g("ReduceMean", g("Mul", x, x), axes=[1]), y.attrs.epsilon)))


def _transposed(g: Graph, matrices: str) -> str:
    return g("Transpose", matrices, perm=[0, 1, 3, 2])


def _sample_product(t: Translator, y: Tensor, a: str, b: str) -> str:
    g = t.g
    return g("MatMul", _transposed(g, a) if y.attrs.transpose_a else a, _transposed(g, b) if y.attrs.transpose_b else b)


def _attention(t: Translator, y: Tensor, qkv: str) -> str:
    g, heads, size = t.g, y.attrs.heads, y.shape[0] // y.attrs.heads
    by_head = g.reshape(qkv, 3 * heads, size, -1)
    queries, keys, values = (g("Slice", by_head, [i * heads], [(i + 1) * heads], [1]) for i in range(3))
    scores = g("MatMul", _transposed(g, g("Mul", queries, size**-0.5)), keys)
    return g.reshape(g("MatMul", values, _transposed(g, g("Softmax", scores, axis=3))), *y.shape)


def _repeat_axis(t: Translator, y: Tensor, x: str) -> str:
    if t.any_size and y.attrs.axis > 0:  # the length is not known, and ONNX broadcasts where the value is used
        return x
    return t.g("Expand", x, [length if axis == y.attrs.axis else 1 for axis, length in enumerate(y.shape)])


def _broadcast(t: Translator, y: Tensor, values: Value) -> str:
    one_sample = t.g("Reshape", values, [1, *y.shape])
    return t.g("Expand", one_sample, t.g("Concat", t.batch_size(), [1] * len(y.shape), axis=0))


def _first_lane(t: Translator, y: Tensor) -> str:
    g = t.g
    numbers = g("Range", 0, g("Cast", g("Squeeze", t.batch_size()), to=FLOAT), 1)
    return g("Reshape", g("Cast", g("Equal", numbers, 0), to=FLOAT), [-1, *y.shape])


def _total_of_maps(t: Translator, y: Tensor, x: str) -> str:
    return t.g("ReduceSum", t.g.reshape(x, y.size, -1), [0, 2], keepdims=0)


def _one_hot(t: Translator, y: Tensor, labels: str) -> str:
    classes = np.arange(y.attrs.classes)[:, None, None]
    return t.g("Cast", t.g("Equal", t.g.reshape(labels, 1, 1, -1), classes), to=FLOAT)


def _one_of_k_distances(t: Translator, y: Tensor, x: str) -> str:
    """Takes differences, since expanding the square would cancel digits."""
    g, classes = t.g, y.shape[0]
    differences = g("Sub", g.reshape(x, 1, classes, -1), (2 * np.eye(classes) - 1)[..., None])
    return g.reshape(g("Mul", g("ReduceSumSquare", differences, axes=[2]), 0.5), *y.shape)


def _remap(t: Translator, y: Tensor, x: str) -> str:
    g, sizes, lists = t.g, y.inputs[0].shape[1:], (y.attrs.rows, y.attrs.columns)
    for axis, (size, indices) in enumerate(zip(sizes, lists, strict=True), start=2):
        first, stop, pads = int(indices[0]), int(indices[-1]) + 1, [0] * 8
        is_padding = first <= 0 and stop >= size and is_range(indices, first, stop)
        is_outside = (indices < 0) | (indices >= size)
        if is_outside.any():  # for a gather, one more line holds the fill
            pads[axis], pads[4 + axis] = (-first, stop - size) if is_padding else (0, 1)
            x = g("Pad", x, pads, y.attrs.fill)
        if not is_padding:
            x = g("Gather", x, np.where(is_outside, size, indices).tolist(), axis=axis)
    return x


def _part(t: Translator, y: Tensor, x: str) -> str:
    return t.g.reshape(t.g("Slice", t.g("Flatten", x), [y.attrs.start], [y.attrs.start + y.size], [1]), *y.shape)


def _join(t: Translator, y: Tensor, *values: str) -> str:
    return t.g.reshape(t.g("Concat", *(t.g("Flatten", value) for value in values), axis=1), *y.shape)


def _sum_pool(t: Translator, y: Tensor, x: str) -> str:
    means = t.g("AveragePool", x, kernel_shape=y.attrs.window, strides=y.attrs.stride)
    factor = y.attrs.scale * math.prod(y.attrs.window)
    return means if math.isclose(factor, 1) else t.g("Mul", means, factor)


def _matrix_product(t: Translator, y: Tensor, x: str, weights: np.ndarray, bias: np.ndarray | None = None) -> str:
    matrix = weights.reshape(y.size, -1).T if y.kind == "dense" else weights.reshape(-1, y.size)
    product = t.g("MatMul", t.g("Flatten", x), matrix)
    return t.g.reshape(product if bias is None else t.g("Add", product, bias.ravel()), *y.shape)


def _kernels(connectivity: Connectivity, inputs: int, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Returns [output, input of its group, row, column] and the number of groups. A table gets zeros in its gaps."""
    outputs, size = connectivity.outputs, weights.shape[1:]
    if isinstance(connectivity, Grouped):
        if connectivity.is_input_major:
            weights = weights.reshape(connectivity.groups, connectivity.fan_in(), -1, *size).swapaxes(1, 2)
        return weights.reshape(outputs, -1, *size), connectivity.groups
    kernels, (sources, targets) = np.zeros((outputs, inputs, *size), np.float32), connectivity.pairs().T
    kernels[targets, sources] = weights
    return kernels, 1


def _convolve(t: Translator, y: Tensor, x: str, weights: np.ndarray, bias: np.ndarray) -> str:
    geometry = y.attrs.geometry
    kernels, groups = _kernels(geometry.connectivity, geometry.inputs, weights)
    return t.g("Conv", x, kernels, bias.ravel(), group=groups, strides=geometry.stride, pads=[*y.attrs.padding] * 2)


def _transposed_convolve(t: Translator, y: Tensor, x: str, weights: np.ndarray) -> str:
    connectivity, stride, padding = y.attrs.connectivity, y.attrs.stride, y.attrs.padding
    kernels, groups = _kernels(connectivity, y.shape[0], weights)
    steps, unread = np.divmod(np.array(y.shape[1:]) + 2 * np.array(padding) - weights.shape[1:], stride)
    x = t.g.reshape(x, connectivity.outputs, *(steps + 1).tolist())
    window = {"strides": stride, "pads": [*padding] * 2, "output_padding": unread.tolist()}
    return t.g("ConvTranspose", x, kernels, group=groups, **window)


_SAME_IN_ONNX = {"tanh": "Tanh", "sigmoid": "Sigmoid", "exp": "Exp", "softplus": "Softplus", "relu": "Relu"}
_SAME_IN_ONNX |= {"absolute": "Abs", "sqrt": "Sqrt", "log": "Log", "multiply": "Mul", "maximum": "Max"}

# For each kind of operation, `translation(translator, y, *inputs)` returns the value of y.
TRANSLATIONS: dict[str, Callable[..., Value]] = {
    "parameter": lambda t, y: t.parameters[y.attrs.name],
    "constant": lambda t, y: y.attrs.values,
    **dict.fromkeys(["reshape", "detach", "with_derivative_of"], _reshape),
    "add_unbatched": lambda t, y, a, b: a + b.reshape(a.shape),
    "multiply_unbatched": lambda t, y, a, b: a * b.reshape(a.shape),
    "inverse_deviation": lambda t, y, variance: 1 / np.sqrt(variance + np.float32(y.attrs.epsilon)),
    "transposed_matrix": lambda t, y, weights: weights.T,
    **{kind: _pointwise(name) for kind, name in _SAME_IN_ONNX.items()},
    "stdsig": _pointwise(_stdsig),
    "relu6": _pointwise(lambda g, _, x: g("Clip", x, 0, 6)),
    "hard_sigmoid": _pointwise(lambda g, _, x: g("HardSigmoid", x, alpha=1 / 6, beta=0.5)),
    "hard_swish": _pointwise("HardSwish"),
    "silu": _pointwise(lambda g, _, x: g("Mul", x, g("Sigmoid", x))),
    "gelu": _pointwise(_gelu),
    "affine": _pointwise(_affine),
    "add": _pointwise(_add),
    "half_square": _pointwise(lambda g, _, x: g("Mul", g("Mul", x, x), 0.5)),
    "divide": _pointwise(lambda g, _, a, b: g("Where", g("Equal", b, 0), 0, g("Div", a, b))),
    "above": _pointwise(lambda g, _, a, b: g("Cast", g("Greater", a, b), to=FLOAT)),
    "shrink": _pointwise(lambda g, _, x, amount: g("Mul", g("Sign", x), g("Relu", g("Sub", g("Abs", x), amount)))),
    "keep_where_positive": _pointwise(lambda g, _, x, gate: g("Where", g("Greater", gate, 0), x, 0)),
    "scale_and_shift": _scale_and_shift,
    "standardize": _standardize,
    "normalize_maps": _normalize_maps,
    "softmax": lambda t, y, x: t.g("Softmax", x, axis=1 + y.attrs.axis),
    "sample_product": _sample_product,
    "attention": _attention,
    "sum_axis": lambda t, y, x: t.g("ReduceSum", x, [1 + y.attrs.axis]),
    "repeat_axis": _repeat_axis,
    "broadcast": _broadcast,
    "first_lane": _first_lane,
    "total_of_maps": _total_of_maps,
    "one_hot": _one_hot,
    "one_of_k_distances": _one_of_k_distances,
    "remap": _remap,
    "part": _part,
    "join": _join,
    "join_columns": lambda t, y, a, b: t.g("Concat", a, b, axis=3),
    "sum_pool": _sum_pool,
    "max_pool": lambda t, y, x: t.g("MaxPool", x, kernel_shape=y.attrs.window, strides=y.attrs.stride),
    **dict.fromkeys(["dense", "sparse_dense", "transposed_dense"], _matrix_product),
    "convolve": _convolve,
    "transposed_convolve": _transposed_convolve,
}
