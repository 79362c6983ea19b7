"""Runs a net down a strip of any height, a few rows at a time.

Each windowed layer remembers the last rows that it saw, so no row is computed twice and all of them stay in the cache.
Padding is left out: a window sees the image round it. Every output then depends only on nearby pixels, so it is the
same however the image is cut into strips.
"""

from typing import NamedTuple

import numpy as np

from eblcli.engine import ops
from eblcli.engine.graph import Pair, Tensor


class Position(NamedTuple):
    """Of a tensor, counted in the cells that its layer would have if the strip were the whole input."""

    row: int = 0  # of its first row in the first round. It lags, so this is negative
    column: int = 0  # of its first column
    first_sound_row: int = 0  # earlier ones would need pixels from above the strip
    stride: Pair = (1, 1)  # pixels from one cell to the next


class Stream:
    def __init__(self) -> None:
        self.memory = 0  # values that each lane remembers
        self._positions: dict[Tensor, Position] = {}

    def position(self, x: Tensor) -> Position:
        """Operations that do not move cells keep the position of their first input."""
        rows, together = 1, 1
        while x not in self._positions and x.inputs:
            if x.rows_together > 1:
                rows, together = x.shape[1], x.rows_together
            x = x.inputs[0]
        at = self._positions.get(x, Position())
        place = (at.first_sound_row - at.row) % rows  # an unsound row spoils the last bits of those that go with it
        return at._replace(first_sound_row=at.first_sound_row + min(-place % together, rows - place))

    def windows(self, x: Tensor, size: Pair, stride: Pair, padding: Pair) -> Tensor:
        """The rows and columns over which the next operation slides. They carry the position of its result."""
        at, (_, rows, width) = self.position(x), x.shape
        least = size[0] - stride[0]
        history = (
            least + (at.row + padding[0] - least) % stride[0]
        )  # so that windows start where they would in one piece
        left = -(at.column + padding[1]) % stride[1]
        result = Position(
            (at.row - history + padding[0]) // stride[0],
            (at.column + left + padding[1]) // stride[1],
            -(-(at.first_sound_row + padding[0]) // stride[0]),
            (at.stride[0] * stride[0], at.stride[1] * stride[1]),
        )
        return self._shifted(x, history, rows + least, range(left, width), result)

    def beside(self, x: Tensor, other: Tensor) -> Tensor:
        here, there = self.position(x), self.position(other)
        left = there.column - here.column
        return self._shifted(x, here.row - there.row, x.shape[1], range(left, left + other.shape[2]), there)

    def _shifted(self, x: Tensor, history: int, rows: int, columns: range, position: Position) -> Tensor:
        if history > 0:
            y = ops.delay(x, history, rows, columns, self.memory)
            self.memory += x.shape[0] * history * len(columns)
        else:
            y = ops.remap(x, np.arange(rows) - history, np.array(columns))
        y = Tensor(y.shape, (y,))  # a view of its own, since x may be read elsewhere at its old position
        self._positions[y] = position
        return y
