"""Rewrites that fit a graph to the cache and to the lanes: bands of rows, and what a small batch needs."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .. import kernels, ops
from ..graph import Pair, Tensor, apply, belonging_to
from ..ops.dense import matrix_product
from ..ops.pieces import Places, blank, move, paste
from .local import convolution_as_dense
from .rewriter import Copies, Graph, Replacements, copied

LARGE, BAND = 8000, 6400  # values of a sample. A tile of the first takes half of a second-level cache
MAX_BANDS = 128
MAX_CHAIN = 16  # operations, since each is built again for every band
MIN_GAIN = 1.5  # of patches, in the positions that a lane computes
MIN_LANES_FOR_A_SAMPLE = 3  # in a batch that counts as small
# These are harmless on the zeros that lie beyond the edge of a patch.
POINTWISE = ("tanh", "stdsig", "sigmoid", "relu", "absolute", "sqrt", "affine", "scale_and_shift")


@dataclass(frozen=True)
class Chain:
    """A convolution and the operations after it, in which each output depends on only one window of the input."""

    tensors: tuple[Tensor, ...]

    @property
    def input(self) -> Tensor:
        return self.tensors[0].inputs[0]

    @property
    def output(self) -> Tensor:
        return self.tensors[-1]

    @cached_property
    def pooled(self) -> np.ndarray:
        """The rows and columns of the convolution's output that make one position of the chain's output."""
        return np.prod([(1, 1), *filter(None, map(_window, self.tensors[1:]))], 0)

    def prefixes(self) -> Iterator["Chain"]:
        """Yields the chains that begin as this one does and end where a layer ends, the longest first."""
        yield self
        for length in range(len(self.tensors) - 1, 0, -1):
            if self.tensors[length].part != self.tensors[length - 1].part:
                yield Chain(self.tensors[:length])

    def reads(self, axis: int, first: int, count: int) -> np.ndarray:
        """Returns the rows (axis 0) or columns (axis 1) of the input under some of the output, with any padding."""
        attrs, pooled = self.tensors[0].attrs, self.pooled[axis]
        stride, kernel = attrs.geometry.stride[axis], attrs.geometry.kernel[axis]
        return first * pooled * stride - attrs.padding[axis] + np.arange((count * pooled - 1) * stride + kernel)

    def apply(self, piece: Tensor, copies: Copies) -> Tensor:
        """Applies the operations to a piece of the input that holds its own padding."""
        for tensor in self.tensors:
            inputs = [copies[x] if x.unbatched else piece for x in tensor.inputs]
            with belonging_to(*tensor.part):
                if tensor.kind == "convolve":
                    geometry, rounds_locally = tensor.attrs.geometry, tensor.attrs.rounds_locally
                    _, weights, bias = inputs
                    piece = ops.convolve(
                        piece, weights, bias, geometry.connectivity, geometry.stride, rounds_locally=rounds_locally
                    )
                else:
                    piece = apply(tensor.kind, *inputs, **vars(tensor.attrs))
        return piece


def _chains(graph: Graph) -> Iterator[Chain]:
    """Yields the longest chain from each convolution by a parameter, whose inner values nothing else reads."""
    for tensor in graph.tensors:
        if tensor.kind == "convolve" and tensor.inputs[1].parameter:
            chain = [tensor]
            while len(chain) < MAX_CHAIN and (reader := graph.sole_reader.get(chain[-1])) and _is_local(reader):
                chain.append(reader)
            yield Chain(tuple(chain))


def _is_local(tensor: Tensor) -> bool:
    is_square = tensor.kind == "multiply" and tensor.inputs[0] is tensor.inputs[1]
    return tensor.kind in POINTWISE or is_square or _window(tensor) is not None


def _window(tensor: Tensor) -> Pair | None:
    """Returns the window of a pooling that has several windows, if they lie side by side."""
    if tensor.kind in ("max_pool", "sum_pool"):
        window, stride = tensor.attrs.window, tensor.attrs.stride
    elif tensor.kind == "convolve" and not tensor.inputs[1].is_learnt and not any(tensor.attrs.padding):
        window, stride = tensor.attrs.geometry.kernel, tensor.attrs.geometry.stride
    else:
        return None
    return window if window == stride and tensor.shape[1:] != (1, 1) else None


def _small_batch(graph: Graph) -> int | None:
    """Returns the size of the batch, if it leaves most lanes empty."""
    is_small = graph.batch and graph.batch * MIN_LANES_FOR_A_SAMPLE <= kernels.vectors.LANES
    return graph.batch if is_small else None


def bands(graph: Graph) -> Replacements:
    """Takes a first convolution whose maps outgrow the cache through its pooling a few rows at a time.

    Bands overlap, which makes the derivative of their input costly, so that input must be data.
    """
    replacements: Replacements = {}
    if _small_batch(graph):
        return replacements
    large = [chain for chain in _chains(graph) if chain.tensors[0].size > LARGE and not chain.input.is_learnt]
    not_data = _not_plain_data(graph) if large else set()
    for chain in large:
        pooled = next(filter(_ends_in_pooling, chain.prefixes()), None)
        if pooled and chain.input not in not_data:
            replacements[pooled.output] = partial(_in_bands, pooled)
    return replacements


def _not_plain_data(graph: Graph) -> set[Tensor]:
    """Returns the tensors that need a derivative, and those that a scan has already cut into rows."""
    found = set(graph.wanted)
    for tensor in graph.tensors:
        if tensor.kind == "streamed_rows" or not found.isdisjoint(tensor.inputs):
            found.add(tensor)
    return found


def _ends_in_pooling(chain: Chain) -> bool:
    return any(_window(tensor) for tensor in chain.tensors[1:] if tensor.part == chain.output.part)


def _in_bands(chain: Chain, copies: Copies) -> Tensor:
    _, rows, columns = chain.output.shape
    height = max(rows * BAND // chain.tensors[0].size, -(-rows // MAX_BANDS))
    result = blank(chain.output.shape)
    for top in range(0, rows, height):
        band = ops.remap(copies[chain.input], chain.reads(0, top, min(height, rows - top)), chain.reads(1, 0, columns))
        result = paste(result, chain.apply(band, copies), top)
    return result


def patches(graph: Graph) -> Replacements:
    """Gives each sample of a small batch several lanes for its convolutions, with one patch of itself in each."""
    replacements: Replacements = {}
    if samples := _small_batch(graph):
        without_samples = _without_samples_in_lanes(graph)
        for longest in (chain for chain in _chains(graph) if chain.input not in without_samples):
            for chain in longest.prefixes():
                if size := _patch_size(chain.output, samples):
                    replacements[chain.output] = partial(_in_patches, chain, size, samples)
                    break
    return replacements


def _patch_size(y: Tensor, samples: int) -> Pair | None:
    """Returns the smallest patch with which a sample's lanes cover y, if that is much smaller than y."""
    (_, rows, columns), lanes = y.shape, kernels.vectors.LANES // samples
    sizes = ((-(-rows // down), -(-columns // (lanes // down))) for down in range(lanes, 0, -1))
    tall, wide = min(sizes, key=math.prod)
    return (tall, wide) if tall * wide * MIN_GAIN <= rows * columns else None


def _in_patches(chain: Chain, size: Pair, samples: int, copies: Copies) -> Tensor:
    x, y, (tall, wide) = copies[chain.input], chain.output, size
    corners = list(itertools.product(range(0, y.shape[1], tall), range(0, y.shape[2], wide)))
    inputs = [_elements(x, chain.reads(0, top, tall), chain.reads(1, left, wide)) for top, left in corners]
    outputs = [_elements(y, top + np.arange(tall), left + np.arange(wide)) for top, left in corners]

    targets, sources = _places(inputs)
    if x.kind == "move" and x.attrs.fills:  # an earlier chain's patches go straight into these
        by_element = x.attrs.sources.floats[np.argsort(x.attrs.targets.floats)]
        x, sources = x.inputs[0], Places(by_element[sources.floats // kernels.vectors.LANES], x.attrs.sources.step)
    result = chain.apply(move(x, inputs[0].shape, targets, sources, samples), copies)
    sources, targets = _places(outputs)
    return move(result, y.shape, targets, sources, samples, fills=True)


def _elements(x: Tensor, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Returns the number of the element at each [map, row, column] of a patch, or −1 outside x."""
    maps, height, width = x.shape
    is_inside = np.outer((rows >= 0) & (rows < height), (columns >= 0) & (columns < width))
    return np.where(is_inside, (np.arange(maps)[:, None, None] * height + rows[:, None]) * width + columns, -1)


def _places(elements: list[np.ndarray]) -> tuple[Places, Places]:
    """Returns where the elements of some patches lie when each patch has a lane, and when each sample has one."""
    by_lane, lanes = np.stack(elements, -1).reshape(-1, len(elements)), kernels.vectors.LANES
    place, patch = np.nonzero(by_lane >= 0)
    return Places(place * lanes + patch, len(elements)), Places(by_lane[place, patch] * lanes, 1)


def small_batch_dense(graph: Graph) -> Replacements:
    """Puts a matrix's weights in the lanes, where a batch has too few samples to fill them."""
    if not (samples := _small_batch(graph)):
        return {}

    def with_weights_in_lanes(tensor: Tensor, copies: Copies) -> Tensor:
        copy = copied(tensor, copies)
        dense = copy if copy.kind == "dense" else convolution_as_dense(copy)
        if not dense:
            return copy
        x, weights, bias = dense.inputs
        return matrix_product(x, weights, bias, samples)

    without_samples = _without_samples_in_lanes(graph)
    products = (tensor for tensor in graph.tensors if tensor.kind in ("dense", "convolve"))
    return {tensor: partial(with_weights_in_lanes, tensor) for tensor in products if tensor not in without_samples}


def _without_samples_in_lanes(graph: Graph) -> set[Tensor]:
    """Returns the tensors whose lanes hold something else than a tile's samples: patches, or one value and zeros."""
    found: set[Tensor] = set()
    for tensor in graph.tensors:
        if tensor.kind == "move":
            holds_other = not tensor.attrs.fills
        else:
            holds_other = tensor.kind == "first_lane" or (not tensor.unbatched and not found.isdisjoint(tensor.inputs))
        if holds_other:
            found.add(tensor)
    return found
