"""Labelled samples in named splits."""

import zlib
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from eblcli.config.options import Index, Options
from eblcli.errors import InputError

from .arrays.column import Column
from .formats.sheet import Decimal
from .language import Language, Questions
from .pictures.collection import Picture
from .pictures.depth import SampleType

Color = Literal["grey", "rgb", "yuv"]
Fit = Literal["resize", "pad", "crop"]
Normalize = Literal["none", "global", "local", "standard"]
SPLITS = ("train", "validation", "test")
LONGEST_STRING = 256


class Task(Options):
    """What is to be answered: one of some classes, a number of real values, or for unlabelled data nothing."""

    REGRESSION_ADVICE: ClassVar[str] = "If the targets are class numbers, add data.task=classification."

    classes: list[str] = Field(default_factory=list)
    outputs: Index = 0
    offsets: list[float] | None = None  # of real targets, which are held less these where float32 would blur them
    length: int | None = Field(None, ge=2, le=LONGEST_STRING)  # the answer is a string of so many classes
    background: str | None = None  # the class that is no object
    context: float | None = None  # for samples cut out round boxes, the margin on each side as a share of the box
    renamed: dict[str, str] | None = None  # other names of the classes, in the source
    category_ids: dict[str, int] | None = None  # of the classes, in a COCO source
    language: Language | None = None  # each sample has a question

    def shift_from(self, other: "Task") -> np.ndarray:
        """What to add to real targets that are held as in this task, to hold them as in the other."""
        return np.subtract(self.offsets or 0, other.offsets or 0, dtype=np.float64)

    def spelt(self, string: list[int]) -> str:
        return (" " if max(map(len, self.classes)) > 1 else "").join(self.classes[number] for number in string)


class Preparation(Options):
    """How samples were made from files. A model keeps it, in order to treat new files alike."""

    color: Color | None = None
    fit: Fit | None = None
    normalize: Normalize | None = None
    backdrop: float | None = None
    white: float | None = None
    sample_type: SampleType | None = None
    offsets: list[float] | None = None
    columns: list[Column] | None = None
    decimal: Decimal | None = None


@dataclass(frozen=True)
class Description:
    """What a net must know of the data in order to be built."""

    shape: tuple[int, ...]
    task: Task
    preparation: Preparation = field(default_factory=Preparation)


@dataclass(frozen=True)
class Split:
    """Some rows of a pair of arrays. Splits may share the arrays, which may be larger than memory."""

    inputs: np.ndarray  # [sample, map, row, column], bytes or float32
    targets: np.ndarray  # [sample] or [sample, place] class numbers, or [sample, value] float32 (none if unlabelled)
    rows: np.ndarray
    questions: Questions | None = None
    origins: np.ndarray | None = None  # uint64 [sample]: a hash of the file or the table's row that it was made from
    marks: np.ndarray | None = None  # uint64 [sample, 2], by which its copies are known: see `identity`

    @classmethod
    def whole(cls, inputs: np.ndarray, targets: np.ndarray, questions: Questions | None = None) -> "Split":
        return cls(inputs, targets, np.arange(len(inputs)), questions)

    def __len__(self) -> int:
        return len(self.rows)

    def is_labelled(self, rows: np.ndarray) -> np.ndarray:
        """Among labelled samples, one without a label has the class −1, or the value NaN."""
        first = self.targets.reshape(len(self.targets), -1)[rows, :1]
        return np.asarray((~np.isnan(first) if first.dtype.kind == "f" else first >= 0).any(1))


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, Split]  # none is empty
    task: Task
    preparation: Preparation = field(default_factory=Preparation)
    scenes: list[Picture] = field(default_factory=list)  # whole images with their boxes, for detection
    skipped: list[str] = field(default_factory=list)
    repeats_by_chance: bool = False  # its samples have so few possible values that equal ones are not copies

    @property
    def description(self) -> Description:
        return Description(next(iter(self.splits.values())).inputs.shape[1:], self.task, self.preparation)

    def only(self, *names: str) -> "Dataset":
        return replace(self, splits={name: split for name, split in self.splits.items() if name in names})

    def fingerprint(self) -> int:
        """Of the targets and a spread of the inputs: enough to notice other data, without reading all of it."""
        checksum = zlib.crc32(repr(self.task.plain()).encode())
        for split in (split for name, split in self.splits.items() if name != "test"):
            checksum = zlib.crc32(split.targets[split.rows].tobytes(), checksum)
            checksum = zlib.crc32(split.questions.words[split.rows].tobytes() if split.questions else b"", checksum)
            for row in split.rows[:: max(1, len(split) // 1000)]:
                checksum = zlib.crc32(split.inputs[row].tobytes(), checksum)
        return checksum

    def in_language(self, language: Language | None) -> "Dataset":
        """With the words of its questions numbered as a model has them, if that reads any."""
        own = self.task.language
        if not language:
            return self
        if not own:
            raise InputError("The model answers questions, and the data has none. List image, question and answer.")
        splits = {
            name: replace(split, questions=split.questions and language.translated(split.questions, own))
            for name, split in self.splits.items()
        }
        task = self.task.model_copy(update={"language": language.model_copy(update={"topics": own.topics})})
        return replace(self, splits=splits, task=task)

    def for_task(self, task: Task, name: str) -> Split:
        """The split, with its classes numbered as in `task`. They are matched by name."""
        split = self.splits[name]
        if bool(task.classes) != bool(self.task.classes) or _answers(task, False) != _answers(self.task, False):
            raise InputError(f"The model answers with {_answers(task)}, but the data has {_answers(self.task)}.")
        if not task.classes:
            shift = self.task.shift_from(task)
            return replace(split, targets=(split.targets + shift).astype(np.float32)) if shift.any() else split
        number_of = {label: number for number, label in enumerate(task.classes)}
        number_of = {old: number_of[new] for old, new in (task.renamed or {}).items() if new in number_of} | number_of
        used = (self.task.classes[number] for number in np.unique(split.targets[split.rows]))
        if unknown := [label for label in used if label not in number_of]:
            known = ", ".join(task.classes[:20])
            raise InputError(
                f"The data has the class '{unknown[0]}', which the model does not know. It knows: {known}."
            )
        return replace(
            split, targets=np.array([number_of.get(label, -1) for label in self.task.classes])[split.targets]
        )


def _answers(task: Task, counted: bool = True) -> str:
    if task.classes:
        return f"{f'strings of {task.length} from ' * bool(task.length)}{f'{len(task.classes)} ' * counted}classes"
    return f"{task.outputs} real values" if task.outputs else "no labels"
