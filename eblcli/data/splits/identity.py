"""Marks by which a sample and its copies are known again, wherever they stand in the data.

Each sample has two: one of where it came from, and one of its values. Samples that share either are copies.
"""

import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..dataset import Dataset, Split, Task
from ..pictures.collection import Picture
from .hashing import checksums, combined, digest, file_digest, text_digests

# The stems that Roboflow and Augmentor give to altered copies, with the original's stem as the group.
EXPORTED = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|webp|tiff?))?\.rf\.\w+|.+?_original_(.+?)\.\w+_[0-9a-f-]{36}", re.I)
AUGMENTED = re.compile(r"(.*\d)[-_ ]+aug(?:mented)?[-_ ]*\d{0,3}", re.I)
# These also end innocent names, such as black_rot_12, so they count only if the original is there.
ALTERED = re.compile(r"(.+?)[-_ ]+(?:aug(?:mented)?|[hv]?flip(?:ped)?|mirror(?:ed)?|rot(?:ated)?|copy)[-_ (\d)]*", re.I)
MAX_COARSE_VALUES = 256  # samples with more values than this are never equal by chance
ROWS_EXAMINED = 2000
CHANCE_TWINS = 0.2  # for each row, on average, above which equal rows are taken for separate observations


def origins_of(pictures: Sequence[Picture], digests: Sequence[int]) -> np.ndarray:
    """`Split.origins` for samples of these pictures, whose files have these digests.

    An altered copy takes the digest of its original or, if that is not among them, one of the original's name.
    """
    files = dict(zip((picture.path for picture in pictures), digests, strict=True))
    labels = {picture.path: picture.label or "" for picture in pictures}  # cat/1.jpg is no original of dog/1_flip.jpg
    by_stem = defaultdict[tuple[str, str], list[str]](list)
    for path in files:
        by_stem[labels[path], _stem(path)].append(path)
    for (label, stem), paths in by_stem.items():
        certain = EXPORTED.fullmatch(stem) or AUGMENTED.fullmatch(stem)
        if not (match := certain or ALTERED.fullmatch(stem)):
            continue
        original_stem = match[match.lastindex or 0]
        originals = by_stem.get((label, original_stem), [])
        for path in paths:
            nearest = [other for other in originals if Path(other).parent == Path(path).parent] or originals
            if len(nearest) == 1:
                files[path] = files[nearest[0]]
            elif certain:
                files[path] = digest(f"{label}/{original_stem}".encode(errors="replace"))
    return np.array([files[picture.path] for picture in pictures], np.uint64)


def _stem(path: str) -> str:
    """Much quicker than pathlib, which matters for a million files."""
    return path[path.rfind(os.sep) + 1 : path.rfind(".")]


def scene_marks(scenes: Sequence[Picture]) -> np.ndarray:
    """The marks of whole pictures, which are not decoded."""
    digests = np.array([file_digest(scene.path) for scene in scenes], np.uint64)
    return np.stack([origins_of(scenes, digests.tolist()), digests], 1)


def marked(dataset: Dataset) -> Dataset:
    """With `Split.marks` and `repeats_by_chance`."""
    contents, splits = _contents(dataset), dataset.splits
    origins = {name: contents[name] if split.origins is None else split.origins for name, split in splits.items()}
    if min(dataset.description.shape[1:]) > 1 and not dataset.scenes:
        files = np.unique(np.concatenate([origins[name][split.rows] for name, split in splits.items()]))
        if len(files) <= max(1, len(dataset.task.classes)):
            origins = contents  # with one stack of frames for each class, only single frames can be held out
    if math.prod(dataset.description.shape) > MAX_COARSE_VALUES:
        return _with_marks(dataset, origins, contents)

    largest = max(splits.values(), key=len)
    rows = largest.rows[:: len(largest) // ROWS_EXAMINED + 1]
    inputs = largest.inputs[rows].reshape(len(rows), -1)
    if not _repeats_by_chance(inputs, len(largest)):
        return _with_marks(dataset, origins, contents)

    # Equal inputs are common here, so only equal answers make a copy; and if those are common too, nothing does.
    origins = {name: combined(origins[name], _answers(split, dataset.task)) for name, split in splits.items()}
    is_coarse = _repeats_by_chance(np.c_[inputs, largest.targets[rows]], len(largest))
    for name, split in splits.items() if is_coarse else ():
        stream = text_digests([name if name in ("validation", "test") else ""])
        own = origins[name][split.rows]
        origins[name][split.rows] = combined(own, combined(_occurrences(own), stream))
    return replace(_with_marks(dataset, origins, origins), repeats_by_chance=is_coarse)


def with_content_marks(encoded: Dataset, before: Dataset) -> Dataset:
    """A table's marks once it is `encoded`. Its values are then those that a model finds in any file of such rows."""
    marks = {name: split.marks for name, split in before.splits.items() if split.marks is not None}
    origins = {name: both[:, 0] for name, both in marks.items()}
    do_values_count = any((both[:, 0] != both[:, 1]).any() for both in marks.values())
    return _with_marks(encoded, origins, _contents(encoded) if do_values_count else origins)


def _contents(dataset: Dataset) -> dict[str, np.ndarray]:
    arrays = {id(split.inputs): split.inputs for split in dataset.splits.values()}
    sums = {key: checksums(inputs) for key, inputs in arrays.items()}
    return {name: sums[id(split.inputs)] for name, split in dataset.splits.items()}


def _with_marks(dataset: Dataset, origins: dict[str, np.ndarray], contents: dict[str, np.ndarray]) -> Dataset:
    splits = {
        name: replace(split, marks=np.stack([origins[name], contents[name]], 1))
        for name, split in dataset.splits.items()
    }
    return replace(dataset, splits=splits)


def _answers(split: Split, task: Task) -> np.ndarray:
    """A hash of each target, which does not depend on how the classes are numbered."""
    if not split.targets.size:
        return np.zeros(len(split.targets), np.uint64)
    return checksums(text_digests(task.classes)[split.targets] if task.classes else split.targets)


def _occurrences(keys: np.ndarray) -> np.ndarray:
    """For each key, how many equal ones come before it."""
    order, counts = np.argsort(keys, kind="stable"), np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


def _repeats_by_chance(rows: np.ndarray, count: int) -> bool:
    """Whether, among `count` rows like these, many would be equal if each column were drawn on its own.

    That is so of a few categories or ratings. Equal rows are then separate observations, and not copies.
    """
    distinct, chance = np.unique(np.where(np.isnan(rows), np.inf, rows), axis=0), 1.0
    for column in _without_one_hot(distinct):
        shares = np.unique(column, return_counts=True)[1] / len(distinct)
        chance *= float(np.square(shares).sum())
    return chance * len(distinct) * count / len(rows) > CHANCE_TWINS


def _without_one_hot(rows: np.ndarray) -> list[np.ndarray]:
    """The columns, with each run of flags that exclude each other joined into the category that it stands for."""
    columns, is_open = list[np.ndarray](), False
    for number, column in enumerate(rows.T, 1):
        is_set = column > column.min()
        is_flag = bool((column[is_set] == column.max()).all())
        if is_flag and is_open and not columns[-1][is_set].any():
            columns[-1][is_set] = number
        else:
            columns.append(is_set * number if is_flag else column)
        is_open = is_flag
    return columns


def marks_of(split: Split, task: Task) -> np.ndarray:
    """[row, mark] of the split's own rows. The same picture with another question is another sample."""
    assert split.marks is not None
    if not (split.questions and task.language):
        return split.marks[split.rows]
    words = np.r_[np.uint64(0), text_digests(task.language.vocabulary)][split.questions.words[split.rows]]
    return combined(split.marks[split.rows], checksums(words)[:, None])


def groups_of(marks: np.ndarray) -> np.ndarray:
    """For each row of marks, the least first mark among all its copies, and their copies in turn."""
    groups = marks[:, 0].copy()
    sharers = [np.unique(column, return_inverse=True)[1] for column in marks.T]
    while True:
        before = groups
        for sharer in sharers:
            least = np.full(len(marks), np.iinfo(np.uint64).max, np.uint64)
            np.minimum.at(least, sharer, groups)
            groups = least[sharer]
        if np.array_equal(before, groups):
            return groups
