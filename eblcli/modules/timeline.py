"""Signals of different lengths share a tensor. A timeline says which of its steps each one has."""

from dataclasses import dataclass

import numpy as np

from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape

FAR_BELOW = -1e30


@dataclass(frozen=True)
class Timeline:
    present: Tensor  # [1, 1, step]: 1 within the signal and 0 in its padding. A sound fades between them
    rate: int | None = None  # steps in a second, if it is still a sound

    @classmethod
    def whole(cls, x: Tensor) -> "Timeline":
        return cls(ops.fixed(np.ones((1, 1, x.shape[2]))))

    def cleared(self, x: Tensor) -> Tensor:
        return ops.keep_where_positive(x, ops.repeat(self.present, x.shape))

    def sunk(self, x: Tensor) -> Tensor:
        """Returns x with padding that wins no maximum."""
        is_padding = ops.affine(ops.above(self.present, ops.fixed(np.zeros(self.present.shape))), -1, 1)
        return ops.add(x, ops.repeat(is_padding, x.shape), FAR_BELOW)

    def windowed(self, steps: int, window: int, stride: int, padding: int) -> "Timeline":
        """Returns the timeline of sliding windows. Even a signal that is shorter than a window has the first."""
        last = np.arange(steps) * stride + window - 1 - 2 * padding
        return Timeline(ops.remap(self.present, np.arange(1), np.r_[0, last[1:].clip(0)]))

    def mean(self, x: Tensor) -> Tensor:
        """Returns the mean of each map over the signal's own steps."""
        maps, rows, steps = x.shape
        shares = ops.divide(self.present, ops.repeat(ops.sum_over(self.present, 2), self.present.shape))
        means = ops.sample_product(reshape(x, (1, maps * rows, steps)), reshape(shares, (1, steps, 1)))
        return ops.mean_over(reshape(means, (maps, rows, 1)), 1)
