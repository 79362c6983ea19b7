import math

import numpy as np
from pydantic import Field

from eblcli.config.options import Count
from eblcli.engine import ops
from eblcli.engine.connectivity import Dense
from eblcli.engine.graph import Tensor, reshape

from .base import Layer, Scope, register_layer, unit_variance
from .timeline import Timeline


@register_layer
class Full(Layer):
    """Each output is a weighted sum of all inputs. Over a larger image, it is a convolution."""

    name = "full"
    shorthand = "outputs"
    chooses_outputs = True
    hints = {"units": "outputs", "size": "outputs", "maps": "outputs"}

    outputs: Count | None = Field(None, description="by default, the last layer has one for each class or target")
    bias: bool = True
    unit_norm: bool = Field(False, description="keep each input's weights, an atom of a dictionary, at length 1")

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        return self.build(scope, x)

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        outputs = self.outputs or (math.prod(scope.outputs) if scope.outputs else None)
        if outputs is None:
            raise self.error("only the last layer before a factor may leave out 'outputs'. Write full: {outputs: 100}.")
        inputs = math.prod(scope.trained_on or x.shape)
        shape = (outputs, inputs)
        self.check_size(shape)
        weight = scope.parameter("weight", shape, unit_variance(shape, inputs))
        bias = scope.parameter("bias", (outputs,), 0) if self.bias else None
        if self.unit_norm:
            scope.keep_unit_norm(weight, np.arange(inputs))
        if not scope.stream:
            y = ops.dense(x, weight, bias)
            scope.offer(y)
            return y
        maps, rows, columns = scope.trained_on
        x = scope.stream.windows(x, (rows, columns))
        return ops.convolve(x, reshape(weight, (outputs * maps, rows, columns)), bias, Dense(maps, outputs))
