"""Reads what `ebl export` says of its own files, so that they come back with their classes and preprocessing."""

from typing import Any, NamedTuple

import numpy as np

from eblcli.data.fitting import Input
from eblcli.engine.graph import Shape
from eblcli.errors import InputError
from eblcli.model.backbone import AnswerKind, Answers

from . import metadata
from .ends import Ending
from .file import Node, OnnxFile


class Description(NamedTuple):
    start: str  # the value that the net's input stands for
    ending: Ending
    size: Shape
    input: dict[str, Any]  # keys of the section `input`
    answers: Answers
    license: str | None


def description(file: OnnxFile) -> Description | None:
    if file.producer != "ebl" or not isinstance(stated := metadata.parsed(file, "input"), dict):
        return None
    if "boxes" in file.outputs:
        raise InputError(
            "This is a detector that `ebl export` wrote. Give `ebl detect` the run or the model that it came from."
        )
    input = Input.model_validate(stated)
    section = {key: value for key, value in input.plain().items() if key not in ("shape", "picture", "normalize")}
    # Offsets stand in float64 before the first cast, and after the last. A model applies them outside its graph.
    has_offsets = file.inputs["input"].dtype == np.float64
    start = next(node for node in file.nodes if node.operator == "Cast").outputs[0] if has_offsets else "input"
    ending, answers = _ending(file)
    licenses = sorted({str(each["license"]) for each in metadata.parsed(file, "backbones") or () if each["license"]})
    return Description(start, ending, input.sample_shape[1:], section, answers, ", ".join(licenses) or None)


def _ending(file: OnnxFile) -> tuple[Ending, Answers]:
    makers = {node.outputs[0]: node for node in file.nodes}
    if "energies" not in file.outputs:
        return Ending("output"), Answers("values")
    if metadata.classes(file):
        file.nodes.append(Node("Neg", ["energies"], ["logits"], file.nodes[0].opset, {}))
        kind: AnswerKind = "class_set" if metadata.parsed(file, "multi_label") else "class"
        beta, background = float(metadata.parsed(file, "beta")), metadata.parsed(file, "background")
        return Ending("logits", kind), Answers(kind, beta, background)
    if "output" not in file.outputs:
        return Ending("energies"), Answers("values")
    last = makers[makers["output"].inputs[0]]
    if last.operator != "Add":
        return Ending("output"), Answers("values")
    return Ending(last.inputs[0]), Answers("values", offsets=file.constants[last.inputs[1]]().tolist())
