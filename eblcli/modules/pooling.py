"""Layers that summarise windows of each map."""

import math

from pydantic import Field

from eblcli.config.options import Margin, Size
from eblcli.engine import ops
from eblcli.engine.graph import Pair, Tensor

from .base import Layer, Scope
from .normalization import gaussian


class Pooling(Layer):
    shorthand = "size"
    hints = {"kernel": "size", "kernel_size": "size"}

    size: Size = (2, 2)
    stride: Size | None = Field(None, description="by default, the size")
    padding: Margin = Field((0, 0), description="on each side, less than the size")

    def settle(self) -> None:
        if any(margin >= size for margin, size in zip(self.padding, self.size, strict=True)):
            raise self.error("the padding must be smaller than the window.", "padding")

    @property
    def step(self) -> Pair:
        return self.stride or self.size

    def padded(self, x: Tensor, fill: float = 0) -> Tensor:
        self.check_window(x, self.size, self.padding)
        return ops.pad(x, self.padding, self.padding, fill)


class Subsampling(Pooling):
    """The sum of each window, times a learnt coefficient, plus a learnt bias: one of each for a map."""

    name = "subsampling"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        coefficient = scope.parameter("weight", x.shape[:1], math.prod(self.size) ** -0.5)
        bias = scope.parameter("bias", x.shape[:1], 0)
        return ops.scale_and_shift(ops.sum_pool(self.padded(x), self.size, self.step), coefficient, bias)


class AveragePool(Pooling):
    """The mean of each window. Padding counts as zeros."""

    name = "average_pool"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.sum_pool(self.padded(x), self.size, self.step, 1 / math.prod(self.size))


class MaxPool(Pooling):
    """The largest value in each window. Padding never wins."""

    name = "max_pool"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.max_pool(self.padded(x, -math.inf), self.size, self.step)


class L2Pool(Pooling):
    """The square root of the Gaussian-weighted mean of the squares in each window."""

    name = "l2_pool"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        x = ops.affine(self.padded(x), 1, 1e-10)
        rows, columns = (gaussian(size, 2) for size in self.size)
        return ops.sqrt(ops.convolve_fixed(ops.multiply(x, x), rows[:, None] * columns, self.step))
