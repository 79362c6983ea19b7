"""Max pooling inside a convolution of few channels, whose large output is otherwise written and read just once."""

from functools import partial

from ..graph import Tensor, apply, belonging_to
from ..plans.few_channels import Pooling
from .rewriter import Copies, Graph, Replacements


def pooling_in_panels(graph: Graph) -> Replacements:
    """Takes maxima as a convolution's values leave their panel, and spreads their derivative as it enters one."""
    replacements: Replacements = {}
    for tensor in graph.tensors:
        if tensor.kind == "max_pool" and (convolution := _only_read(graph, tensor)).kind == "few_channel_convolve":
            pooling = Pooling(tensor.attrs.window, tensor.attrs.rectifies, tensor.attrs.keeps_winners)
            if _fits(tensor, pooling, convolution):
                replacements[tensor] = partial(_pooled, convolution, pooling)
        elif tensor.kind == "few_channel_gradient" and (back := _only_read(graph, tensor)).kind == "max_pool_back":
            pooling = Pooling(back.attrs.window)
            if _fits(back, pooling, tensor):
                replacements[tensor] = partial(_spreading, tensor, pooling, back)
    return replacements


def _only_read(graph: Graph, reader: Tensor) -> Tensor:
    """Returns the computed tensor that is the reader's first input, or the reader itself if others read that too."""
    tensor = reader
    while graph.sole_reader.get(x := tensor.inputs[0]) is tensor and x.shape == reader.inputs[0].shape:
        if not x.is_view:
            return x
        tensor = x
    return reader


def _fits(pool: Tensor, pooling: Pooling, convolution: Tensor) -> bool:
    return pool.attrs.window == pool.attrs.stride != (1, 1) and pooling.suits(convolution.attrs.method)


def _pooled(convolution: Tensor, pooling: Pooling, copies: Copies) -> Tensor:
    attributes = vars(convolution.attrs) | {"pooling": pooling, "shape": pooling.shape(convolution.attrs.method)}
    with belonging_to(*convolution.part):
        return apply(convolution.kind, *(copies[x] for x in convolution.inputs), **attributes)


def _spreading(gradient: Tensor, pooling: Pooling, back: Tensor, copies: Copies) -> Tensor:
    inputs = (copies[x] for x in (*back.inputs, gradient.inputs[2]))
    return apply(gradient.kind, *inputs, **vars(gradient.attrs) | {"pooling": pooling})
