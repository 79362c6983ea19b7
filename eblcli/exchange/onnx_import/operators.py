"""The table of ONNX operators. `translation(node, *inputs)` returns the node's output, or a tuple of them.

An input that is annotated as an array must be a constant. A translation reads every attribute that it honours, and
raises ValueError for what it cannot do.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from eblcli.modules.steps import require, require_small

from . import arrays, shaping, windows
from .arrays import apply, are_constant, axis_of, greater, maximum, minimum, negation, reduce, where
from .file import Node
from .values import Operand, Value

Translation = Callable[..., Any]
NO_LIMIT = 1e30
MAX_MULTIPLIED_POWER = 16


def _elementwise(function: Callable[..., Any]) -> Translation:
    def translation(_: Node, *inputs: Operand) -> Operand:
        require_small(np.broadcast_shapes(*(x.shape for x in inputs)))
        return function(*inputs)

    return translation


def _folded(function: Callable[[Any, Any], Any]) -> Translation:
    return _elementwise(lambda *inputs: functools.reduce(function, inputs))


def _of_constants(function: Callable[..., Any]) -> Translation:
    """Defines an operator that serves arithmetic on shapes, and that the engine has no counterpart of."""

    def checked(*inputs: Operand) -> Operand:
        require(are_constant(*inputs), "ebl computes it only for constants and shapes")
        return function(*inputs)

    return _elementwise(checked)


def _divide(a: Operand, b: Operand) -> Operand:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.dtype.kind in "iu":
        require(b.all(), "it divides by zero")
        return (a - np.fmod(a, b)) // b  # towards zero
    return a / b


def _power(x: Operand, exponent: Operand) -> Operand:
    if isinstance(x, np.ndarray) and isinstance(exponent, np.ndarray):
        return np.power(x, exponent.astype(np.float64)).astype(x.dtype)
    if not isinstance(exponent, np.ndarray) or exponent.size > 1:
        raise ValueError("ebl takes only one constant exponent")
    power, x = float(exponent.item()), arrays.expanded(x, np.broadcast_shapes(x.shape, exponent.shape))
    if power < 0:
        return 1 / _power(x, np.array(-power))
    if not power.is_integer():
        return apply("sqrt", x) if power == 0.5 else apply("exp", apply("log", x) * power)
    require(power <= MAX_MULTIPLIED_POWER, f"ebl takes whole exponents up to {MAX_MULTIPLIED_POWER}")
    return functools.reduce(operator.mul, [x] * int(power)) if power else x * 0 + 1


def _clip(node: Node, x: Operand, least: np.ndarray | None = None, most: np.ndarray | None = None) -> Operand:
    low = node.get("min", -math.inf) if least is None else least.item()
    high = node.get("max", math.inf) if most is None else most.item()
    if isinstance(x, Value) and low == 0 and high in (1, 6):
        return apply("relu6", x * (6 / high)) * (high / 6)
    x = maximum(x, low) if low > -NO_LIMIT else x
    return minimum(x, high) if high < NO_LIMIT else x


def _leaky(x: Operand, slope: Any) -> Operand:
    return apply("relu", x) - apply("relu", -x) * slope


def _elu(x: Operand, alpha: float) -> Operand:
    return apply("relu", x) + (apply("exp", -apply("relu", -x)) - 1) * alpha


def _gelu(node: Node, x: Operand) -> Operand:
    if node.choice("approximate", "none", "tanh") == "none":
        return x * (apply("erf", x / math.sqrt(2)) + 1) * 0.5
    return x * apply("sigmoid", x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi))


def _hard_sigmoid(node: Node, x: Operand) -> Operand:
    return apply("hard_sigmoid", x * (6 * node.get("alpha", 0.2)) + (6 * node.get("beta", 0.5) - 3))


def _dropout(node: Node, x: Operand, ratio: Any = None, is_training: np.ndarray | None = None) -> Operand:
    node.read |= {"ratio", "seed"}  # they apply only in training
    require(is_training is None or not is_training.any(), "it was exported in training mode")
    return x


def _log_softmax(x: Operand, axis: int) -> Operand:
    lowered = x - reduce(x, "max", [axis])
    return lowered - apply("log", reduce(apply("exp", lowered), "sum", [axis]))


def _along_axis(function: Callable[[Operand, int], Operand]) -> Translation:
    """Before opset 13, a softmax spans all the axes from its own onwards."""

    def translation(node: Node, x: Operand) -> Operand:
        axis = axis_of(x, node.get("axis", -1 if node.opset >= 13 else 1))
        if node.opset >= 13 or math.prod(x.shape[axis + 1 :]) == 1:
            return function(x, axis)
        return function(x.reshape((math.prod(x.shape[:axis]), -1)), 1).reshape(x.shape)

    return translation


def _reduction(function: Callable[[Operand, list[int]], Operand]) -> Translation:
    def translation(node: Node, x: Operand, axes: np.ndarray | None = None) -> Operand:
        listed = sorted({axis_of(x, axis) for axis in shaping.integers(node, "axes", axes)})
        if not node.choice("noop_with_empty_axes", 0, 1):
            listed = listed or list(range(x.ndim))
        y = function(x, listed)
        return y if node.choice("keepdims", 1, 0) else y.reshape([n for i, n in enumerate(x.shape) if i not in listed])

    return translation


def _product(x: Operand, axes: list[int]) -> Operand:
    if isinstance(x, Value):
        raise ValueError("ebl computes it only for constants and shapes")
    return np.prod(x, tuple(axes), keepdims=True)


def _gemm(node: Node, a: Operand, b: Operand, c: Operand | None = None) -> Operand:
    require(a.ndim == b.ndim == 2, "it takes two matrices")
    a, b = (x.swapaxes(0, 1) if node.choice(name, 0, 1) else x for x, name in ((a, "transA"), (b, "transB")))
    product, beta = arrays.matmul(a, b) * node.get("alpha", 1), node.get("beta", 1)
    return product if c is None else product + c * beta


def _einsum(node: Node, a: Operand, b: Operand) -> Operand:
    """Takes a product of two operands, in which each letter stands in exactly two or all three of the terms."""
    equation = node["equation"].replace(" ", "")
    left, right, result = terms = [*equation.replace("->", ",").split(","), "", ""][:3]
    is_plain = all(term.isalpha() and len(set(term)) == len(term) for term in terms) and equation.count(",") == 1
    require(is_plain and all(equation.count(x) > 1 for x in "".join(terms)), f"ebl cannot honour '{equation}'")
    lengths = dict(zip(left + right, a.shape + b.shape, strict=True))
    stack, summed = ([x for x in left if x in right and (x in result) == is_kept] for is_kept in (True, False))
    rows, columns = [x for x in left if x not in right], [x for x in right if x not in left]

    def matrices(x: Operand, letters: str, *groups: list[str]) -> Operand:
        arranged = x.transpose([letters.index(letter) for group in (stack, *groups) for letter in group])
        return arranged.reshape([*arranged.shape[: len(stack)], *(math.prod(lengths[i] for i in g) for g in groups)])

    product = arrays.matmul(matrices(a, left, rows, summed), matrices(b, right, summed, columns))
    letters = stack + rows + columns
    return product.reshape([lengths[x] for x in letters]).transpose([letters.index(x) for x in result])


def _attention(node: Node, queries: Operand, keys: Operand, values: Operand) -> Operand:
    require(queries.ndim == 4 and queries.shape[1] == keys.shape[1], "ebl takes [batch, heads, tokens, size] only")
    for name in ("is_causal", "softcap", "qk_matmul_output_mode"):
        node.choice(name, 0)
    scores = arrays.matmul(queries, keys.swapaxes(2, 3)) * node.get("scale", queries.shape[3] ** -0.5)
    return arrays.matmul(arrays.softmax(scores, 3), values)


def _batch_norm(
    node: Node, x: Operand, gain: np.ndarray, bias: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> Operand:
    node.choice("training_mode", 0)
    node.choice("spatial", 1)
    node.get("momentum")  # applies only in training
    scale = gain / np.sqrt(variance.astype(np.float64) + node.get("epsilon", 1e-5))
    return x * arrays.along(x, 1, scale) + arrays.along(x, 1, bias - mean * scale)


def _layer_norm(node: Node, x: Operand, gain: Operand, bias: Operand | None = None) -> Operand:
    node.choice("stash_type", 1)
    y = arrays.standardized(x, range(axis_of(x, node.get("axis", -1)), x.ndim), node.get("epsilon", 1e-5)) * gain
    return y if bias is None else y + bias


def _group_norm(node: Node, x: Operand, gain: np.ndarray, bias: np.ndarray) -> Operand:
    node.choice("stash_type", 1)
    groups = node["num_groups"] if node.operator == "GroupNormalization" else x.shape[1]
    y = arrays.standardized(x.reshape((x.shape[0], groups, -1)), [2], node.get("epsilon", 1e-5)).reshape(x.shape)
    gain, bias = (arrays.along(x, 1, np.repeat(each, x.shape[1] // each.size)) for each in (gain, bias))
    return y * gain + bias


def _scaler(node: Node, x: Operand) -> Operand:
    return (x - np.array(node.get("offset", 0), np.float32)) * np.array(node.get("scale", 1), np.float32)


_FUNCTIONS = {name: name.lower() for name in ("Relu", "Sigmoid", "Tanh", "Softplus", "Exp", "Log", "Sqrt", "Erf")}
_FUNCTIONS |= {"Abs": "absolute"}

OPERATORS: dict[str, Translation] = {
    # Constants and shapes.
    "Constant": shaping.constant,
    "ConstantOfShape": shaping.constant_of_shape,
    "Range": shaping.arange,
    "Shape": lambda node, x: np.array(x.shape[node.get("start") : node.get("end")], np.int64),
    "Size": lambda _, x: np.array(x.size, np.int64),
    "Mod": lambda node, a, b: _of_constants(np.fmod if node.choice("fmod", 0, 1) else np.mod)(node, a, b),
    "Floor": _of_constants(np.floor),
    "Ceil": _of_constants(np.ceil),
    "Round": _of_constants(np.round),
    "Sin": _of_constants(np.sin),
    "Cos": _of_constants(np.cos),
    # Moving elements.
    "Identity": lambda _, x: x,
    "Dropout": _dropout,
    "Cast": shaping.cast,
    "CastLike": lambda _, x, like: shaping.converted(x, getattr(like, "dtype", np.dtype(np.float32))),
    "Reshape": shaping.reshape,
    "Flatten": shaping.flatten,
    "Squeeze": shaping.squeeze,
    "Unsqueeze": shaping.unsqueeze,
    "Transpose": lambda node, x: x.transpose(node.get("perm", range(x.ndim)[::-1])),
    "Expand": shaping.expand,
    "Tile": shaping.tile,
    "Slice": shaping.slice_,
    "Split": shaping.split,
    "Gather": shaping.gather,
    "Concat": lambda node, *parts: arrays.concatenate(parts, axis_of(parts[0], node["axis"])),
    "Pad": shaping.pad,
    "DepthToSpace": shaping.depth_to_space,
    "SpaceToDepth": shaping.space_to_depth,
    # Arithmetic and logic.
    "Add": _elementwise(operator.add),
    "Sub": _elementwise(operator.sub),
    "Mul": _elementwise(operator.mul),
    "Div": _elementwise(_divide),
    "Pow": _elementwise(_power),
    "Neg": _elementwise(operator.neg),
    "Reciprocal": lambda _, x: 1 / x,
    "Sign": lambda _, x: greater(x, 0) - greater(0, x) if isinstance(x, Value) else np.sign(x),
    "Sum": _folded(operator.add),
    "Mean": lambda node, *inputs: _folded(operator.add)(node, *inputs) / len(inputs),
    "Max": _folded(maximum),
    "Min": _folded(minimum),
    "Clip": _clip,
    "Greater": _elementwise(greater),
    "Less": _elementwise(lambda a, b: greater(b, a)),
    "GreaterOrEqual": _elementwise(lambda a, b: negation(greater(b, a))),
    "LessOrEqual": _elementwise(lambda a, b: negation(greater(a, b))),
    "Equal": _elementwise(arrays.equal),
    "Not": _elementwise(negation),
    "And": _elementwise(operator.mul),
    "Or": _elementwise(lambda a, b: negation(negation(a) * negation(b))),
    "Where": _elementwise(where),
    # Activations.
    **{name: _elementwise(functools.partial(apply, function)) for name, function in _FUNCTIONS.items()},
    "LeakyRelu": lambda node, x: _leaky(x, node.get("alpha", 0.01)),
    "PRelu": _elementwise(_leaky),
    "Elu": lambda node, x: _elu(x, node.get("alpha", 1)),
    "Selu": lambda node, x: _elu(x, node.get("alpha", 1.67326324)) * node.get("gamma", 1.05070099),
    "Softsign": lambda _, x: x / (apply("absolute", x) + 1),
    "Mish": lambda _, x: x * apply("tanh", apply("softplus", x)),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda _, x: x * apply("hard_sigmoid", x),
    "Swish": lambda node, x: x * apply("sigmoid", x * node.get("alpha", 1)),
    "Gelu": _gelu,
    "Softmax": _along_axis(arrays.softmax),
    "LogSoftmax": _along_axis(_log_softmax),
    # Reductions.
    "ReduceSum": _reduction(lambda x, axes: reduce(x, "sum", axes)),
    "ReduceMean": _reduction(lambda x, axes: reduce(x, "mean", axes)),
    "ReduceMax": _reduction(lambda x, axes: reduce(x, "max", axes)),
    "ReduceMin": _reduction(lambda x, axes: -reduce(-x, "max", axes)),
    "ReduceSumSquare": _reduction(lambda x, axes: reduce(x * x, "sum", axes)),
    "ReduceL1": _reduction(lambda x, axes: reduce(apply("absolute", x), "sum", axes)),
    "ReduceL2": _reduction(lambda x, axes: apply("sqrt", reduce(x * x, "sum", axes))),
    "ReduceProd": _reduction(_product),
    "GlobalAveragePool": lambda _, x: reduce(x, "mean", range(2, x.ndim)),
    "GlobalMaxPool": lambda _, x: reduce(x, "max", range(2, x.ndim)),
    # Layers.
    "MatMul": lambda _, a, b: arrays.matmul(a, b),
    "Gemm": _gemm,
    "Einsum": _einsum,
    "Attention": _attention,
    "Conv": windows.conv,
    "ConvTranspose": windows.conv_transpose,
    "MaxPool": windows.max_pool,
    "AveragePool": windows.average_pool,
    "Resize": windows.resize,
    "Upsample": windows.resize,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "InstanceNormalization": _group_norm,
    "GroupNormalization": _group_norm,
    "ai.onnx.ml.Scaler": _scaler,
}
