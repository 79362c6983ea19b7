"""The energy of one sample, over the variables that have no value yet."""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np

from eblcli.data.fields import LABEL
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, detach, reshape
from eblcli.model.builder import EnergyTable, GraphBuilder, Site, at_site
from eblcli.model.model import CLASS_OFFSETS
from eblcli.model.net import PARTNER, Latent
from eblcli.model.structure import without
from eblcli.modules.base import Factor
from eblcli.modules.factors import L1

from .coordinates import curvature_of
from .descent import descend, descend_coordinates, langevin
from .elimination import clamped, eliminated, joined, total

MAX_COPIES = 1024  # of the nodes that discrete variables feed


class EnergyFunction:
    """Discrete variables become the sites of tables. Continuous ones are inferred, for each state that they depend on.

    The partner counts as a discrete variable, whose states are `partners`.
    """

    def __init__(self, builder: GraphBuilder, factors: Sequence[Factor], partners: Sequence[Tensor] = ()) -> None:
        self._builder, self._factors, self._partners = builder, factors, partners
        self._model, self._structure = model, structure = builder.model, builder.model.structure
        free = sorted(structure.read_by(factors) - builder.values.keys())
        chains = model.sites | {PARTNER: [Site(PARTNER, 0, len(partners))]}
        self.sites = {name: chains[name] for name in free if name in chains}
        self._continuous = {
            name: structure.latent.get(name) or Latent(shape=model.shapes[name], infer="fista")
            for name in free
            if name not in chains
        }
        self._inner = [factor for factor in factors if structure.read_by([factor]) & self._continuous.keys()]
        self._descents: dict[tuple[Tensor, ...], Tensor] = {}  # by the values of the discrete variables that they read

    @cached_property
    def tables(self) -> list[EnergyTable]:
        tables = []
        for factor in without(self._factors, self._inner):
            feeding = self._structure.reads(name for name in factor.variables if name not in self._model.sites)
            tables += self._for_each_state(feeding, factor, _terms)
        if self._inner:
            feeding = self._structure.read_by(self._inner)
            tables += self._for_each_state(
                feeding, self._inner[0], lambda builder, _: [EnergyTable((), self._minimum_energy(builder))]
            )
        offsets = self._model.store.fixed.get(CLASS_OFFSETS)
        if offsets is not None and LABEL in self.sites and not self._builder.training:
            (site,) = self.sites[LABEL]
            tables.append(EnergyTable((site,), ops.fixed(offsets.reshape(site.states))))
        return tables

    def without_latent(self, tables: list[EnergyTable]) -> list[EnergyTable]:
        """Eliminates the discrete latent variables: first the marginalised ones, and then the minimised ones."""
        latent = {name: self._structure.latent[name] for name in self.sites if name in self._structure.latent}
        for name in (name for name, variable in latent.items() if variable.infer == "exhaustive"):
            touching = [table for table in tables if set(table.sites) & set(self.sites[name])]
            tables = [joined(touching, self.sites[name]), *(table for table in tables if table not in touching)]
        for beta in (self._model.beta, None):
            names = [name for name, variable in latent.items() if variable.marginalize == bool(beta)]
            tables = eliminated(tables, [site for name in names for site in self.sites[name]], beta)
        return tables

    def minimized(self, builder: GraphBuilder) -> GraphBuilder:
        """Returns the builder with the continuous variables at their minimum. It must have all the others."""
        if not self._continuous:
            return builder
        states = tuple(builder[name] for name in self.sites if name in self._structure.read_by(self._inner))
        if states not in self._descents:
            self._descents[states] = self._descent(builder)
        return self._with(builder, list(self._continuous), self._descents[states])

    def _descent(self, builder: GraphBuilder) -> Tensor:
        variables, names = self._continuous.values(), list(self._continuous)
        is_prior = [isinstance(f, L1) and f.variables in ([name] for name in names) for f in self._inner]
        priors = [factor for factor, is_l1 in zip(self._inner, is_prior, strict=True) if is_l1 and factor.weight > 0]
        sizes = [math.prod(self._model.shapes[name]) for name in names]
        l1 = np.repeat([sum(f.weight for f in priors if f.variables == [name]) for name in names], sizes)
        starts = [
            builder[v.start] if v.start else ops.fixed(np.zeros(n)) for v, n in zip(variables, sizes, strict=True)
        ]
        start, others = ops.concatenate(starts), without(self._inner, priors)
        steps, tolerance = max(v.steps for v in variables), min(v.tolerance for v in variables)

        def smooth(z: Tensor) -> Tensor:
            return _energy(self._with(builder, names, z), others)

        if by_coordinates := [variable for variable in variables if variable.infer == "coordinates"]:
            if len(names) == 1 and (curvature := curvature_of(self._with(builder, names, start), others, names[0])):
                return descend_coordinates(smooth, start, l1, curvature, steps, tolerance)
            raise by_coordinates[0].error(
                "`coordinates` needs a single continuous variable, and a `euclidean` factor on one `full` layer of it. "
                "Its other factors may be `l1` and `euclidean` on it, with no classes. Use `fista` for anything else.",
                "infer",
            )
        momentum = any(variable.infer == "fista" or (priors and not variable.infer) for variable in variables)
        return descend(smooth, start, l1, momentum, steps, tolerance)

    def _minimum_energy(self, builder: GraphBuilder) -> Tensor:
        """Returns the minimum. In training, a marginalised variable takes its gradient at a draw from its density."""
        best = self.minimized(builder)
        minimum, names = _energy(best, self._inner), [name for name, v in self._continuous.items() if v.marginalize]
        if not names or not builder.training:
            return minimum
        start = ops.concatenate([best[name] for name in names])
        steps = max(self._continuous[name].langevin_steps for name in names)
        drawn = langevin(lambda z: _energy(self._with(best, names, z), self._inner), start, self._model.beta, steps)
        there = _energy(self._with(best, names, drawn), self._inner)
        return ops.add(detach(minimum), ops.subtract(there, detach(there)))

    def _with(self, builder: GraphBuilder, names: list[str], values: Tensor) -> GraphBuilder:
        shapes = [self._model.shapes[name] for name in names]
        starts = itertools.accumulate(map(math.prod, shapes), initial=0)
        return builder.given(
            {n: ops.part(values, at, shape) for n, at, shape in zip(names, starts, shapes, strict=False)}
        )

    def _for_each_state(
        self, variables: Collection[str], factor: Factor, build: Callable[[GraphBuilder, Factor], list[EnergyTable]]
    ) -> list[EnergyTable]:
        """Builds the tables once for each joint state of those variables that are free, and stacks them."""
        names = [name for name in self.sites if name in variables]
        sites = tuple(site for name in names for site in self.sites[name])
        if not sites:
            return build(self._builder, factor)
        if math.prod(site.states for site in sites) > MAX_COPIES:
            raise factor.error(
                f"this must be computed for every state of {' and '.join(names)}, and there are over {MAX_COPIES:,}. "
                "Name discrete variables in factors directly, as `rbf` and `table` do, with no node in between."
            )
        copies = []
        for states in itertools.product(*(range(site.states) for site in sites)):
            state_of = dict(zip(sites, states, strict=True))
            values = {name: self._value(name, [state_of[site] for site in self.sites[name]]) for name in names}
            copies.append(build(self._builder.given(values), factor))
        stacks = zip(*copies, strict=True)
        return [EnergyTable(sites + stack[0].sites, ops.concatenate([t.energies for t in stack])) for stack in stacks]

    def _value(self, name: str, states: list[int]) -> Tensor:
        if name == PARTNER:
            return self._partners[states[0]]
        return ops.fixed(np.arange(self.sites[name][0].states)[:, None, None] == states)


def minimum_energy(builder: GraphBuilder, factors: Sequence[Factor]) -> Tensor:
    """Returns these factors' energy, with the latent variables eliminated."""
    function = EnergyFunction(builder, factors)
    return total(function.without_latent(function.tables))


def _terms(builder: GraphBuilder, factor: Factor) -> list[EnergyTable]:
    """Returns the factor's tables over those of its discrete variables that have no value."""
    tables = []
    for table in builder.terms(factor):
        for site in (site for site in table.sites if site.variable in builder.values):
            table = clamped(table, site, at_site(builder[site.variable], site))
        tables.append(table)
    return tables


def _energy(builder: GraphBuilder, factors: Sequence[Factor]) -> Tensor:
    return total([table for factor in factors for table in _terms(builder, factor)])


def stacked(values: Sequence[Tensor]) -> Tensor:
    """Stacks the values of each place of a chain as [state, 1, place]."""
    order = np.arange(len(values) * values[0].size).reshape(len(values), 1, -1).T
    return reshape(ops.take(ops.concatenate(values), order), order.shape)
