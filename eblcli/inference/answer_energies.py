"""The energies that losses compare."""

from dataclasses import dataclass
from functools import cached_property

from eblcli.engine.graph import Tensor
from eblcli.model.builder import EnergyTable, Site

from .elimination import clamped, eliminated, forbidding, total


@dataclass(frozen=True)
class AnswerEnergies:
    """Gives a loss the energy of the right answer, and minima over the other answers."""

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
        """Returns the least energy of any answer, or with `beta` the soft minimum −(1/β) log Σ exp(−βE)."""
        return total(eliminated(self.tables, self.truth, beta))

    def best_wrong(self) -> Tensor:
        tables = [*self.tables, *forbidding(list(self.truth), list(self.truth.values()))]
        return total(eliminated(tables, dict.fromkeys(site for table in tables for site in table.sites)))
