"""Cuts a graph above all that follows from a sample's input and from frozen weights alone."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass

import numpy as np

from eblcli.data.fields import INPUT, array_name
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, ancestors
from eblcli.engine.rewrites.rewriter import Graph, copied
from eblcli.model.model import FLOATS

FEATURE_ROWS = "feature rows"  # says which row of the features' arrays goes with each sample
# A cut pays if it saves so many multiply-adds for a sample, so many for each value that is hashed or read instead,
# and such a share of the forward pass.
MIN_WORK, MIN_WORK_FOR_A_VALUE, MIN_SHARE = 1 << 22, 20, 0.3
# Their results do not follow from the values of their inputs, or do not keep each sample to itself.
UNCACHED_KINDS = ("backward", "derivative", "store", "delay", "transpose_lanes")


@dataclass(frozen=True)
class Cut:
    """The `features` are the tensors that the rest of the graph reads, by the names of the arrays that replace them."""

    features: dict[str, Tensor]
    work: int  # the multiply-adds of the whole forward pass

    @classmethod
    def under(cls, results: Collection[Tensor], frozen: Collection[str], distorted: Tensor | None = None) -> "Cut":
        """Finds the cut. The random draws that made the `distorted` input count as part of the sample."""
        graph = Graph(list(results), None)
        draws = {x.attrs.stream for x in ancestors([distorted] if distorted else []) if x.kind == "noise"}
        fixed, of_input, of_weights = set[Tensor](), set[Tensor](), set[Tensor]()
        for tensor in graph.tensors:
            if tensor not in graph.wanted and _is_fixed(tensor, fixed, frozen, draws):
                fixed.add(tensor)
                if tensor.kind == "samples" or of_input.intersection(tensor.inputs):
                    of_input.add(tensor)
                if tensor.parameter or of_weights.intersection(tensor.inputs):
                    of_weights.add(tensor)
        costly = of_input & of_weights
        read = {x for tensor in graph.tensors if tensor not in fixed for x in tensor.inputs}
        frontier = costly & {*read, *results}
        features = {_smallest_source(tensor, costly, frontier) for tensor in frontier}
        if features:  # what else is distorted, such as a mask, must move as the cached picture did
            features |= {x for x in ancestors(results, known=features) if x.kind == "noise" and x in fixed}
        named = {f"features {i}": x for i, x in enumerate(sorted(features, key=lambda x: x.serial))}
        return cls(named, sum(tensor.multiply_adds for tensor in graph.tensors))

    @property
    def size(self) -> int:
        """The number of values that are cached for a sample."""
        return sum(tensor.size for tensor in self.features.values())

    @property
    def pays(self) -> bool:
        below = ancestors(self.features.values())
        values = self.size + sum(tensor.size for tensor in below if tensor.kind == "samples")
        saved = sum(tensor.multiply_adds for tensor in below)
        return saved >= max(MIN_WORK, MIN_WORK_FOR_A_VALUE * values, MIN_SHARE * self.work)

    def above(self, *results: Mapping[str, Tensor]) -> list[dict[str, Tensor]]:
        """Returns the results in a graph that reads the features from their arrays."""
        loads = {x: ops.samples(name, x.shape, FLOATS, FEATURE_ROWS) for name, x in self.features.items()}
        return replaced(loads, *results)

    def digest(self, parameters: Mapping[str, np.ndarray]) -> bytes:
        """Returns a hash of all that decides the features besides the sample: the operations, and the weights' values.

        Names do not count, so nets that differ only above the cut have the same digest.
        """
        digests: dict[Tensor, bytes] = {}
        for tensor in ancestors(self.features.values()):
            if tensor.kind == "reshape" and tensor.shape == tensor.inputs[0].shape:  # training has more of these
                digests[tensor] = digests[tensor.inputs[0]]
                continue
            settings = parameters[tensor.parameter] if tensor.parameter else vars(tensor.attrs)
            digest = hashlib.sha256()
            for part in _encoded([tensor.kind, tensor.shape, settings, [digests[x] for x in tensor.inputs]]):
                digest.update(part)
            digests[tensor] = digest.digest()
        return hashlib.sha256(b"".join(digests[tensor] for tensor in self.features.values())).digest()


def replaced(replacements: Mapping[Tensor, Tensor], *results: Mapping[str, Tensor]) -> list[dict[str, Tensor]]:
    """Returns copies of the results, in which some tensors are replaced by others."""
    copies = dict(replacements)
    for tensor in ancestors((x for named in results for x in named.values()), known=replacements):
        copies[tensor] = copied(tensor, copies)
    return [{name: copies[tensor] for name, tensor in named.items()} for named in results]


def _is_fixed(tensor: Tensor, fixed: set[Tensor], frozen: Collection[str], draws: Collection[int]) -> bool:
    """Says whether the tensor is the same whenever one view of a sample is shown, given which of its inputs are."""
    if tensor.kind == "samples":
        return (tensor.attrs.source, tensor.attrs.rows) == (array_name(INPUT), "rows")
    if not tensor.inputs:
        return tensor.kind == "constant" or tensor.parameter in frozen
    if tensor.kind in UNCACHED_KINDS or (tensor.kind == "noise" and tensor.attrs.stream not in draws):
        return False
    return fixed.issuperset(tensor.inputs)


def _smallest_source(tensor: Tensor, costly: set[Tensor], frontier: set[Tensor]) -> Tensor:
    """Returns what to cache for a tensor of the frontier: itself, or one from which it follows at little cost."""
    smallest = tensor
    while not tensor.multiply_adds and len(sources := {x for x in tensor.inputs if x in costly}) == 1:
        tensor = sources.pop()
        if tensor in frontier or tensor.size < smallest.size:
            smallest = tensor
    return smallest


def _encoded(value: object) -> Iterator[bytes | memoryview]:
    """Yields bytes that differ for different values, and are the same in every process."""
    yield type(value).__name__.encode()
    if isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode()
        yield np.ascontiguousarray(value).data
    elif isinstance(value, list | tuple | dict):
        yield f"{len(value)}:".encode()
        for item in value.items() if isinstance(value, dict) else value:
            yield from _encoded(item)
    elif is_dataclass(value):
        yield from _encoded([getattr(value, field.name) for field in fields(value)])
    elif hasattr(value, "__dict__"):
        yield from _encoded(vars(value))
    else:
        yield f"{value!r};".encode()
