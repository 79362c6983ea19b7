"""Solves the layer `autoregression` by ridge regression, which draws the weights towards a simple forecast."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

STRENGTHS = 10 ** np.arange(-5, 2.1, 0.5)  # for inputs of variance 1
USUAL_STRENGTH = 0.1
Windows = tuple[np.ndarray, np.ndarray]  # standardised [window, history] and [window, horizon], of single series


class Moments(NamedTuple):
    """The weighted means of x xᵀ, x yᵀ and y·y, where the mean of each window's x is taken from x and y."""

    xx: np.ndarray
    xy: np.ndarray
    yy: float

    @classmethod
    def of(cls, windows: Iterable[Windows], steadied: bool) -> "Moments":
        """If it is `steadied`, turbulent windows count less, so that a few of them do not decide all."""
        sums: list[np.ndarray | float] = [0.0, 0.0, 0.0]
        total = 0.0
        for x, y in windows:
            x, y = (values - x.mean(1, keepdims=True, dtype=np.float64) for values in (x, y))
            weights = 1 / (x.std(1, keepdims=True) + 0.1) if steadied else np.ones((len(x), 1))
            parts = (weights * x).T @ x, (weights * x).T @ y, (weights * y * y).sum()
            sums, total = [a + b for a, b in zip(sums, parts, strict=True)], total + weights.sum()
        return cls(np.asarray(sums[0]) / total, np.asarray(sums[1]) / total, float(sums[2]) / total)

    def error(self, weight: np.ndarray) -> float:
        """Returns the mean squared error of [horizon, history] weights."""
        return max(0.0, float(((weight @ self.xx - 2 * self.xy.T) * weight).sum() + self.yy) / len(weight))


def last_season(history: int, horizon: int, season: int) -> np.ndarray:
    """Returns the steps of the history that repeat its last season. A season of 1 repeats the last value."""
    return history - season + np.arange(horizon) % season


def _simple_forecasts(history: int, horizon: int, season: int | None) -> Iterator[np.ndarray]:
    """Yields the weights of the mean; and of the last value and the last season, with and without a trend."""
    yield np.zeros((horizon, history))
    for length in (length for length in {1, season or 1} if length <= history):
        weight = np.zeros((horizon, history))
        weight[np.arange(horizon), last_season(history, horizon, length)] = 1
        yield weight
        if apart := (history - length) // length * length:
            slope = np.zeros(history)  # of a season, between the last one and the first whole one
            slope[-length:], slope[-apart - length : -apart] = 1 / apart, -1 / apart
            yield weight + np.outer(np.arange(horizon) // length + 1, slope)


def solved(train: Moments, validation: Moments | None, season: int | None, l2: float) -> tuple[np.ndarray, float]:
    """Returns the weights and the strength that do best on the validation windows. Older steps are drawn harder."""
    history, horizon = train.xy.shape
    roots = np.sqrt(np.arange(history, 0, -1) / (history + 1) * 2)
    squares, axes = np.linalg.eigh(train.xx / np.outer(roots, roots))
    squares, axes, variance = squares.clip(0), axes / roots[:, None], np.trace(train.xx) / history + 1e-12
    best: tuple[float, np.ndarray, float] | None = None
    for simple in _simple_forecasts(history, horizon, season):
        rest = axes.T @ (train.xy - train.xx @ simple.T)
        for strength in [l2] if l2 else STRENGTHS.tolist() if validation else [USUAL_STRENGTH]:
            weight = simple + (axes @ (rest / (squares + strength * variance)[:, None])).T
            if (error := (validation or train).error(weight)) <= (best[0] if best else np.inf):
                best = error, weight, strength
    assert best
    return best[1:]
