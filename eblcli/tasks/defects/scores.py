"""The area under the ROC curve, of pictures and of pixels, and the threshold for a rate of false alarms."""

import math
from statistics import NormalDist

import numpy as np

from eblcli.learning.measuring.intervals import Interval, wilson_interval

LEVELS = 1 << 20  # into which the energies of pixels are sorted, so that the memory does not grow with their number


def auroc(of_good: np.ndarray, of_bad: np.ndarray) -> float:
    """Takes how many samples of each kind have each energy, in rising order. Ties count half."""
    below = np.cumsum(of_good, dtype=np.float64) - of_good / 2
    return float(below @ of_bad / of_good.sum() / of_bad.sum())


def pixel_levels(energies: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
    """Returns the level of each pixel, with those of defects `LEVELS` higher."""
    return np.asarray(np.minimum(LEVELS * energies / (1 + energies), LEVELS - 1).astype(np.int32) + LEVELS * is_bad)


def auroc_with_interval(good: np.ndarray, bad: np.ndarray) -> tuple[float, Interval]:
    """The interval is Wilson's, for as many trials as give DeLong's variance, or else as the rarer kind has."""
    of_bad, of_good = _share_below(good, bad), 1 - _share_below(bad, good)
    value, variance = float(of_bad.mean()), sum(x.var() / max(1, len(x) - 1) for x in (of_bad, of_good))
    trials = min(value * (1 - value) / variance, len(good) * len(bad)) if variance else min(len(good), len(bad))
    return value, wilson_interval(value, trials)


def _share_below(others: np.ndarray, values: np.ndarray) -> np.ndarray:
    others = np.sort(others)
    return np.asarray((np.searchsorted(others, values) + np.searchsorted(others, values, "right")) / 2 / len(others))


def threshold_for(energies: np.ndarray, false_alarms: float) -> float:
    """Returns the energy that a new good picture exceeds no more often than this, given those of held-out ones.

    That is a rank among them. If they are too few to have it, their logarithms are taken to be normal.
    """
    count, logs = len(energies), np.log(np.maximum(energies, 1e-9))
    if (rank := math.ceil((count + 1) * (1 - false_alarms))) <= count:
        return max(float(np.sort(energies)[rank - 1]), 1e-9)
    z, degrees = NormalDist().inv_cdf(1 - false_alarms), count - 1
    student = z + (z**3 + z) / (4 * degrees) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees**2)  # Fisher's series
    reach = student * math.sqrt(1 + 1 / count) * logs.std(ddof=1)
    return float(max(energies.max(), math.exp(logs.mean() + reach)))
