"""A mixture in which each component is a Gaussian over the continuous dimensions, times a table for each other one."""

import math
from dataclasses import dataclass, replace

import numpy as np

from eblcli.data.splits.hashing import combined

from .space import Space

NEGLIGIBLE = -60


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray
    means: np.ndarray  # [component, continuous dimension]
    covariances: np.ndarray
    chances: np.ndarray  # [component, other dimension, state]. The last state stands for all that are unknown

    def given(self, space: Space, points: np.ndarray) -> "Conditional":
        """Returns the mixtures over the blank dimensions of some points, which all have the same ones blank."""
        is_free = np.isnan(points[0])
        free, known = is_free[space.is_continuous], ~is_free[space.is_continuous]
        of_known = self._over(space, ~is_free, self.means[None][..., known], self.covariances[:, known][:, :, known])
        log_shares = of_known.of_components(points[:, None, ~is_free])[:, 0]
        log_marginal = log_sum(log_shares)

        across = self.covariances[:, known][:, :, free]
        slopes = np.linalg.solve(self.covariances[:, known][:, :, known], across)
        offsets = points[:, None, None, ~is_free & space.is_continuous] - self.means[:, None, known]
        means = self.means[:, free] + (offsets @ slopes)[:, :, 0]
        covariances = self.covariances[:, free][:, :, free] - across.swapaxes(1, 2) @ slopes
        of_free = self._over(space, is_free, means, covariances)
        return replace(of_free, log_weights=log_shares - log_marginal[:, None], log_marginal=log_marginal)

    def _over(self, space: Space, chosen: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> "Conditional":
        roots, chances = np.linalg.cholesky(covariances), self.chances[:, chosen[~space.is_continuous]]
        return Conditional(
            space[chosen], np.log(self.weights)[None], means, roots, np.linalg.inv(roots), chances, np.zeros(1)
        )


@dataclass(frozen=True)
class Conditional:
    """A mixture for each of some rows. Points are [row, point, dimension].

    Products are stacked by row, so that no bit of a row's results depends on the other rows.
    """

    space: Space
    log_weights: np.ndarray  # [row, component]
    means: np.ndarray  # [row, component, continuous dimension]
    roots: np.ndarray  # Cholesky's of the covariances
    whitening: np.ndarray  # their inverses
    chances: np.ndarray
    log_marginal: np.ndarray  # of what is known of each row

    def __getitem__(self, rows: np.ndarray | slice) -> "Conditional":
        of_rows = {name: getattr(self, name)[rows] for name in ("log_weights", "means", "log_marginal")}
        return replace(self, **of_rows)

    def of_components(self, points: np.ndarray, widening: float = 1) -> np.ndarray:
        """Returns [row, point, component]: the logarithm of each component's weight times its density."""
        return self.widened(*self.terms(points), widening)

    def terms(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the squared distances from each component, and the terms that widening it does not change."""
        is_continuous, (components, size, _) = self.space.is_continuous, self.roots.shape
        matrix = self.whitening.T.reshape(size, size * components)
        white = (points[..., is_continuous] @ matrix).reshape(*points.shape[:2], size, components)
        white -= (self.whitening @ self.means[..., None])[:, None, :, :, 0].swapaxes(2, 3)
        scales = np.log(self.roots.diagonal(0, 1, 2)).sum(1) + size * math.log(2 * math.pi) / 2
        rest = (self.log_weights - scales)[:, None]
        for table, dimension in zip(
            np.log(self.chances).transpose(1, 2, 0), np.flatnonzero(~is_continuous), strict=True
        ):
            rest = rest + table[self.space.state_numbers(points[..., dimension], dimension)]
        return np.einsum("...im,...im->...m", white, white), rest

    def widened(self, squares: np.ndarray, rest: np.ndarray, widening: float) -> np.ndarray:
        return np.asarray(rest - self.roots.shape[1] * math.log(widening) - squares * (0.5 / widening**2))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return log_sum(self.of_components(points))

    def drawn(self, uniform: np.ndarray, widening: np.ndarray | float = 1) -> np.ndarray:
        """Returns a point for each set of draws. Those are [2, row, point, dimension + 1], from 0 to 1."""
        is_continuous, (components, size, _) = self.space.is_continuous, self.roots.shape
        own = uniform[0, ..., 1:]
        chosen = _chosen(np.exp(self.log_weights)[:, None], uniform[0, ..., 0])
        normal = normal_draws(uniform[..., 1:][..., is_continuous])
        if size <= components:  # whichever takes less memory
            moves = np.einsum("...ij,...j->...i", self.roots[chosen], normal)
        else:
            moves = np.take_along_axis(normal[:, None] @ self.roots.swapaxes(1, 2), chosen[:, None, :, None], 1)[:, 0]
        points = np.empty(own.shape)
        points[..., is_continuous] = self.means[np.arange(len(chosen))[:, None], chosen] + widening * moves
        for number, dimension in enumerate(np.flatnonzero(~is_continuous)):
            chances = self.chances[:, number, : self.space.counts[dimension]]
            points[..., dimension] = self.space.states[dimension, _chosen(chances[chosen], own[..., dimension])]
        return points


def _chosen(chances: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    ends = chances.cumsum(-1)
    return np.asarray((uniform[..., None] * ends[..., -1:] > ends[..., :-1]).sum(-1))


def log_sum(logs: np.ndarray) -> np.ndarray:
    """Returns log Σ exp over the last axis."""
    most = logs.max(-1)
    shares = np.maximum(logs - most[..., None], NEGLIGIBLE, dtype=np.float32)  # exp is many times faster so
    return np.asarray(most + np.log(np.einsum("...i->...", np.exp(shares, out=shares)), dtype=np.float64))


def uniform_draws(keys: np.ndarray, shape: tuple[int, ...], stream: int = 0) -> np.ndarray:
    """Returns [2, key, *shape] numbers between 0 and 1, which follow from the key and the stream alone."""
    counters = np.arange(math.prod(shape), dtype=np.uint64).reshape(shape) + np.uint64(stream << 40)
    bits = combined(keys.reshape(-1, *[1] * len(shape)), counters)
    return (np.stack([bits >> np.uint64(32), bits & np.uint64(0xFFFFFFFF)]) + 0.5) / 2.0**32


def normal_draws(uniform: np.ndarray) -> np.ndarray:
    """Turns [2, ...] uniform draws into normal ones, by Box and Muller's method."""
    return np.asarray(np.sqrt(-2 * np.log(uniform[0])) * np.cos(2 * np.pi * uniform[1]))
