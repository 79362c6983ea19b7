"""Decides whether listed pictures have one class each, or sets of classes."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from eblcli.errors import InputError

from ..pictures.collection import Collection, Picture
from ..selection import Selection, Skips

log = logging.getLogger(__name__)

FEW_REPEATED = 0.05  # of the pictures. If fewer are listed with different labels, those may be mistakes


class Listed(NamedTuple):
    """One row of a list, or one record of a label file."""

    file: Path
    line: int | None
    picture: Picture  # with its `labels`

    @property
    def key(self) -> tuple[Path, str]:
        return self.file, self.picture.path

    @property
    def place(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {Path(self.picture.path).name}"


def settled(rows: Sequence[Listed], choice: Selection, skips: Skips, may_be_empty: bool) -> list[Picture]:
    """Returns pictures that all have a `label`, or else all `labels`. A file's rows for one picture are joined.

    With `may_be_empty`, a picture without a label was stated to have none. Otherwise its label may only be missing.
    """
    joined = defaultdict[tuple[Path, str], dict[str, None]](dict)
    for row in rows:
        joined[row.key].update(dict.fromkeys(row.picture.labels or ()))
    several = [row for row in rows if len(joined[row.key]) > 1]
    if several and (choice.task == "classification" or choice.is_format_1):
        raise InputError(
            f"{several[0].place} has several labels, {_named(joined[several[0].key])}, and one class for each picture "
            "is asked for. To learn several labels, train a model with task=multi_label."
        )
    are_only_repeated = choice.task != "multi_label" and all(len(row.picture.labels or ()) < 2 for row in several)
    if are_only_repeated and 0 < (count := len({row.key for row in several})) < FEW_REPEATED * len(joined):
        raise InputError(
            f"{several[-1].place} is listed with different labels, {_named(joined[several[-1].key])}, as only "
            f"{count:,} of {len(joined):,} pictures are. Correct that, or if they may be, set task=multi_label."
        )

    labelled_splits = {row.picture.split for row in rows if row.picture.labels}  # any other awaits its answers
    is_any_empty = may_be_empty and any(not joined[row.key] and row.picture.split in labelled_splits for row in rows)
    are_sets = bool(several) or choice.task == "multi_label" or (is_any_empty and not choice.task)
    pictures, sets = [], dict[tuple[str, str], Picture]()
    for row in rows:
        picture = row.picture
        if are_sets and picture.split in labelled_splits:
            sets.setdefault((picture.path, picture.split), replace(picture, labels=tuple(joined[row.key])))
        elif picture.labels:
            picture.label, picture.labels = picture.labels[0], None
            pictures.append(picture)
        else:
            skips.add(f"{row.place} has no label.")
    if empty := sum(not picture.labels for picture in sets.values()):
        log.info(f"{empty:,} of {len(sets):,} pictures have no label, and count as showing none of the classes.")
    return [*sets.values()] or pictures


def as_class_sets(collection: Collection, skips: Skips) -> Collection:
    """Gives each picture the set of its one class, or of the classes of its boxes."""
    pictures = []
    for picture in collection.pictures:
        if not picture.has_all_boxes:
            skips.add(f"Some labels of {picture.path} were lost, so its classes are not known.")
        elif picture.boxes is not None:
            labels = tuple(dict.fromkeys(box.label for box in (*picture.boxes, *picture.flawed_boxes)))
            pictures.append(Picture(picture.path, picture.split, labels=labels))
        else:
            pictures.append(replace(picture, label=None, labels=(picture.label,)) if picture.label else picture)
    return replace(collection, pictures=pictures)


def _named(labels: dict[str, None]) -> str:
    return " and ".join(f"'{label}'" for label in list(labels)[:10])
