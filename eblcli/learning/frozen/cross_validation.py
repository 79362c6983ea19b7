"""Fits a linear head to features, with the regularisation under which it does best on samples that are held out."""

import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from eblcli import progress
from eblcli.data.storage import pieces
from eblcli.progress import Advance

from .lbfgs import Slope, minimize
from .likelihoods import Calibration, Likelihood

# A strength is `l2` times the number of samples, which is 1/C in scikit-learn. They are tried from the strongest.
STRENGTHS = 10 ** np.arange(4, -2.1, -0.5)
USUAL_STRENGTH = 100  # a strength that is 10 times off must be better by half a nat, so a few samples cannot stray far
PATIENCE = 2  # strengths that are tried past the best
ENOUGH_HELD_OUT = 4000  # samples that choose the strength as well as more would
MAX_ROTATED = 4096  # samples or features, of which the principal axes are still quick to find


class LinearFit(NamedTuple):
    """A head for the features as they were given, fitted to all samples."""

    weight: np.ndarray  # [output, feature]
    bias: np.ndarray
    l2: float  # for standardised features
    loss: float  # the mean over the samples that it was fitted to
    out_of_fold: np.ndarray | None  # each sample's outputs from a head that never saw its group, if there are enough


def cross_validate(
    views: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    likelihood: Likelihood,
    folds: int = 5,
    l2: float = 0,
    threads: int = 1,
) -> LinearFit:
    """`views` are [view, sample, feature], and the first is undistorted. An `l2` of 0 is chosen.

    Samples with equal `groups` stay in one fold, with all their views. No bit depends on the number of threads.
    """
    fold_of = drawn_folds(groups, likelihood.strata(targets), folds)
    # BLAS may round differently on several threads, so the threads take whole folds.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        problem = _Problem(views, targets, likelihood)
        try:
            strengths = np.array([l2 * len(targets)]) if l2 else STRENGTHS
            with progress.meter("Cross-validating", len(strengths) + 2) as advance:
                return _fitted(problem, fold_of, strengths, pool.map, advance)
        finally:
            problem.stop.set()  # after Ctrl-C, the pool would wait for its folds


def drawn_folds(groups: np.ndarray, strata: np.ndarray, folds: int) -> np.ndarray:
    """Returns each sample's fold. The groups are dealt out in turn, stratum by stratum, in the order of their hashes.

    There are no more folds than a usual stratum has groups. A fold would otherwise leave its own classes with fewer
    samples than the others, and so at a disadvantage.
    """
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    usual_size = int(np.median(np.unique(strata[first], return_counts=True)[1]))
    folds = min(folds, usual_size) if usual_size > 1 else folds
    places = np.argsort(np.argsort(strata[first], kind="stable"))
    return places[group_of] % folds


class _Problem:
    """Holds the features standardised and turned to their principal axes, with a last one that is 1 for the bias.

    Turning changes neither the loss nor the penalty. It makes the Hessian nearly diagonal, so few steps are needed.
    """

    def __init__(self, views: np.ndarray, targets: np.ndarray, likelihood: Likelihood) -> None:
        self.targets, self.likelihood, self.stop = targets.astype(np.float32), likelihood, threading.Event()
        self._views, features = len(views), views.reshape(-1, views.shape[2])
        self._mean = features.mean(0, dtype=np.float64)
        squares = sum(np.square(features[piece] - self._mean).sum(0) for piece in pieces(features))
        deviation = np.sqrt(squares / len(features))
        is_constant = deviation <= 1e-5 * np.abs(self._mean) + 1e-20  # but for rounding errors
        self._scale = 1 / np.where(is_constant, np.inf, deviation)
        standardized = features - self._mean.astype(np.float32)
        standardized *= self._scale.astype(np.float32)
        turned, self._turn_back = _turned(standardized)
        self._features = np.concatenate([turned, np.ones((len(turned), 1), np.float32)], 1)
        self._variances = np.einsum("ij,ij->j", self._features, self._features)[:, None] / len(turned)
        self._all_targets = np.tile(self.targets, (self._views, 1))
        self.zeros = np.zeros((self._features.shape[1], targets.shape[1]), np.float32)

    def solved(self, strength: float, is_used: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Returns the [feature, output] weights that fit all views of the samples that are used."""
        shares = np.tile(self.likelihood.balanced(self.targets, is_used) / self._views, (self._views, 1))
        l2 = np.full((len(start), 1), strength / len(self.targets), np.float32)
        l2[-1] = self.likelihood.bias_l2

        def objective(weights: np.ndarray) -> Slope:
            if self.stop.is_set():
                raise KeyboardInterrupt
            loss, pull = self.likelihood.fitted_loss(self._features @ weights, self._all_targets, shares), l2 * weights
            value = loss.value + float((pull * weights).sum(dtype=np.float64)) / 2
            curvature = (self._variances * loss.curvature + l2).astype(np.float32)
            return Slope(value, self._features.T @ loss.gradient + pull, curvature)

        return minimize(objective, start)

    def outputs(self, weights: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
        return self._features[: len(self.targets)][is_wanted] @ weights

    def head(self, weights: np.ndarray, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
        """Returns the weight and the bias for the features as they were given."""
        standard = self._turn_back(weights[:-1])
        weight = (calibration.scale * standard.T * self._scale).astype(np.float32)
        return weight, (calibration.scale * weights[-1] + calibration.shift - weight @ self._mean).astype(np.float32)


def _turned(features: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Returns the samples along axes that span them and do not correlate, and a function that turns weights back."""
    if min(features.shape) > MAX_ROTATED:
        return features, np.asarray
    if len(features) >= features.shape[1]:
        axes = np.linalg.eigh(features.T @ features)[1]
        return features @ axes, lambda weights: axes @ weights
    parts = (features[:, start : start + 1024].astype(np.float64) for start in range(0, features.shape[1], 1024))
    squares, mixtures = np.linalg.eigh(sum(part @ part.T for part in parts))
    is_spanned = squares > 1e-9 * squares[-1]
    mixtures, lengths = mixtures[:, is_spanned], np.sqrt(squares[is_spanned])
    turned = (mixtures * lengths).astype(np.float32)
    return turned, lambda weights: np.einsum("sf,so->fo", features, mixtures @ (weights / lengths[:, None]))


def _fitted(
    problem: _Problem,
    fold_of: np.ndarray,
    strengths: np.ndarray,
    mapped: Callable[..., Iterable[np.ndarray]],
    advance: Advance,
) -> LinearFit:
    targets, likelihood, everyone = problem.targets, problem.likelihood, np.ones(len(fold_of), bool)
    counts, held_out = likelihood.is_learnable(targets, fold_of), [fold_of == fold for fold in np.unique(fold_of)]

    def solved(strength: float, folds: list[np.ndarray], starts: list[np.ndarray]) -> list[np.ndarray]:
        return list(mapped(partial(problem.solved, strength), [~fold for fold in folds], starts))

    def calibrated(heads: list[np.ndarray]) -> tuple[Calibration, np.ndarray]:
        outputs = np.zeros_like(targets)
        for weights, fold in zip(heads, held_out, strict=False):
            outputs[fold] = problem.outputs(weights, fold)
        rows = np.any(held_out[: len(heads)], 0)
        return likelihood.calibration(outputs[rows], targets[rows], counts[rows]), outputs

    if counts.any():
        searched = held_out[: math.ceil(ENOUGH_HELD_OUT * len(held_out) / len(targets))]
        heads, costs = [problem.zeros] * len(searched), list[float]()
        for tried in strengths:
            heads = solved(tried, searched, heads)
            costs.append(calibrated(heads)[0].cost + math.log10(tried / USUAL_STRENGTH) ** 2 / 2)
            advance(1)
            if costs[-1] == min(costs):
                strength, best = tried, heads
            elif len(costs) - 1 - np.argmin(costs) >= PATIENCE and tried < USUAL_STRENGTH:
                break
        # These start from zero, since a head of another fold has seen their held-out samples.
        best += solved(strength, held_out[len(best) :], [problem.zeros] * (len(held_out) - len(best)))
        advance(1)
        calibration, outputs = calibrated(best)
        start, out_of_fold = np.mean(best, 0), (calibration.scale * outputs + calibration.shift).astype(np.float32)
    else:
        strength, start, out_of_fold = strengths[0] if len(strengths) == 1 else USUAL_STRENGTH, problem.zeros, None
        calibration = Calibration(1, np.zeros(targets.shape[1]), 0)
    weights = problem.solved(strength, everyone, start)
    fitted = calibration.scale * problem.outputs(weights, everyone) + calibration.shift
    loss = likelihood.loss(fitted, targets, np.full((len(targets), 1), 1 / len(targets))).value
    return LinearFit(*problem.head(weights, calibration), float(strength / len(targets)), loss, out_of_fold)
