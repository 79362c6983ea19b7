"""Layers that treat each value alone."""

from pydantic import Field

from eblcli.config.options import Fraction, NonNegative
from eblcli.engine import ops
from eblcli.engine.graph import Tensor

from .base import Layer, Scope, register_layer


class Pointwise(Layer):
    is_stepwise = True


@register_layer
class Tanh(Pointwise):
    """tanh(x)"""

    name = "tanh"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.tanh(x)


@register_layer
class Stdsig(Pointwise):
    """About 1.7159 tanh(2x/3), which takes ±1 to ±1, by EBLearn's polynomial."""

    name = "stdsig"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.stdsig(x)


@register_layer
class Sigmoid(Pointwise):
    """1 / (1 + exp(−x))"""

    name = "sigmoid"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.sigmoid(x)


@register_layer
class Relu(Pointwise):
    """max(0, x)"""

    name = "relu"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.relu(x)


@register_layer
class Relu6(Pointwise):
    """min(max(0, x), 6)"""

    name = "relu6"
    is_replaceable = True

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.relu6(x)


@register_layer
class HardSigmoid(Pointwise):
    """x/6 + ½, clipped to the range from 0 to 1."""

    name = "hard_sigmoid"
    is_replaceable = True

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.hard_sigmoid(x)


@register_layer
class HardSwish(Pointwise):
    """x · hard_sigmoid(x)"""

    name = "hard_swish"
    is_replaceable = True

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.hard_swish(x)


@register_layer
class Silu(Pointwise):
    """x · sigmoid(x)"""

    name = "silu"
    is_replaceable = True

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.silu(x)


@register_layer
class Gelu(Pointwise):
    """x · Φ(x), where Φ is the normal distribution function. This is the exact form, not the one with tanh."""

    name = "gelu"
    is_replaceable = True

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.gelu(x)


@register_layer
class Abs(Pointwise):
    """The absolute value, with slope 0 at 0."""

    name = "abs"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.absolute(x)


@register_layer
class Gain(Pointwise):
    """Multiplies each map by a learnt number, which starts at 1."""

    name = "gain"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.scale_and_shift(x, scope.parameter("weight", x.shape[:1], 1), None)


@register_layer
class Bias(Pointwise):
    """Adds a learnt number to each map."""

    name = "bias"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.scale_and_shift(x, None, scope.parameter("bias", x.shape[:1], 0))


@register_layer
class Shrink(Pointwise):
    """Moves each value towards zero, and no further, by a learnt amount for each map, as sparse coding does."""

    name = "shrink"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        amounts = ops.absolute(ops.broadcast(scope.parameter("weight", x.shape[:1], 0.1), (x.shape[0], 1, 1)))
        return ops.shrink(x, ops.repeat(amounts, x.shape))


@register_layer
class Noise(Pointwise):
    """While training, adds Gaussian noise."""

    name = "noise"
    shorthand = "deviation"

    deviation: NonNegative = 0.1

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.add(x, ops.noise(scope.place, x.shape, normal=True), self.deviation) if scope.training else x


@register_layer
class FieldDropout(Pointwise):
    """While training, zeroes some samples whole. At a path's start, it teaches a net to do without that field."""

    name = "field_dropout"
    shorthand = "rate"
    is_replaceable = True

    rate: Fraction = Field(0.25, description="the share of the samples")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        if not scope.training:
            return x
        return ops.scaled(x, ops.above(ops.noise(scope.place, (1, 1, 1)), ops.fixed(self.rate)))


@register_layer
class Dropout(Pointwise):
    """While training, zeroes values at random and scales up the rest, so that the mean stays."""

    name = "dropout"
    shorthand = "rate"
    hints = {"p": "rate", "probability": "rate"}

    rate: Fraction = Field(0.5, description="the share that is zeroed")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        if not scope.training or not self.rate:
            return x
        kept = ops.relu(ops.affine(ops.noise(scope.place, x.shape), 1, -self.rate))
        return ops.affine(ops.keep_where_positive(x, kept), 1 / (1 - self.rate))
