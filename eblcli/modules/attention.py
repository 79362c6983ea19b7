"""The self-attention layer of vision transformers."""

from pydantic import Field

from eblcli.config.options import Count
from eblcli.engine import ops
from eblcli.engine.connectivity import Dense
from eblcli.engine.graph import Tensor, reshape

from .base import Layer, Scope, register_layer, unit_variance


@register_layer
class Attention(Layer):
    """Multi-head self-attention among the positions of the maps, with a linear projection before and after it."""

    name = "attention"
    shorthand = "heads"
    can_scan = False
    is_replaceable = True
    hints = {"num_heads": "heads"}

    heads: Count = Field(1, description="each attends with an equal share of the maps")
    qkv_bias: bool = Field(True, description="the queries, keys and values have a bias")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        maps, tokens = x.shape[0], x.size // x.shape[0]
        if maps % self.heads:
            raise self.error(f"{maps} maps do not make {self.heads} equal heads. Use a divisor of {maps}.", "heads")
        self.check_size((self.heads, tokens, tokens))
        qkv = self._projection(scope, "qkv", x, 3 * maps, self.qkv_bias)
        return self._projection(scope, "output", ops.attention(qkv, self.heads), maps, has_bias=True)

    def _projection(self, scope: Scope, name: str, x: Tensor, outputs: int, has_bias: bool) -> Tensor:
        inputs = x.shape[0]
        self.check_size(shape := (outputs, inputs))
        weight = scope.parameter(f"{name}_weight", shape, unit_variance(shape, inputs))
        bias = scope.parameter(f"{name}_bias", (outputs,), 0) if has_bias else None
        return ops.convolve(x, reshape(weight, (weight.size, 1, 1)), bias, Dense(inputs, outputs))
