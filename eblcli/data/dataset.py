"""Samples with typed fields, in named splits."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from eblcli.errors import InputError

from .fields import INPUT, LABEL, QUESTION, Fields, MeasuredField, format_1
from .pictures.collection import Frame, Picture
from .preparation import Preparation

SPLITS = ("train", "validation", "test")
Arrays = Mapping[str, np.ndarray]  # by the name of their field, with a row for each sample


@dataclass(frozen=True)
class Description:
    """What a net must know of the data in order to be built."""

    fields: Fields
    preparation: Preparation = field(default_factory=Preparation)

    @property
    def shape(self) -> tuple[int, ...]:
        """The input's maps, rows and columns."""
        return self.fields.input.shape


@dataclass(frozen=True)
class Split:
    """Some rows of the fields' arrays. Splits may share the arrays, which may be larger than memory."""

    arrays: Arrays
    rows: np.ndarray
    origins: np.ndarray | None = None  # uint64 [sample]: a hash of the file or the table's row that it was made from
    marks: np.ndarray | None = None  # uint64 [sample, 2], by which its copies are known: see `identity`
    has_queries: bool = False  # the samples of one origin are scored together, or not at all
    files: np.ndarray | None = None  # object [sample]: the path or `Frame` that it is all of, or None if it is no file
    masks: np.ndarray | None = None  # object [sample]: the `Mask` of its file, or None
    # If samples are made anew whenever they are shown, this takes their rows and random keys, and returns their arrays.
    draw: Callable[[np.ndarray, np.ndarray], Arrays] | None = None
    scenes: Sequence[Picture] = ()  # the whole pictures on which a detector is validated

    @classmethod
    def whole(cls, inputs: np.ndarray, targets: np.ndarray | None = None, **others: np.ndarray) -> "Split":
        """Returns the split of all rows of these arrays. Targets without columns are no labels."""
        labels = {LABEL: targets} if targets is not None and targets.size else {}
        return cls({INPUT: inputs, **labels, **others}, np.arange(len(inputs)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def inputs(self) -> np.ndarray:
        """The input's array: [sample, map, row, column], in bytes or float32."""
        return self.arrays[INPUT]

    @property
    def targets(self) -> np.ndarray:
        """The label's array, which has no columns if the samples have no labels."""
        return self.arrays[LABEL] if LABEL in self.arrays else np.zeros((len(self.inputs), 0), np.float32)

    def replaced(self, **arrays: np.ndarray | None) -> "Split":
        """Returns a copy with the arrays of these fields added or changed, and without those that are None."""
        merged = {**self.arrays, **arrays}
        return replace(self, arrays={name: array for name, array in merged.items() if array is not None})

    def file(self, row: int) -> str | Frame | None:
        return None if self.files is None else self.files[row]

    def is_labelled(self, rows: np.ndarray) -> np.ndarray:
        """Among labelled samples, one without a label has the class −1, or the value NaN."""
        first = self.targets.reshape(len(self.targets), -1)[rows, :1]
        return np.asarray((~np.isnan(first) if first.dtype.kind == "f" else first >= 0).any(1))

    @property
    def labelled_rows(self) -> np.ndarray:
        return self.rows[self.is_labelled(self.rows)]


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, Split]  # none is empty
    fields: Fields
    preparation: Preparation = field(default_factory=Preparation)
    scenes: list[Picture] = field(default_factory=list)  # whole images with their boxes
    skipped: list[str] = field(default_factory=list)
    repeats_by_chance: bool = False  # its samples have so few possible values that equal ones are not copies

    @property
    def description(self) -> Description:
        return Description(self.fields, self.preparation)

    def only(self, *names: str) -> "Dataset":
        return replace(self, splits={name: split for name, split in self.splits.items() if name in names})

    def with_inputs(self, convert: Callable[[np.ndarray], np.ndarray], kind: MeasuredField | None = None) -> "Dataset":
        """Converts each different array of inputs once. `kind` is the input's new type, if that changes."""
        arrays = {id(split.inputs): split.inputs for split in self.splits.values()}
        converted = {key: convert(inputs) for key, inputs in arrays.items()}
        splits = {name: split.replaced(input=converted[id(split.inputs)]) for name, split in self.splits.items()}
        shape = next((inputs.shape[1:] for inputs in converted.values()), self.fields.input.shape)
        input = (kind or self.fields.input).model_copy(update={"shape": shape})
        return replace(self, splits=splits, fields=self.fields.replaced(input=input))

    def fingerprint(self, is_format_1: bool = False) -> int:
        """Returns a checksum that notices other data. It reads all labels, but only a sample of the inputs."""
        checksum = zlib.crc32(repr(format_1.keys_of(self.fields) if is_format_1 else self.fields.plain()).encode())
        for split in (split for name, split in self.splits.items() if name != "test"):
            checksum = zlib.crc32(split.targets[split.rows].tobytes(), checksum)
            if split.masks is not None:
                masks = [mask and mask[1:] for mask in split.masks[split.rows]]
                checksum = zlib.crc32(repr(masks).encode(), checksum)
            spaced = split.rows[:: max(1, len(split) // 1000)]
            for name, kind in self.fields.given.items():
                checksum = zlib.crc32(
                    split.arrays[name][split.rows if kind.is_discrete else spaced].tobytes(), checksum
                )
            for row in spaced:
                checksum = zlib.crc32(split.inputs[row].tobytes(), checksum)
        if self.fields.boxes and self.fields.has_class_set:  # whole scenes, whose boxes are in no array
            checksum = zlib.crc32(repr([s.boxes for s in self.scenes if s.split != "test"]).encode(), checksum)
        return checksum

    def with_given_fields_of(self, wanted: Fields) -> "Dataset":
        """Fits the fields that a model reads besides its input: words are renumbered, and pictures resized."""
        dataset = self
        for name, kind in wanted.given.items():
            source = self.fields.given.get(name)
            if source is None:
                raise missing_field(name)
            if type(source) is not type(kind):
                raise InputError(f"The model takes {kind.summary} as '{name}', and the data has {source.summary}.")
            splits = {
                key: split.replaced(**{name: kind.fitted(split.arrays[name], source, split.rows)})
                for key, split in dataset.splits.items()
            }
            dataset = replace(dataset, splits=splits, fields=dataset.fields.replaced(**{name: kind}))
        return dataset

    def labelled_as(self, wanted: Fields, name: str) -> Split:
        """Returns a split with its labels held as a model with these fields holds them."""
        split, kind, source = self.splits[name], wanted.label, self.fields.label
        assert kind
        if source is None or type(source) is not type(kind):
            found = source.summary if source else "no labels"
            raise InputError(f"The model answers with {kind.summary}, but the data has {found}.")
        return split.replaced(label=kind.fitted(split.targets, source, split.rows))


def missing_field(name: str) -> InputError:
    if name == QUESTION:
        return InputError("The net reads `question`, and the data has none. List image, question and answer in a CSV.")
    return InputError(
        f"The net reads the field '{name}', and the data has none. Give an .npz file with an array of that name, "
        "or a dataset that was built from one with the key `fields`."
    )
