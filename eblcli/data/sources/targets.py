"""Decides what stored targets are, classes or real values, and makes a dataset of them and their samples."""

import logging

import numpy as np

from eblcli.errors import InputError

from ..arrays.samples import color_of, offsets_for
from ..dataset import Dataset, Split
from ..fields import (
    MAX_STRING_LENGTH,
    ClassField,
    ClassSetField,
    Fields,
    FieldType,
    StringField,
    ValuesField,
    field_for_shape,
)
from ..names import class_order
from ..preparation import Preparation
from ..selection import TaskName
from .whole_numbers import look_like_quantity

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000


def labelled(
    inputs: dict[str, np.ndarray],
    targets: dict[str, np.ndarray],
    source: str,
    task: TaskName | None,
    names: list[str] | None = None,
    is_format_1: bool = False,
) -> Dataset:
    """A dataset of samples, and of targets as they were stored. Runs of format 1 took real targets without offsets."""
    for arrays, what in ((inputs, "samples"), (targets, "targets")):
        if len(shapes := {array[0].size if what == "targets" else array.shape[1:] for array in arrays.values()}) > 1:
            raise InputError(f"{source}: the splits' {what} differ in size: {' and '.join(map(str, shapes))}.")
    joined = np.concatenate([values.reshape(len(values), values[0].size) for values in targets.values()])
    if task is None and not names and joined.dtype.kind in "iu" and joined.shape[1] == 1:
        _check_integers(joined[:, 0], next(iter(inputs.values())), source)
    coded, found = _coded(joined, source, task, names)
    if isinstance(found, ValuesField):
        found.offsets = None if is_format_1 else offsets_for([coded[:, :, None, None]])
        coded = (coded - np.array(found.offsets) if found.offsets else coded).astype(np.float32)
    parts = np.split(coded, np.cumsum([len(values) for values in targets.values()])[:-1])
    splits = {name: Split.whole(samples, part) for (name, samples), part in zip(inputs.items(), parts, strict=True)}
    first = next(iter(inputs.values()))
    fields = Fields(input=field_for_shape(first.shape[1:]), label=found)
    return Dataset(splits, fields, Preparation(color=color_of(first)))


def _check_integers(values: np.ndarray, samples: np.ndarray, source: str) -> None:
    """Integers are classes, unless they behave as counts or ratings do. The `samples` belong to the first of them."""
    count = len(np.unique(values))
    if count <= 2 or _are_too_many(count, len(values)):
        return
    is_flat = samples.shape[2:] == (1, 1)
    if look_like_quantity(values[: len(samples)].astype(np.float64), samples if is_flat else None):
        raise InputError(
            f"{source}: the targets are integers from {values.min()} to {values.max()}, as classes are, but they "
            "behave like counts or ratings. Say which they are with data.task=regression or data.task=classification."
        )
    log.info(f"The targets are integers, and are taken for {count:,} classes. `data.task` can say otherwise.")


def _are_too_many(classes: int, samples: int) -> bool:
    return classes > max(50, samples / 3)


def as_text(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values.astype(str)


def are_integers(values: np.ndarray) -> bool:
    """Whether int64 holds these floats exactly."""
    return bool(((values == values.round()) & (abs(values) < np.float64(2**63))).all())


def _coded(
    values: np.ndarray, source: str, task: TaskName | None, names: list[str] | None
) -> tuple[np.ndarray, FieldType | None]:
    """Text, integers and one-hot rows are classes, and other numbers are real values, unless `task` says otherwise.

    Several columns of classes are a string.
    """
    kind = values.dtype.kind
    if not values.shape[1]:
        return values, None
    if kind not in "biufSU" or (kind in "SU" and (task == "regression" or values.shape[1] > 1)):
        raise InputError(f"{source}: the targets must be numbers, or one class name for each sample.")
    if kind == "f" and not (finite := (np.abs(values) <= np.finfo(np.float32).max).all(1)).all():
        raise InputError(f"{source}: target {finite.argmin()} is NaN or infinity. Fill it, or drop the sample.")
    if task == "multi_label":
        return _as_sets(values, source, names)
    if task != "regression" and values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        values, kind = values.argmax(1)[:, None], "i"
    if task == "regression" or (task is None and not names and (kind == "f" or values.shape[1] > 1)):
        return values, ValuesField(count=values.shape[1])
    if values.shape[1] > MAX_STRING_LENGTH or (kind == "f" and not are_integers(values)):
        raise InputError(f"{source}: the targets are not classes, but real values. Use data.task=regression.")

    distinct, codes = np.unique(values.ravel().astype(np.int64) if kind == "f" else values.ravel(), return_inverse=True)
    if len(distinct) > MAX_CLASSES or (task is None and kind in "iu" and _are_too_many(len(distinct), len(values))):
        raise InputError(
            f"{source}: the targets have {len(distinct):,} different values. Say what they are with "
            f"data.task=regression, or data.task=classification for up to {MAX_CLASSES:,} classes."
        )
    length, shape = (values.shape[1], values.shape) if values.shape[1] > 1 else (None, values.shape[:1])
    if names and kind not in "SU":
        if distinct[0] < 0 or distinct[-1] >= len(names) or len(set(names)) < len(names):
            raise InputError(
                f"{source}: labels {distinct[0]} to {distinct[-1]} do not match the {len(set(names))} class names."
            )
        return values.reshape(shape).astype(np.int32), _categorical(names, length)
    labels = as_text(distinct).tolist()
    classes = class_order(labels)
    number_of = {label: number for number, label in enumerate(classes)}
    numbers = np.array([number_of[label] for label in labels], np.int32)[codes]
    return numbers.reshape(shape), _categorical(classes, length)


def _as_sets(values: np.ndarray, source: str, names: list[str] | None) -> tuple[np.ndarray, ClassSetField]:
    if not np.isin(values, (0, 1)).all():
        raise InputError(f"{source}: for several labels, the targets must have a column of 0 and 1 for each class.")
    if names and not len(names) == len(set(names)) == values.shape[1]:
        raise InputError(f"{source}: {values.shape[1]} columns of targets do not match {len(set(names))} class names.")
    return values.astype(np.int8), ClassSetField(classes=names or [str(number) for number in range(values.shape[1])])


def _categorical(classes: list[str], length: int | None) -> FieldType:
    return StringField(classes=classes, length=length) if length else ClassField(classes=classes)
