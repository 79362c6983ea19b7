"""Batch normalisation."""

from typing import Literal

from pydantic import Field

from eblcli.config.options import Fraction, Positive
from eblcli.engine import ops
from eblcli.engine.graph import Tensor

from .base import Layer, Scope, register_layer

RUNNING_AVERAGES = (".running_mean", ".running_var")  # these end the names of parameters that are not learnt


@register_layer
class BatchNorm(Layer):
    """Brings each map to mean 0 and variance 1 over a batch, then applies a learnt gain and bias to it."""

    name = "batch_norm"
    is_replaceable = is_stepwise = True
    hints = {"eps": "epsilon"}

    statistics: Literal["batch", "stored"] = Field(
        "batch", description="what training normalises by; `stored` leaves the running averages as they are"
    )
    momentum: Fraction = Field(0.1, description="how far each batch moves the running averages towards its own")
    epsilon: Positive = Field(1e-5, description="is added to the variance")

    @property
    def reads_batch(self) -> bool:
        return self.statistics == "batch"

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        maps = x.shape[:1]
        gain, bias = scope.parameter("weight", maps, 1), scope.parameter("bias", maps, 0)
        mean, variance = scope.parameter("running_mean", maps, 0), scope.parameter("running_var", maps, 1)
        scope.store.tracked |= {scope.name + ending for ending in RUNNING_AVERAGES}
        if scope.training and self.reads_batch and gain.parameter not in scope.frozen:
            return ops.normalize_by_batch(x, gain, bias, mean, variance, self.epsilon, self.momentum)
        return ops.normalize_by_statistics(x, gain, bias, mean, variance, self.epsilon)
