"""Runs the nodes of an ONNX graph through the table of operators, for a batch of one sample."""

import inspect
import re
from collections import Counter
from collections.abc import Collection
from functools import cache

import numpy as np
from pydantic import ValidationError

from eblcli.errors import InputError
from eblcli.model.model import MAX_WEIGHTS
from eblcli.modules.steps import require

from .file import Node, OnnxFile
from .operators import OPERATORS, Translation
from .values import Operand, Value

MAX_CONSTANTS = 4 * MAX_WEIGHTS  # numbers in all the constants that nodes compute
# A file may give an attribute or an input any type and shape, and NumPy says what is wrong in all these ways.
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def needed_nodes(file: OnnxFile, output: str, known: Collection[str] = ()) -> tuple[list[Node], set[str]]:
    """Returns the nodes that compute a value from those `known`, and the names that they read."""
    names, nodes = {output}, []
    for node in reversed(file.nodes):  # a file lists each node after those that it reads
        if any(name in names and name not in known for name in node.outputs):
            nodes.append(node)
            names.update(filter(None, node.inputs))
    return nodes[::-1], names


def require_known_operators(file: OnnxFile, nodes: list[Node]) -> None:
    if not (missing := Counter(node.operator for node in nodes if node.operator not in OPERATORS)):
        return
    message = f"{file.path} uses {'operators' if len(missing) > 1 else 'an operator'} that ebl lacks: "
    message += f"{', '.join(sorted(missing))}."
    if any(re.search("[Qq]uantize|QLinear|Integer", name) for name in missing):
        message += " The model is quantised. Use the file that it was made from."
    elif any(name.startswith("com.microsoft") for name in missing):
        message += " The model was optimised for ONNX Runtime. Use the file that it was made from."
    raise InputError(message)


def translate(file: OnnxFile, given: dict[str, Value], output: str, batch: int = 1) -> Value:
    """Returns a value of the graph. `batch` is the size that the file was exported for, if that is fixed."""
    nodes, names = needed_nodes(file, output, given)
    require_known_operators(file, nodes)
    values, computed = dict[str, Operand](given), 0

    def value_of(name: str) -> Operand:
        if name not in values:
            require(name in file.constants, f"nothing before it computes '{name}'")
            values[name] = file.constants[name]()
        return values[name]

    for node in nodes:
        try:
            inputs = [value_of(name) if name else None for name in node.inputs]
            results = _results(node, _for_one_sample(node, inputs, batch) if batch > 1 else inputs)
            require(not names.intersection(node.outputs[len(results) :]), "ebl computes only its first output")
            computed += sum(y.size for y in results if isinstance(y, np.ndarray))
            require(computed <= MAX_CONSTANTS, f"the graph's constants exceed {MAX_CONSTANTS:,} numbers")
        except MALFORMED as error:
            problem = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error).rstrip(".")
            where = f"The {node.operator} node that computes '{node.outputs[0]}' in {file.path}"
            raise InputError(f"{where} cannot be imported: {problem}.") from None
        values.update(zip(node.outputs, results, strict=False))
    result = values.get(output)
    if not isinstance(result, Value) or not result.step.reads_input or not result.size:
        raise InputError(f"'{output}' in {file.path} does not depend on the input.")
    return result


def _results(node: Node, inputs: list[Operand | None]) -> list[Operand]:
    translation = OPERATORS[node.operator]
    while inputs and inputs[-1] is None:
        inputs.pop()
    try:
        arguments = _signature(translation).bind(node, *inputs).arguments
    except TypeError:
        raise ValueError(f"ebl cannot take {len(inputs)} inputs for it") from None
    for name, x in arguments.items():
        is_setting = _signature(translation).parameters[name].annotation in (np.ndarray, np.ndarray | None)
        require(not (is_setting and isinstance(x, Value)), f"ebl needs its {name} to be constant")
    with np.errstate(all="ignore"):
        results = translation(node, *inputs)
    require(not (unread := node.attributes.keys() - node.read), f"ebl cannot honour {', '.join(sorted(unread))}")
    return [
        y if isinstance(y, Value) else np.asarray(y) for y in (results if isinstance(results, tuple) else [results])
    ]


@cache
def _signature(translation: Translation) -> inspect.Signature:
    return inspect.signature(translation)


def _for_one_sample(node: Node, inputs: list[Operand | None], batch: int) -> list[Operand | None]:
    """Takes the size of the batch out of the constants that an exporter has written it into."""
    if node.operator == "Reshape" and isinstance(x := inputs[0], Value) and isinstance(shape := inputs[1], np.ndarray):
        is_too_large = shape.prod() == batch * x.size and shape[0] % batch == 0
        if is_too_large or (shape[0] == batch and shape.min() < 0 and x.shape[0] == 1):
            return [x, np.array([shape[0] // batch, *shape[1:]])]
    sample = next((x for x in inputs if isinstance(x, Value)), None)
    if node.operator == "Concat" and sample and sample.shape[0] == 1 and node["axis"] % sample.ndim:
        return [x[:1] if isinstance(x, np.ndarray) and len(x) == batch and (x == x[0]).all() else x for x in inputs]
    return inputs
