"""Translates the operators that slide a window over maps, and resizing."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eblcli.engine.graph import Pair
from eblcli.modules.steps import HUGE, require

from . import arrays
from .file import Node
from .patterns import emit
from .steps import Step, weights
from .values import Operand, Value


class Window(NamedTuple):
    """Each has rows and columns. A signal is one row."""

    kernel: Pair
    stride: Pair
    dilation: Pair
    before: Pair
    after: Pair

    def span(self, axis: int) -> int:
        return self.dilation[axis] * (self.kernel[axis] - 1) + 1


def _pair(numbers: Any, sides: int, first: int = 1) -> Pair:
    require(len(numbers) == sides, "an attribute has the wrong number of axes")
    return (first, int(numbers[0])) if sides == 1 else (int(numbers[0]), int(numbers[1]))


def _maps(x: Operand) -> Step:
    if not isinstance(x, Value):
        raise ValueError("ebl cannot apply it to a constant")
    require(x.ndim in (3, 4), "ebl slides windows along one or two axes only")
    require(x.shape[0] == 1, "the graph makes a batch of several from one sample")
    return x.arranged((x.shape[1], *_pair(x.shape[2:], x.ndim - 2)))


def _like(x: Operand, step: Step) -> Value:
    maps, rows, columns = step.shape
    return Value.of(step, (1, maps, rows, columns) if x.ndim == 4 else (1, maps, columns))


def _window(node: Node, kernel: Any, maps: Step) -> Window:
    sides = len(kernel)
    require(list(node.get("kernel_shape", kernel)) == list(kernel), "kernel_shape differs from that of the weights")
    stride, dilation = (_pair(node.get(name, [1] * sides), sides) for name in ("strides", "dilations"))
    pads = node.get("pads", [0] * 2 * sides)
    require(min(*kernel, *stride, *dilation) > 0 and min(pads) >= 0, "a size is out of range")
    window = Window(
        _pair(kernel, sides), stride, dilation, _pair(pads[:sides], sides, 0), _pair(pads[sides:], sides, 0)
    )
    if (auto_pad := node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")) == "NOTSET":
        return window
    require(not any(pads), "it has both pads and auto_pad")
    if auto_pad == "VALID":
        return window
    totals = [max(0, window.span(i) - 1 - (maps.shape[1 + i] - 1) % stride[i]) for i in (0, 1)]
    less, more = _pair([n // 2 for n in totals], 2), _pair([n - n // 2 for n in totals], 2)
    before, after = (less, more) if auto_pad == "SAME_UPPER" else (more, less)
    return window._replace(before=before, after=after)


def _padded(maps: Step, before: Pair, after: Pair, fill: float = 0) -> Step:
    sizes = [maps.shape[1 + i] + before[i] + after[i] for i in (0, 1)]
    arrays.require_listable(max(sizes))
    rows, columns = (list(range(-before[i], sizes[i] - before[i])) for i in (0, 1))
    return emit("remap", maps, rows=rows, columns=columns, fill=fill)


def _convolve(maps: Step, kernels: np.ndarray, bias: np.ndarray | None, groups: int, window: Window) -> Step:
    found = f"kernels of the shape {list(kernels.shape)} do not fit {maps.shape[0]} maps"
    require(groups > 0 and kernels.shape[1] * groups == maps.shape[0], found)
    padding = window.before
    if window.before != window.after:
        maps, padding = _padded(maps, window.before, window.after), (0, 0)
    learnt = [weights(kernels, (kernels.shape[0] * kernels.shape[1], *window.kernel))]
    learnt += [] if bias is None else [weights(bias)]
    return emit(
        "convolve", maps, *learnt, groups=groups, stride=window.stride, padding=padding, dilation=window.dilation
    )


def conv(node: Node, x: Operand, kernels: np.ndarray, bias: np.ndarray | None = None) -> Value:
    maps = _maps(x)
    require(kernels.ndim == x.ndim, "the kernels have the wrong number of axes")
    return _like(x, _convolve(maps, kernels, bias, node.get("group", 1), _window(node, kernels.shape[2:], maps)))


def conv_transpose(node: Node, x: Operand, kernels: np.ndarray, bias: np.ndarray | None = None) -> Value:
    """It convolves, with flipped kernels, the input with zeros between its rows and columns."""
    maps, sides, groups = _maps(x), x.ndim - 2, node.get("group", 1)
    node.choice("auto_pad", "NOTSET", "VALID")
    window, extra = _window(node, kernels.shape[2:], maps), _pair(node.get("output_padding", [0] * sides), sides, 0)
    lists = []
    for i, (stride, reach) in enumerate(zip(window.stride, (window.span(0) - 1, window.span(1) - 1), strict=True)):
        first, stop = (
            window.before[i] - reach,
            (maps.shape[1 + i] - 1) * stride + 1 + reach + extra[i] - window.after[i],
        )
        arrays.require_listable(stop - first)
        lists.append([-1 if place % stride else place // stride for place in range(first, stop)])
    by_group = kernels.reshape(groups, -1, kernels.shape[1], *window.kernel)[..., ::-1, ::-1].swapaxes(1, 2)
    plain = window._replace(stride=(1, 1), before=(0, 0), after=(0, 0))
    spread = emit("remap", maps, rows=lists[0], columns=lists[1])
    return _like(x, _convolve(spread, by_group.reshape(-1, *by_group.shape[2:]), bias, groups, plain))


def _pool(node: Node, x: Operand, op: str, fill: float) -> tuple[Step, Step, Window]:
    """Returns the maps, the pooled maps and the window."""
    maps = _maps(x)
    require(len(node["kernel_shape"]) == x.ndim - 2, "kernel_shape has the wrong number of axes")
    window = _window(node, node["kernel_shape"], maps)
    node.choice("dilations", [1] * (x.ndim - 2))
    after = list(window.after)
    for i in (0, 1) if node.choice("ceil_mode", 0, 1) else ():
        end = window.before[i] + maps.shape[1 + i]
        overhang = (window.kernel[i] - end - after[i]) % window.stride[i]
        if end + after[i] + overhang - window.kernel[i] < end:  # no window starts in the padding
            after[i] += overhang
    padded = _padded(maps, window.before, _pair(after, 2), fill)
    return maps, emit(op, padded, window=window.kernel, stride=window.stride), window


def max_pool(node: Node, x: Operand) -> Value:
    node.get("storage_order")  # concerns only the output of indices, which is refused
    return _like(x, _pool(node, x, "max_pool", -HUGE)[1])


def average_pool(node: Node, x: Operand) -> Operand:
    maps, pooled, window = _pool(node, x, "average_pool", 0)
    counts_padding, factors = node.choice("count_include_pad", 0, 1), []
    for i in (0, 1):
        starts = np.arange(pooled.shape[1 + i]) * window.stride[i] - window.before[i]
        low, high = -window.before[i] * counts_padding, maps.shape[1 + i] + window.after[i] * counts_padding
        factors.append(window.kernel[i] / (np.minimum(starts + window.kernel[i], high) - np.maximum(starts, low)))
    y = _like(x, pooled)
    return arrays.times_fixed(y, np.outer(*factors).reshape(y.shape[2:]))


def resize(
    node: Node, x: Operand, roi: Any = None, scales: np.ndarray | None = None, sizes: np.ndarray | None = None
) -> Operand:
    """Resizes one axis after another. Before opset 11, the second input is the scales."""
    is_old = node.opset < 11 or node.operator == "Upsample"
    if is_old:
        scales = np.array(node["scales"] if roi is None else roi, np.float32)
    mode = node.choice("mode", "nearest", "linear", "cubic")
    usual = ["asymmetric"] if is_old else ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    placing = node.choice("coordinate_transformation_mode", *usual)
    rounding = node.choice("nearest_mode", *["floor"] if is_old else ROUNDINGS)
    node.choice("antialias", 0)
    node.choice("exclude_outside", 0)
    node.choice("keep_aspect_ratio_policy", "stretch")
    node.get("extrapolation_value")  # serves only a transformation that is refused
    has_sizes, sharpness = sizes is not None and sizes.size > 0, node.get("cubic_coeff_a", -0.75)
    axes = [arrays.axis_of(x, axis) for axis in node.get("axes", range(x.ndim))]
    for axis, amount in zip(axes, np.ravel(sizes if has_sizes else scales), strict=True):  # type: ignore[arg-type]
        old = x.shape[axis]
        new, scale = (int(amount), amount / old) if has_sizes else (math.floor(amount * np.float32(old)), amount)
        arrays.require_listable(new)
        require(new > 0, "it leaves no elements")
        if new == old and scale == 1:
            continue
        places = _source_places(placing, old, new, np.float32(scale))
        if mode == "nearest":
            x = arrays.take(x, axis, np.clip(ROUNDINGS[rounding](places), 0, old - 1).astype(int))
            continue
        terms = []
        for offset in (0, 1) if mode == "linear" else (-1, 0, 1, 2):
            distances = np.abs(np.floor(places) + offset - places)
            shares = 1 - distances if mode == "linear" else _cubic(distances, sharpness)
            neighbours = arrays.take(x, axis, np.clip(np.floor(places) + offset, 0, old - 1).astype(int))
            terms.append(arrays.times_fixed(neighbours, arrays.along(x, axis, shares)))
        x = sum(terms[1:], terms[0])
    return x


ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _source_places(placing: str, old: int, new: int, scale: np.float32) -> np.ndarray:
    """It computes in float32, as ONNX Runtime does, so that places which lie halfway are rounded alike."""
    places = np.arange(new, dtype=np.float32)
    if placing == "asymmetric":
        return places / scale
    if new == 1 and placing != "half_pixel":
        return places
    return places * (old - 1) / (new - 1) if placing == "align_corners" else (places + 0.5) / scale - 0.5


def _cubic(distances: np.ndarray, a: float) -> np.ndarray:
    """Keys's kernel."""
    near, far = np.polyval([a + 2, -a - 3, 0, 1], distances), a * np.polyval([1, -5, 8, -4], distances)
    return np.where(distances <= 1, near, far)
