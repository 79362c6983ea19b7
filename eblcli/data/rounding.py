"""Notices numbers that differ too little for their size to survive as float32, such as times in seconds since 1970."""

import logging
from collections.abc import Callable

import numpy as np

log = logging.getLogger(__name__)

FEWEST_STEPS = 1000  # that rounding should leave between a column's least and greatest value
VALUES_AT_ONCE = 1 << 14  # of single rows, since NumPy takes longer over one than it took to read


class Rounding:
    def __init__(self) -> None:
        self._low, self._high, self._error = np.array(np.inf), np.array(-np.inf), np.array(0.0)
        self._waiting: list[list[float]] = []

    def add(self, rows: np.ndarray) -> None:
        """[row, column], finite also as float32."""
        self._low, self._high = np.minimum(self._low, rows.min(0)), np.maximum(self._high, rows.max(0))
        self._error = np.maximum(self._error, np.abs(rows - rows.astype(np.float32)).max(0))

    def add_row(self, row: list[float]) -> None:
        self._waiting.append(row)
        if len(self._waiting) * len(row) >= VALUES_AT_ONCE:
            self._add_waiting()

    def _add_waiting(self) -> None:
        if self._waiting:
            self.add(np.array(self._waiting))
            self._waiting.clear()

    def warn(self, name_of: Callable[[int], str]) -> None:
        self._add_waiting()
        spread = self._high - self._low
        for column in np.flatnonzero((spread > 0) & (self._error * FEWEST_STEPS > spread))[:1].tolist():
            log.warning(
                f"{name_of(column)} runs from {self._low[column]:.15g} to {self._high[column]:.15g}, and 32-bit floats "
                f"round it by up to {self._error[column]:.2g}. Subtract a constant from it first."
            )
