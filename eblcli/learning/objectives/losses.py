"""Losses: each turns the energies of all answers into one number to lower."""

from abc import abstractmethod

from pydantic import Field

from eblcli.config.options import Kind, NonNegative, Positive
from eblcli.engine import ops
from eblcli.engine.graph import Tensor
from eblcli.inference.contrast import Contrast


class Loss(Kind):
    beta: Positive = Field(1, description="the inverse temperature β, which also sets the reported probabilities")

    @abstractmethod
    def build(self, energies: Contrast) -> Tensor: ...


class EnergyLoss(Loss):
    """E(Y). Safe only where lowering one answer's energy raises the others', as with `euclidean`."""

    name = "energy"

    def build(self, energies: Contrast) -> Tensor:
        return energies.right


class Perceptron(Loss):
    """E(Y) − min E(y)"""

    name = "perceptron"

    def build(self, energies: Contrast) -> Tensor:
        return ops.subtract(energies.right, energies.minimum())


class NegativeLogLikelihood(Loss):
    """E(Y) + (1/β) log Σ exp(−βE(y))"""

    name = "nll"
    shorthand = "beta"

    def build(self, energies: Contrast) -> Tensor:
        return ops.subtract(energies.right, energies.minimum(self.beta))


class Hinge(Loss):
    """max(0, margin + E(Y) − E(best wrong y))"""

    name = "hinge"
    shorthand = "margin"

    margin: NonNegative = 1

    def build(self, energies: Contrast) -> Tensor:
        return ops.relu(ops.affine(ops.subtract(energies.right, energies.best_wrong()), 1, self.margin))


class SquareSquare(Loss):
    """E(Y)² + max(0, margin − E(best wrong y))², for energies that are never negative."""

    name = "square_square"
    shorthand = "margin"

    margin: Positive = 1

    def build(self, energies: Contrast) -> Tensor:
        shortfall = ops.relu(ops.affine(energies.best_wrong(), -1, self.margin))
        return ops.add(ops.multiply(energies.right, energies.right), ops.multiply(shortfall, shortfall))


class SquareExponential(Loss):
    """E(Y)² + γ·exp(−E(best wrong y)), for energies that are never negative."""

    name = "square_exponential"
    shorthand = "gamma"

    gamma: Positive = 1

    def build(self, energies: Contrast) -> Tensor:
        push = ops.exp(ops.affine(energies.best_wrong(), -1))
        return ops.add(ops.multiply(energies.right, energies.right), push, self.gamma)


_LOSSES: list[type[Loss]] = [EnergyLoss, Perceptron, NegativeLogLikelihood, Hinge, SquareSquare, SquareExponential]
LOSSES = {kind.name: kind for kind in _LOSSES}
