"""Runs a net down a strip of any height, a few rows at a time.

Each windowed layer remembers the last rows that it saw, so no row is computed twice and all of them stay in the cache.
Only layers without padding can do so. Every output then depends on its own window alone, however the image is cut.
"""

from typing import NamedTuple

import numpy as np

from eblcli.engine import ops
from eblcli.engine.graph import Pair, Tensor, apply
from eblcli.engine.rewrites import optimize


class Position(NamedTuple):
    """Where a tensor lies, counted in the cells that its layer would have if the strip were the whole input."""

    row: int = 0  # of its first row in the first round. It lags, so this is negative
    stride: Pair = (1, 1)  # pixels from one cell to the next


class Stream:
    def __init__(self) -> None:
        self.memory = 0  # values that each lane remembers

    def windows(self, x: Tensor, size: Pair, stride: Pair = (1, 1)) -> Tensor:
        """Returns the rows and columns over which the next operation slides. They carry the position of its result."""
        at, (maps, rows, width) = position(x), x.shape
        overlap = size[0] - stride[0]
        history = overlap + (at.row - overlap) % stride[0]  # so that windows start where they would in one piece
        if history > 0:
            y = ops.delay(x, history, rows + overlap, self.memory)
            self.memory += maps * history * width
        else:
            y = ops.remap(x, np.arange(rows + overlap) - history, np.arange(width))
        result = Position((at.row - history) // stride[0], (at.stride[0] * stride[0], at.stride[1] * stride[1]))
        return apply("streamed_rows", y, position=result, step=stride[0])


class WholeImage(Stream):
    """Builds the layers as a scan does, for an image that arrives in one piece."""

    def windows(self, x: Tensor, size: Pair, stride: Pair = (1, 1)) -> Tensor:
        return x


def position(x: Tensor) -> Position:
    """Operations that do not move cells keep the position of their first input."""
    while x.kind != "streamed_rows" and x.inputs:
        x = x.inputs[0]
    return x.attrs.position if x.inputs else Position()


def first_exact_row(x: Tensor) -> int:
    """Returns the first row of x of which not even the rounding depends on pixels from above the strip."""
    path = optimize([x])
    while path[-1].inputs:
        path.append(path[-1].inputs[0])
    top = exact = 0
    for tensor in reversed(path):
        if tensor.kind == "streamed_rows":
            top, exact = tensor.attrs.position.row, -(-exact // tensor.attrs.step)
        elif tensor.kind == "winograd":  # it computes m rows together, and one of them spoils the last bits of all
            rows = tensor.shape[1]
            place = (exact - top) % rows
            exact += min(-place % tensor.attrs.method.m, rows - place)
    return exact
