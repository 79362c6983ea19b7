"""What `ebl show` looks at: a model, with its settings, its history, and some of its data."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from eblcli.data.dataset import Dataset, Split
from eblcli.data.splits.seen import Seen
from eblcli.errors import InputError
from eblcli.learning.frozen.out_of_fold import CROSS_VALIDATED, out_of_fold
from eblcli.learning.recipes.recipe import recipe_of
from eblcli.learning.records.run import Run
from eblcli.model import file

MAX_SAMPLES = 10_000


class Subject:
    """A run, which may be in progress, or a model file."""

    def __init__(self, path: Path, threads: int) -> None:
        self.name, self.threads, stored = str(path), threads, file.load(path, may_be_collapsed=True)
        self.model, self.recipe, self.epoch = stored.model, recipe_of(stored), stored.notes.get("epoch", 0)
        self.settings = stored.notes.get("recipe") or self.recipe.plain()
        self.history = Run(path).history() if path.is_dir() else []

    @cached_property
    def dataset(self) -> Dataset:
        input, data = self.model.net.input, self.recipe.data
        if not data.has_source or (data.path and not data.path.exists()):
            raise InputError(f"{data.path or 'Its data'} is not there.")
        dataset = data.load(input, self.threads).only("train", "validation")
        dataset = input.fit_dataset(dataset).with_given_fields_of(self.model.fields)
        dataset = (Seen.stored_in(self.model.store.fixed) or Seen()).with_new_validation(dataset)
        held_out = out_of_fold(self.model, dataset.splits["train"]) if "train" in dataset.splits else None
        return replace(dataset, splits=dataset.splits | {CROSS_VALIDATED: held_out}) if held_out else dataset

    @property
    def split_name(self) -> str:
        return next((name for name in ("validation", CROSS_VALIDATED) if name in self.dataset.splits), "train")

    @cached_property
    def split(self) -> Split:
        dataset, name = self.dataset, self.split_name
        split = dataset.labelled_as(self.model.fields, name) if self.model.answer else dataset.splits[name]
        return replace(split, rows=split.rows[:: -(-len(split) // MAX_SAMPLES)])
