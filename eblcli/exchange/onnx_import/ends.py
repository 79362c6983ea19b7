"""Finds what a graph takes and what it answers with, neither of which ONNX states."""

import math
from typing import NamedTuple

import numpy as np

from eblcli.engine.graph import Shape
from eblcli.model.backbone import AnswerKind
from eblcli.modules.steps import require

from .file import Input, Node, OnnxFile
from .steps import Step, leading_to
from .values import Value

COLOR_COUNTS = (1, 3, 4)
DEFAULT_SIZE = (224, 224)
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
KEEPING_ORDER = ("Identity", "Cast", "Flatten", "Reshape", "Squeeze")
MAX_BYTE_SCALE, MIN_BYTE_SHIFT = 0.02, 10  # a graph that begins with either takes pictures in which white is 255


class Ending(NamedTuple):
    """The value before the steps that only turn logits into probabilities or labels."""

    name: str
    kind: AnswerKind | None = None
    classes: list[str] | None = None


def ending(file: OnnxFile, output: str) -> Ending:
    makers = {name: node for node in file.nodes for name in node.outputs}
    found, name, classes = Ending(output), output, None
    while (node := makers.pop(name, None)) and node.inputs:
        name = node.inputs[0]
        if node.operator == "ai.onnx.ml.ArrayFeatureExtractor" and name in file.constants:
            classes, name = [str(label) for label in file.constants[name]().ravel()], node.inputs[-1]
        elif node.operator == "ai.onnx.ml.ZipMap":
            classes = [str(label) for label in next(iter(node.attributes.values()), [])]
        elif node.operator in ("Softmax", "LogSoftmax"):
            return Ending(name, "class", classes)
        elif node.operator == "Sigmoid":
            return Ending(name, "class_set", classes)
        elif node.operator == "ArgMax":
            found = Ending(name, "class", classes)
        elif _pairs_with_complement(node, makers):
            name = node.inputs[1]
        elif node.operator not in KEEPING_ORDER:
            break
    return found


def _pairs_with_complement(node: Node, makers: dict[str, Node]) -> bool:
    """Finds [1 − p, p], which scikit-learn gives for two classes."""
    first = makers.get(node.inputs[0])
    return bool(node.operator == "Concat" and first and first.operator == "Sub" and first.inputs[1:] == node.inputs[1:])


def is_channels_last(input: Input) -> bool:
    if len(input.shape) != 4:
        return False
    first, last = input.shape[1], input.shape[3]
    return first not in COLOR_COUNTS and (last in COLOR_COUNTS or (first is None and last is not None))


def stated_shape(input: Input) -> tuple[int | None, ...]:
    """Returns the maps, rows and columns of a sample. Those that the file leaves open are None."""
    require(input.dtype.kind == "f" or input.dtype == np.uint8, f"its input holds {input.dtype}, not floats or bytes")
    require(1 <= len(input.shape) <= 4, f"its input has {len(input.shape)} axes, and ebl takes 1 to 4")
    sides = input.shape[1:] or input.shape
    if is_channels_last(input):
        return sides[2], sides[0], sides[1]
    return {1: (*sides, 1, 1), 2: (1, *sides), 3: sides}[len(sides)]


def sample_shape(input: Input, size: Shape | None) -> Shape:
    """Returns the maps, rows and columns at this size. A flat input is then the pixels of a picture."""
    maps, rows, columns = stated_shape(input)
    if len(input.shape) > 2:
        return maps or 3, *(size or (rows or DEFAULT_SIZE[0], columns or DEFAULT_SIZE[1]))
    if maps is None:
        raise ValueError("it does not say how many values its input has")
    pixels = math.prod(size or ())
    require(maps % pixels == 0, f"it takes {maps:,} values, which are no picture of that size")
    return maps // pixels, *(size or (1, 1))


def as_input(first: Step, input: Input, is_bgr: bool) -> Value:
    """Views a sample as the file's batch of one."""
    x = Value.of(first, (1, *first.shape))
    x = x[:, ::-1] if is_bgr else x
    if len(input.shape) == 4:
        return x.transpose((0, 2, 3, 1)) if is_channels_last(input) else x
    return x.reshape({1: (-1,), 2: (1, -1), 3: (1, *first.shape[1:])}[len(input.shape)])


def usual_statistics(input: Input, last: Step) -> tuple[list[float], list[float]]:
    """Guesses the mean and the deviation of pictures, from the way in which the graph begins."""
    first, *steps = (step for step in leading_to(last) if step.reads_input and not step.tensor.is_learnt)
    factors, shifts = list[float](), list[float]()
    for step in steps:
        constants = [x.options["values"] for x in step.inputs if x.op == "constant"]
        if step.op == "affine":
            constants = [[step.options["scale"]], [step.options["shift"]]]
        factors += constants.pop(0) if step.op in ("affine", "scale") else []
        shifts += constants[0] if constants else []
    takes_bytes = any(0 < abs(n) < MAX_BYTE_SCALE for n in factors) or any(abs(n) > MIN_BYTE_SHIFT for n in shifts)
    if input.dtype == np.uint8 or takes_bytes:
        return [0], [1 / 255]
    is_from_pytorch = len(input.shape) == 4 and first.shape[0] == 3 and not is_channels_last(input)
    return IMAGENET if is_from_pytorch and not factors and not shifts else ([0], [1])
