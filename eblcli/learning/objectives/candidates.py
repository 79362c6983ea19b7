"""Contrasts a sample with other values of one variable, which a task draws, where the graph cannot try them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eblcli.data.fields import INPUT, LABEL
from eblcli.engine import ops
from eblcli.engine.graph import Tensor
from eblcli.inference.answer_energies import AnswerEnergies
from eblcli.inference.energy_function import minimum_energy
from eblcli.inference.real.landscape import with_value
from eblcli.inference.real.variable import real_variable
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import FLOATS, Model
from eblcli.modules.base import Factor
from eblcli.modules.value import ranking_factor, value_factor

from .losses import Loss
from .observed import Observed

# The arrays of a sample. The first of its candidates is the right one.
VALUES = "candidates"  # [candidate, value], as the data holds them
BASES = "candidates.bases"  # energies that are added to the net's
LOG_SHARES = "candidates.log_shares"  # how many candidates are to be expected in a unit of volume there
ARE_RIGHT = "candidates.are_right"  # 1 for those so near the right one that no margin applies
WEIGHT = "candidates.weight"  # of the sample's loss
ARRAYS = VALUES, BASES, LOG_SHARES, ARE_RIGHT, WEIGHT
FORBIDDEN = 1e9


@dataclass(frozen=True)
class Candidates:
    variable: str
    count: int  # with the right one
    shape: tuple[int, ...]  # of each

    @classmethod
    def of(cls, model: Model) -> "Candidates | None":
        if ranking := ranking_factor(model.structure.factors):
            return cls(INPUT, 1 + ranking.candidates, model.shapes[INPUT])
        variable, value = real_variable(model), value_factor(model.structure.factors)
        return cls(variable, 1 + value.candidates, model.shapes[variable]) if variable and value else None

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        each = dict.fromkeys([BASES, LOG_SHARES, ARE_RIGHT], (self.count, 1, 1))
        return {VALUES: (self.count, math.prod(self.shape), 1), **each, WEIGHT: (1, 1, 1)}

    def plain_arrays(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the arrays for [sample, candidate, value], in which only the first is right and all weigh alike."""
        arrays = {name: np.zeros((len(values), shape[0]), np.float32) for name, shape in self.shapes.items()}
        arrays[ARE_RIGHT][:, 0] = arrays[WEIGHT][:] = 1
        return arrays | {VALUES: np.ascontiguousarray(values, np.float32)}

    def contrasted(
        self, builder: GraphBuilder[Model], observed: Observed, factors: Sequence[Factor], loss: Loss
    ) -> tuple[Tensor, Tensor]:
        """Returns the loss on these factors' energies, and the right candidate's energy."""
        given = {name: ops.samples(name, shape, FLOATS) for name, shape in self.shapes.items()}
        if self.variable != LABEL and builder.model.answer:
            builder = builder.given({LABEL: observed.label})
        values = [ops.part(given[VALUES], number * math.prod(self.shape), self.shape) for number in range(self.count)]
        of_net = ops.concatenate([minimum_energy(with_value(builder, self.variable, x), factors) for x in values])
        energies = CandidateEnergies(ops.add(of_net, given[BASES]), given[LOG_SHARES], given[ARE_RIGHT])
        return ops.multiply(loss.build(energies), given[WEIGHT]), energies.right


@dataclass(frozen=True)
class CandidateEnergies(AnswerEnergies):
    """The soft minimum is an importance sum that includes the right candidate.

    That makes `nll` the loss of telling the right one from the draws. Its optimum is the true density for any number
    of draws (Ma and Collins's ranking form of noise-contrastive estimation), and it cannot fall without bound.
    """

    energies: Tensor
    log_shares: Tensor
    are_right: Tensor

    @property
    def right(self) -> Tensor:
        return ops.part(self.energies, 0, (1, 1, 1))

    def minimum(self, beta: float | None = None) -> Tensor:
        return ops.min_over(ops.add(self.energies, self.log_shares, 1 / beta) if beta else self.energies, beta)

    def best_wrong(self) -> Tensor:
        return ops.min_over(ops.add(self.energies, self.are_right, FORBIDDEN))
