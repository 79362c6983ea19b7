"""Labelled samples in named splits."""

import math
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from eblcli.config.options import Index, Options
from eblcli.errors import InputError

Color = Literal["grey", "rgb", "yuv"]
SPLITS = ("train", "validation", "test")
UNSPLIT = "all"  # the one split of a source that names none
PIECE_BYTES = 1 << 22


class Task(Options):
    """What is to be answered: one of some classes, or a number of real values."""

    REGRESSION_ADVICE: ClassVar[str] = "If the targets are class numbers, add data.task=classification."

    classes: list[str] = Field(default_factory=list)
    outputs: Index = 0


@dataclass(frozen=True)
class Description:
    """What a net must know of the data in order to be built."""

    shape: tuple[int, ...]
    task: Task
    color: Color | None = None


@dataclass(frozen=True)
class Split:
    """Some rows of a pair of arrays. Splits may share the arrays, which may be larger than memory."""

    inputs: np.ndarray  # [sample, map, row, column], bytes or float32
    targets: np.ndarray  # [sample] class numbers, or [sample, value] float32
    rows: np.ndarray

    @classmethod
    def whole(cls, inputs: np.ndarray, targets: np.ndarray) -> "Split":
        return cls(inputs, targets, np.arange(len(inputs)))

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, Split]  # none is empty
    task: Task
    color: Color | None = None

    @property
    def description(self) -> Description:
        return Description(next(iter(self.splits.values())).inputs.shape[1:], self.task, self.color)

    def only(self, name: str) -> "Dataset":
        return replace(self, splits={name: self.splits[name]})

    def fingerprint(self) -> int:
        """Of the targets and a spread of the inputs: enough to notice other data, without reading all of it."""
        checksum = zlib.crc32(repr(self.task.plain()).encode())
        for split in (split for name, split in self.splits.items() if name != "test"):
            checksum = zlib.crc32(split.targets[split.rows].tobytes(), checksum)
            for row in split.rows[:: max(1, len(split) // 1000)]:
                checksum = zlib.crc32(split.inputs[row].tobytes(), checksum)
        return checksum

    def for_task(self, task: Task, name: str) -> Split:
        """The split, with its classes numbered as in `task`. They are matched by name."""
        split = self.splits[name]
        if bool(task.classes) != bool(self.task.classes) or task.outputs != self.task.outputs:
            raise InputError(f"The model answers with {_answers(task)}, but the data has {_answers(self.task)}.")
        if not task.classes:
            return split
        number_of = {label: number for number, label in enumerate(task.classes)}
        used = (self.task.classes[number] for number in np.unique(split.targets[split.rows]))
        if unknown := [label for label in used if label not in number_of]:
            known = ", ".join(task.classes[:20])
            raise InputError(
                f"The data has the class '{unknown[0]}', which the model does not know. It knows: {known}."
            )
        return replace(
            split, targets=np.array([number_of.get(label, -1) for label in self.task.classes])[split.targets]
        )


def _answers(task: Task) -> str:
    return f"{len(task.classes)} classes" if task.classes else f"{task.outputs} real values"


def scratch_array(shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    """Zeros in a temporary file, so that the system can page them out."""
    if not math.prod(shape):
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def pieces(array: np.ndarray, bytes_each: int = 0) -> Iterator[slice]:
    """Runs of rows that are small enough to copy."""
    step = max(1, PIECE_BYTES // max(1, array[:1].nbytes, bytes_each))
    return (slice(start, start + step) for start in range(0, len(array), step))
