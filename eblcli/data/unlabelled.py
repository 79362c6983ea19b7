"""Training samples without labels among labelled ones: `data.labelled` and `data.unlabelled`."""

from dataclasses import replace

import numpy as np

from .dataset import Dataset, Split
from .fitting import Input
from .pictures import UNSPLIT
from .source import Data
from .splitting import hold_out
from .storage import Pile, pieces


def with_unlabelled(dataset: Dataset, data: Data, input: Input, threads: int) -> Dataset:
    """The dataset is fitted to the input."""
    train, task = dataset.splits["train"], dataset.task
    blank = -1 if task.classes else np.nan
    if data.labelled and data.labelled < len(train):
        if not task.classes and not task.outputs:
            raise data.error("the samples have no labels to keep.", "labelled")
        stratify = bool(task.classes) and not task.length
        hidden, _ = hold_out(train, data.labelled, stratify, np.random.default_rng([data.seed, 2]))
        train = replace(train, targets=np.array(train.targets))
        train.targets[hidden.rows] = blank
    if data.unlabelled:
        if train.questions:
            raise data.error("these would have no questions. Pre-train on them in a stage of its own.", "unlabelled")
        if not data.unlabelled.exists():
            raise data.error(f"{data.unlabelled} does not exist.", "unlabelled")
        source = Data(path=data.unlabelled, labels="none", strict=data.strict, decimal=data.decimal, ignore=data.ignore)
        others = input.fit_dataset(source.load(input, threads, divide=False)).splits
        pile = Pile()
        for split in (train, *(split for name, split in others.items() if name in ("train", UNSPLIT))):
            for piece in pieces(split.rows, split.inputs[0].nbytes):
                pile.add(split.inputs[split.rows[piece]])
        targets = np.full((len(pile), *train.targets.shape[1:]), blank, train.targets.dtype)
        targets[: len(train)] = train.targets[train.rows]
        train = Split.whole(pile.finish(), targets)
    return replace(dataset, splits=dataset.splits | {"train": train})
