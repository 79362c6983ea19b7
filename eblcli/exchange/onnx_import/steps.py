"""Records the steps of an `imported` layer, and writes them as plain data."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eblcli.data.fitting import MAX_VALUES
from eblcli.engine.graph import Shape, Tensor, parameter
from eblcli.modules.imported import WEIGHTS, weight_name
from eblcli.modules.steps import compute, require


@dataclass(eq=False, repr=False)
class Step:
    """One operation of `modules.steps`, or the input, or an array of weights."""

    op: str
    tensor: Tensor
    inputs: tuple[Step, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    array: np.ndarray | None = None  # of weights. It has their order, but perhaps not their shape
    reads_input: bool = False
    serial: int = field(default_factory=itertools.count().__next__)
    users: dict[Any, Step] = field(default_factory=dict)  # so that asking for the same step again gives the same one

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def size(self) -> int:
        return self.tensor.size


def start(shape: Shape) -> Step:
    require(min(shape) > 0 and math.prod(shape) <= MAX_VALUES, f"a sample may have 1 to {MAX_VALUES:,} values")
    return Step("input", Tensor(shape), reads_input=True)


def weights(array: np.ndarray, shape: Shape | None = None) -> Step:
    """Returns learnt weights, by default one for each map."""
    shape = shape or (array.size, 1, 1)
    require(math.prod(shape) == array.size, "the weights do not fit their input")
    require(np.isfinite(array).all(), "some weights are infinite or NaN")
    return Step(WEIGHTS, parameter("", shape), options={"shape": shape}, array=array)


def record(op: str, *inputs: Step, **options: Any) -> Step:
    known, key = inputs[0].users if inputs else {}, (op, inputs[1:], repr(options))
    if key not in known:
        tensor = compute(op, [x.tensor for x in inputs], options)
        if inputs and tensor is inputs[0].tensor:
            return inputs[0]
        known[key] = Step(op, tensor, inputs, options, reads_input=any(x.reads_input for x in inputs))
    return known[key]


def leading_to(last: Step, first: Step | None = None) -> list[Step]:
    """Returns the steps that compute `last`, in order, without `first` and those before it."""
    found, waiting = set[Step](), [last]
    while waiting:
        if (step := waiting.pop()) not in found and step is not first:
            found.add(step)
            waiting += step.inputs
    return sorted(found, key=lambda step: step.serial)


def written(first: Step, last: Step) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    """Returns the `steps` of a layer that computes `last` from `first`, and its weights by name."""
    steps = leading_to(last, first)
    numbers = {step: number for number, step in enumerate([first, *steps])}
    plain = [{"op": s.op, "inputs": [numbers[x] for x in s.inputs], "options": s.options} for s in steps]
    return plain, {weight_name(numbers[step]): step.array for step in steps if step.array is not None}
