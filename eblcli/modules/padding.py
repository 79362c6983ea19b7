from typing import Literal

import numpy as np
from pydantic import Field

from eblcli.config.options import Margin, Size
from eblcli.engine import ops
from eblcli.engine.graph import Tensor

from .base import Layer, Scope, register_layer


@register_layer
class ZeroPad(Layer):
    """Surrounds each map with zeros."""

    name = "zero_pad"
    shorthand = "before"
    can_scan = False

    before: Margin = Field(description="rows above and columns to the left")
    after: Margin | None = Field(None, description="by default, as many")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        after = self.after or self.before
        self.check_size((x.shape[0], *(x.shape[1 + axis] + self.before[axis] + after[axis] for axis in (0, 1))))
        return ops.pad(x, self.before, after)


@register_layer
class SamePad(Layer):
    """Pads as TensorFlow's SAME does: so that ⌈side / stride⌉ windows fit, with an odd line below or to the right."""

    name = "same_pad"
    shorthand = "window"
    can_scan = False
    is_replaceable = True

    window: Size = Field((3, 3), description="of the convolution or pooling that follows")
    stride: Size = Field((1, 1), description="of that layer")
    fill: Literal["zero", "edge"] = Field("zero", description="`edge` repeats the outermost values")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        self.check_size((x.shape[0], x.shape[1] + self.window[0], x.shape[2] + self.window[1]))
        rows, columns = map(self._lines, x.shape[1:], self.window, self.stride)
        return ops.remap(x, rows, columns)

    def _lines(self, side: int, window: int, stride: int) -> np.ndarray:
        added = max(0, (side - 1) // stride * stride + window - side)
        lines = np.arange(side + added) - added // 2
        return lines.clip(0, side - 1) if self.fill == "edge" else lines
