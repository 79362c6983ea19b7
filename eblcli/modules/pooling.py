"""Layers that summarise windows of each map."""

import math

from pydantic import Field

from eblcli.config.options import Margin, Size
from eblcli.engine import ops
from eblcli.engine.graph import Pair, Shape, Tensor

from .base import Layer, Scope, register_layer
from .normalization import gaussian
from .timeline import Timeline


class Pooling(Layer):
    shorthand = "size"
    hints = {"kernel": "size", "kernel_size": "size"}

    size: Size = (2, 2)
    stride: Size | None = Field(None, description="by default, the size")
    padding: Margin = Field((0, 0), description="on each side, less than the size")

    def resolve(self) -> None:
        if any(margin >= size for margin, size in zip(self.padding, self.size, strict=True)):
            raise self.error("the padding must be smaller than the window.", "padding")

    def scans_exactly(self, shape: Shape) -> bool:
        return not any(self.padding)

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        y, stride = self.build(scope, x), self.stride or self.size
        return scope.store.on_timeline(y, timeline.windowed(y.shape[2], self.size[1], stride[1], self.padding[1]))

    def windows(self, scope: Scope, x: Tensor, fill: float = 0) -> tuple[Tensor, Pair]:
        """Returns what the windows slide over, and their stride."""
        stride = self.stride or self.size
        if not scope.stream:
            self.check_window(x, self.size, self.padding)
            return ops.pad(x, self.padding, self.padding, fill), stride
        if ops.slide(scope.trained_on, self.size, stride, self.padding) == (1, 1):
            stride = (1, 1)  # one window in training, so its stride meant nothing, and would only coarsen the scan
        return scope.stream.windows(x, self.size, stride), stride


@register_layer
class Subsampling(Pooling):
    """The sum of each window, times a learnt coefficient, plus a learnt bias: one of each for a map."""

    name = "subsampling"

    bias: bool = True
    append_zeros: bool = Field(
        False, description="as EBLearn: a side that does not divide evenly gains a line of zeros"
    )

    def scans_exactly(self, shape: Shape) -> bool:
        down, across = self.stride or self.size
        gains_zeros = self.append_zeros and (shape[1] % down or shape[2] % across)
        return super().scans_exactly(shape) and not gains_zeros

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        coefficient = scope.parameter("weight", x.shape[:1], math.prod(self.size) ** -0.5)
        bias = scope.parameter("bias", x.shape[:1], 0) if self.bias else None
        x, stride = self.windows(scope, x)
        sums = ops.sum_pool(x, self.size, stride)
        if self.append_zeros and not scope.stream:
            sums = ops.pad(sums, (0, 0), (int(x.shape[1] % stride[0] > 0), int(x.shape[2] % stride[1] > 0)))
        return ops.scale_and_shift(sums, coefficient, bias)


@register_layer
class AveragePool(Pooling):
    """The mean of each window. Padding counts as zeros."""

    name = "average_pool"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        x, stride = self.windows(scope, x)
        return ops.sum_pool(x, self.size, stride, 1 / math.prod(self.size))


@register_layer
class MaxPool(Pooling):
    """The largest value in each window. Padding never wins."""

    name = "max_pool"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        x, stride = self.windows(scope, x, -math.inf)
        return ops.max_pool(x, self.size, stride)

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        return super().build_padded(scope, timeline.sunk(x), timeline)


@register_layer
class L2Pool(Pooling):
    """The square root of the Gaussian-weighted mean of the squares in each window."""

    name = "l2_pool"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        x, stride = self.windows(scope, x)
        x = ops.affine(x, 1, 1e-10)
        rows, columns = (gaussian(size, 2) for size in self.size)
        return ops.sqrt(ops.convolve_fixed(ops.multiply(x, x), rows[:, None] * columns, stride))


@register_layer
class GlobalMaxPool(Layer):
    """The largest value of each map."""

    name = "global_max_pool"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return MaxPool(size=(scope.trained_on or x.shape)[1:]).build(scope, x)

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        highest = self.build(scope, timeline.sunk(x))
        return ops.keep_where_positive(highest, ops.repeat(ops.sum_over(timeline.present, 2), highest.shape))


@register_layer
class GlobalAveragePool(Layer):
    """The mean of each map."""

    name = "global_average_pool"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return AveragePool(size=(scope.trained_on or x.shape)[1:]).build(scope, x)

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        return timeline.mean(x)
