"""The model file: safetensors, with the description as JSON in its metadata. `docs/formats.md` specifies it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from eblcli.data.arrays.column import with_means
from eblcli.data.fields import Fields, format_1
from eblcli.data.splits.seen import Seen
from eblcli.engine.connectivity import SparseTable
from eblcli.engine.resources import require_memory
from eblcli.errors import InputError
from eblcli.files import write_atomically
from eblcli.modules.base import is_built_in

from .backbone import Backbone
from .model import Model
from .net import Net
from .nodes import unpacked
from .pretrained import using_backbones

FORMAT = 2
BEST, LAST = "best.safetensors", "last.safetensors"
STATE = "state."
INNER = "description"  # the array with the JSON of a model inside another
BEGUN_IN_FORMAT_1, COLLAPSE = "begun_in_format_1", "collapse"  # keys of the notes
REPLACEABLE, BACKBONES = "replaceable_layers", "backbones"
BUNDLED = Path(__file__).with_name("bundled")


@dataclass
class Stored:
    """A model, and what the trainer keeps beside it."""

    model: Model
    notes: dict[str, Any] = field(default_factory=dict)
    state: dict[str, np.ndarray] = field(default_factory=dict)


def save(stored: Stored, path: Path) -> None:
    description, arrays = _parts(stored)
    require_memory(2 * sum(array.nbytes for array in arrays.values()))  # safetensors aborts when it gets none
    # One metadata key, because safetensors writes several in any order, and equal models should be equal files.
    write_atomically(path, safetensors.numpy.save(arrays, {"ebl": json.dumps(description)}))


def _parts(stored: Stored) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    model = stored.model
    description = {
        "format": FORMAT,
        "net": {key: value for key, value in model.net.plain().items() if key in Net.fields()},
        "fields": model.fields.plain(),
        "beta": model.beta,
        "notes": stored.notes,
    }
    if replaceable := _replaceable_layers(model.net):
        description[REPLACEABLE] = replaceable
    if backbones := model.net.backbones:
        description[BACKBONES] = {name: backbone.plain() for name, backbone in backbones.items()}
    state = {STATE + name: array for name, array in stored.state.items()}
    return description, model.parameters | model.store.fixed | state


def as_inner_model(model: Model, prefix: str) -> dict[str, np.ndarray]:
    """Returns a model as arrays that another can keep among its own."""
    description, arrays = _parts(Stored(model))
    arrays = {name: array for name, array in arrays.items() if name not in Seen().arrays()}
    arrays[INNER] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    return {prefix + name: array for name, array in arrays.items()}


def inner_model(arrays: dict[str, np.ndarray], prefix: str) -> Model | None:
    """Undoes `as_inner_model`."""
    arrays = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
    try:
        return _assemble(json.loads(arrays.pop(INNER).tobytes()), arrays).model if arrays else None
    except (_OtherLayerError, InputError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The model's {prefix.rstrip('.')} cannot be read: {str(error).rstrip('.')}.") from None


def find(path: Path) -> Path:
    """Returns the model file that a path stands for: a run folder's best model, or for a bare name a bundled one."""
    candidates = [path / BEST, path / LAST, path]
    candidates += [BUNDLED / f"{path.name}.safetensors"] if path.parent == Path() else []
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise InputError(f"There is no model at {path}. Give a run folder, such as runs/NAME, or a .safetensors file.")


def load(path: Path, may_be_collapsed: bool = False) -> Stored:
    """Reads a model. One whose training collapsed is refused, unless `may_be_collapsed` is set."""
    stored = _read(find(path))
    if (collapse := stored.notes.get(COLLAPSE)) and not may_be_collapsed:
        raise InputError(
            f"{path} gives no answers, because its training collapsed: {collapse} `ebl eval` and `ebl show` examine it."
        )
    return stored


def _read(path: Path) -> Stored:
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path} describes a net, and holds no weights. Train it, and give its run folder.")
    require_memory(3 * path.stat().st_size)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})["ebl"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if description["format"] <= FORMAT:
            return _assemble(description, arrays)
    except _OtherLayerError as error:
        raise InputError(f"{path} was trained with {error}.") from None
    except (safetensors.SafetensorError, InputError, KeyError, TypeError, ValueError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        if "there is no layer" in reason:
            raise InputError(f"{path} uses a layer from another package. Install that: {reason}.") from None
        raise InputError(f"{path} is damaged, or is not an ebl model: {reason}.") from None
    raise InputError(f"{path} has format {description['format']}, and this ebl reads up to {FORMAT}. Upgrade ebl.")


class _OtherLayerError(Exception):
    """The name of a layer now stands for other code than when the model was saved."""


def _replaceable_layers(net: Net) -> list[str]:
    """Returns the built-in layers of the net whose names a user's own layer may take."""
    layers = unpacked(net.all_layers)
    return sorted({layer.name for layer in layers if layer.is_replaceable and is_built_in(type(layer))})


def _check_same_layers(net: Net, saved: list[str]) -> None:
    current = set(_replaceable_layers(net))
    if own := current - set(saved):
        raise _OtherLayerError(f"your own layer `{min(own)}`, not the built-in one. Register or install it first")
    if replaced := set(saved) - current:
        raise _OtherLayerError(f"the built-in layer `{min(replaced)}`, which your own now replaces. Rename yours")


def _migrate_from_format_1(net: Net, notes: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Makes the model keep the scale and the encoding of its inputs, and its run the splits that it drew."""
    notes[BEGUN_IN_FORMAT_1], net.input.sample_type = True, "format_1"
    if net.input.columns:
        statistics = arrays.get("input.statistics")
        net.input.columns = with_means(net.input.columns, None if statistics is None else statistics[0])


def _assemble(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Stored:
    state = {name.removeprefix(STATE): arrays.pop(name) for name in list(arrays) if name.startswith(STATE)}
    backbones = {name: Backbone.model_validate(each) for name, each in dict(description.get(BACKBONES, {})).items()}
    with using_backbones(backbones, only=True):
        net = Net.model_validate(description["net"])
    _check_same_layers(net, description.get(REPLACEABLE, []))
    notes = dict(description["notes"])
    if description["format"] == 1:
        _migrate_from_format_1(net, notes, arrays)
        fields = format_1.fields_from(dict(description["task"]), net.input.field)
    else:
        fields = Fields.from_plain(description["fields"])
    model = Model(net, fields, float(description["beta"]), fixed=arrays)
    if redrawn := model.store.fixed.keys() - arrays.keys():
        raise KeyError(min(redrawn))
    for name, shape in model.layout.shapes.items():
        if model.store.fixed.pop(name).shape != shape:
            raise ValueError(f"{name} has the shape {arrays[name].shape}, and the net needs {shape}")
    for name, connectivity in model.store.connectivity.items():
        if not isinstance(connectivity, SparseTable):  # format 1 listed the pairs of every convolution
            model.store.fixed.pop(f"{name}.table", None)
    model.weights = model.layout.pack(arrays)
    return Stored(model, notes, state)
