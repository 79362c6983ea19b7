"""The energies that losses compare."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape
from eblcli.model.builder import EnergyTable, GraphBuilder, Site, presence_states
from eblcli.modules.base import Factor

from .elimination import clamped, eliminated, forbidding, total


class AnswerEnergies(ABC):
    """Gives a loss the energy of the right answer, and minima over the other answers."""

    @property
    @abstractmethod
    def right(self) -> Tensor: ...

    @abstractmethod
    def minimum(self, beta: float | None = None) -> Tensor:
        """Returns the least energy of any answer, or with `beta` the soft minimum −(1/β) log Σ exp(−βE)."""

    @abstractmethod
    def best_wrong(self) -> Tensor: ...


@dataclass(frozen=True)
class TableEnergies(AnswerEnergies):
    """The energies of an answer that is made of discrete sites, such as a class or a string."""

    tables: list[EnergyTable]  # over the answer alone
    truth: dict[Site, Tensor]  # 1 at the right state of each of the answer's sites

    @cached_property
    def right(self) -> Tensor:
        tables = []
        for table in self.tables:
            for site in table.sites:
                table = clamped(table, site, self.truth[site])
            tables.append(table)
        return total(tables)

    def minimum(self, beta: float | None = None) -> Tensor:
        return total(eliminated(self.tables, self.truth, beta))

    def best_wrong(self) -> Tensor:
        tables = [*self.tables, *forbidding(list(self.truth), list(self.truth.values()))]
        return total(eliminated(tables, dict.fromkeys(site for table in tables for site in table.sites)))


@dataclass(frozen=True)
class PresenceEnergies(AnswerEnergies):
    """Each class of a set is an answer of its own, absent or present. So every energy has a value for each class."""

    energies: Tensor  # [2, 1, class]
    truth: Tensor  # 1 for each class that is present

    @cached_property
    def right(self) -> Tensor:
        return self._of(self.truth)

    def minimum(self, beta: float | None = None) -> Tensor:
        return reshape(ops.min_over(self.energies, beta), self.truth.shape)

    def best_wrong(self) -> Tensor:
        return self._of(ops.affine(self.truth, -1, 1))

    def _of(self, label: Tensor) -> Tensor:
        return reshape(ops.sum_over(ops.multiply(self.energies, presence_states(label)), 0), label.shape)


def presence_energies(builder: GraphBuilder, factors: Sequence[Factor]) -> Tensor:
    """Returns the sum of these factors' energies for a set of classes, as [2, 1, class]."""
    return functools.reduce(ops.add, map(builder.presence_energies, factors))


def cost_of_presence(energies: Tensor) -> Tensor:
    """Returns how much higher each class's energy is if it is present than if it is absent."""
    shape = (energies.size // 2, 1, 1)
    return ops.subtract(ops.part(energies, shape[0], shape), ops.part(energies, 0, shape))
