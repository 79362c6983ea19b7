import math

import numpy as np

from eblcli.engine import ops
from eblcli.engine.connectivity import Dense
from eblcli.engine.graph import Tensor, reshape

from .base import Layer, Scope, register_layer, show


@register_layer
class Autoregression(Layer):
    """Forecasts each channel as its mean, and a weighted sum of its steps less that mean. All share the weights."""

    name = "autoregression"
    chooses_outputs = is_replaceable = True
    can_scan = False

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        channels, rows, history = x.shape
        outputs = math.prod(scope.outputs or (0,))
        if rows > 1 or not outputs or outputs % channels:
            raise self.error(
                f"this must be the last layer of a forecast, with a map for each series. It gets {show(x.shape)}."
            )
        horizon = outputs // channels
        self.check_size((horizon, history))
        weight = scope.parameter("weight", (horizon, history), 0)
        by_step = ops.take(x, np.arange(x.size).reshape(channels, 1, history).T)
        means = ops.mean_over(by_step, 0)
        centred = ops.subtract(by_step, ops.repeat(means, by_step.shape))
        y = ops.convolve(centred, reshape(weight, (weight.size, 1, 1)), None, Dense(history, horizon))
        return reshape(ops.add(y, ops.repeat(means, y.shape)), (outputs, 1, 1))
