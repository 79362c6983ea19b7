"""The energy of many points for each of some rows. What does not depend on the point is computed once for a row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from eblcli.data.dataset import Arrays
from eblcli.data.fields import INPUT, LABEL
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.graph import Tensor
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import FLOATS, Model

from ..energy_function import minimum_energy
from .proposal import Proposal
from .space import Space
from .variable import Variable

POINTS, OWNERS = "points", "owners"


def with_value(builder: GraphBuilder[Model], name: str, samples: Tensor) -> GraphBuilder[Model]:
    """Returns the graph in which the input or a real label has this value, as the data holds it."""
    model = builder.model
    return builder.given({name: model.normalized(samples) if name == INPUT else model.standardized(samples, "output")})


class Landscape:
    def __init__(self, model: Model, threads: int) -> None:
        self.model, self.variable, self._threads = model, Variable(model), threads
        structure, name, builder = model.structure, self.variable.name, model.build(model.input())
        given = builder.values.keys() - {name}
        read = [
            source
            for node in structure.nodes
            if structure.reads([node]) - given
            for source in structure.nodes[node].sources
        ]
        read += [
            *(x for factor in structure.factors for x in factor.variables),
            *filter(None, (x.start for x in structure.latent.values())),
        ]
        self._contexts = [x for x in dict.fromkeys(read) if structure.reads([x]) <= given]
        builder = builder.given(
            {x: ops.samples(f"context {x}", builder[x].shape, FLOATS, OWNERS) for x in self._contexts}
        )
        builder = with_value(builder, name, ops.samples(POINTS, model.shapes[name], FLOATS))
        self._executor = Executor(model.layout, {"energy": minimum_energy(builder, structure.factors)}, threads)
        self._context_executors: dict[np.dtype, Executor] = {}

    def slices(
        self, arrays: Arrays, rows: np.ndarray, points: np.ndarray, each: int
    ) -> Iterator[tuple[np.ndarray, "Slice"]]:
        """Yields some places in `rows`, and their energy over the blanks of their points, for `each` points at once."""
        for places, proposal in self.variable.proposals(arrays, rows, points, each):
            contexts = self._contexts_of(arrays, rows[places]) if self.variable.name == LABEL else {}
            yield places, Slice(self, contexts, np.arange(len(places)), points[places], proposal)

    def at(self, arrays: Arrays, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Returns the energy in nats of one whole point for each row."""
        energies = np.zeros(len(rows))
        for places, part in self.slices(arrays, rows, self.variable.blank(len(rows)), 1):
            energies[places] = part.energies(points[places, None])[:, 0]
        return energies

    def _contexts_of(self, arrays: Arrays, rows: np.ndarray) -> Arrays:
        model, dtype = self.model, arrays[INPUT].dtype
        if not self._contexts:
            return {}
        if dtype not in self._context_executors:
            builder = model.build(model.input(dtype))
            outputs = {f"context {name}": builder[name] for name in self._contexts}
            self._context_executors[dtype] = Executor(model.layout, outputs, self._threads)
        fields = {name: arrays[name][rows] for name in (INPUT, *model.fields.given) if name in arrays}
        found = self._context_executors[dtype].run(
            {"weights": model.weights, **model.fed(fields)}, np.arange(len(rows))
        )
        return {name: np.ascontiguousarray(values) for name, values in found.items()}

    def of_net(self, contexts: Arrays, owners: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Returns the factors' energy of [row, point, dimension], given each row's place in the contexts."""
        samples = self.variable.samples(points).reshape(-1, self.variable.size)
        arrays, others = (
            {"weights": self.model.weights, POINTS: samples, **contexts},
            {OWNERS: owners.repeat(points.shape[1])},
        )
        found = self._executor.run(arrays, np.arange(len(samples)), other_rows=others)["energy"]
        return found.reshape(points.shape[:2]).astype(np.float64)


@dataclass(frozen=True)
class Slice:
    """The energy over the same free dimensions, for each of some rows."""

    landscape: Landscape
    contexts: Arrays
    owners: np.ndarray
    known: np.ndarray  # [row, dimension], blank where it is free
    proposal: Proposal

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, rows: np.ndarray) -> "Slice":
        return replace(self, owners=self.owners[rows], known=self.known[rows], proposal=self.proposal[rows])

    @property
    def space(self) -> Space:
        return self.proposal.space

    def whole(self, free: np.ndarray) -> np.ndarray:
        """Returns [row, point, dimension], for the values of the free dimensions."""
        points = self.known[:, None].repeat(free.shape[1], 1)
        points[..., np.isnan(self.known[0])] = free
        return points

    def energies(self, free: np.ndarray) -> np.ndarray:
        """Returns β·E as [row, point], which is in nats."""
        landscape, variable = self.landscape, self.landscape.variable
        inside, wall = variable.space.clipped(self.whole(free))
        of_net = landscape.model.beta * landscape.of_net(self.contexts, self.owners, inside)
        return np.asarray(of_net + wall + variable.base_energies(self.proposal, self.space.clipped(free)[0]))
