"""Layers that normalise a sample by its own statistics, so that no sample depends on the others in its batch."""

import numpy as np
from pydantic import Field

from eblcli.config.options import Count, NonNegative, Positive, Size
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape

from .base import Layer, Scope


def gaussian(size: int, coefficient: float) -> np.ndarray:
    """One axis of EBLearn's window."""
    spread = coefficient * size / 4 if coefficient else (size / 4) ** 2
    weights = np.exp(-((np.arange(size) - size // 2) ** 2) / spread)
    return weights / weights.sum()


def standardize(x: Tensor, epsilon: float) -> Tensor:
    """To mean 0 and variance 1 within each map."""
    for _ in range(2):  # the second pass removes the rounding error of the first, which a flat map would magnify
        x = ops.subtract(x, ops.repeat(ops.mean_over(x, 1, 2), x.shape))
    deviation = ops.sqrt(ops.affine(ops.mean_over(ops.multiply(x, x), 1, 2), 1, epsilon))
    return ops.divide(x, ops.repeat(deviation, x.shape))


class LocalNorm(Layer):
    shorthand = "size"
    hints = {"kernel": "size"}

    size: Size = Field((5, 5), description="of the Gaussian window; beyond the edges lie zeros")
    gaussian: NonNegative = Field(2, description="c in exp(−d² / V), with V = c·size/4; at 0, V = (size/4)²")
    across_maps: bool = Field(True, description="one neighbourhood over all maps, and not one for each")

    def local_mean(self, x: Tensor) -> Tensor:
        x = ops.mean_over(x, 0) if self.across_maps else x
        tall, wide = self.size
        self.check_size((x.shape[0], x.shape[1] + tall, x.shape[2] + wide))
        x = ops.pad(x, (tall // 2, wide // 2), ((tall - 1) // 2, (wide - 1) // 2))
        x = ops.convolve_fixed(x, gaussian(tall, self.gaussian)[:, None])
        return ops.convolve_fixed(x, gaussian(wide, self.gaussian)[None, :])

    def centered(self, x: Tensor) -> Tensor:
        return ops.subtract(x, ops.repeat(self.local_mean(x), x.shape))


class SubtractiveNorm(LocalNorm):
    """Subtracts the Gaussian-weighted mean of each neighbourhood."""

    name = "subtractive_norm"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return self.centered(x)


class DivisiveNorm(LocalNorm):
    """Divides by max(s, t), where s = √(Gaussian-weighted mean of the squares + ε), and t is the mean of s."""

    name = "divisive_norm"

    epsilon: Positive = 1e-6
    threshold: NonNegative | None = Field(None, description="a fixed t")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        deviation = ops.sqrt(ops.affine(self.local_mean(ops.multiply(x, x)), 1, self.epsilon))
        if self.threshold is None:
            divisor = ops.maximum(deviation, ops.repeat(ops.mean_over(deviation, 1, 2), deviation.shape))
        else:
            divisor = ops.affine(ops.relu(ops.affine(deviation, 1, -self.threshold)), 1, self.threshold)
        return ops.divide(x, ops.repeat(divisor, x.shape))


class ContrastNorm(DivisiveNorm):
    """Local contrast normalisation: `subtractive_norm`, then `divisive_norm`."""

    name = "contrast_norm"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return super().build(scope, self.centered(x))


class GlobalNorm(Layer):
    """Brings the whole sample to mean 0 and variance 1. A flat sample becomes zeros."""

    name = "global_norm"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return reshape(standardize(reshape(x, (1, x.shape[0] * x.shape[1], x.shape[2])), 1e-12), x.shape)


class GroupNorm(Layer):
    """Brings each group of maps to mean 0 and variance 1, then applies a learnt gain and bias to each map."""

    name = "group_norm"
    shorthand = "groups"

    groups: Count = 1
    epsilon: Positive = 1e-5

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        maps, rows, columns = x.shape
        if maps % self.groups:
            raise self.error(f"{maps} maps do not make {self.groups} equal groups. Use a divisor of {maps}.", "groups")
        grouped = standardize(reshape(x, (self.groups, maps // self.groups * rows, columns)), self.epsilon)
        gain, bias = scope.parameter("weight", (maps,), 1), scope.parameter("bias", (maps,), 0)
        return ops.scale_and_shift(reshape(grouped, x.shape), gain, bias)
