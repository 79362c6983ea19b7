"""The squeeze-and-excitation layer of MobileNetV3 and EfficientNet."""

from typing import Literal

from pydantic import Field

from eblcli.config.options import Count
from eblcli.engine import ops
from eblcli.engine.graph import Tensor

from .base import Layer, Scope, register_layer, unit_variance

ACTIVATIONS = {"relu": ops.relu, "silu": ops.silu, "hard_swish": ops.hard_swish}
GATES = {"sigmoid": ops.sigmoid, "hard_sigmoid": ops.hard_sigmoid}


@register_layer
class SqueezeExcite(Layer):
    """Multiplies each map by a gate from 0 to 1, which two full layers compute from the means of all maps."""

    name = "squeeze_excite"
    shorthand = "hidden"
    can_scan = False
    is_replaceable = True
    hints = {"rd_channels": "hidden", "maps": "hidden"}

    hidden: Count | None = Field(None, description="outputs of the first full layer; by default, a quarter of the maps")
    activation: Literal["relu", "silu", "hard_swish"] = Field("relu", description="after the first full layer")
    gate: Literal["sigmoid", "hard_sigmoid"] = Field("sigmoid", description="after the second")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        maps = x.shape[0]
        hidden = self._full(scope, "reduce", ops.mean_over(x, 1, 2), self.hidden or max(1, round(maps / 4)))
        logits = self._full(scope, "expand", ACTIVATIONS[self.activation](hidden), maps)
        return ops.multiply(x, ops.repeat(GATES[self.gate](logits), x.shape))

    def _full(self, scope: Scope, name: str, x: Tensor, outputs: int) -> Tensor:
        shape = (outputs, x.size)
        self.check_size(shape)
        weight = scope.parameter(f"{name}_weight", shape, unit_variance(shape, x.size))
        return ops.dense(x, weight, scope.parameter(f"{name}_bias", (outputs,), 0))
