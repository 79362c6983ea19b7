"""Reads the arrays that the key `fields` names, beside a source's inputs and labels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from eblcli.errors import InputError

from ..arrays.samples import as_samples
from ..dataset import Dataset
from ..fields import ClassField, FieldType, PictureField, RowField, SignalField, SoundField
from ..names import SPLIT_WORDS, class_order, splits_named_in, words
from ..pictures.collection import UNSPLIT
from ..storage import pieces, scratch_array
from .targets import MAX_CLASSES, as_text


def arrays_of(field: str, names: Iterable[str]) -> dict[str, str]:
    """Finds a field's array for each split. For `depth` they may be `depth`, `depth_train` or `test_depth.npy`."""
    own = [
        name for name in names if [w for w in words(name.removesuffix(".npy")) if w not in SPLIT_WORDS] == words(field)
    ]
    return {split or UNSPLIT: name for name, split in splits_named_in(own).items()}


def with_further_fields(
    dataset: Dataset, arrays: Mapping[str, Callable[[], np.ndarray]], types: Mapping[str, str], source: str
) -> Dataset:
    """Adds each field of `types`, which maps its name to that of its type."""
    splits, fields = dict(dataset.splits), dataset.fields
    for field, type_name in types.items():
        names, parts = arrays_of(field, arrays), {}
        for split in splits:
            if split not in names:
                wanted = field if split == UNSPLIT else f"{field}_{split}"
                raise InputError(
                    f"{source} has no array '{wanted}' for the field '{field}', only: {', '.join(arrays)}."
                )
            parts[names[split]] = array = arrays[names[split]]()
            require_count(array, len(splits[split].inputs), f"{names[split]} in {source}")
        kind, values = read_field(type_name, parts, source)
        splits = {name: split.replaced(**{field: values[names[name]]}) for name, split in splits.items()}
        fields = fields.replaced(**{field: kind})
    return replace(dataset, splits=splits, fields=fields)


def fitted_field(array: np.ndarray, kind: FieldType, count: int, name: str) -> np.ndarray:
    """Returns a user's array for `count` inputs, as a model with a field of this type takes it."""
    require_count(array, count, name)
    found, values = read_field(
        SignalField.name if isinstance(kind, SignalField) else kind.name, {name: array}, "the given fields"
    )
    try:
        return kind.fitted(values[name], found, np.arange(count))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def require_count(array: np.ndarray, count: int, name: str) -> None:
    if array.shape[:1] != (count,):
        raise InputError(f"There are {count:,} inputs, but {name} has the shape {array.shape}. Give a row for each.")


def read_field(type_name: str, parts: dict[str, np.ndarray], source: str) -> tuple[FieldType, dict[str, np.ndarray]]:
    """Returns the type that holds all these arrays of one field, and the arrays as that type stores them."""
    if type_name == ClassField.name:
        return _read_classes(parts, source)
    if type_name == SoundField.name:
        raise InputError(f"{source}: a sound comes from its own files. Name their folder in data.paired.")
    values = {name: _measurements(type_name, array, f"{name} in {source}") for name, array in parts.items()}
    shapes = {array.shape[1:] for array in values.values()}
    if len(shapes) > 1:
        raise InputError(f"{source}: the samples of {' and '.join(parts)} differ in size.")
    kind = {kind.name: kind for kind in (PictureField, SignalField, RowField)}[type_name]
    return kind(shape=shapes.pop()), values


def _measurements(type_name: str, array: np.ndarray, name: str) -> np.ndarray:
    """Returns float32 in the array's own units. The model standardises them, so no white needs to be guessed."""
    if type_name == PictureField.name and array.ndim not in (3, 4):
        raise InputError(f"{name} must be [sample, row, column], perhaps with channels, and not {array.shape}.")
    if type_name == SignalField.name:
        if array.ndim not in (2, 3):
            raise InputError(f"{name} must be [sample, time] or [sample, channel, time], and not {array.shape}.")
        samples = as_samples(array if array.ndim == 3 else array[:, None], name).swapaxes(1, 2)
    else:
        samples = as_samples(array.reshape(len(array), -1) if type_name == RowField.name else array, name)
    result = scratch_array(samples.shape, np.float32)
    for piece in pieces(result):
        result[piece] = samples[piece]
    return result


def _read_classes(parts: dict[str, np.ndarray], source: str) -> tuple[FieldType, dict[str, np.ndarray]]:
    for name, array in parts.items():
        if array.size != len(array) or array.dtype.kind not in "biuSU":
            raise InputError(f"{name} in {source} must hold one class for each sample, as an integer or a text.")
    texts = {name: as_text(array.ravel()).tolist() for name, array in parts.items()}
    classes = class_order(text for part in texts.values() for text in part)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{source}: {next(iter(parts))} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}."
        )
    number_of = {name: number for number, name in enumerate(classes)}
    numbers = {name: np.array([number_of[text] for text in part], np.int32) for name, part in texts.items()}
    return ClassField(classes=classes), numbers
