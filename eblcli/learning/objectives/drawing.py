"""Draws a split's next samples while the present ones train."""

from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from eblcli.data.dataset import Arrays
from eblcli.engine.pool import in_background


class DrawsAhead:
    """Stands for a function that draws each sample from its row and its key alone.

    Drawing is mostly Python, which runs on one core at a time. With many threads it would take as long as training.
    """

    def __init__(self, draw: Callable[[np.ndarray, np.ndarray], Arrays]) -> None:
        self._draw = draw
        self._expected: tuple[np.ndarray, np.ndarray, Future[Arrays]] | None = None

    def expect(self, rows: np.ndarray, keys: np.ndarray) -> None:
        self._expected = (rows, keys, in_background(lambda: self._draw(rows, keys))) if len(rows) else None

    def __call__(self, rows: np.ndarray, keys: np.ndarray) -> Arrays:
        if not (expected := self._expected):
            return self._draw(rows, keys)
        ready, count = expected[2].result(), min(len(rows), len(expected[0]))
        if (rows[:count] != expected[0][:count]).any() or (keys[:count] != expected[1][:count]).any():
            return self._draw(rows, keys)
        if count == len(rows):
            return {name: array[:count] for name, array in ready.items()}
        rest = self._draw(rows[count:], keys[count:])
        return {name: np.concatenate([array, rest[name]]) for name, array in ready.items()}
