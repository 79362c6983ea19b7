"""The layer that holds a graph which was read from another program's file."""

from typing import Any

from pydantic import Field, ValidationError

from eblcli.config.options import Index, Options
from eblcli.engine.graph import Tensor

from .base import Layer, Scope, register_layer, unit_variance
from .steps import Shape, compute, require, require_small

MAX_STEPS = 50_000
WEIGHTS = "weights"


class Step(Options):
    op: str
    inputs: list[Index] = Field([], description="0 is the layer's input, and N the result of the Nth step")
    options: dict[str, Any] = {}


class _WeightOptions(Options):
    shape: Shape


def weight_name(number: int) -> str:
    return f"weight_{number}"


@register_layer
class Imported(Layer):
    """A list of operations, each on the results of earlier ones. Reading an ONNX file writes it."""

    name = "imported"
    can_scan = False
    is_replaceable = True

    steps: list[Step] = Field(max_length=MAX_STEPS, description="as [Stored formats](formats.md#imported-graphs) says")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        values = [x]
        for number, step in enumerate(self.steps, start=1):
            try:
                values.append(_result(scope, number, step, values))
            except ValueError as error:
                problem = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
                raise self.error(f"step {number} ({step.op}) is not valid: {problem}.", "steps") from None
        if values[-1].unbatched:
            raise self.error("the last step gives weights, and no values of a sample.", "steps")
        return values[-1]


def _result(scope: Scope, number: int, step: Step, values: list[Tensor]) -> Tensor:
    require(all(index < number for index in step.inputs), "it reads a later step")
    if step.op != WEIGHTS:
        return compute(step.op, [values[index] for index in step.inputs], step.options)
    shape = _WeightOptions.model_validate(step.options).shape
    require_small(shape)
    return scope.parameter(weight_name(number), shape, unit_variance(shape, shape[1] * shape[2]))
