"""Builds the tensors of nodes and factors, for given values of the variables."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from eblcli.data.fields import INPUT, LABEL, Fields
from eblcli.data.fields.values import CLASSIFICATION_ADVICE
from eblcli.engine import ops
from eblcli.engine.graph import Shape, Tensor, belonging_to, reshape
from eblcli.errors import InputError
from eblcli.modules.base import Factor, Scope, SharingError, Store, show
from eblcli.modules.stream import Stream

from .nodes import node_input
from .structure import Structure, parts_of_name


class Site(NamedTuple):
    """A discrete variable, or one place in a chain."""

    variable: str
    place: int
    states: int


class EnergyTable(NamedTuple):
    """An energy for each joint state of some sites, with the last site's changing fastest."""

    sites: tuple[Site, ...]
    energies: Tensor


class Buildable(Protocol):
    """What a builder needs to know of a model."""

    fields: Fields
    structure: Structure
    store: Store
    sites: dict[str, list[Site]]  # of each discrete variable that can be inferred
    needed: dict[str, Shape]  # the shapes that factors compare nodes with
    graph: GraphBuilder  # the graph at the sizes of training

    def is_discrete(self, variable: str) -> bool: ...


ModelType = TypeVar("ModelType", bound=Buildable)


@dataclass(frozen=True)
class GraphBuilder(Generic[ModelType]):
    """A discrete variable's value is [state, 1, place], with 1 at its state. Nodes are built when first asked for."""

    model: ModelType
    values: Mapping[str, Tensor]
    training: bool = False
    stream: Stream | None = None
    frozen: Collection[str] = ()  # the names of the parameters that training leaves as they are
    _earlier: GraphBuilder | None = None
    _changed: frozenset[str] = frozenset()
    _states: dict[str, list[Tensor]] = field(default_factory=dict)
    _levels: dict[Tensor, dict[str, Tensor]] = field(default_factory=dict)  # by the output of their layer

    @property
    def store(self) -> Store:
        return self.model.store

    def given(self, values: Mapping[str, Tensor]) -> GraphBuilder[ModelType]:
        """Returns a builder with more values. Nodes that read none of them are shared, and computed once."""
        return replace(self, values={**self.values, **values}, _earlier=self, _changed=frozenset(values), _states={})

    def __getitem__(self, name: str) -> Tensor:
        if name in self.values:
            return self.values[name]
        node, layer, level = parts_of_name(name)
        output = self.states(node)[int(layer) + 1 if layer else -1]
        return self._levels[output][level] if level else output

    def states(self, name: str) -> list[Tensor]:
        """Returns a node's input, and the output of each of its layers."""
        if self._earlier and not self.model.structure.reads([name]) & self._changed:
            return self._earlier.states(name)
        if name not in self._states:
            self._states[name] = self._build(name)
        return self._states[name]

    def _build(self, name: str) -> list[Tensor]:
        model, structure = self.model, self.model.structure
        node, owner, output_layer = structure.nodes[name], structure.owner(name), structure.output_layer(name)
        inputs = [self[source] for source in node.sources]
        states, parts = [node_input(node, inputs, model.store)], inputs if node.combine == "concatenate" else []
        discrete = [value for variable, value in self.values.items() if model.is_discrete(variable)]
        for index, layer in enumerate(structure.layers(name)):
            scope = Scope(
                model.store,
                f"{owner}.{index}",
                self.training,
                outputs=model.needed.get(owner) if index == output_layer else None,
                stream=self.stream,
                trained_on=model.graph.states(name)[index].shape if self.stream else (),
                place=f"{name}.{index}",
                parts=parts if states[-1] is states[0] else (),
                discrete=discrete,
                frozen=self.frozen,
            )
            try:
                with belonging_to(scope.place):
                    states.append(layer.applied(scope, states[-1]))
            except SharingError as error:
                raise node.error(f"{error}. Nodes that share weights need inputs of one size.", "like") from None
            layer.check_size(states[-1].shape)
            if scope.levels:
                self._levels[states[-1]] = scope.levels
        return states

    def scope(self, factor: Factor) -> Scope:
        return Scope(self.model.store, factor.key, self.training)

    def terms(self, factor: Factor) -> list[EnergyTable]:
        """Returns its energy for all states of the discrete variables that it names. Their values are not used."""
        if self.model.fields.has_class_set and LABEL in self.model.structure.read_by([factor]):
            return [EnergyTable((), ops.dot(self.presence_energies(factor), presence_states(self[LABEL])))]
        chains = [self.model.sites[name] for name in factor.variables if name in self.model.sites]
        names = [name for name in factor.variables if name not in self.model.sites]
        if not chains:
            tables = [EnergyTable((), self._of_values(factor))]
        elif names:
            tables = self._of_classes(factor, names[0], chains[0])
        else:
            energies = factor.of_states(self.scope(factor), tuple(chain[0].states for chain in chains))
            tables = [EnergyTable(sites, energies) for sites in _paired(factor, chains)]
        return tables if factor.weight == 1 else [EnergyTable(s, ops.affine(e, factor.weight)) for s, e in tables]

    def presence_energies(self, factor: Factor) -> Tensor:
        """Returns [2, 1, class]: the factor's energy if each class of the label's set is absent, and if present."""
        fields, others = self.model.fields, [name for name in factor.variables if name != LABEL]
        is_plain = len(factor.variables) == 2 and len(others) == 1
        if not is_plain or self.model.structure.reads(others) - {INPUT, *fields.given}:
            raise factor.error("with several labels, compare `label` itself with a node that follows from the input.")
        if self[others[0]].size != (count := len(fields.classes)):
            raise self._misfit(factor, others[0], count, f"{count} classes")
        energies = factor.of_presence(self.scope(factor), self[others[0]])
        return energies if factor.weight == 1 else ops.affine(energies, factor.weight)

    def _of_values(self, factor: Factor) -> Tensor:
        first, *others = values = [self[name] for name in factor.variables]
        if others and others[0].size != first.size:
            if LABEL in factor.variables:
                name = factor.variables[1 - factor.variables.index(LABEL)]
                raise self._misfit(factor, name, self[LABEL].size, f"{self[LABEL].size} target values")
            shapes = " and ".join(f"'{n}' is {show(x.shape)}" for n, x in zip(factor.variables, values, strict=True))
            raise factor.error(f"{shapes}, so they cannot be compared. Give both as many values.")
        try:
            return factor.of_outputs(self.scope(factor), *values)
        except InputError as error:
            raise InputError(f"{error} {CLASSIFICATION_ADVICE}") if LABEL in factor.variables else error from None

    def _of_classes(self, factor: Factor, name: str, chain: list[Site]) -> list[EnergyTable]:
        x, states, length = self[name], chain[0].states, len(chain)
        each = factor.outputs(states) or max(1, x.size // length)
        if x.size != each * length or (length > 1 and x.shape[0] not in (each, x.size)):
            what = f"{states} classes" + (f" at each of {length} places, as {each}×1×{length}" if length > 1 else "")
            raise self._misfit(factor, name, each * length, what)
        energies = factor.of_classes(self.scope(factor), reshape(x, (each, 1, length)), states)
        return [EnergyTable((site,), at_site(energies, site)) for site in chain]

    def _misfit(self, factor: Factor, name: str, needed: int, what: str) -> InputError:
        x, structure = self[name], self.model.structure
        output_layer = structure.output_layer(name) if name in structure.nodes else None
        return (factor if output_layer is None else structure.layers(name)[output_layer]).error(
            f"'{name}' gives {show(x.shape) if x.size > x.shape[0] else x.size} outputs, but {factor.name} needs "
            f"{needed} for {what}. End with a plain `full`, which takes its size from the data."
        )


def at_site(x: Tensor, site: Site) -> Tensor:
    """Returns one place's part of a [state, 1, place] tensor."""
    return ops.take(x, np.arange(site.place, x.size, x.size // site.states))


def presence_states(label: Tensor) -> Tensor:
    """Returns a set of classes as [2, 1, class], with 1 at each class's state: absent or present."""
    return reshape(ops.concatenate([ops.affine(label, -1, 1), label]), (2, 1, label.size))


def _paired(factor: Factor, chains: list[list[Site]]) -> list[tuple[Site, ...]]:
    """Pairs neighbours in one chain, the same places in two, or a single variable with every place."""
    if len(chains) == 2 and chains[0] is chains[1]:
        if len(chains[0]) == 1:
            raise factor.error(f"'{chains[0][0].variable}' is no chain, so it has no neighbours.")
        return list(zip(chains[0], chains[0][1:], strict=False))
    length = max(map(len, chains))
    if any(len(chain) not in (1, length) for chain in chains):
        raise factor.error("chains of different lengths cannot be paired.")
    return list(zip(*(chain * (length // len(chain)) for chain in chains), strict=True))
