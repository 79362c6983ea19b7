"""Training samples without labels among labelled ones: `data.labelled` and `data.unlabelled`."""

from dataclasses import replace

import numpy as np

from ..dataset import Dataset, Split, Task
from ..fitting import Input
from ..pictures.collection import UNSPLIT
from ..source import Data
from ..storage import Pile, pieces
from .identity import marks_of
from .seen import Seen, all_marks
from .splitting import drawn_by_position


def with_unlabelled(dataset: Dataset, data: Data, input: Input, threads: int) -> Dataset:
    """The dataset is fitted to the input."""
    train, task = dataset.splits["train"], dataset.task
    blank = -1 if task.classes else np.nan
    if data.labelled and data.labelled < len(train):
        if not task.classes and not task.outputs:
            raise data.error("the samples have no labels to keep.", "labelled")
        keeps_label = drawn_by_position(train, data.labelled, task, np.random.default_rng([data.seed, 2]))
        train = replace(train, targets=np.array(train.targets))
        train.targets[train.rows[~keeps_label]] = blank
    if data.unlabelled:
        if train.questions:
            raise data.error("these would have no questions. Pre-train on them in a stage of its own.", "unlabelled")
        if not data.unlabelled.exists():
            raise data.error(f"{data.unlabelled} does not exist.", "unlabelled")
        source = Data(path=data.unlabelled, labels="none", strict=data.strict, decimal=data.decimal, ignore=data.ignore)
        others = input.fit_dataset(source.load(input, threads, divide=False)).only("train", UNSPLIT)
        held_out = Seen(np.r_[all_marks(dataset, "validation"), all_marks(dataset, "test")])
        parts, pile = [train], Pile()
        for split in others.splits.values():  # the folder may well hold the labelled pictures too
            parts.append(split if data.is_format_1 else held_out.new_part(split, Task(), "test"))
        for split in parts:
            for piece in pieces(split.rows, split.inputs[0].nbytes):
                pile.add(split.inputs[split.rows[piece]])
        targets = np.full((len(pile), *train.targets.shape[1:]), blank, train.targets.dtype)
        targets[: len(train)] = train.targets[train.rows]
        marks = np.concatenate([marks_of(split, Task())[:, :2] for split in parts])
        train = replace(Split.whole(pile.finish(), targets), marks=marks)
    return replace(dataset, splits=dataset.splits | {"train": train})
