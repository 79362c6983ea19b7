"""Moves a scaling of maps into the weights of the convolution that made them."""

from functools import partial

from .. import kernels, ops
from ..connectivity import Grouped
from ..graph import Tensor, apply, belonging_to
from ..ops.convolution import scale_kernels
from .rewriter import Copies, Graph, Replacements


def scale_into_kernels(graph: Graph) -> Replacements:
    """Saves batch normalisation by stored statistics its passes over the maps, and keeping them for the gradient.

    The curvature of a scale does not follow from that of the scaled weights, so second derivatives do without it.
    """
    if any(tensor.kind == "backward" and tensor.attrs.order == 2 for tensor in graph.tensors):
        return {}
    scalings = (tensor for tensor in graph.tensors if tensor.kind == "scale_and_shift" and tensor.attrs.has_gain)
    return {y: partial(_folded, y) for y in scalings if graph.sole_reader.get(y.inputs[0]) is y and _pays(y.inputs[0])}


def _pays(y: Tensor) -> bool:
    """Each tile takes passes over the weights' gradient instead, so the weights must be fewer than its values."""
    if y.kind != "convolve" or y.shape[1:] == (1, 1):  # the gradient of a matrix is not formed by a tile
        return False
    connectivity = y.attrs.geometry.connectivity
    is_by_output = isinstance(connectivity, Grouped) and not connectivity.is_input_major
    return is_by_output and y.inputs[1].size < y.size * kernels.vectors.LANES


def _folded(y: Tensor, copies: Copies) -> Tensor:
    convolution, scale, shift = (copies[x] for x in y.inputs)
    x, weights, bias = convolution.inputs
    weights, bias = scale_kernels(weights, scale), ops.add(ops.multiply(bias, scale), shift)
    with belonging_to(*convolution.part):
        return apply("convolve", x, weights, bias, **vars(convolution.attrs))
