"""Makes a dataset of named arrays: the members of an `.npz` file, or the files of a folder."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from eblcli.errors import InputError

from ..arrays.samples import as_samples
from ..dataset import Dataset
from ..fitting import Input
from ..names import natural, splits_named_in, without_unions, words
from ..pictures.collection import UNSPLIT
from ..preparation import Preparation
from ..recordings.decoding import prepared, with_signals
from ..recordings.padding import is_padded, padded_array, stacked
from ..selection import Selection
from ..storage import pieces, scratch_array
from .further_fields import arrays_of, with_further_fields
from .targets import as_text, labelled

ROLES = {
    **dict.fromkeys(["classes", "names"], "classes"),
    **dict.fromkeys(["y", "label", "labels", "target", "targets", "idx1"], "targets"),
    **dict.fromkeys(["x", "image", "images", "input", "inputs", "data", "features", "idx3"], "inputs"),
}
ENDINGS = {"arr_0": "inputs", "arr_1": "targets", "-dat.mat": "inputs", "-cat.mat": "targets"}  # NumPy's and NORB's
NORB_CLASSES = ["animal", "human", "airplane", "truck", "car", "blank"]
QMNIST_LABELS = re.compile(r".*labels-idx2-int")  # the class, and then the writer and other facts

Readers = Mapping[str, Callable[[], np.ndarray]]


def role_of(name: str) -> str | None:
    found = words(name)
    if "names" in found and not {"class", "label", "target"}.intersection(found):
        return None
    roles = [role for ending, role in ENDINGS.items() if name.endswith(ending)]
    return next(iter(roles + [role for word, role in ROLES.items() if word in found]), None)


def assemble(arrays: Readers, source: str, choice: Selection, input: Input | None = None) -> Dataset:
    """Pairs inputs with targets by their names, such as x_train and y_train. Arrays are read only if they are used."""
    further = {name for field in choice.further_fields or () for name in arrays_of(field, arrays).values()}
    shards = _by_split_and_role({name: read for name, read in arrays.items() if name not in further}, source)
    splits = [split for split, role in shards if split and role == "inputs"]
    if not splits:
        raise InputError(
            f"{source}: found no inputs among: {', '.join(arrays) or 'nothing'}. "
            "Name the arrays x and y, or x_train, y_train, x_test and y_test."
        )

    inputs, targets = {}, {}
    has_targets = any(role == "targets" for _, role in shards)
    for split in splits:
        names = shards[split, "inputs"]
        parts = {name: arrays[name]() for name in names}
        inputs[split] = _joined(parts, source)
        if has_targets:
            targets[split] = _targets_for(parts, shards.get((split, "targets"), []), arrays, source)
        else:
            targets[split] = np.zeros((len(inputs[split]), 0), np.float32)
    named = {split: f"{shards[split, 'inputs'][0]} in {source}" for split in splits}
    made = None
    if any(map(is_padded, inputs.values())) or (input and (input.any_length or input.rate)):
        inputs, made = _padded(inputs, named, input or Input())
    else:
        inputs = {split: as_samples(array, named[split]) for split, array in inputs.items()}
    classes = class_names(arrays[shards[None, "classes"][-1]]()) if (None, "classes") in shards else None
    if not classes and all("norb" in name.lower() for name in arrays):
        classes = NORB_CLASSES[: max(5, *(int(values.max(initial=0)) + 1 for values in targets.values()))]
    dataset = labelled(inputs, targets, source, choice.task, classes, choice.is_format_1)
    dataset = with_signals(dataset, made) if made else dataset
    return with_further_fields(dataset, arrays, choice.further_fields or {}, source)


def _padded(
    arrays: dict[str, np.ndarray], names: dict[str, str], input: Input
) -> tuple[dict[str, np.ndarray], Preparation]:
    """Returns signals of any length, with the same padding in every split."""
    parts = [padded_array(array, input, names[split]) for split, array in arrays.items()]
    if len({part.shape[1] for part in parts}) > 1:
        raise InputError(f"{' and '.join(names.values())} differ in their number of channels.")
    signals, made = prepared(stacked([signal[:, 0] for part in parts for signal in part]), input)
    return dict(zip(arrays, np.split(signals, np.cumsum(list(map(len, parts)))[:-1]), strict=True)), made


def _by_split_and_role(arrays: Readers, source: str) -> dict[tuple[str | None, str], list[str]]:
    """The names of the arrays. Several have one role only if they are shards, whose names differ in a number."""
    shards = defaultdict(list)
    for name, split in splits_named_in(without_unions(arrays)).items():
        if role := role_of(name) if len(arrays) > 1 else "inputs":
            shards[None if role == "classes" else split or UNSPLIT, role].append(name)
    for (_, role), names in shards.items():
        names.sort(key=natural)
        for name in names[1:]:
            if role != "classes" and re.split(r"\d+", name) != re.split(r"\d+", names[0]):
                raise InputError(f"{source}: both {names[0]} and {name} look like the {role}. Keep one.")
    return dict(shards)


def _targets_for(inputs: dict[str, np.ndarray], names: list[str], arrays: Readers, source: str) -> np.ndarray:
    if not names:
        raise InputError(
            f"{source}: {next(iter(inputs))} has no labels beside it. Name them like it, with y or labels."
        )
    if len(names) != len(inputs) or _shard_numbers(names) != _shard_numbers(list(inputs)):
        raise InputError(
            f"{source}: cannot pair the inputs {', '.join(inputs)} with the labels {', '.join(names)}. "
            "Keep one of each, or number them alike."
        )
    parts = {}
    for (input_name, samples), name in zip(inputs.items(), names, strict=True):
        values = arrays[name]()
        if values.shape[:1] != samples.shape[:1]:
            counts = f"{len(samples)} samples, but {name} has the shape {values.shape}"
            raise InputError(f"{source}: {input_name} has {counts}.")
        parts[name] = values[:, 0] if QMNIST_LABELS.fullmatch(name) and values.ndim == 2 else values
    return _joined(parts, source)


def _shard_numbers(names: list[str]) -> list[list[int]]:
    """The numbers in which the names differ."""
    columns = zip(*(re.findall(r"\d+", name) for name in names), strict=True)
    return [list(map(int, column)) for column in columns if len(set(column)) > 1]


def _joined(parts: dict[str, np.ndarray], source: str) -> np.ndarray:
    (first_name, first), *others = parts.items()
    if not others:
        return first
    for name, part in others:
        if not first.ndim or (part.ndim, part.shape[1:], part.dtype.kind) != (
            first.ndim,
            first.shape[1:],
            first.dtype.kind,
        ):
            raise InputError(f"{source}: {first_name} and {name} differ in shape or type, so they cannot be joined.")
    count, start = sum(map(len, parts.values())), 0
    whole = scratch_array((count, *first.shape[1:]), np.result_type(*{part.dtype for part in parts.values()}))
    for part in parts.values():
        for piece in pieces(part):
            whole[start : start + len(part)][piece] = part[piece]
        start += len(part)
    return whole


def class_names(array: np.ndarray) -> list[str]:
    if array.ndim == 2 and array.dtype == np.uint8:  # EBLearn's rows of NUL-padded text
        return [row.tobytes().split(b"\0")[0].decode(errors="replace") for row in array]
    return as_text(array.ravel()).tolist()
