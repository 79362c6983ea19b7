"""Makes a dataset of named arrays: the members of an `.npz` file, or the files of a folder."""

from collections.abc import Callable, Mapping

import numpy as np

from eblcli.errors import InputError

from ..dataset import Dataset
from ..names import split_named_in, words
from ..pictures import UNSPLIT
from ..samples import as_samples
from ..selection import TaskName
from .targets import as_text, labelled

ROLES = {
    **dict.fromkeys(["classes", "names"], "classes"),
    **dict.fromkeys(["y", "label", "labels", "target", "targets", "idx1"], "targets"),
    **dict.fromkeys(["x", "image", "images", "input", "inputs", "data", "features", "idx3"], "inputs"),
}
ENDINGS = {"arr_0": "inputs", "arr_1": "targets", "-dat.mat": "inputs", "-cat.mat": "targets"}  # NumPy's and NORB's
NORB_CLASSES = ["animal", "human", "airplane", "truck", "car", "blank"]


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


def class_names(array: np.ndarray) -> list[str]:
    if array.ndim == 2 and array.dtype == np.uint8:  # EBLearn's rows of NUL-padded text
        return [row.tobytes().split(b"\0")[0].decode(errors="replace") for row in array]
    return as_text(array.ravel()).tolist()
