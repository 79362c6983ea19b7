"""Draws the splits that a source lacks.

A hash of each sample and the seed gives it a place from 0 to 1. The lowest places are for validation, and the highest
for testing. So a sample's split depends on no other sample, and stays when the data grows, shrinks or is reordered.
Copies share one place.
"""

import logging
from dataclasses import replace

import numpy as np

from ..dataset import SPLITS, Split
from ..fields import INPUT, LABEL, ClassField, Fields
from ..pictures.collection import UNSPLIT, Collection
from ..selection import Selection
from .hashing import combined, file_digest
from .identity import groups_of, marks_of, scene_marks

log = logging.getLogger(__name__)

DEFAULT_VALIDATION = 0.1


def divide(splits: dict[str, Split], choice: Selection, fields: Fields) -> dict[str, Split]:
    """Holds the splits that the source lacks out of its training samples. Fractions are of all of those."""
    splits = dict(splits)
    if UNSPLIT in splits:
        if "train" in splits:
            log.warning(f"{len(splits[UNSPLIT]):,} samples are in none of the source's splits, and are not used.")
        splits.setdefault("train", splits.pop(UNSPLIT))
    size, random = len(splits.get("train", ())), np.random.default_rng(choice.seed)
    validation = choice.validation
    if validation is None and not choice.is_cross_validated:
        validation = DEFAULT_VALIDATION
    for name, share in (("test", choice.test), ("validation", validation)):
        if name == "validation" and choice.held_out_fold and size:  # the real test split stays unseen
            pool = splits["train"]
            leaves = _in_fold(pool, fields, choice)
            splits["train"], splits["test"] = (replace(pool, rows=pool.rows[side]) for side in (~leaves, leaves))
        if name in splits:
            if share == 0:
                del splits[name]
            elif getattr(choice, name):
                log.info(f"The data has a {name} split of its own, which is used as it is.")
        elif share and size:
            pool, count = splits["train"], int(share) if share >= 1 else round(share * size)
            if count >= len(pool):
                raise choice.error(f"that leaves none of the {size} samples to train on.", name)
            if choice.is_format_1:
                leaves = drawn_by_position(pool, count, fields, random)
            else:
                leaves = _drawn_by_hash(pool, name, share, count, fields, choice.seed)
            splits["train"], splits[name] = (
                replace(pool, rows=pool.rows[~leaves]),
                replace(pool, rows=pool.rows[leaves]),
            )
    return {name: splits[name] for name in SPLITS if splits.get(name)}


def divide_pictures(collection: Collection, choice: Selection) -> Collection:
    """Splits whole pictures, before they are cut, so that no photograph has crops on both sides."""
    pictures, marks = collection.pictures, scene_marks(collection.pictures)
    if choice.is_format_1:  # it knew copies by their files alone
        marks[:, 1] = [file_digest(picture.path) for picture in pictures]
    classes, labels = np.unique([picture.label or "" for picture in pictures], return_inverse=True)
    fields = Fields(label=None if collection.are_values else ClassField(classes=classes.tolist()))
    names = np.array([picture.split for picture in pictures])
    stand_ins = np.zeros((len(pictures), 1, 2, 2), np.uint8)
    splits = {
        name: Split({INPUT: stand_ins, LABEL: labels}, np.flatnonzero(names == name), marks=marks)
        for name in dict.fromkeys(names.tolist())
    }
    placed = {row: name for name, split in divide(splits, choice, fields).items() for row in split.rows.tolist()}
    return replace(collection, pictures=[replace(pictures[row], split=placed[row]) for row in sorted(placed)])


def capped(split: Split, choice: Selection, random: np.random.Generator) -> Split:
    """At most `max_per_class` samples of each class."""
    assert split.marks is not None
    if choice.is_format_1:
        rows = random.permutation(split.rows)
    else:
        rows = split.rows[np.argsort(_places(combined(split.marks[split.rows, 0], np.ones(1)), choice.seed))]
    rows = rows[np.argsort(split.targets[rows], kind="stable")]
    labels = split.targets[rows]
    ranks = np.arange(len(rows)) - np.searchsorted(labels, labels)
    return replace(split, rows=np.sort(rows[ranks < (choice.max_per_class or len(rows))]))


def _places(keys: np.ndarray, seed: int) -> np.ndarray:
    return combined(keys, np.array([seed])) / 2.0**64


def _strata(split: Split, fields: Fields) -> np.ndarray:
    """Returns a number for each row: its class, or the rarest of its classes."""
    if fields.has_class_set:
        is_present = np.c_[split.targets[split.rows] > 0, np.ones(len(split), bool)]  # the last is for empty sets
        by_rarity = np.argsort(is_present.sum(0), kind="stable")
        return by_rarity[is_present[:, by_rarity].argmax(1)]
    return split.targets[split.rows] if isinstance(fields.label, ClassField) else np.zeros(len(split), int)


def _drawn_by_hash(pool: Split, name: str, share: float, count: int, fields: Fields, seed: int) -> np.ndarray:
    """Which of the pool's rows leave it."""
    assert pool.marks is not None
    groups = groups_of(pool.marks[pool.rows])
    if fields.given and len(np.unique(groups)) <= 2:  # too few pictures to spare one
        groups = groups_of(marks_of(pool, fields))
    places, strata = _places(groups, seed), _strata(pool, fields)
    if name == "test":
        places = 1 - places
    if share >= 1:
        return _exactly(count, places, strata)

    # Every class keeps something to train on, and a split that was asked for is not left empty by chance.
    last = np.zeros(strata.max() + 1)
    np.maximum.at(last, strata, places)
    may_leave = ~np.isin(places, last)
    leaves = may_leave & (places < share)
    if count and may_leave.any() and not leaves.any():
        return places == places[may_leave].min()
    return leaves


def _in_fold(pool: Split, fields: Fields, choice: Selection) -> np.ndarray:
    """Which rows are in the held-out fold. Each group of copies goes to the fold that has fewest of its classes."""
    assert pool.marks is not None and choice.held_out_fold
    (fold, folds), strata = choice.held_out_fold, _strata(pool, fields)
    groups, group_of, sizes = np.unique(groups_of(pool.marks[pool.rows]), return_inverse=True, return_counts=True)
    if len(groups) < folds:
        raise choice.error(f"there are only {len(groups)} different samples or groups to share among them.", "folds")
    members = np.split(strata[np.argsort(group_of, kind="stable")], np.cumsum(sizes)[:-1])
    counts, totals, fold_of = np.zeros((strata.max() + 1, folds)), np.zeros(folds), np.zeros(len(groups), int)
    for group in np.lexsort((_places(combined(groups, np.full(1, 2)), choice.seed), -sizes)):  # the largest first
        fold_of[group] = chosen = np.lexsort((totals, counts[members[group]].sum(0)))[0]
        np.add.at(counts[:, chosen], members[group], 1)
        totals[chosen] += sizes[group]
    return np.asarray(fold_of[group_of] == fold - 1)


def drawn_by_position(pool: Split, count: int, fields: Fields, random: np.random.Generator) -> np.ndarray:
    """Which `count` rows leave the pool, by a shuffle. It draws the splits of format 1, and `data.labelled`."""
    assert pool.marks is not None
    is_picture = min(pool.inputs.shape[2:]) > 1
    identity = pool.marks[pool.rows, 1] if is_picture else np.arange(len(pool))
    _, first, group_of = np.unique(identity, return_index=True, return_inverse=True)
    places = np.empty(len(first))
    places[np.argsort(first)[random.permutation(len(first))]] = np.arange(len(first))
    return _exactly(count, places[group_of], _strata(pool, fields))


def _exactly(count: int, places: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """The `count` rows of lowest place, in proportion to the strata, as nearly as copies and rare classes allow."""
    _, first, group_of, sizes = np.unique(places, return_index=True, return_inverse=True, return_counts=True)
    order = np.argsort(strata[first], kind="stable")
    classes = np.split(order, np.flatnonzero(np.diff(strata[first][order])) + 1)
    quotas = _apportioned(count, np.array([sizes[groups].sum() for groups in classes]))
    leaves = np.zeros(len(first), bool)
    for groups, quota in zip(classes, quotas, strict=True):
        for group in groups[:-1]:  # every class keeps something to train on
            if quota == 0:
                break
            if sizes[group] <= quota:
                leaves[group], quota = True, quota - sizes[group]
    return leaves[group_of]


def _apportioned(count: int, sizes: np.ndarray) -> np.ndarray:
    """`count` in proportion to `sizes`, by largest remainders."""
    shares, remainders = np.divmod(sizes * count, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: count - shares.sum()]] += 1
    return shares
