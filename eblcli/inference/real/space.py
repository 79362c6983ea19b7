"""The values that a real variable can take: a range for each of its numbers, or else a few states."""

import math
from dataclasses import dataclass

import numpy as np

MARGIN = 0.15  # of the training range, that is added at each end
WALL = 0.05  # of the range. Beyond it, the density falls by e in every such step
MAX_STATES, ROWS_FOR_A_STATE = 8, 5  # a column of numbers with so few different values has states
MAX_DECIMALS = 6
STRAY_SHARE, STRAY_GAP = 0.02, 3  # of the values at each end; times the range of the others


@dataclass(frozen=True)
class Space:
    """A point has a value for each dimension: a number, a date in days, or a category's number. NaN is a blank."""

    low: np.ndarray
    high: np.ndarray
    deviation: np.ndarray
    step: np.ndarray  # to which the values are rounded, or 0
    states: np.ndarray  # [dimension, state], in rising order and padded with NaN. A continuous dimension has none

    @classmethod
    def of(cls, points: np.ndarray, are_categories: np.ndarray | None = None) -> "Space":
        """Measures the training points. Without `are_categories`, every dimension is continuous."""
        limits, states = [], list[np.ndarray]()
        for dimension, column in enumerate(points.T):
            values = column[~np.isnan(column)]
            values = values if are_categories is not None and are_categories[dimension] else _without_strays(values)
            distinct, step = np.unique(values if len(values) else [0.0]), _step_of(values)
            are_few = len(distinct) <= min(MAX_STATES, max(1, len(values) // ROWS_FOR_A_STATE))
            states.append(
                distinct if are_categories is not None and (are_categories[dimension] or are_few) else distinct[:0]
            )
            margin = max(MARGIN * np.ptp(distinct), step) or 1
            limits.append(
                (distinct[0] - margin, distinct[-1] + margin, values.std() if len(distinct) > 1 else margin, step)
            )
        table = np.full((len(states), max(1, *map(len, states))), np.nan)
        for row, own in zip(table, states, strict=True):
            row[: len(own)] = own
        low, high, deviation, steps = np.array(limits).T
        return cls(low, high, deviation, steps, table)

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, dimensions: np.ndarray) -> "Space":
        return Space(*(array[dimensions] for array in vars(self).values()))

    @property
    def counts(self) -> np.ndarray:
        """The number of each dimension's states."""
        return np.asarray((~np.isnan(self.states)).sum(1))

    @property
    def is_continuous(self) -> np.ndarray:
        return np.asarray(np.isnan(self.states[:, 0]))

    @property
    def width(self) -> np.ndarray:
        return np.asarray(self.high - self.low)

    @property
    def log_volume(self) -> float:
        return float(np.log(np.where(self.is_continuous, self.width, self.counts)).sum())

    def state_numbers(self, values: np.ndarray, dimension: int | np.integer) -> np.ndarray:
        """Returns the number of each value's state, or −1 for one that training never saw."""
        states = self.states[dimension, : self.counts[dimension]]
        places = np.minimum(np.searchsorted(states, values), len(states) - 1)
        return np.where(states[places] == values, places, -1)

    def evenly(self, uniform: np.ndarray) -> np.ndarray:
        """Returns points that lie evenly in the space, for draws between 0 and 1."""
        states = self.states[np.arange(len(self)), (uniform * self.counts).astype(int)]
        return np.where(self.is_continuous, self.low + uniform * self.width, states)

    def clipped(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the nearest points within the ranges, and the energy in nats that lying outside them costs.

        A net learns nothing out there, and its energy might fall for ever.
        """
        inside = np.minimum(np.maximum(points, self.low), self.high)
        return inside, (np.abs(points - inside) / (WALL * self.width)).sum(-1)

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Says of each point whether it is within the ranges, and has only known states. Blanks may be anything."""
        is_known = self.is_continuous | (points[..., None] == self.states).any(-1)
        return np.asarray((np.isnan(points) | (is_known & (points >= self.low) & (points <= self.high))).all(-1))

    @property
    def least(self) -> np.ndarray:
        """The least value that a new row may have, which is not negative if no training value was."""
        is_never_negative = (
            self.low + np.maximum(self.width * MARGIN / (1 + 2 * MARGIN), self.step) >= -1e-9 * self.width
        )
        return np.where(is_never_negative, np.maximum(self.low, -self.step / 2), self.low)

    def spread(self, points: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Undoes rounding by draws from 0 to 1. Otherwise a density could grow without bound on the rounded values."""
        return np.asarray(points + (uniform - 0.5) * self.step * self.is_continuous)

    def rounded(self, points: np.ndarray) -> np.ndarray:
        has_step = self.step > 0
        return np.where(has_step, np.rint(points / np.where(has_step, self.step, 1)) * self.step, points)


def _without_strays(values: np.ndarray) -> np.ndarray:
    """Sorts the values, without a few that a huge gap parts from the rest, such as 999999 for a blank."""
    values, few = np.sort(values), math.ceil(STRAY_SHARE * len(values))
    inner = values[few : len(values) - few]
    if len(inner) < 2 or inner[0] == inner[-1]:
        return values
    is_gap = np.diff(values) > STRAY_GAP * np.maximum(values[:-1] - inner[0], inner[-1] - values[1:])
    below, above = np.flatnonzero(is_gap[:few]), np.flatnonzero(is_gap[-few:])
    return values[below.max(initial=-1) + 1 : len(values) - few + above.min(initial=few)]


def _step_of(values: np.ndarray) -> float:
    """Returns the largest power of ten of which all the values are multiples, as far as float32 shows that."""
    if (values % 1 == 0).all() and np.abs(values).max(initial=0) < 1 << 24:
        is_clear = len(np.unique(values)) > MAX_STATES
        return float(max(10**n for n in range(MAX_DECIMALS if is_clear else 1) if not (values % 10**n).any()))
    for decimals in range(1, MAX_DECIMALS + 1):
        scaled = values * 10.0**decimals
        rounding = 2e-7 * np.abs(scaled)
        if rounding.max(initial=0) < 0.2 and (np.abs(scaled - np.rint(scaled)) <= rounding).all():
            return 10.0**-decimals
    return 0.0
