from pydantic import Field

from eblcli.config.options import Margin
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
