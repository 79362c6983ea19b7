"""95% confidence intervals of a measure.

Samples of one group, such as the crops of one picture, tend to be right or wrong together. So they say less than as
many independent samples would, and every interval here is wider for it.
"""

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

Interval = tuple[float, float]

TAILS = (0.025, 0.975)
Z = NormalDist().inv_cdf(TAILS[1])
RESAMPLES = 2000
MAX_BOOTSTRAP_GROUPS = 2000  # more are merged at random, which keeps them independent and bounds the time


def wilson_interval(share: float, count: float) -> Interval:
    """Returns Wilson's score interval for a share of `count` independent trials."""
    centre = share + Z**2 / (2 * count)
    radius = Z * math.sqrt(share * (1 - share) / count + (Z / (2 * count)) ** 2)
    scale = 1 + Z**2 / count
    low = 0.0 if share == 0 else (centre - radius) / scale
    high = 1.0 if share == 1 else (centre + radius) / scale
    return low, high


def share_interval(outcomes: np.ndarray, groups: np.ndarray) -> Interval:
    """Returns the interval of the share of true outcomes: Wilson's, for the groups' effective number of samples."""
    sums, sizes = _by_group(outcomes, groups)
    count = len(outcomes)
    share = float(sums.sum() / count)
    if len(sizes) == count:
        return wilson_interval(share, count)
    if_groups_agree = count**2 / np.square(sizes).sum()
    if share in (0, 1) or len(sizes) == 1:  # nothing shows how alike a group's samples are, so assume the worst
        return wilson_interval(share, float(if_groups_agree))
    variance = _mean_and_standard_error(sums, sizes)[1] ** 2
    effective = share * (1 - share) / variance if variance else count
    effective = min(effective, count) * (Z / _t_quantile(len(sizes) - 1)) ** 2  # the variance is itself an estimate
    return wilson_interval(share, float(max(effective, if_groups_agree)))


def mean_interval(values: np.ndarray, groups: np.ndarray) -> Interval:
    """Returns the interval of the mean, by a studentised bootstrap over the groups. An unknown end is infinite.

    Squared errors are so skewed that the plain percentiles of a bootstrap miss the true mean too often.
    """
    sums, sizes = _by_group(values, groups)
    if len(sizes) > MAX_BOOTSTRAP_GROUPS:
        blocks = np.random.default_rng(0).permutation(len(sizes)) % MAX_BOOTSTRAP_GROUPS
        sums, sizes = np.bincount(blocks, sums), np.bincount(blocks, sizes)
    if len(sizes) < 2 or not np.isfinite(sums).all():
        return -math.inf, math.inf
    mean, error = _mean_and_standard_error(sums, sizes)
    if not error:  # a few equal values say nothing of the spread, unless they are all exact
        return (float(mean), float(mean)) if mean == 0 else (-math.inf, math.inf)
    drawn = np.random.default_rng(0).integers(0, len(sizes), (RESAMPLES, len(sizes)))
    means, errors = _mean_and_standard_error(sums[drawn], sizes[drawn])
    with np.errstate(divide="ignore", invalid="ignore"):  # a resample of one repeated group has no spread
        studentised = np.where(means == mean, 0, (means - mean) / errors)
    below, above = np.quantile(studentised, TAILS, method="nearest")
    return float(mean - above * error), float(mean - below * error)


def resampled_counts(groups: int, resamples: int) -> Iterator[np.ndarray]:
    """Yields, for each resample of a seeded bootstrap, how often each group is drawn."""
    random = np.random.default_rng(0)
    for _ in range(resamples):
        yield np.bincount(random.integers(0, groups, groups), minlength=groups)


def widening(groups: int) -> float:
    """Returns the factor by which a percentile bootstrap of so few groups is too narrow."""
    return math.sqrt(groups / (groups - 1)) * _t_quantile(groups - 1) / Z


def _by_group(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each group's sum and size."""
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.bincount(numbers, values.astype(np.float64)), np.bincount(numbers).astype(np.float64)


def _mean_and_standard_error(sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean over samples, and its cluster-robust standard error. The groups are the last axis."""
    groups, count = sums.shape[-1], sizes.sum(-1)
    mean = sums.sum(-1) / count
    residuals = sums - mean[..., None] * sizes
    return mean, np.sqrt(np.square(residuals).sum(-1) * groups / (groups - 1)) / count


def _t_quantile(degrees: int) -> float:
    """Returns Student's counterpart of Z, by the first terms of Fisher's expansion."""
    return Z + (Z**3 + Z) / (4 * degrees) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * degrees**2)
