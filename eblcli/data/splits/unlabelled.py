"""Training samples without labels among labelled ones: `data.labelled` and `data.unlabelled`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..dataset import Dataset, Split
from ..fields import Fields
from ..fitting import Input
from ..pictures.collection import UNSPLIT
from ..source import Data
from ..storage import Pile, pieces
from .identity import marks_of
from .seen import Seen, all_marks
from .splitting import drawn_by_position


def with_unlabelled(
    dataset: Dataset, data: Data, input: Input, threads: int, before_fitting: Callable[[Dataset], Dataset] | None = None
) -> Dataset:
    """The dataset is fitted to the input. The unlabelled samples go through `before_fitting`, and then are too."""
    train, fields = dataset.splits["train"], dataset.fields
    if data.labelled and data.labelled < len(train):
        if not fields.label:
            raise data.error("the samples have no labels to keep.", "labelled")
        keeps_label = drawn_by_position(train, data.labelled, fields, np.random.default_rng([data.seed, 2]))
        train = train.replaced(label=np.array(train.targets))
        train.targets[train.rows[~keeps_label]] = fields.label.blank(1)
    if data.unlabelled:
        if fields.given:
            lacking = "questions" if fields.question else f"field '{min(fields.given)}'"
            raise data.error(f"these would have no {lacking}. Pre-train on them in a stage of its own.", "unlabelled")
        if not data.unlabelled.exists():
            raise data.error(f"{data.unlabelled} does not exist.", "unlabelled")
        source = Data(path=data.unlabelled, labels="none", strict=data.strict, decimal=data.decimal, ignore=data.ignore)
        others = source.load(input, threads, divide=False).only("train", UNSPLIT)
        others = input.fit_dataset(before_fitting(others) if before_fitting else others)
        held_out = Seen(np.r_[all_marks(dataset, "validation"), all_marks(dataset, "test")])
        parts, pile = [train], Pile()
        for split in others.splits.values():  # the folder may well hold the labelled pictures too
            parts.append(split if data.is_format_1 else held_out.new_part(split, Fields(), "test"))
        for split in parts:
            for piece in pieces(split.rows, split.inputs[0].nbytes):
                pile.add(split.inputs[split.rows[piece]])
        targets = None
        if fields.label:
            targets = np.concatenate([train.targets[train.rows], fields.label.blank(len(pile) - len(train))])
        marks = np.concatenate([marks_of(split, Fields())[:, :2] for split in parts])
        files = np.fromiter((split.file(row) for split in parts for row in split.rows), object)
        train = replace(Split.whole(pile.finish(), targets), marks=marks, files=files)
    return replace(dataset, splits=dataset.splits | {"train": train})
