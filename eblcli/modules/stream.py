"""Runs a net down a strip of any height, a few rows at a time.

Each windowed layer remembers the last rows that it saw, so no row is computed twice and all of them stay in the cache.
Only layers without padding can do so. Every output then depends on its own window alone, however the image is cut.
"""

from typing import NamedTuple

import numpy as np

from eblcli.engine import ops
from eblcli.engine.graph import Pair, Tensor


class Position(NamedTuple):
    """Of a tensor, counted in the cells that its layer would have if the strip were the whole input."""

    row: int = 0  # of its first row in the first round. It lags, so this is negative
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

    def windows(self, x: Tensor, size: Pair, stride: Pair = (1, 1)) -> Tensor:
        """The rows and columns over which the next operation slides. They carry the position of its result."""
        at, (maps, rows, width) = self.position(x), x.shape
        overlap = size[0] - stride[0]
        history = overlap + (at.row - overlap) % stride[0]  # so that windows start where they would in one piece
        if history > 0:
            y = ops.delay(x, history, rows + overlap, range(width), self.memory)
            self.memory += maps * history * width
        else:
            y = ops.remap(x, np.arange(rows + overlap) - history, np.arange(width))
        y = Tensor(y.shape, (y,))  # a view of its own, since x may be read elsewhere at its old position
        self._positions[y] = Position(
            (at.row - history) // stride[0],
            -(-at.first_sound_row // stride[0]),
            (at.stride[0] * stride[0], at.stride[1] * stride[1]),
        )
        return y
