"""What `ebl eval` gives a task, and what it gets back."""

from collections.abc import Callable, Collection, Mapping, Sized
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from eblcli.data.dataset import Dataset, Split
from eblcli.data.names import SPLIT_WORDS
from eblcli.data.pictures.collection import Picture
from eblcli.data.selection import Skips
from eblcli.data.source import Data
from eblcli.data.splits.seen import Seen
from eblcli.display.content import Chart
from eblcli.display.output import note
from eblcli.errors import InputError
from eblcli.learning.frozen.out_of_fold import CROSS_VALIDATED, OUTPUTS, out_of_fold
from eblcli.learning.recipes.recipe import recipe_of
from eblcli.learning.training.format_1 import seen_by
from eblcli.model import file

Record = dict[str, Any]  # a line of JSON
Items = TypeVar("Items", bound=Sized)

# The values of the key `baseline_from`, and their meanings.
BASELINE_SOURCES = {"train": "as learnt from the training data", "scored": "as fitted to these same samples"}


@dataclass(frozen=True)
class Evaluation:
    record: Record
    show: Callable[[], None]  # writes the record as tables
    chart: Callable[[], Chart]  # for --plot


@dataclass(frozen=True)
class Samples:
    """The samples to score. They are fitted to the model, and it has not seen them."""

    dataset: Dataset
    split: Split  # with its labels held as the model holds them
    heading: Record  # the first keys of the record

    @property
    def in_own_classes(self) -> Split:
        """The same samples, with the labels that the dataset's fields describe."""
        return self.dataset.splits[self.heading["split"]]


class Request:
    """A model and the data to measure it on. The data is opened at once, and decoded when a task asks for samples."""

    def __init__(
        self, path: Path, data_path: Path | None, split_name: str | None, options: Mapping[str, Any], threads: int
    ) -> None:
        """`options` has the values of all tasks' `eval_options`, and of the command's own."""
        self.path, self.options, self._split_name = path, options, split_name
        stored = file.load(path, may_be_collapsed=True)
        self.model, self.recipe = stored.model, recipe_of(stored)
        label = self.model.fields.label if self.model.answer else None
        self.source = self.recipe.data.elsewhere(data_path, label) if data_path else self.recipe.data
        self.is_own_data = self.source is self.recipe.data  # also if it is paired with other sounds
        self.source._is_new = options["is_new_data"]
        if sounds := options.get("sound"):
            pairs = (self.source.paired or {}) | {self.model.sound_field: Data(path=sounds.resolve())}
            self.source = self.source.model_copy(update={"paired": pairs})
        if not self.source.has_source or (self.source.path and not self.source.path.exists()):
            raise InputError(f"{self.source.path or 'Its own data'} is not there. Say where the data is with --data.")
        self.collapse = stored.notes.get(file.COLLAPSE)
        if self.collapse:
            note(f"The training of {path} collapsed: {self.collapse}")
        self._threads, self._skips = threads, Skips(self.source.strict)
        self._opened = self.source.open(self.model.net.input, self._skips)
        if self.model.net.input.any_length and isinstance(self._opened, Dataset):
            self.model = self.model.lengthened(max(self._opened.description.shape))
        self._divides = not data_path or bool(split_name)  # other data is measured whole
        self._seen = seen_by(stored, path, threads, data_path)

    def files(self) -> list[Path | str]:
        """Returns the source and its pictures, which no output may replace."""
        pictures = self._opened.scenes if isinstance(self._opened, Dataset) else self._opened.pictures
        return [*filter(None, [self.source.path]), *(picture.path for picture in pictures)]

    @cached_property
    def all_scenes(self) -> list[Picture]:
        """The whole pictures of all splits, if the data has boxes."""
        return self.source.boxes(self._opened, self._divides)

    def scenes(self) -> tuple[list[Picture], Record]:
        """Returns the whole pictures to score, and the first keys of the record."""
        name = _chosen_split({scene.split for scene in self.all_scenes}, self._split_name, self._divides)
        scenes = [scene for scene in self.all_scenes if scene.split == name]
        new, left_out = _unseen(partial(self._seen.new_scenes, scenes), name, len(scenes))
        return new, self._heading(name, len(new), left_out)

    @cached_property
    def dataset(self) -> Dataset:
        """All of the data, decoded but not yet fitted to the model."""
        return self.source.prepare(self._opened, self.model.net.input, self._threads, self._skips, self._divides)

    def samples(self) -> Samples:
        splits, asked = self.dataset.splits, SPLIT_WORDS.get((self._split_name or "").lower(), self._split_name)
        lacks_held_out = "validation" not in splits and (asked == "validation" or not (asked or "test" in splits))
        if self._divides and lacks_held_out and "train" in splits and (samples := self._cross_validated("train")):
            return samples
        name = _chosen_split(splits, self._split_name, self._divides)
        seen = self._seen if self.is_own_data or self._seen.applies_to(self.dataset) else Seen()
        dataset = self._fitted(name)
        split = dataset.splits[name]
        has_none_new = OUTPUTS in self.model.store.fixed and not len(seen.new_part(split, dataset.fields, name))
        if has_none_new and (samples := self._cross_validated(name)):
            return samples
        split, left_out = _unseen(partial(seen.new_part, split, dataset.fields), name, len(split))
        if absent := self.options.get("without"):
            split = split.replaced(**{absent: self.model.blank(absent, len(split.inputs))})
        dataset = replace(dataset, splits={name: split})
        return Samples(dataset, self._as_the_model_holds(dataset, name), self._heading(name, len(split), left_out))

    def _cross_validated(self, name: str) -> Samples | None:
        """Returns the samples of a split that the model's head was fitted to, with their out-of-fold outputs."""
        if OUTPUTS not in self.model.store.fixed:
            return None
        dataset = self._fitted(name)
        if not (split := out_of_fold(self.model, dataset.splits[name])):
            return None
        note(
            "The head was fitted to these samples, so each is scored as in cross-validation, by a head that had not "
            "seen it. To test the model itself, give new data with --data."
        )
        if left_out := len(dataset.splits[name]) - len(split):
            note(f"{left_out:,} samples are left out, because they were not cross-validated.")
        dataset, heading = (
            replace(dataset, splits={CROSS_VALIDATED: split}),
            self._heading(CROSS_VALIDATED, len(split), left_out),
        )
        return Samples(dataset, self._as_the_model_holds(dataset, CROSS_VALIDATED), heading)

    def _fitted(self, name: str) -> Dataset:
        return self.model.net.input.fit_dataset(self.dataset.only(name)).with_given_fields_of(self.model.fields)

    def training_samples(self) -> Split | None:
        """Returns the data's training split, fitted to the model, if it has one."""
        if "train" not in self.dataset.splits:
            return None
        return self._as_the_model_holds(self._fitted("train"), "train")

    def training_labels(self) -> np.ndarray | None:
        """Returns the targets of `training_samples`, without the work of fitting their inputs."""
        if "train" not in self.dataset.splits:
            return None
        try:
            train = self._as_the_model_holds(self.dataset, "train")
        except InputError:  # the data has gained a class since the model was trained
            return None
        return train.targets[train.rows]

    def _as_the_model_holds(self, dataset: Dataset, name: str) -> Split:
        return dataset.labelled_as(self.model.fields, name) if self.model.answer else dataset.splits[name]

    def _heading(self, split_name: str, count: int, left_out: int) -> Record:
        is_stated_test = split_name == "test" and not self._divides
        if self._seen.has_gaps and split_name != "train" and not is_stated_test and not self.options["is_new_data"]:
            raise InputError(
                f"{self.path} learnt from data that is gone, in a release that kept no record of it, so these samples "
                "may be its own training samples. Put that data back, or add --new-data if it never saw them."
            )
        return {"model": str(self.path), "split": split_name, "samples": count, "left_out": left_out}


def _unseen(new_as: Callable[[str], Items], name: str, count: int) -> tuple[Items, int]:
    """Those of a split's `count` samples that may be scored, and how many are left out."""
    new = new_as(name)
    if not len(new) and name != "validation" and len(new := new_as("validation")):
        note("No sample is new to the model. These are validation samples, which training uses to choose a model.")
    if not len(new):
        raise InputError(
            f"The model was trained on all {count:,} of these samples, or on copies of them, so they cannot test it. "
            "Give new data with --data, or measure its training data with --split train."
        )
    if left_out := count - len(new):
        note(f"{left_out:,} of {count:,} samples are left out: the model has seen them, or their copies, in training.")
    return new, left_out


def _chosen_split(present: Collection[str], asked: str | None, is_divided: bool) -> str:
    name = SPLIT_WORDS.get((asked or "test").lower(), asked)
    if name in present:
        return str(name)
    if not is_divided and len(present) == 1:
        return next(iter(present))
    if not asked and "validation" in present:
        note("The data has no test split. This is its validation split, which training uses to choose a model.")
        return "validation"
    raise InputError(f"The data has no '{name}' split. Choose with --split from: {', '.join(sorted(present))}.")
