"""Losses: each turns the energies of all answers into one number to lower."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, TypeVar

import numpy as np
from pydantic import Field

from eblcli.config.options import Kind, NonNegative, Positive
from eblcli.engine import ops
from eblcli.engine.graph import Tensor
from eblcli.inference.answer_energies import AnswerEnergies
from eblcli.model.builder import GraphBuilder
from eblcli.modules.base import Factor, Layer

from .observed import Observed


class Precomputation(Protocol):
    """Computes arrays from the current weights before each step, for a term to read with `ops.external`."""

    def arrays(self) -> dict[str, np.ndarray]: ...


@dataclass
class Term:
    """What a loss makes of a factor that it trains in a special way. The gradient of `value` is the update.

    `next_state` has the new values of arrays that are kept between batches, and stored in checkpoints. Each has a row
    for each place in the batch, which the term reads with `ops.samples(name, shape, FLOATS, PLACES)`.
    """

    value: Tensor
    next_state: dict[str, Tensor] = field(default_factory=dict)
    precomputation: Callable[[int], Precomputation] | None = None  # takes the number of threads


class Loss(Kind):
    """A subclass has a `name`, its options as fields, and a `build` method. The other methods are optional."""

    state: ClassVar[Mapping[str, str]] = {}  # {KEY: what users call the arrays KEY.NAME that its terms keep}
    curvature_refusal: ClassVar[str | None] = None  # why a second-order optimiser cannot lower it, if one cannot

    beta: Positive = Field(1, description="the inverse temperature β, which also sets the reported probabilities")

    @abstractmethod
    def build(self, energies: AnswerEnergies) -> Tensor:
        """Returns one sample's loss."""

    def has_term_for(self, factor: Factor) -> bool:
        """Says whether the factor is trained by `term`, and so adds nothing to the energies that `build` gets."""
        return False

    def term(self, factor: Factor, observed: Observed, builder: GraphBuilder) -> Term:
        """Returns such a factor's part of one sample's loss, with the factor's weight applied."""
        raise NotImplementedError

    def refusal(self, factors: Sequence[Factor]) -> str | None:
        """Says why it cannot train a net of these factors, if it cannot."""
        return None

    def configure(self, layers: Iterable[Layer]) -> None:
        """Turns on the options that it needs in the net's layers."""

    def for_gradient_check(self) -> "Loss":
        """Returns the loss to compare with finite differences: itself, unless its update is not its value's slope."""
        return self


LOSSES: dict[str, type[Loss]] = {}
LOSS_ADVICE = {"cross_entropy": "Use nll.", "mse": "Use loss: energy with energy: euclidean."}  # for refused names
LossType = TypeVar("LossType", bound=type[Loss])


def register_loss(kind: LossType) -> LossType:
    """Lets nets name a subclass of `Loss`."""
    LOSSES[kind.name] = kind
    return kind


@register_loss
class EnergyLoss(Loss):
    """E(Y). Safe only where lowering one answer's energy raises the others', as with `euclidean`."""

    name = "energy"

    def build(self, energies: AnswerEnergies) -> Tensor:
        return energies.right


@register_loss
class Perceptron(Loss):
    """E(Y) − min E(y)"""

    name = "perceptron"

    def build(self, energies: AnswerEnergies) -> Tensor:
        return ops.subtract(energies.right, energies.minimum())


@register_loss
class NegativeLogLikelihood(Loss):
    """E(Y) + (1/β) log Σ exp(−βE(y))"""

    name = "nll"
    shorthand = "beta"

    def build(self, energies: AnswerEnergies) -> Tensor:
        return ops.subtract(energies.right, energies.minimum(self.beta))


@register_loss
class Hinge(Loss):
    """max(0, margin + E(Y) − E(best wrong y))"""

    name = "hinge"
    shorthand = "margin"

    margin: NonNegative = 1

    def build(self, energies: AnswerEnergies) -> Tensor:
        return ops.relu(ops.affine(ops.subtract(energies.right, energies.best_wrong()), 1, self.margin))


@register_loss
class SquareSquare(Loss):
    """E(Y)² + max(0, margin − E(best wrong y))², for energies that are never negative."""

    name = "square_square"
    shorthand = "margin"

    margin: Positive = 1

    def build(self, energies: AnswerEnergies) -> Tensor:
        shortfall = ops.relu(ops.affine(energies.best_wrong(), -1, self.margin))
        return ops.add(ops.multiply(energies.right, energies.right), ops.multiply(shortfall, shortfall))


@register_loss
class SquareExponential(Loss):
    """E(Y)² + γ·exp(−E(best wrong y)), for energies that are never negative."""

    name = "square_exponential"
    shorthand = "gamma"

    gamma: Positive = 1

    def build(self, energies: AnswerEnergies) -> Tensor:
        push = ops.exp(ops.affine(energies.best_wrong(), -1))
        return ops.add(ops.multiply(energies.right, energies.right), push, self.gamma)
