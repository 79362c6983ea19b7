from pydantic import Field

from eblcli.config.options import Count
from eblcli.engine import ops
from eblcli.engine.graph import Tensor

from .base import Layer, Scope, unit_variance


class Full(Layer):
    """Each output is a weighted sum of all inputs."""

    name = "full"
    shorthand = "outputs"
    chooses_outputs = True
    hints = {"units": "outputs", "size": "outputs", "maps": "outputs"}

    outputs: Count | None = Field(None, description="by default, the last layer has one for each class or target")
    bias: bool = True

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        outputs = self.outputs or scope.outputs
        if outputs is None:
            raise self.error("only the last layer may leave out 'outputs'. Write full: {outputs: 100}.")
        shape = (outputs, x.size)
        self.check_size(shape)
        weight = scope.parameter("weight", shape, unit_variance(shape, x.size))
        return ops.dense(x, weight, scope.parameter("bias", (outputs,), 0) if self.bias else None)
