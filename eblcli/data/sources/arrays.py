"""Makes a dataset of named arrays: the members of an `.npz` file, or the files of a folder."""

import logging
from collections.abc import Callable, Mapping

import numpy as np

from eblcli.errors import InputError

from ..dataset import LONGEST_STRING, Color, Dataset, Preparation, Split, Task
from ..images import COLORS
from ..names import class_order, split_named_in, words
from ..pictures import UNSPLIT
from ..rounding import Rounding
from ..selection import TaskName
from ..storage import pieces, scratch_array

log = logging.getLogger(__name__)

ROLES = {
    **dict.fromkeys(["classes", "names"], "classes"),
    **dict.fromkeys(["y", "label", "labels", "target", "targets", "idx1"], "targets"),
    **dict.fromkeys(["x", "image", "images", "input", "inputs", "data", "features", "idx3"], "inputs"),
}
ENDINGS = {"arr_0": "inputs", "arr_1": "targets", "-dat.mat": "inputs", "-cat.mat": "targets"}  # NumPy's and NORB's
NORB_CLASSES = ["animal", "human", "airplane", "truck", "car", "blank"]
MOST_CLASSES = 10_000


def role_of(name: str) -> str | None:
    found = words(name)
    if "names" in found and not {"class", "label", "target"}.intersection(found):
        return None
    roles = [role for ending, role in ENDINGS.items() if name.endswith(ending)]
    return next(iter(roles + [role for word, role in ROLES.items() if word in found]), None)


def assemble(arrays: Mapping[str, Callable[[], np.ndarray]], source: str, task: TaskName | None) -> Dataset:
    """Pairs inputs with targets by their names, such as x_train and y_train. Arrays are read only if they are used."""
    named: dict[tuple[str | None, str], str] = {}
    for name in arrays:
        if role := role_of(name) if len(arrays) > 1 else "inputs":
            key = (None if role == "classes" else split_named_in(name) or UNSPLIT, role)
            if key in named and role != "classes":
                raise InputError(f"{source}: both {named[key]} and {name} look like the {role}. Keep one.")
            named[key] = name
    splits = [split for split, role in named if split and role == "inputs"]
    if not splits:
        raise InputError(
            f"{source}: found no inputs among: {', '.join(arrays) or 'nothing'}. "
            "Name the arrays x and y, or x_train, y_train, x_test and y_test."
        )

    inputs, targets = {}, {}
    for split in splits:
        name = named[split, "inputs"]
        inputs[split] = as_samples(arrays[name](), f"{name} in {source}")
        if (split, "targets") not in named:
            if any(role == "targets" for _, role in named):
                raise InputError(f"{source}: {name} has no labels beside it. Name them like it, with y or labels.")
            targets[split] = np.zeros((len(inputs[split]), 0), np.float32)
            continue
        targets[split] = arrays[named[split, "targets"]]()
        if targets[split].shape[:1] != inputs[split].shape[:1]:
            counts = f"{len(inputs[split])} samples, but {named[split, 'targets']} has the shape {targets[split].shape}"
            raise InputError(f"{source}: {name} has {counts}.")
    names = class_names(arrays[named[None, "classes"]]()) if (None, "classes") in named else None
    if not names and all("norb" in name.lower() for name in arrays):
        names = NORB_CLASSES[: max(5, *(int(values.max(initial=0)) + 1 for values in targets.values()))]
    return labelled(inputs, targets, source, task, names)


def labelled(
    inputs: dict[str, np.ndarray],
    targets: dict[str, np.ndarray],
    source: str,
    task: TaskName | None,
    names: list[str] | None = None,
) -> Dataset:
    """A dataset of samples, and of targets as they were stored."""
    for arrays, what in ((inputs, "samples"), (targets, "targets")):
        if len(shapes := {array[0].size if what == "targets" else array.shape[1:] for array in arrays.values()}) > 1:
            raise InputError(f"{source}: the splits' {what} differ in size: {' and '.join(map(str, shapes))}.")
    if len({array.dtype for array in inputs.values()}) > 1:
        raise InputError(
            f"{source}: some splits hold bytes, which are divided by 255, and others do not. Use one type."
        )
    joined = np.concatenate([values.reshape(len(values), values[0].size) for values in targets.values()])
    coded, found = _coded(joined, source, task, names)
    parts = np.split(coded, np.cumsum([len(values) for values in targets.values()])[:-1])
    splits = {name: Split.whole(samples, part) for (name, samples), part in zip(inputs.items(), parts, strict=True)}
    return Dataset(splits, found, Preparation(color=color_of(next(iter(inputs.values())))))


def color_of(samples: np.ndarray) -> Color | None:
    return None if samples.shape[2:] == (1, 1) else COLORS.get(samples.shape[1])


def as_samples(array: np.ndarray, name: str) -> np.ndarray:
    """[sample, map, row, column], contiguous, of bytes or finite float32."""
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 4 or not array.size:
        raise InputError(f"{name} must hold numbers, a sample in each row, but it is {array.dtype} {array.shape}.")
    if array.ndim == 4 and array.shape[3] <= 4 < array.shape[1]:
        array = array.transpose(0, 3, 1, 2)
    array = array[:, None] if array.ndim == 3 else array.reshape(*array.shape, *[1] * (4 - array.ndim))

    is_picture = min(array.shape[2:]) > 1
    are_pixels = is_picture and array.dtype.kind in "iu" and array.min() >= 0 and 1 < array.max() <= 255
    dtype = np.uint8 if array.dtype == np.uint8 or are_pixels else np.float32
    if is_picture and dtype == np.float32 and array[:100].min() >= 0 and 100 < array[:100].max() <= 255:
        log.warning(f"{name} holds floats up to 255, which stay so, while image files are read from 0 to 1.")
    samples = array if array.dtype == dtype and array.flags.c_contiguous else scratch_array(array.shape, dtype)
    rounding = Rounding()
    for piece in pieces(array):
        if samples is not array:
            with np.errstate(over="ignore"):
                samples[piece] = array[piece]
        if dtype == np.float32 and not (finite := np.isfinite(samples[piece]).all((1, 2, 3))).all():
            raise InputError(f"{name}: row {piece.start + finite.argmin()} holds NaN or infinity. Fill or drop it.")
        if not is_picture and samples is not array:
            rounding.add(array[piece].reshape(-1, array[0].size))
    rounding.warn(lambda column: f"{name}: column {column}")
    return samples


def class_names(array: np.ndarray) -> list[str]:
    if array.ndim == 2 and array.dtype == np.uint8:  # EBLearn's rows of NUL-padded text
        return [row.tobytes().split(b"\0")[0].decode(errors="replace") for row in array]
    return _text(array.ravel()).tolist()


def _text(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values.astype(str)


def are_integers(values: np.ndarray) -> bool:
    """Whether int64 holds these floats exactly."""
    return bool(((values == values.round()) & (abs(values) < np.float64(2**63))).all())


def _coded(values: np.ndarray, source: str, task: TaskName | None, names: list[str] | None) -> tuple[np.ndarray, Task]:
    """Text, integers and one-hot rows are classes, and other numbers are real values, unless `task` says otherwise.

    Several columns of classes are a string.
    """
    kind = values.dtype.kind
    if not values.shape[1]:
        return values, Task()
    if kind not in "biufSU" or (kind in "SU" and (task == "regression" or values.shape[1] > 1)):
        raise InputError(f"{source}: the targets must be numbers, or one class name for each sample.")
    if kind == "f" and not (finite := (np.abs(values) <= np.finfo(np.float32).max).all(1)).all():
        raise InputError(f"{source}: target {finite.argmin()} is NaN or infinity. Fill it, or drop the sample.")
    if task != "regression" and values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        values, kind = values.argmax(1)[:, None], "i"
    if task == "regression" or (task is None and not names and (kind == "f" or values.shape[1] > 1)):
        return values.astype(np.float32), Task(outputs=values.shape[1])
    if values.shape[1] > LONGEST_STRING or (kind == "f" and not are_integers(values)):
        raise InputError(f"{source}: the targets are not classes, but real values. Use data.task=regression.")

    distinct, codes = np.unique(values.ravel().astype(np.int64) if kind == "f" else values.ravel(), return_inverse=True)
    if len(distinct) > MOST_CLASSES or (task is None and kind in "iu" and len(distinct) > max(50, len(values) / 3)):
        raise InputError(
            f"{source}: the targets have {len(distinct):,} different values. Say what they are with "
            f"data.task=regression, or data.task=classification for up to {MOST_CLASSES:,} classes."
        )
    length, shape = (values.shape[1], values.shape) if values.shape[1] > 1 else (None, values.shape[:1])
    if names and kind not in "SU":
        if distinct[0] < 0 or distinct[-1] >= len(names) or len(set(names)) < len(names):
            raise InputError(
                f"{source}: labels {distinct[0]} to {distinct[-1]} do not match the {len(set(names))} class names."
            )
        return values.reshape(shape).astype(np.int32), Task(classes=names, length=length)
    labels = _text(distinct).tolist()
    classes = class_order(labels)
    number_of = {label: number for number, label in enumerate(classes)}
    numbers = np.array([number_of[label] for label in labels], np.int32)[codes]
    return numbers.reshape(shape), Task(classes=classes, length=length)
