"""The `data` section: where samples come from, which classes count, and how they are split."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from eblcli.config.options import NonNegative, Options, Seed, UserPath
from eblcli.errors import InputError, suggest

from . import arrays
from .dataset import SPLITS, UNSPLIT, Dataset, Description, Task
from .fitting import Input
from .formats.matrix import read_matrix
from .formats.numpy_files import read_npz
from .generators.registry import AnyGenerator
from .names import visible
from .splitting import hold_out


class Data(Options):
    alternatives = ("path", "generate")

    path: UserPath | None = None
    generate: AnyGenerator | None = None
    task: arrays.TaskName | None = Field(None, description="integers and text are classes, and floats are values")
    classes: list[str] | None = Field(None, min_length=1, description="keep only these, in this order")
    validation: NonNegative | None = Field(
        None, description="a fraction or a count of the training samples; 0.1, unless the data has such a split"
    )
    seed: Seed = Field(0, description="draws the splits")

    def settle(self) -> None:
        if self.validation and self.validation > 1 and self.validation % 1:
            raise self.error("give a fraction below 1, or a whole number of samples.", "validation")

    @property
    def has_source(self) -> bool:
        return any(getattr(self, key) for key in self.alternatives)

    def elsewhere(self, path: Path, task: Task) -> "Data":
        """The same choices for other data."""
        kind = "classification" if task.classes else "regression"
        return self.model_copy(update=dict.fromkeys(self.alternatives) | {"path": path.resolve(), "task": kind})

    def describe(self, input: Input, threads: int) -> Description:
        return self.read(input, threads).description

    def read(self, input: Input, threads: int) -> Dataset:
        """With the splits that the source itself has."""
        if self.generate:
            dataset = self.generate.dataset()
        elif self.path:
            if not self.path.exists():
                raise self.error(f"{self.path} does not exist.", "path")
            dataset = _read_path(self.path, self.task)
        else:
            raise self.error("say where the samples come from, as in data.path=FOLDER or data.generate=shapes.")
        return self._chosen_classes(dataset) if self.classes else dataset

    def load(self, input: Input, threads: int) -> Dataset:
        return self.divided(self.read(input, threads))

    def divided(self, dataset: Dataset) -> Dataset:
        """With a validation split, held out of the training samples if need be."""
        splits = dict(dataset.splits)
        if UNSPLIT in splits:
            splits.setdefault("train", splits.pop(UNSPLIT))
        if self.validation == 0:
            splits.pop("validation", None)
        elif "train" in splits and "validation" not in splits:
            share, size = self.validation or 0.1, len(splits["train"])
            count = int(share) if share >= 1 else round(share * size)
            if count >= size:
                raise self.error(f"that leaves none of the {size} samples to train on.", "validation")
            random = np.random.default_rng(self.seed)
            splits["train"], splits["validation"] = hold_out(splits["train"], count, bool(dataset.task.classes), random)
        return replace(dataset, splits={name: splits[name] for name in SPLITS if splits.get(name)})

    def _chosen_classes(self, dataset: Dataset) -> Dataset:
        chosen, present = list(dict.fromkeys(self.classes or ())), dataset.task.classes
        for name in chosen:
            if name not in present:
                raise self.error(f"the data has no class '{name}'. {suggest(name, present)}", "classes")
        numbers = np.array([chosen.index(name) if name in chosen else -1 for name in present], np.int32)
        splits = {}
        for name, split in dataset.splits.items():
            targets = numbers[split.targets]
            splits[name] = replace(split, targets=targets, rows=split.rows[targets[split.rows] >= 0])
        return replace(
            dataset, splits={name: split for name, split in splits.items() if split}, task=Task(classes=chosen)
        )


def _read_path(path: Path, task: arrays.TaskName | None) -> Dataset:
    if path.suffix.lower() == ".npz":
        return arrays.assemble({name: partial(np.asarray, a) for name, a in read_npz(path).items()}, str(path), task)
    if not path.is_dir():
        raise InputError(f"{path} is not a folder of IDX files or an .npz file.")
    files = [file for file in visible(path) if file.is_file() and ("idx" in file.name.lower() or "ubyte" in file.name)]
    # A file beside its own archive is one file.
    named = {file.name.removesuffix(".gz"): partial(read_matrix, file) for file in reversed(files)}
    return arrays.assemble(named, str(path), task)
