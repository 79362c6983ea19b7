"""Where to ask for the energy: mostly where the fitted mixture expects it to be low, but also everywhere else."""

import math
from dataclasses import dataclass

import numpy as np

from .mixture import Conditional, log_sum, uniform_draws
from .space import Space

WIDE, EVEN = 0.2, 0.25  # the shares of the draws from a widened mixture, and from all of the space alike


@dataclass(frozen=True)
class Proposal:
    mixture: Conditional

    def __getitem__(self, rows: np.ndarray | slice) -> "Proposal":
        return Proposal(self.mixture[rows])

    @property
    def space(self) -> Space:
        return self.mixture.space

    @property
    def _widening(self) -> float:
        return 1 + 2 / math.sqrt(max(1, self.space.is_continuous.sum()))

    def drawn(self, keys: np.ndarray, count: int, stream: int = 0) -> np.ndarray:
        """Returns [row, point, dimension], given a random key for each row."""
        space, uniform = self.space, uniform_draws(keys, (count, len(self.space) + 1), stream)
        source, places = uniform[1, ..., :1], uniform[0, ..., 1:]
        points = self.mixture.drawn(uniform, np.where(source < EVEN + WIDE, self._widening, 1))
        return np.where(source < EVEN, space.evenly(places), points)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        space, terms = self.space, self.mixture.terms(points)
        plain, wide = (log_sum(self.mixture.widened(*terms, widening)) for widening in (1, self._widening))
        even = np.where(((points >= space.low) & (points <= space.high)).all(-1), -space.log_volume, -np.inf)
        of_mixture = np.logaddexp(plain + math.log(1 - WIDE - EVEN), wide + math.log(WIDE))
        return np.asarray(np.logaddexp(of_mixture, even + math.log(EVEN)))
