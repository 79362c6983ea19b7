"""Computes only the positions that are read."""

from collections import defaultdict
from functools import partial

import numpy as np

from .. import ops
from ..graph import Tensor, apply, belonging_to
from .rewriter import Copies, Graph, Replacements

AT_EACH_POSITION = ("add", "multiply", "scale_and_shift", "normalize_maps", "relu", "gelu", "silu")


def one_position(graph: Graph) -> Replacements:
    """Selects a single position before the layers that treat each position alone, and not after them.

    A vision transformer that answers from its class token then skips most of its last block for all other tokens.
    """
    selections = [tensor for tensor in graph.tensors if _selects_one(tensor)]
    if not selections:
        return {}
    readers = defaultdict(set)
    for tensor in graph.tensors:
        for x in tensor.inputs:
            readers[x].add(tensor)
    replacements: Replacements = {}
    for selection in selections:
        narrowed, needed_whole = {selection: None}, {*graph.results, *graph.wanted}
        for tensor in reversed(graph.tensors[: graph.tensors.index(selection)]):
            if tensor not in needed_whole and readers[tensor] <= narrowed.keys() and _is_at_each_position(tensor):
                narrowed[tensor] = None
        if any(tensor.multiply_adds for tensor in narrowed):
            replacements[selection] = partial(_narrowed, [*reversed(narrowed)])
    return replacements


def _selects_one(y: Tensor) -> bool:
    if y.kind != "remap" or y.shape[1:] != (1, 1) or y.inputs[0].size == y.size:
        return False
    _, rows, columns = y.inputs[0].shape
    return 0 <= y.attrs.rows[0] < rows and 0 <= y.attrs.columns[0] < columns


def _is_at_each_position(y: Tensor) -> bool:
    if y.kind == "convolve":
        return y.attrs.geometry.kernel == y.attrs.geometry.stride == (1, 1) and not np.any(y.attrs.padding)
    return y.kind in AT_EACH_POSITION and all(x.unbatched or x.shape == y.shape for x in y.inputs)


def _narrowed(tensors: list[Tensor], copies: Copies) -> Tensor:
    *layers, selection = tensors
    made: dict[Tensor, Tensor] = {}
    for y in layers:
        with belonging_to(*y.part):
            for x in (x for x in y.inputs if x not in made):
                made[x] = copies[x] if x.unbatched else apply("remap", copies[x], **vars(selection.attrs))
            first, *others = (made[x] for x in y.inputs)
            if y.kind == "convolve":
                made[y] = ops.convolve(first, others[0], others[1], y.attrs.geometry.connectivity)
            else:
                made[y] = apply(y.kind, first, *others, **vars(y.attrs))
    return made[selection.inputs[0]]
