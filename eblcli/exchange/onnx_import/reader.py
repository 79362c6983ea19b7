"""Opens an ONNX file as the source of a pretrained net."""

from pathlib import Path

import numpy as np

from eblcli.data.pictures.images import COLORS
from eblcli.engine.graph import Shape
from eblcli.errors import InputError
from eblcli.model.backbone import EMBEDDING, LOGITS, Answers, Backbone, Source
from eblcli.modules.base import show
from eblcli.modules.steps import require

from . import ends, metadata, own_files, steps
from .file import Input, OnnxFile, read_file
from .levels import cut_up
from .translation import MALFORMED, needed_nodes, require_known_operators, translate
from .values import Value, maps_of


def read(model: str, size: Shape | None = None) -> Source:
    """`model` is an absolute path. The graph is translated for pictures of one size, by default the file's."""
    file = read_file(Path(model))
    try:
        return _source(file, size)
    except MALFORMED as error:
        raise InputError(f"{model} cannot be imported: {str(error).rstrip('.')}.") from None


def _source(file: OnnxFile, size: Shape | None) -> Source:
    own = own_files.description(file)
    ending = own.ending if own else ends.ending(file, file.outputs[0])
    name, input = _input(file, ending.name)
    is_open = None in ends.stated_shape(input)[1:]
    size = size or ((own.size if own else metadata.size(file)) if is_open else None)
    first = steps.start(ends.sample_shape(input, size))
    given = {own.start if own else name: ends.as_input(first, input, metadata.is_bgr(file))}

    y = _translated(file, given, ending.name, input, first.shape)
    is_flat = y.size == max(y.shape, default=1) and (y.ndim <= 2 or y.step.size == y.step.shape[0])
    if ending.kind and not is_flat and not own:  # maps of probabilities, say, and no classes
        ending = ends.Ending(file.outputs[0])
        y = _translated(file, given, ending.name, input, first.shape)
    last, classes = y.arranged(maps_of(y.shape)), metadata.classes(file) or ending.classes
    parts = cut_up(last, bool(ending.kind) or (is_flat and len(classes or ()) == y.size))

    layers, weights, before = {}, dict[str, np.ndarray](), first
    for level, end in (parts.levels | {EMBEDDING: parts.embedding, LOGITS: last}).items():
        plain, arrays = steps.written(before, end)
        layers[level], before = [{"imported": {"steps": plain}}] if plain else [], end
        weights |= {f"{level}.0.{name}": array for name, array in arrays.items()}

    maps, is_picture = first.shape[0], _is_picture(input, first.shape)
    usual = ends.usual_statistics(input, last) if is_picture and not own else ([0.0], [1.0])
    stated = dict(zip(("mean", "deviation"), metadata.statistics(file, is_picture), strict=True))
    statistics = {key: numbers or guess for (key, numbers), guess in zip(stated.items(), usual, strict=True)}
    assumed = [key for key in stated if is_picture and not own and not stated[key]]
    assumed += ["size"] if is_open and not size else []
    assumed += ["output"] if len(file.outputs) > 1 and not own and not ending.classes else []
    section = own.input if own else {} if is_picture else {"sample_type": "signal" if len(input.shape) == 3 else "raw"}
    backbone = {
        "source": str(file.path),
        "revision": file.digest.hexdigest(),
        "license": own.license if own else metadata.license_of(file),
        "architecture": f"ONNX from {file.producer}" if file.producer else "ONNX",
        "shape": first.shape,
        "takes_any_size": False,
        "color": section.get("color") if section.get("color") == "yuv" else None,
        **{key: numbers * maps if len(numbers) == 1 else numbers for key, numbers in statistics.items()},
        "fit": "resize",
        "interpolation": section.get("interpolation"),
        "levels": {level: layers[level] for level in parts.levels},
        "grid": parts.grid,
        "embedding": layers[EMBEDDING],
        "classifier": layers[LOGITS] if parts.has_classifier else None,
    }
    return Source(
        Backbone.model_validate(backbone),
        lambda name, shape: weights[name].astype(np.float32, copy=False).reshape(shape),
        classes,
        assumed,
        section,
        own.answers if own else Answers(ending.kind),
    )


def _input(file: OnnxFile, output: str) -> tuple[str, Input]:
    """Returns the one input that the output depends on, and refuses a graph whose operators are not all known."""
    nodes, names = needed_nodes(file, output)
    require_known_operators(file, nodes)
    inputs = [name for name in file.inputs if name in names]
    require(len(inputs) == 1, f"ebl takes graphs of one input, and this reads {', '.join(inputs) or 'none'}")
    return inputs[0], file.inputs[inputs[0]]


def _translated(file: OnnxFile, given: dict[str, Value], output: str, input: Input, shape: Shape) -> Value:
    batch, stated = (input.shape[0] or 1) if len(input.shape) > 1 else 1, ends.stated_shape(input)[1:]
    try:
        y = translate(file, given, output, batch)
        if batch > 1 and y.ndim > 1 and y.shape[0] == batch:
            raise InputError(f"{file.path} gives several answers for one sample.")
    except InputError as error:
        advice = f"It was exported for batches of {batch}. Export it for 1, or for any number." if batch > 1 else ""
        if len(input.shape) > 2 and stated != shape[1:]:
            own_size = "the size that it was made for" if None in stated else f"its own, {stated[0]}×{stated[1]}"
            advice = f"That is with pictures of {show(shape[1:])}. Try {own_size}."
        raise InputError(f"{error} {advice}") if advice else error from None
    return y


def _is_picture(input: Input, shape: Shape) -> bool:
    """An input of rows and columns alone is a grey picture if it is square, and otherwise a signal."""
    return shape[0] in COLORS and min(shape[1:]) > 1 and (len(input.shape) != 3 or shape[1] == shape[2])
