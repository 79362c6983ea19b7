"""Finds the part of a graph that has a channels-last form, judges whether that pays, and restates it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from .. import kernels
from ..channels_last.convolution import Convolution, can_convolve
from ..channels_last.layers import FORMS
from ..channels_last.operations import leave, vectors_for
from ..graph import Tensor
from .rewriter import Copies, Graph, Replacements, copied

MIN_MULTIPLY_ADDS = 1 << 24  # a tile of a smaller net stays in the cache
MIN_USES_OF_A_WEIGHT = 8  # in one sample. With fewer, fetching the weights for each sample costs too much
MAX_LOSS = 1.3  # from spare lanes, in maps that do not fill their vectors and in what has no channels-last form
MOVE_COST = 6  # in multiply-adds, of an element of any other operation
PRODUCTS = ("convolve", "dense")


def channels_last(graph: Graph) -> Replacements:
    """Puts the maps in the lanes, if a tile holds one sample of a large net, as far as no derivative is needed."""
    if graph.batch != 1 or not pays(graph):
        return {}
    convolutions: dict[Tensor, Convolution] = {}
    return {tensor: partial(_restated, graph, convolutions, tensor) for tensor in _convertible(graph)}


def pays(graph: Graph) -> bool:
    """Says whether the graph is better run on one sample at a time."""
    products = [tensor for tensor in graph.tensors if tensor.kind in PRODUCTS]
    if _multiply_adds(products) < MIN_MULTIPLY_ADDS or any(tensor.kind == "loop" for tensor in graph.tensors):
        return False
    converted, lanes = _convertible(graph), kernels.vectors.LANES
    products = [tensor for tensor in products if tensor in converted]
    work, later, rest = _multiply_adds(products), set(converted), 0
    for tensor in (tensor for tensor in graph.tensors if tensor not in converted and not tensor.unbatched):
        if not later.isdisjoint(tensor.inputs):
            later.add(tensor)
        rest += tensor.multiply_adds or (MOVE_COST * tensor.size if tensor in later and not tensor.is_view else 0)
    padded = sum(tensor.multiply_adds * vectors_for(tensor.shape[0]) * lanes / tensor.shape[0] for tensor in products)
    is_reused = work >= MIN_USES_OF_A_WEIGHT * sum(tensor.inputs[1].size for tensor in products)
    return bool(products) and is_reused and padded + lanes * rest <= MAX_LOSS * (work + rest)


def _multiply_adds(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.multiply_adds for tensor in tensors)


def _convertible(graph: Graph) -> set[Tensor]:
    """Returns the convolutions, and what follows from them by operations that have a channels-last form."""
    found, varying = set[Tensor](), set(graph.wanted)
    for tensor in graph.tensors:
        if not varying.isdisjoint(tensor.inputs):
            varying.add(tensor)
        if tensor in varying or tensor.unbatched or len(tensor.shape) != 3:
            continue
        follows = not found.isdisjoint(tensor.inputs)
        if tensor.kind in PRODUCTS:
            is_convertible = (follows or tensor.kind == "convolve") and can_convolve(tensor)
        else:
            is_convertible = follows and tensor.kind in FORMS and FORMS[tensor.kind].applies(tensor)
        if is_convertible:
            found.add(tensor)
    return found


def _restated(graph: Graph, convolutions: dict[Tensor, Convolution], y: Tensor, copies: Copies) -> Tensor:
    """Returns an ordinary tensor, through which the next layer looks. What nothing reads in the end is not computed."""
    copy = copied(y, copies)
    read_here_alone = (convolutions.get(x) if graph.sole_reader.get(x) is y else None for x in y.inputs)
    if convolution := Convolution.of(copy) if y.kind in PRODUCTS else _continued(copy, [*read_here_alone]):
        convolutions[y] = convolution
    return leave(convolution.build() if convolution else FORMS[y.kind].build(copy), y.shape)


def _continued(y: Tensor, inputs: list[Convolution | None]) -> Convolution | None:
    """Returns y as a part of the convolution that one of its inputs is, if that kernel can take it in."""
    for position, earlier in enumerate(inputs):
        if not earlier or earlier.activation:
            continue
        if y.kind in kernels.channels_last.ACTIVATIONS:
            return replace(earlier, activation=y.kind)
        if y.kind == "scale_and_shift" and not earlier.residual:
            return earlier.scaled(*y.inputs[1:])
        if y.kind == "add" and y.attrs.times == 1 and not earlier.residual:
            return replace(earlier, residual=y.inputs[1 - position])
    return None
