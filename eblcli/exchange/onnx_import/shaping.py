"""Translates the operators that move elements or describe shapes, and compute nothing."""

import math
from typing import Any

import numpy as np

from eblcli.modules.steps import HUGE, require, require_small

from . import arrays
from .arrays import axis_of
from .file import Node, dtype_of
from .values import Operand, Value

PAD_MODES = ("constant", "reflect", "edge", "wrap")


def integers(node: Node, name: str, given: np.ndarray | None) -> list[int]:
    """Returns a list that newer opsets give as an input, and older ones as an attribute."""
    return [int(number) for number in np.ravel(node.get(name, []) if given is None else given)]


def constant(node: Node) -> np.ndarray:
    for name, dtype in {"float": np.float32, "floats": np.float32, "int": np.int64, "ints": np.int64}.items():
        if (value := node.get(f"value_{name}")) is not None:
            return np.array(value, dtype)
    return node["value"]


def constant_of_shape(node: Node, shape: np.ndarray) -> Operand:
    return arrays.expanded(node.get("value", np.zeros((), np.float32)).reshape(()), shape.tolist())


def arange(_: Node, start: np.ndarray, stop: np.ndarray, step: np.ndarray) -> np.ndarray:
    require_small((count := max(0, math.ceil((stop.item() - start.item()) / step.item())),))
    return (start.item() + step.item() * np.arange(count)).astype(start.dtype)


def converted(x: Operand, dtype: np.dtype) -> Operand:
    if not isinstance(x, Value):
        return x.astype(dtype)
    require(dtype.kind in "fb", f"ebl computes in floats, and cannot round to {dtype}")
    return arrays.negation(arrays.equal(x, 0)) if dtype.kind == "b" else x


def cast(node: Node, x: Operand) -> Operand:
    node.get("saturate")  # concerns only 8-bit floats, which are refused
    dtype = dtype_of(node["to"])
    require(dtype.kind in "fbiu" and (dtype.kind != "f" or dtype.itemsize > 1), f"ebl cannot honour the type {dtype}")
    return converted(x, dtype)


def reshape(node: Node, x: Operand, shape: np.ndarray) -> Operand:
    keeps_zeros = node.choice("allowzero", 0, 1)
    return x.reshape([x.shape[axis] if not (n or keeps_zeros) else n for axis, n in enumerate(shape.tolist())])


def flatten(node: Node, x: Operand) -> Operand:
    axis = node.get("axis", 1)
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def squeeze(node: Node, x: Operand, axes: np.ndarray | None = None) -> Operand:
    listed = [axis_of(x, axis) for axis in integers(node, "axes", axes)]
    return x.reshape([n for axis, n in enumerate(x.shape) if (axis not in listed if listed else n != 1)])


def unsqueeze(node: Node, x: Operand, axes: np.ndarray | None = None) -> Operand:
    return x.reshape(np.expand_dims(np.broadcast_to(0, x.shape), integers(node, "axes", axes)).shape)


def expand(_: Node, x: Operand, shape: np.ndarray) -> Operand:
    return arrays.expanded(x, np.broadcast_shapes(x.shape, tuple(shape.tolist())))


def tile(_: Node, x: Operand, repeats: np.ndarray) -> Operand:
    pairs = list(zip(repeats.tolist(), x.shape, strict=True))
    apart = x.reshape([n for length in x.shape for n in (1, length)])
    return arrays.expanded(apart, [n for pair in pairs for n in pair]).reshape([math.prod(pair) for pair in pairs])


def slice_(
    node: Node,
    x: Operand,
    starts: np.ndarray | None = None,
    ends: np.ndarray | None = None,
    axes: np.ndarray | None = None,
    steps: np.ndarray | None = None,
) -> Operand:
    firsts, slices = integers(node, "starts", starts), [slice(None)] * x.ndim
    places = integers(node, "axes", axes) or range(len(firsts))
    strides = [1] * len(firsts) if steps is None else steps.tolist()
    for axis, first, end, step in zip(places, firsts, integers(node, "ends", ends), strides, strict=True):
        slices[axis_of(x, axis)] = slice(max(first, -x.shape[axis]), end, step)
    return x[tuple(slices)]


def split(node: Node, x: Operand, lengths: np.ndarray | None = None) -> tuple[Operand, ...]:
    axis, count = axis_of(x, node.get("axis", 0)), node.choice("num_outputs", len(node.outputs))
    each = math.ceil(x.shape[axis] / count)
    sizes = integers(node, "split", lengths) or [each] * (count - 1) + [x.shape[axis] - each * (count - 1)]
    require(sum(sizes) == x.shape[axis] and min(sizes) >= 0, "the parts do not add up to the whole")
    ends = np.cumsum(sizes).tolist()
    return tuple(x[(*[slice(None)] * axis, slice(end - size, end))] for size, end in zip(sizes, ends, strict=True))


def gather(node: Node, x: Operand, indices: np.ndarray) -> Operand:
    axis = axis_of(x, node.get("axis", 0))
    require(((-x.shape[axis] <= indices) & (indices < x.shape[axis])).all(), "an index is out of range")
    taken = arrays.take(x, axis, indices.ravel().astype(np.int64) % x.shape[axis])
    return taken.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def pad(
    node: Node,
    x: Operand,
    pads: np.ndarray | None = None,
    fill: np.ndarray | None = None,
    axes: np.ndarray | None = None,
) -> Operand:
    mode: Any = node.choice("mode", *PAD_MODES)
    amounts, listed = integers(node, "pads", pads), range(x.ndim) if axes is None else axes.tolist()
    value = node.get("value", 0) if fill is None or not fill.size else fill.item()
    for axis, before, after in zip(listed, amounts[: len(listed)], amounts[len(listed) :], strict=True):
        length = x.shape[axis_of(x, axis)]
        arrays.require_listable(length + abs(before) + abs(after))
        kept = np.arange(length)[max(0, -before) : length - max(0, -after)]
        options: dict[str, Any] = {"constant_values": -1} if mode == "constant" else {}
        places = np.pad(kept, (max(0, before), max(0, after)), mode, **options)
        x = arrays.take(x, axis_of(x, axis), places, min(max(value, -HUGE), HUGE))
    return x


def depth_to_space(node: Node, x: Operand) -> Operand:
    (batch, maps, rows, columns), size = x.shape, node["blocksize"]
    if node.choice("mode", "DCR", "CRD") == "DCR":
        blocks = x.reshape((batch, size, size, -1, rows, columns)).transpose((0, 3, 4, 1, 5, 2))
    else:
        blocks = x.reshape((batch, -1, size, size, rows, columns)).transpose((0, 1, 4, 2, 5, 3))
    return blocks.reshape((batch, maps // size**2, rows * size, columns * size))


def space_to_depth(node: Node, x: Operand) -> Operand:
    (batch, maps, rows, columns), size = x.shape, node["blocksize"]
    blocks = x.reshape((batch, maps, rows // size, size, columns // size, size)).transpose((0, 3, 5, 1, 2, 4))
    return blocks.reshape((batch, -1, rows // size, columns // size))
