"""The measures of several labels for each sample. Arrays are [sample, class], and `truth` and `answers` are bool."""

from typing import NamedTuple

import numpy as np

from eblcli.learning.measuring.intervals import TAILS, Interval, resampled_counts, wilson_interval

MIN_RESAMPLES, MAX_RESAMPLES = 200, 1000
MAX_RESAMPLED_VALUES = 10**8  # over all resamples, which bounds the time that the interval takes


class Ranking:
    """One class's samples from the lowest energy to the highest. The class must be present in some."""

    def __init__(self, energies: np.ndarray, truth: np.ndarray) -> None:
        self._order = np.argsort(energies, kind="stable")
        ranked, hits = energies[self._order], np.flatnonzero(truth[self._order])
        self._hits = self._order[hits]
        # No threshold can part equal energies, so a hit is taken together with the last sample of its energy.
        self._ends = np.searchsorted(ranked, ranked[hits], "right") - 1
        self._last_tied_hits = np.searchsorted(hits, self._ends, "right") - 1

    def average_precision(self, weights: np.ndarray) -> float | None:
        """Returns the mean precision at the hits, when each sample occurs `weights` times. None if no hit does."""
        found = np.cumsum(weights[self._hits])
        if not found[-1]:
            return None
        precisions = found[self._last_tied_hits] / np.maximum(np.cumsum(weights[self._order])[self._ends], 1)
        return float(weights[self._hits] @ precisions / found[-1])


def average_precisions(energies: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Returns each class's average precision, or NaN for one that no sample has."""
    result, once = np.full(truth.shape[1], np.nan), np.ones(len(truth), int)
    for number in np.flatnonzero(truth.any(0)):
        result[number] = Ranking(energies[:, number], truth[:, number]).average_precision(once)
    return result


def chance_average_precisions(truth: np.ndarray) -> np.ndarray:
    """Returns what a random order of the samples scores on average. That is a little above the class's share."""
    count, present = len(truth), np.where(truth.any(0), truth.sum(0), np.nan)
    others = (present - 1) / max(count - 1, 1)  # the chance that a sample before a hit is one too
    return others + (1 - others) * np.mean(1 / np.arange(1, count + 1))


def ap_interval(energies: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> Interval:
    """Returns the 95% interval of the mean average precision, by a bootstrap over the groups of samples.

    A bootstrap cannot draw a mistake that the few samples lack, so for a perfect score it would give [1, 1]. The
    interval is therefore at least as wide as Wilson's for the number of labels.
    """
    distinct, numbers = np.unique(groups, return_inverse=True)
    rankings = [Ranking(energies[:, number], truth[:, number]) for number in np.flatnonzero(truth.any(0))]

    def precisions(counts: np.ndarray) -> list[float]:
        weights = counts[numbers]
        return [value for ranking in rankings if (value := ranking.average_precision(weights)) is not None]

    resamples = int(np.clip(MAX_RESAMPLED_VALUES // truth.size, MIN_RESAMPLES, MAX_RESAMPLES))
    means = [np.mean(found) for counts in resampled_counts(len(distinct), resamples) if (found := precisions(counts))]
    low, high = np.quantile(means, TAILS)
    value = float(np.mean(precisions(np.ones(len(distinct), int))))
    floor = wilson_interval(value, int(truth.sum()))
    # A class with few samples scores too high, and its resamples do so once more. So the bias counts twice.
    bias = max(0, np.mean(means) - value)
    return float(max(0, min(low, floor[0]) - 2 * bias)), float(max(high, floor[1]))


class Counts(NamedTuple):
    """For each class, how many samples have it, how many were given it, and how many both. A ratio of 0/0 is NaN."""

    present: np.ndarray
    answered: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, answers: np.ndarray, truth: np.ndarray) -> "Counts":
        return cls(truth.sum(0), answers.sum(0), (answers & truth).sum(0))

    @property
    def pooled(self) -> "Counts":
        """The counts of all classes, as if they were one."""
        return Counts(*(counts.sum(keepdims=True) for counts in self))

    @property
    def precision(self) -> np.ndarray:
        return _ratio(self.hits, self.answered)

    @property
    def recall(self) -> np.ndarray:
        return _ratio(self.hits, self.present)

    @property
    def f1(self) -> np.ndarray:
        return _ratio(2 * self.hits, self.present + self.answered)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)
