"""Losses: each turns the energies of all answers into one number to lower."""

from abc import abstractmethod
from typing import Annotated

from pydantic import Field

from eblcli.config.options import Kind, NonNegative, Positive, one_of
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, detach

OUT_OF_REACH = 1e30


class Loss(Kind):
    beta: Positive = Field(1, description="the inverse temperature β, which also sets the reported probabilities")

    @abstractmethod
    def build(self, right: Tensor, energies: Tensor, is_right: Tensor) -> Tensor:
        """`right` is E(Y), and `is_right` is 1 at Y and 0 at the other classes."""


class EnergyLoss(Loss):
    """E(Y). Safe only where lowering one answer's energy raises the others', as with `euclidean`."""

    name = "energy"

    def build(self, right: Tensor, energies: Tensor, is_right: Tensor) -> Tensor:
        return right


class Perceptron(Loss):
    """E(Y) − min E(y)"""

    name = "perceptron"

    def build(self, right: Tensor, energies: Tensor, is_right: Tensor) -> Tensor:
        return ops.subtract(right, ops.least(energies))


class NegativeLogLikelihood(Loss):
    """E(Y) + (1/β) log Σ exp(−βE(y))"""

    name = "nll"
    shorthand = "beta"

    def build(self, right: Tensor, energies: Tensor, is_right: Tensor) -> Tensor:
        floor = detach(ops.least(energies))  # cancels out, and keeps exp from overflowing
        weights = ops.exp(ops.affine(ops.subtract(energies, ops.repeat(floor, energies.shape)), -self.beta))
        return ops.add(ops.subtract(right, floor), ops.log(ops.sum_over(weights, 0)), 1 / self.beta)


class Hinge(Loss):
    """max(0, margin + E(Y) − E(best wrong y))"""

    name = "hinge"
    shorthand = "margin"

    margin: NonNegative = 1

    def build(self, right: Tensor, energies: Tensor, is_right: Tensor) -> Tensor:
        best_wrong = ops.least(ops.add(energies, is_right, OUT_OF_REACH))
        return ops.relu(ops.affine(ops.subtract(right, best_wrong), 1, self.margin))


_LOSSES: list[type[Loss]] = [EnergyLoss, Perceptron, NegativeLogLikelihood, Hinge]
LOSSES = {kind.name: kind for kind in _LOSSES}
AnyLoss = Annotated[
    Loss, one_of("loss", LOSSES, {"cross_entropy": "Use nll.", "mse": "Use loss: energy with energy: euclidean."})
]
