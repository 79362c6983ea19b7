"""Layers that normalise a sample by its own statistics, so that no sample depends on the others in its batch."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from eblcli.config.options import Count, NonNegative, Positive, Size
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape

from .base import Layer, Scope, register_layer


def gaussian(size: int, coefficient: float) -> np.ndarray:
    """Returns the weights along one axis of EBLearn's Gaussian window."""
    variance = coefficient * size / 4 if coefficient else (size / 4) ** 2
    weights = np.exp(-((np.arange(size) - size // 2) ** 2) / variance)
    return weights / weights.sum()


def map_means(x: Tensor) -> Tensor:
    """Returns each map's mean, repeated at every position."""
    return ops.repeat(ops.mean_over(x, 1, 2), x.shape)


def standardize(x: Tensor, groups: int, epsilon: float) -> Tensor:
    """Scales each group of maps to mean 0 and variance 1."""
    per_group = x.shape[0] // groups
    grouped = reshape(x, (groups, per_group * x.shape[1], x.shape[2]))
    for _ in range(2):  # the second pass removes the rounding error of the first, which a flat map would magnify
        grouped = ops.subtract(grouped, map_means(grouped))
    deviation = ops.sqrt(ops.affine(ops.mean_over(ops.multiply(grouped, grouped), 1, 2), 1, epsilon))
    return reshape(ops.divide(grouped, ops.repeat(deviation, grouped.shape)), x.shape)


class LocalNorm(Layer):
    shorthand = "size"
    can_scan = False
    hints = {"kernel": "size"}

    size: Size = Field((5, 5), description="of the Gaussian window; beyond the edges lie zeros")
    gaussian: NonNegative = Field(2, description="c in exp(−d² / V), with V = c·size/4; at 0, V = (size/4)²")
    across_maps: bool = Field(True, description="one neighbourhood over all maps, and not one for each")
    mirror: bool = Field(False, description="beyond the edges lies EBLearn's lopsided mirror: b a [a b c d e] d c")

    def local_mean(self, x: Tensor) -> Tensor:
        x = ops.mean_over(x, 0) if self.across_maps else x
        tall, wide = self.size
        self.check_size((x.shape[0], x.shape[1] + tall, x.shape[2] + wide))
        before, after = (tall // 2, wide // 2), ((tall - 1) // 2, (wide - 1) // 2)
        if self.mirror:
            rows, columns = map(_lopsided_mirror, x.shape[1:], before, after)
            x = ops.remap(x, rows, columns)
        else:
            x = ops.pad(x, before, after)
        x = ops.convolve_fixed(x, gaussian(tall, self.gaussian)[:, None])
        return ops.convolve_fixed(x, gaussian(wide, self.gaussian)[None, :])

    def centered(self, x: Tensor) -> Tensor:
        return ops.subtract(x, ops.repeat(self.local_mean(x), x.shape))


def _lopsided_mirror(size: int, before: int, after: int) -> np.ndarray:
    return np.pad(np.pad(np.arange(size), (0, after), "reflect"), (before, 0), "symmetric")


@register_layer
class SubtractiveNorm(LocalNorm):
    """Subtracts the Gaussian-weighted mean of each neighbourhood."""

    name = "subtractive_norm"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return self.centered(x)


@register_layer
class DivisiveNorm(LocalNorm):
    """Divides by max(s, t), where s = √(Gaussian-weighted mean of the squares + ε), and t is the mean of s."""

    name = "divisive_norm"

    epsilon: Positive = 1e-6
    threshold: NonNegative | None = Field(None, description="a fixed t")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        deviation = ops.sqrt(ops.affine(self.local_mean(ops.multiply(x, x)), 1, self.epsilon))
        if self.threshold is None:
            divisor = ops.maximum(deviation, map_means(deviation))
        else:
            divisor = ops.affine(ops.relu(ops.affine(deviation, 1, -self.threshold)), 1, self.threshold)
        return ops.divide(x, ops.repeat(divisor, x.shape))


@register_layer
class ContrastNorm(DivisiveNorm):
    """Local contrast normalisation: `subtractive_norm`, then `divisive_norm`."""

    name = "contrast_norm"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return super().build(scope, self.centered(x))


@register_layer
class GlobalNorm(Layer):
    """Brings the whole sample to mean 0 and variance 1. A flat sample becomes zeros."""

    name = "global_norm"
    can_scan = False
    EPSILON: ClassVar[float] = 1e-12

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return standardize(x, 1, self.EPSILON)


@register_layer
class GroupNorm(Layer):
    """Brings each group of maps to mean 0 and variance 1, then applies a learnt gain and bias to each map."""

    name = "group_norm"
    shorthand = "groups"
    can_scan = False

    groups: Count = 1
    epsilon: Positive = 1e-5

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        maps = x.shape[0]
        if maps % self.groups:
            raise self.error(f"{maps} maps do not make {self.groups} equal groups. Use a divisor of {maps}.", "groups")
        gain, bias = scope.parameter("weight", (maps,), 1), scope.parameter("bias", (maps,), 0)
        return ops.scale_and_shift(standardize(x, self.groups, self.epsilon), gain, bias)


@register_layer
class LayerNorm(Layer):
    """Brings the maps at each position to mean 0 and variance 1, then applies a learnt gain and bias to each map."""

    name = "layer_norm"
    is_replaceable = is_stepwise = True
    hints = {"eps": "epsilon"}

    epsilon: Positive = Field(1e-5, description="is added to the variance")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        gain, bias = scope.parameter("weight", x.shape[:1], 1), scope.parameter("bias", x.shape[:1], 0)
        return ops.scale_and_shift(ops.normalize_maps(x, self.epsilon), gain, bias)


def local_norm() -> ContrastNorm:
    """Returns the layer of `normalize: local`. On a standardised sample, its threshold leaves faint noise faint."""
    return ContrastNorm(size=(7, 7), threshold=1)
