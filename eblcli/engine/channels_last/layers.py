"""The channels-last form of each operation other than a convolution. Each function takes the ordinary record."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from .. import kernels, ops
from ..graph import Pair, Tensor, apply, constant, reshape
from ..ops.indexing import is_range
from .operations import computed, inside, per_map, pitch_of, remapped, vectors_for, zeros

MAX_WINDOW = 32  # columns of a pooling, each of which adds to its code
POINTWISE = [
    *("tanh", "stdsig", "sigmoid", "exp", "softplus", "relu", "absolute", "sqrt", "log", "affine"),
    *("relu6", "hard_sigmoid", "hard_swish", "silu", "gelu", "add", "divide"),
]


class Form(NamedTuple):
    build: Callable[[Tensor], Tensor]
    applies: Callable[[Tensor], bool] = lambda _: True


def _pointwise(y: Tensor) -> Tensor:
    return apply(y.kind, *map(inside, y.inputs), **vars(y.attrs))


def _has_one_shape(y: Tensor) -> bool:
    return all(x.shape == y.shape for x in y.inputs)


def _multiply(y: Tensor) -> Tensor:
    """A factor that is the same at all positions, as in squeeze-and-excitation, is not repeated."""
    for x, factor in (y.inputs, y.inputs[::-1]):
        gate = inside(factor)
        while gate.kind == "repeat_axis":
            gate = gate.inputs[0]
        if gate.shape[:2] == (1, 1):
            values = inside(x)
            routine = kernels.channels_last.ScaleMaps(y.size // y.shape[0], y.shape[0])
            return computed(routine, [values, gate, zeros(pitch_of(values))], values.shape)
    return _pointwise(y)


def _scale_and_shift(y: Tensor) -> Tensor:
    """It becomes part of a normalisation before it."""
    x, fast, (scale, shift) = inside(y.inputs[0]), kernels.channels_last, map(per_map, y.inputs[1:])
    routine = getattr(x.attrs, "routine", None)
    if isinstance(routine, fast.Normalize) and x.inputs[1].kind == "constant":
        return computed(routine, [x.inputs[0], scale, shift], x.shape)
    return computed(fast.ScaleMaps(y.size // y.shape[0], y.shape[0]), [x, scale, shift], x.shape)


def _normalize_maps(y: Tensor) -> Tensor:
    x, routine = inside(y.inputs[0]), kernels.channels_last.Normalize(y.size // y.shape[0], y.shape[0], y.attrs.epsilon)
    return computed(routine, [x, constant(np.ones(pitch_of(x))), zeros(pitch_of(x))], x.shape)


def _pooling(y: Tensor) -> Tensor:
    x, fast = inside(y.inputs[0]), kernels.channels_last
    reduction: Literal["max", "sum"] = "max" if y.kind == "max_pool" else "sum"
    if y.kind == "sum_pool" and y.attrs.window == x.shape[:2]:
        return ops.affine(ops.sum_over(x, 0, 1), y.attrs.scale)
    x, padding = _without_padding(x, -np.inf if reduction == "max" else 0)
    size, out_size = (x.shape[0], x.shape[1]), (y.shape[1], y.shape[2])
    routine = fast.Windows(reduction, size, out_size, pitch_of(x), y.attrs.window, y.attrs.stride, padding)
    pooled = computed(routine, [x], (*out_size, x.shape[2]))
    return ops.affine(pooled, y.attrs.scale) if reduction == "sum" else pooled


def _can_pool(y: Tensor) -> bool:
    return y.attrs.window[1] <= MAX_WINDOW or (y.kind == "sum_pool" and y.attrs.window == y.inputs[0].shape[1:])


def _without_padding(x: Tensor, fill: float) -> tuple[Tensor, Pair]:
    """Returns what x is a padded copy of, and the padding above and to the left."""
    routine = getattr(x.attrs, "routine", None)
    if not isinstance(routine, kernels.channels_last.Remap) or routine.fill != fill:
        return x, (0, 0)
    kept = [np.flatnonzero(np.array(places) >= 0) for places in (routine.rows, routine.columns)]
    for places, listed, size in zip(kept, (routine.rows, routine.columns), routine.size, strict=True):
        if len(places) != size or not is_range(np.array(listed[places[0] : places[-1] + 1]), 0, size):
            return x, (0, 0)
    return x.inputs[0], (int(kept[0][0]), int(kept[1][0]))


def _along_axis(y: Tensor) -> Tensor:
    return apply(y.kind, inside(y.inputs[0]), axis=y.attrs.axis - 1, length=y.attrs.length)


def _reshape(y: Tensor) -> Tensor:
    return reshape(inside(y.inputs[0]), (*y.shape[1:], vectors_for(y.shape[0])))


def _join_columns(y: Tensor) -> Tensor:
    return reshape(ops.concatenate([inside(x) for x in y.inputs]), (*y.shape[1:], vectors_for(y.shape[0])))


def _attention(y: Tensor) -> Tensor:
    """Each head's keys and values are packed as weights, so that both products are those of a convolution."""
    fast, qkv, (maps, rows, columns) = kernels.channels_last, inside(y.inputs[0]), y.shape
    tokens, size = fast.Loop(rows * columns, 3 * maps), maps // y.attrs.heads
    heads, in_head = fast.Loop(y.attrs.heads, size), fast.Loop(size, 1)
    keys = computed(fast.Pack(tokens, in_head, groups=heads, start=maps), [qkv])
    values = computed(fast.Pack(in_head, tokens, groups=heads, start=2 * maps), [qkv])
    softmax = fast.Softmax(heads.turns * tokens.turns, tokens.turns, size**-0.5)
    by_token, by_head = fast.Loop(tokens.turns, softmax.pitch), fast.Loop(heads.turns, tokens.turns * softmax.pitch)
    scoring = fast.Product.of_matrices(tokens, size, vectors_for(tokens.turns), by_token.step, heads, by_head.step)
    mixing = fast.Product.of_matrices(by_token, tokens.turns, vectors_for(size), maps, by_head, size)
    weights = computed(softmax, [computed(scoring, [qkv, keys])])
    return computed(mixing, [weights, values], (rows, columns, vectors_for(maps)))


FORMS = {
    **dict.fromkeys(POINTWISE, Form(_pointwise, _has_one_shape)),
    "multiply": Form(_multiply, _has_one_shape),
    "scale_and_shift": Form(_scale_and_shift),
    "normalize_maps": Form(_normalize_maps),
    "remap": Form(lambda y: remapped(inside(y.inputs[0]), y.attrs.rows, y.attrs.columns, y.attrs.fill)),
    **dict.fromkeys(["max_pool", "sum_pool"], Form(_pooling, _can_pool)),
    **dict.fromkeys(["sum_axis", "repeat_axis"], Form(_along_axis, lambda y: y.attrs.axis > 0)),
    **dict.fromkeys(["reshape", "detach"], Form(_reshape, lambda y: y.shape[0] == y.inputs[0].shape[0])),
    "join_columns": Form(_join_columns, lambda y: y.shape[1] == 1),
    "attention": Form(_attention, lambda y: y.shape[0] // y.attrs.heads % kernels.vectors.LANES == 0),
}
