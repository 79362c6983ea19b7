"""Recognises the engine's larger operations in the small steps that exporters spell them with.

A rule sees a step before it is recorded, and may return a better one. The steps that it passes over are dropped in the
end, unless something else reads them.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eblcli.engine.graph import Shape

from .steps import Step, record, weights

ROUNDING = 2e-6  # of constants such as √2 and 1/6 in float32, after a few products
# For each gate: the activation x · gate(x), and the factor and the affine function that make the step that gate.
GATES = {"sigmoid": ("silu", 1, 0), "hard_sigmoid": ("hard_swish", 1, 0), "erf": ("gelu", math.sqrt(2), 1)}


def emit(op: str, *inputs: Step, **options: Any) -> Step:
    """Returns a step with the value of this operation."""
    rule = RULES.get(op)
    return (rule and rule(*inputs, **options)) or record(op, *inputs, **options)


def affine(x: Step, scale: float, shift: float = 0) -> Step:
    return emit("affine", x, scale=float(scale), shift=float(shift))


def reshape(x: Step, shape: Shape) -> Step:
    return emit("reshape", x, shape=tuple(shape))


class Line(NamedTuple):
    """scale · x + shift."""

    x: Step
    scale: float = 1
    shift: float = 0


def as_line(step: Step) -> Line:
    return Line(step.inputs[0], **step.options) if step.op == "affine" else Line(step)


def _is_near(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=ROUNDING)


def _affine(x: Step, scale: float, shift: float) -> Step:
    inner = as_line(x)
    cancels = _is_near(scale * inner.shift, -shift)
    scale, shift = scale * inner.scale, 0 if cancels else scale * inner.shift + shift
    if _is_near(scale, 1):
        scale = 1
    return inner.x if (scale, shift) == (1, 0) else record("affine", inner.x, scale=scale, shift=shift)


def _reshape(x: Step, shape: Shape) -> Step | None:
    if x.shape == shape:
        return x
    if x.op == "affine":  # which stays last, where the other rules look for it
        return affine(reshape(x.inputs[0], shape), **x.options)
    if x.op in ("part", "gather", "join"):
        return record(x.op, *x.inputs, **x.options | {"shape": shape})
    return reshape(x.inputs[0], shape) if x.op == "reshape" else None


def _part(x: Step, start: int, shape: Shape) -> Step | None:
    if x.op in ("reshape", "part"):
        return emit("part", x.inputs[0], start=start + x.options.get("start", 0), shape=shape)
    return None


def _remap(x: Step, rows: list[int], columns: list[int], fill: float = 0) -> Step | None:
    """Pads both axes in one step."""
    if x.op != "remap" or x.options.get("fill", 0) != fill:
        return None
    rows, columns = (
        [earlier[place] if 0 <= place < len(earlier) else -1 for place in places]
        for places, earlier in ((rows, x.options["rows"]), (columns, x.options["columns"]))
    )
    return record("remap", x.inputs[0], rows=rows, columns=columns, fill=fill)


def _relu6(x: Step) -> Step | None:
    line = as_line(x)
    return affine(record("hard_sigmoid", affine(x, 1, -3)), 6) if _is_near(line.shift, 3) else None


def _multiply(a: Step, b: Step) -> Step | None:
    """Finds x · gate(x), wherever the constant factors stand."""
    for x, gate in ((as_line(a), as_line(b)), (as_line(b), as_line(a))):
        if gate.x.op not in GATES:
            continue
        activation, stretch, offset = GATES[gate.x.op]
        argument = as_line(gate.x.inputs[0])
        if argument.x is not x.x or not argument.scale or not _is_near(gate.shift, offset * gate.scale):
            continue
        ratio = x.scale / argument.scale
        if _is_near(x.shift, ratio * argument.shift):
            y = record(activation, affine(gate.x.inputs[0], stretch))
            return affine(y, ratio / stretch * gate.scale * (1 + offset))
    return None


def _input_of(step: Step | None, op: str, **options: Any) -> Step | None:
    matches = step and step.op == op and all(step.options[key] == value for key, value in options.items())
    return step.inputs[-1] if step and matches else None


def _divide(centered: Step, deviation: Step) -> Step | None:
    """Finds (x − mean) / √(variance + epsilon) over the maps."""
    x = _input_of(_input_of(_input_of(centered, "subtract"), "repeat"), "mean_over", axes=[0])
    padded = _input_of(_input_of(deviation, "repeat"), "sqrt")
    if not x or not padded or x is not centered.inputs[0]:
        return None
    variance, scale, epsilon = as_line(padded)
    square = _input_of(variance, "mean_over", axes=[0])
    if scale == 1 and epsilon >= 0 and square and square.op == "multiply" and square.inputs == (centered, centered):
        return record("normalize_maps", x, epsilon=epsilon)
    return None


def _shift(x: Step, bias: Step) -> Step | None:
    """Gives a weighted sum or a gain the bias that it lacks."""
    if x.op in ("convolve", "dense", "scale") and len(x.inputs) == 2:
        return record(x.op, *x.inputs, bias, **x.options)
    return None


def _sample_product(values: Step, shares: Step, transpose_a: bool, transpose_b: bool) -> Step | None:
    """Finds values · softmax(queriesᵀ · keys)ᵀ, where each is [heads, head size, tokens]."""
    logits = _input_of(shares, "softmax", axis=2)
    if not logits or transpose_a or not transpose_b:
        return None
    scores, scale, _ = as_line(logits)  # a shift changes no softmax
    if not _input_of(scores, "sample_product", transpose_a=True, transpose_b=False):
        return None
    queries, keys = map(as_line, scores.inputs)
    if queries.shift or keys.shift or not queries.x.shape == keys.x.shape == values.shape:
        return None
    heads, size, tokens = values.shape
    scaled = affine(queries.x, scale * queries.scale * keys.scale * math.sqrt(size))
    qkv = _stacked([reshape(x, (heads * size, 1, tokens)) for x in (scaled, keys.x, values)])
    return reshape(record("attention", qkv, heads=heads), values.shape)


def _stacked(parts: list[Step]) -> Step:
    """Returns the maps of equally large steps as one, without copying them if they can be computed together."""
    first, shape = parts[0], (len(parts) * parts[0].shape[0], *parts[0].shape[1:])
    if all(x.op == first.op and x.inputs[:1] == first.inputs[:1] for x in parts):
        starts = [x.options.get("start") for x in parts]
        if first.op == "part" and starts == list(range(0, first.inputs[0].size, first.size)):
            if first.inputs[0].size == math.prod(shape):
                return reshape(first.inputs[0], shape)
        elif first.op == "convolve" and all(not x.options and x.inputs[1].shape[1:] == (1, 1) for x in parts):
            kernels = np.concatenate([np.ravel(_array(x.inputs[1])) for x in parts])
            biases = [_array(x.inputs[2]).ravel() if x.inputs[2:] else np.zeros(first.shape[0]) for x in parts]
            return record("convolve", first.inputs[0], weights(kernels), weights(np.concatenate(biases)))
    return record("join", *parts, shape=shape)


def _array(step: Step) -> np.ndarray:
    return np.array(step.options["values"]) if step.array is None else step.array


RULES: dict[str, Callable[..., Step | None]] = {
    "affine": _affine,
    "reshape": _reshape,
    "part": _part,
    "remap": _remap,
    "relu6": _relu6,
    "multiply": _multiply,
    "divide": _divide,
    "shift": _shift,
    "sample_product": _sample_product,
}
