"""Joins two sources by class, such as written digits and spoken ones, so that each sample gets a further field."""

import logging
from dataclasses import replace

import numpy as np

from eblcli.errors import InputError

from .dataset import Dataset, Split
from .fields import ClassField, MeasuredField, SoundField
from .recordings.padding import lengths_of
from .storage import pieces, scratch_array

log = logging.getLogger(__name__)

MOST_USES = 5  # of one partner. Samples beyond that are left out
USUAL_LENGTH = 0.98  # the share of the sounds that are not cut


def paired(dataset: Dataset, name: str, other: Dataset, seed: int) -> Dataset:
    """Each sample gets a random one of its class from the same split of the `other`, so no partner is in two splits."""
    if not isinstance(dataset.fields.label, ClassField) or not isinstance(other.fields.label, ClassField):
        raise InputError(f"Samples are paired by class, so both the data and its '{name}' need one for each sample.")
    if other.preparation.columns:
        raise InputError(
            f"The '{name}' cannot be a table. Make that the data itself, and pair the other source with it."
        )
    if missing := [label for label in dataset.fields.classes if label not in other.fields.classes]:
        raise InputError(f"The '{name}' has no class '{missing[0]}', only: {', '.join(other.fields.classes[:20])}.")
    kind, splits = _type_of(other), {}
    for split_name, split in dataset.splits.items():
        theirs = other.splits.get(split_name)
        if not theirs and len(dataset.splits) == 1:
            theirs = other.splits.get("test") or [*other.splits.values()][-1]
        if not theirs:
            log.info(f"The '{name}' has no {split_name} split, so the data's is not used.")
            continue
        labels = np.array(dataset.fields.classes)[split.targets[split.rows]]
        rows, partners = _drawn(labels, np.array(other.fields.classes)[theirs.targets[theirs.rows]], seed)
        if not len(rows):
            log.info(f"The {split_name} splits of the data and its '{name}' share no class, so the data's is not used.")
            continue
        splits[split_name] = _joined(
            split, split.rows[rows], name, theirs, theirs.rows[partners], kind, other.fields.input
        )
    return replace(dataset, splits=splits, fields=dataset.fields.replaced(**{name: kind}))


def _type_of(other: Dataset) -> MeasuredField:
    kind = other.fields.input
    if not isinstance(kind, SoundField):
        return kind
    first = next(iter(other.splits.values()))
    steps = np.quantile(lengths_of(first.inputs)[first.rows], USUAL_LENGTH, method="higher")
    return kind.model_copy(update={"shape": (1, 1, int(steps))})


def _drawn(labels: np.ndarray, their_labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns places in both. Within a class, the partners are used in turn."""
    random, pairs = np.random.default_rng([seed, 3]), []
    for label in np.unique(labels):
        own, theirs = (random.permutation(np.flatnonzero(side == label)) for side in (labels, their_labels))
        own = own[: MOST_USES * len(theirs)]
        pairs.append(np.c_[own, np.resize(theirs, len(own))])
    rows, partners = np.concatenate(pairs).T
    return np.sort(rows), partners[np.argsort(rows)]


def _joined(
    split: Split,
    rows: np.ndarray,
    name: str,
    theirs: Split,
    partners: np.ndarray,
    kind: MeasuredField,
    source: MeasuredField,
) -> Split:
    assert split.marks is not None and theirs.marks is not None
    values = scratch_array((len(rows), *kind.shape), np.float32)
    for piece in pieces(values, theirs.inputs[0].nbytes):
        values[piece] = kind.fitted(theirs.inputs[partners[piece]], source, partners[piece])
    arrays = {key: array[rows] for key, array in split.arrays.items()} | {name: values}
    # Pairs that share a partner go together, as copies do.
    marks = np.c_[theirs.marks[partners, 0], split.marks[rows, 1]]
    return Split(
        arrays, np.arange(len(rows)), marks[:, 0], marks, files=None if split.files is None else split.files[rows]
    )
