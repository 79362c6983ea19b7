"""Applies rewrites. Records never change, so a pass copies the graph in order, which keeps the order of the steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ..autodiff import backpropagate
from ..graph import Tensor, ancestors, belonging_to, reshape, with_derivative_of

Copies = Mapping[Tensor, Tensor]  # what each tensor of the old graph has become in the new one
Replacements = dict[Tensor, Callable[[Copies], Tensor]]


class GraphRewrite(NamedTuple):
    """An optimisation that searches the whole graph, and says how to build what replaces some of its tensors."""

    function: Callable[[Graph], Replacements]
    after_derivatives: bool = False


class NodeRewrite(NamedTuple):
    """An optimisation that looks at one record of a `kind`, and returns what replaces it, or None."""

    function: Callable[[Tensor], Tensor | None]
    kind: str


@dataclass(frozen=True)
class Graph:
    results: list[Tensor]
    batch: int | None  # no tile has more samples
    allows_bfloat16: bool = False  # in the factors of large matrix products

    @cached_property
    def tensors(self) -> list[Tensor]:
        return ancestors(self.results)

    @cached_property
    def wanted(self) -> set[Tensor]:
        """The tensors whose derivatives are asked for."""
        return {x for tensor in self.tensors if tensor.kind == "backward" for x in tensor.inputs[2:]}

    @cached_property
    def sole_reader(self) -> dict[Tensor, Tensor]:
        """The reader of each tensor that has only one, and is no result."""
        readers = defaultdict(set)
        for tensor in self.tensors:
            for x in tensor.inputs:
                readers[x].add(tensor)
        results = set(self.results)
        return {x: found.pop() for x, found in readers.items() if len(found) == 1 and x not in results}

    def rewritten(self, rewrite: GraphRewrite) -> Graph:
        if not (replacements := rewrite.function(self)):
            return self
        copies: dict[Tensor, Tensor] = {}
        for tensor in self.tensors:
            if tensor in replacements:
                with belonging_to(*tensor.part):
                    copies[tensor] = replacements[tensor](copies)
            else:
                copies[tensor] = copied(tensor, copies)
        return replace(self, results=[copies[result] for result in self.results])


def copied(tensor: Tensor, copies: Copies) -> Tensor:
    """Returns the same operation on the copies of its inputs."""
    return tensor.copy(tuple([copies[x] for x in tensor.inputs]))


def differentiate(graph: Graph, rewrites: Sequence[NodeRewrite]) -> Graph:
    """Returns a graph with the rewrites applied, the composite operations expanded, and the derivatives filled in."""
    return replace(graph, results=_Rewriter(rewrites, graph.wanted).finished(graph.results))


class _Rewriter:
    def __init__(self, rewrites: Sequence[NodeRewrite], wanted: set[Tensor]) -> None:
        self._wanted = wanted
        self._rewrites: dict[str, list[NodeRewrite]] = defaultdict(list)
        for rewrite in rewrites:
            self._rewrites[rewrite.kind].append(rewrite)
        self._finished: dict[Tensor, Tensor] = {}  # a finished tensor maps to itself
        self._derivatives: dict[Tensor, dict[Tensor, Tensor]] = {}  # by the "backward" record and the wanted tensor

    def finished(self, results: Sequence[Tensor]) -> list[Tensor]:
        """Finishes the results and all that is new under them. What a rewrite or a derivative makes comes here too."""
        for tensor in ancestors(results, known=self._finished):
            finished = self._finish(copied(tensor, self._finished))
            if tensor in self._wanted and tensor.inputs:
                finished = reshape(finished, finished.shape)  # no rewrite looks through a view, and so skips the tensor
            self._finished[tensor] = self._finished[finished] = finished
        return [self._finished[result] for result in results]

    def _finish(self, tensor: Tensor) -> Tensor:
        """Takes a record whose inputs are finished."""
        if tensor.kind == "backward":
            found = self.finished(backpropagate(tensor))
            self._derivatives[tensor] = dict(zip(tensor.inputs[2:], found, strict=True))
            return tensor
        if tensor.kind == "derivative":
            wanted, backward = tensor.inputs
            return self._derivatives[backward][wanted]
        operation = tensor.operation
        if tensor.kind not in self._rewrites and not operation.expansion:
            return tensor
        with belonging_to(*tensor.part):
            for rewrite in self._rewrites.get(tensor.kind, ()):
                if replacement := rewrite.function(tensor):
                    return self.finished([replacement])[0]
            if not operation.expansion:
                return tensor
            (value,) = self.finished([operation.expansion(tensor)])
            if not operation.derivative:
                return value
            self._finished[tensor] = tensor
            return with_derivative_of(value, tensor)
