"""Fits a mixture by expectation maximisation, with as many components as held-out points favour."""

import numpy as np
from threadpoolctl import threadpool_limits

from .mixture import Mixture, log_sum, uniform_draws
from .space import Space

SIZES = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32
PATIENCE = 3  # sizes in a row that gain nothing
MIN_GAIN = 0.002  # in nats for each point
MAX_POINTS, MAX_VALUES = 10_000, 300_000
MAX_ROUNDS, TOLERANCE = 60, 1e-3
FOLDS, FEW_POINTS = 4, 1000  # with more points, one of the folds is enough
OWN_SPREAD = 20  # points, with which a component's own spread counts half
STATE_PRIOR = 0.5  # as if each component had seen every state so often


def fitted_mixture(space: Space, points: np.ndarray, sizes: tuple[int, ...] = SIZES) -> Mixture:
    """The points may have blanks. Strays, which lie outside the space, would each get a component, and are left out."""
    random = np.random.default_rng(0)
    points = random.permutation(points[space.holds(points)])[: min(MAX_POINTS, MAX_VALUES // len(space))]
    points = space.spread(points, random.random(points.shape))
    with threadpool_limits(1):  # so that no bit depends on the machine's cores
        whole = _with_guesses(space, points, random)
        mixture = _fitted(space, whole, _best_start(space, whole, sizes))
        return _fitted(space, completed(mixture, space, points), mixture) if np.isnan(points).any() else mixture


def completed(mixture: Mixture, space: Space, points: np.ndarray) -> np.ndarray:
    """Returns the points with their blanks drawn from the mixture."""
    points = points.copy()
    for rows in alike_in_blanks(points):
        if (is_blank := np.isnan(points[rows[0]])).any():
            uniform = uniform_draws(rows, (1, is_blank.sum() + 1))
            points[np.ix_(rows, is_blank)] = mixture.given(space, points[rows]).drawn(uniform)[:, 0]
    return points


def alike_in_blanks(points: np.ndarray) -> list[np.ndarray]:
    """Returns the numbers of the points, in groups that have the same dimensions blank."""
    is_blank = np.isnan(points)
    if (is_blank == is_blank[0]).all():
        return [np.arange(len(points))]
    _, which, counts = np.unique(is_blank, axis=0, return_inverse=True, return_counts=True)
    return np.split(np.argsort(which.ravel(), kind="stable"), np.cumsum(counts)[:-1])


def _with_guesses(space: Space, points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Fills the blanks with values from other points, and then improves on those with a single component."""
    whole = points.copy()
    for column, middle in zip(whole.T, (space.low + space.high) / 2, strict=True):
        is_blank = np.isnan(column)
        column[is_blank] = middle if is_blank.all() else random.choice(column[~is_blank], is_blank.sum())
    for _ in range(3 if np.isnan(points).any() else 0):
        whole = completed(_fitted(space, whole, 1), space, points)
    return whole


def _best_start(space: Space, points: np.ndarray, sizes: tuple[int, ...]) -> Mixture:
    """Returns a fit to most of the points, of the best size. A new fit of that size might end in a worse optimum."""
    sizes = tuple(size for size in sizes if 2 * FOLDS * size <= len(points))
    if len(sizes) < 2:
        return _fitted(space, points, 1)
    folds = [np.arange(len(points)) % FOLDS == fold for fold in range(FOLDS if len(points) < FEW_POINTS else 1)]
    best, best_score, starts = 0, -np.inf, list[Mixture]()
    for number, size in enumerate(sizes):
        if number - best > PATIENCE:
            break
        fits = [_fitted(space, points[~out], size) for out in folds]
        held_out = [log_sum(_of_components(fit, space, points[out])) for fit, out in zip(fits, folds, strict=True)]
        if (score := np.concatenate(held_out).mean()) > best_score + MIN_GAIN:
            best, best_score, starts = number, score, fits
    return max(starts, key=lambda fit: log_sum(_of_components(fit, space, points)).mean())


def _of_components(mixture: Mixture, space: Space, points: np.ndarray) -> np.ndarray:
    return mixture.given(space, np.full((1, len(space)), np.nan)).of_components(points[None])[0]


def _fitted(space: Space, points: np.ndarray, start: Mixture | int) -> Mixture:
    """Starts from a mixture, or from so many seeds."""
    if isinstance(start, Mixture):
        logs = _of_components(start, space, points)
        shares = np.exp(logs - log_sum(logs)[:, None])
    else:
        shares = np.eye(start)[_nearest_seeds(points / space.deviation, start)]
    score = -np.inf
    for _ in range(MAX_ROUNDS):
        mixture = _most_probable(space, points, shares)
        logs = _of_components(mixture, space, points)
        totals, before = log_sum(logs), score
        shares, score = np.exp(logs - totals[:, None]), totals.mean()
        if score - before < TOLERANCE:
            break
    return mixture


def _nearest_seeds(points: np.ndarray, count: int) -> np.ndarray:
    """Draws distant seeds as greedy k-means++ does, and returns the number of each point's nearest."""
    random, points = np.random.default_rng(count), points - points.mean(0)
    squares, nearest, numbers = np.square(points).sum(1), np.full(len(points), 1e60), np.zeros(len(points), int)
    for number in range(count):
        tried = random.choice(len(points), 8, p=nearest / nearest.sum())
        distances = np.minimum(nearest, squares[tried, None] + squares - 2 * points[tried] @ points.T).clip(1e-30)
        best = distances[distances.sum(1).argmin()]
        numbers[best < nearest], nearest = number, best
    return numbers


def _most_probable(space: Space, points: np.ndarray, shares: np.ndarray) -> Mixture:
    """Each covariance is drawn towards the components' mean one, so that a few points cannot make it flat."""
    values, counts = points[:, space.is_continuous], shares.sum(0) + 1e-9
    middle = values.mean(0)
    means = middle + shares.T @ (values - middle) / counts[:, None]
    scatters = np.array(
        [(own[:, None] * (values - mean)).T @ (values - mean) for own, mean in zip(shares.T, means, strict=True)]
    )
    covariances = _with_prior(scatters, counts, (1e-5 * space.deviation[space.is_continuous]) ** 2)

    chances = np.ones((len(counts), (~space.is_continuous).sum(), space.states.shape[1] + 1))
    for number, dimension in enumerate(np.flatnonzero(~space.is_continuous)):
        is_state = points[:, dimension, None] == space.states[dimension, : space.counts[dimension]]
        seen = shares.T @ is_state + STATE_PRIOR
        chances[:, number, : seen.shape[1]] = seen / seen.sum(1, keepdims=True)
    chances[..., -1] = STATE_PRIOR / (len(points) + 1)
    return Mixture((counts + 0.01) / (counts + 0.01).sum(), means, covariances, chances)


def _with_prior(scatters: np.ndarray, counts: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The more points there are, the more the prior keeps of their correlations, and of each component's own spread.

    So a column that is the sum of two others stays so, and a value that many rows share gets a narrow peak.
    """
    size, pooled = len(least), scatters.sum(0) / counts.sum()
    variances, doubt = pooled.diagonal() + least, min(1, (5 * size / counts.sum()) ** 2)
    pooled = (1 - doubt) * pooled + doubt * np.diag(variances)
    ratios = (scatters.diagonal(0, 1, 2) / counts[:, None] + least) / variances
    scales = np.minimum(ratios, 1) ** (counts / (counts + OWN_SPREAD) / 2)[:, None]
    weight = 1 + size / 2
    priors = weight * pooled * scales[:, :, None] * scales[:, None]
    return np.asarray((scatters + priors) / (counts + weight)[:, None, None] + np.diag(least))
