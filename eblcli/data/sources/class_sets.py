"""Decides whether listed pictures have one class each, or sets of classes."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from eblcli.errors import InputError

from ..pictures.collection import Collection, Picture
from ..selection import Selection, Skips

log = logging.getLogger(__name__)

Listed = tuple[str, Picture]  # where a picture is listed, and the picture with its `labels`
FEW_REPEATED = 0.05  # of the pictures. If fewer are listed with different labels, those may be mistakes


def settled(listed: Sequence[Listed], choice: Selection, skips: Skips, may_be_empty: bool) -> list[Picture]:
    """Returns pictures that all have a `label`, or else all `labels`. The rows of one picture are joined.

    With `may_be_empty`, a picture without a label was stated to have none. Otherwise its label may only be missing.
    """
    joined = defaultdict[str, dict[str, None]](dict)
    for _, picture in listed:
        joined[picture.path].update(dict.fromkeys(picture.labels or ()))
    several = [(place, picture) for place, picture in listed if len(joined[picture.path]) > 1]
    if several and (choice.task == "classification" or choice.is_format_1):
        place, picture = several[0]
        raise InputError(
            f"{place} has several labels, {_named(joined[picture.path])}, and one class for each picture is asked "
            "for. To learn several labels, train a model with task=multi_label."
        )
    if choice.task != "multi_label" and several and all(len(picture.labels or ()) < 2 for _, picture in listed):
        count, (place, picture) = len({picture.path for _, picture in several}), several[-1]
        if count < FEW_REPEATED * len(joined):
            raise InputError(
                f"{place} is listed with different labels, {_named(joined[picture.path])}, as only {count:,} of "
                f"{len(joined):,} pictures are. Correct that, or if a picture may have several, set task=multi_label."
            )

    labelled_splits = {picture.split for _, picture in listed if picture.labels}
    listed = [(place, picture) for place, picture in listed if picture.labels is not None]
    is_any_empty = may_be_empty and any(not joined[p.path] and p.split in labelled_splits for _, p in listed)
    are_sets = bool(several) or choice.task == "multi_label" or (is_any_empty and not choice.task)
    pictures, sets = [], dict[tuple[str, str], Picture]()
    for place, picture in listed:
        if are_sets and picture.split in labelled_splits:  # a split without any label awaits its answers
            sets.setdefault((picture.path, picture.split), replace(picture, labels=tuple(joined[picture.path])))
        elif picture.labels:
            pictures.append(replace(picture, label=picture.labels[0], labels=None))
        else:
            skips.add(f"{place} has no label.")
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
