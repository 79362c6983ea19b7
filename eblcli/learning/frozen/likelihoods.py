"""The convex losses of a linear head, in NumPy. Outputs and targets are [sample, output]."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from .lbfgs import Slope, minimize

# The calibration's parameters are the log of the outputs' scale, the weight of the prior, and a shift. Few samples
# leave them near these values, from which they are expected to differ by the deviations.
USUAL, DEVIATIONS = np.array([0.0, 1.0, 0.0]), np.array([2.0, 0.5, 1.0])


class Calibration(NamedTuple):
    """The best outputs are scale · output + shift. `cost` is then the held-out negative log-likelihood."""

    scale: float
    shift: np.ndarray
    cost: float


class Likelihood(ABC):
    bias_l2: ClassVar[float] = 0

    @abstractmethod
    def loss(self, outputs: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> Slope:
        """Returns the sum of the losses times their `shares`, its gradient, and each output's summed curvature."""

    def fitted_loss(self, outputs: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> Slope:
        """Returns what the head minimises before it is calibrated."""
        return self.loss(outputs, targets, shares)

    @abstractmethod
    def balanced(self, targets: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        """Returns the shares of the samples that are used, such that a rare answer weighs as much as a common one."""

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Returns a number for each sample. Those with the same one are to be spread evenly over the folds."""

    @abstractmethod
    def is_learnable(self, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Says of each sample, or each of its outputs, whether other folds have an example of its answer."""

    @abstractmethod
    def calibration(self, outputs: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> Calibration:
        """Fits held-out outputs to their targets. Only those for which `counts` is true take part."""


class Gaussian(Likelihood):
    """The outputs are the means of real targets."""

    def loss(self, outputs: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> Slope:
        misses = outputs - targets
        return Slope(_total(shares * misses * misses) / 2, shares * misses, np.ones(outputs.shape[1]))

    def balanced(self, targets: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        return (is_used / is_used.sum()).astype(np.float32)[:, None]

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets.argmax(1)  # the class, if the targets stand for one

    def is_learnable(self, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return np.full((len(targets), 1), folds.any())

    def calibration(self, outputs: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> Calibration:
        variances = np.square(outputs - targets, dtype=np.float64).mean(0) + np.finfo(np.float32).tiny
        return Calibration(1, np.zeros(targets.shape[1]), len(targets) * np.log(variances).sum() / 2)


class _OfProbabilities(Likelihood):
    """The outputs are logits. The head is fitted as if all answers were equally common, and calibration adds the prior.

    Strong regularisation would otherwise leave little but the prior, and a rare class would never be the answer.
    """

    bias_l2 = 1e-4  # keeps the bias finite for a class that a fold lacks

    @abstractmethod
    def prior(self, targets: np.ndarray) -> np.ndarray:
        """Returns the logits of the best answer that ignores the input."""

    @abstractmethod
    def chance(self, outputs: int) -> float:
        """Returns each output's probability when nothing is known."""

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A sample goes with its rarest class."""
        rarest_first = np.argsort(targets.sum(0), kind="stable")
        is_present = targets[:, rarest_first] > 0.5
        return np.where(is_present.any(1), is_present.argmax(1), -1)

    def calibration(self, outputs: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> Calibration:
        """As in Platt's method, the targets are softened, since n right answers do not show certainty."""
        prior, doubt = self.prior(targets), 2 / (len(targets) + 2)
        softened = (targets * (1 - doubt) + doubt * self.chance(targets.shape[1])).astype(np.float32)
        shares = counts.astype(np.float32)

        def cost(point: np.ndarray) -> Slope:
            scaled = outputs * np.float32(np.exp(min(point[0], 20)))
            loss = self.loss(scaled + (point[1] * prior + point[2]).astype(np.float32), softened, shares)
            sums, away = loss.gradient.sum(0, dtype=np.float64), (point - USUAL) / DEVIATIONS
            gradient = np.array([_total(loss.gradient * scaled), sums @ prior, sums.sum()]) + away / DEVIATIONS
            return Slope(loss.value + away @ away / 2, gradient, np.full(3, len(targets) + 1.0))

        best = minimize(cost, USUAL)
        return Calibration(float(np.exp(best[0])), best[1] * prior + best[2], cost(best).value)


class Softmax(_OfProbabilities):
    """Each sample has one class."""

    def loss(self, outputs: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> Slope:
        logits = outputs - outputs.max(1, keepdims=True)
        chances = np.exp(np.maximum(logits, -40))  # smaller ones would become denormal, and slow
        sums = chances.sum(1, keepdims=True)
        chances /= sums
        losses = np.log(sums) - np.einsum("ij,ij->i", logits, targets)[:, None]
        curvature = np.einsum("ij,ij->j", shares * chances, 1 - chances)
        return Slope(_total(shares * losses), shares * (chances - targets), curvature)

    def balanced(self, targets: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        shares = is_used / np.maximum(targets @ targets[is_used].sum(0), 1)
        return (shares / shares.sum()).astype(np.float32)[:, None]

    def is_learnable(self, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return _is_in_several_folds(targets > 0.5, folds)[targets.argmax(1), None]

    def prior(self, targets: np.ndarray) -> np.ndarray:
        logits = np.log(np.maximum(targets.sum(0, dtype=np.float64), 0.5))
        return logits - logits.mean()

    def chance(self, outputs: int) -> float:
        return 1 / outputs


class LeastSquares(Softmax):
    """Each sample has one class, and the logits are fitted by least squares.

    With many more features than samples, the cross-entropy heeds only the hardest samples, and this makes fewer errors.
    """

    MARGIN = 8  # the logit of the right class, near which calibration begins

    def fitted_loss(self, outputs: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> Slope:
        return Gaussian().loss(outputs, self.MARGIN * (targets - 1 / targets.shape[1]), shares)


class Sigmoid(_OfProbabilities):
    """Each output says whether one class is present."""

    def loss(self, outputs: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> Slope:
        odds = np.exp(-np.minimum(np.abs(outputs), 40))  # of the less likely answer
        chances = np.where(outputs > 0, 1, odds) / (1 + odds)
        losses = np.log1p(odds) + np.maximum(outputs, 0) - outputs * targets
        curvature = np.einsum("ij,ij->j", shares * chances, 1 - chances)
        return Slope(_total(shares * losses), shares * (chances - targets), curvature)

    def balanced(self, targets: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        if not np.isin(targets, (0, 1)).all():  # shares that depend on such targets would move the best output
            return Gaussian().balanced(targets, is_used)
        present = targets[is_used].sum(0)
        counts = np.where(targets > 0, present, is_used.sum() - present)
        return (is_used[:, None] / (2 * np.maximum(counts, 1))).astype(np.float32)

    def is_learnable(self, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
        both = _is_in_several_folds(targets > 0, folds) & _is_in_several_folds(targets < 1, folds)
        return np.broadcast_to(both, targets.shape)

    def prior(self, targets: np.ndarray) -> np.ndarray:
        if not np.isin(targets, (0, 1)).all():
            return np.zeros(targets.shape[1])
        present = targets.sum(0, dtype=np.float64)
        return np.log((present + 0.5) / (len(targets) - present + 0.5))

    def chance(self, outputs: int) -> float:
        return 0.5


def _is_in_several_folds(is_present: np.ndarray, folds: np.ndarray) -> np.ndarray:
    return np.sum([is_present[folds == fold].any(0) for fold in np.unique(folds)], 0) > 1


def _total(values: np.ndarray) -> float:
    return float(values.sum(dtype=np.float64))
