"""Marks by which a sample and its copies are known again, wherever they stand in the data.

Each sample has two: one of where it came from, and one of its values. Samples that share either are copies.
"""

import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..dataset import Dataset, Split
from ..fields import Fields
from ..pictures.collection import Frame, Picture
from ..pictures.images import Loader, UnreadableImage
from ..storage import pieces
from .hashing import checksums, combined, digest, file_digest, text_digests

# The stems that Roboflow and Augmentor give to altered copies, with the original's stem as the group.
EXPORTED = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|webp|tiff?))?\.rf\.\w+|.+?_original_(.+?)\.\w+_[0-9a-f-]{36}", re.I)
AUGMENTED = re.compile(r"(.*\d)[-_ ]+aug(?:mented)?[-_ ]*\d{0,3}", re.I)
# These also fit innocent names, such as black_rot_12, so they count only if the original is there. The last is Keras's.
CHANGE = r"(?:aug(?:mented)?|[hv]?flip(?:ped)?|mirror(?:ed)?|rot(?:ated)?|copy(?: of)?)"
ALTERED = re.compile(rf"(.+?)[-_ ]+{CHANGE}[-_ (\d)]*|{CHANGE}[-_ ]*(?:\d+[-_ ]+)?(.+)|(.+?)_\d+_\d{{3,7}}", re.I)
MAX_COARSE_VALUES = 256  # samples with more values than this are never equal by chance
MIN_PICTURE_VALUES = 64  # smaller pictures may be
ROWS_EXAMINED = 2000
ID_BITS = np.uint64(0xFFFFFFFF << 32)  # of a query's origin, which stay when it gains or loses rows
THUMBNAIL = (64, 64)
# Equal rows are separate observations if rows have this few likely values, or if each has this many twins by chance.
# The first does not change as the data grows. At the second, a new row is hardly newer to a model than an old one.
FEW_VALUES, MANY_TWINS = 100, 5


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
    """The marks of whole pictures: of their files, and of their pixels."""
    digests = [_digests(scene.file, _modified(scene.path)) for scene in scenes]
    files, pixels = np.array(digests, np.uint64).reshape(-1, 2).T
    return np.stack([origins_of(scenes, files.tolist()), pixels], 1)


def _modified(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = Path(path).stat()
        return status.st_ino, status.st_mtime_ns
    return None


@lru_cache(1 << 18)
def _digests(file: str | Frame, _version: object) -> tuple[int, int]:
    """Those of a file and of its pixels. Asking for a thumbnail lets a JPEG be decoded at a fraction of its size."""
    of_file = file_digest(file if isinstance(file, str) else file.path)
    try:
        return of_file, digest(Loader("rgb", THUMBNAIL).load(file).tobytes())
    except UnreadableImage:  # whoever cuts samples from it reports this
        return of_file, of_file


def marked(dataset: Dataset) -> Dataset:
    """The dataset with `Split.origins`, `Split.marks` and `repeats_by_chance`."""
    contents = _contents(dataset)
    splits = {
        name: split if split.origins is not None else replace(split, origins=contents[name])
        for name, split in dataset.splits.items()
    }
    dataset, is_picture = replace(dataset, splits=splits), min(dataset.description.shape[1:]) > 1
    origins = {name: np.array(split.origins) for name, split in splits.items()}
    if is_picture and not dataset.scenes:
        files = np.unique(np.concatenate([origins[name][split.rows] for name, split in splits.items()]))
        if len(files) <= max(1, len(dataset.fields.classes)):
            origins = contents  # with one stack of frames for each class, only single frames can be held out

    largest = max(splits.values(), key=len)
    rows = largest.rows[:: len(largest) // ROWS_EXAMINED + 1]
    is_small = math.prod(dataset.description.shape) <= MAX_COARSE_VALUES
    inputs = largest.inputs[rows].reshape(len(rows), -1) if is_small else None
    do_inputs_repeat = inputs is not None and _repeats_by_chance(inputs, len(largest))
    if dataset.preparation.grouping:
        return _with_marks(dataset, origins, origins if do_inputs_repeat else contents)
    if do_inputs_repeat or not is_picture:  # for every row, so that its first mark stays if the verdict changes
        origins = {name: combined(origins[name], _answers(split, dataset.fields)) for name, split in splits.items()}
    if inputs is None or not do_inputs_repeat:
        return _with_marks(dataset, origins, contents)

    # Equal inputs are common here, so only equal answers make a copy; and if those are common too, nothing does.
    do_rows_repeat = _repeats_by_chance(np.c_[inputs, largest.targets[rows]], len(largest))
    if do_rows_repeat:
        for name, split in splits.items():
            origins[name][split.rows] = _numbered(origins[name][split.rows], name)
    return replace(_with_marks(dataset, origins, origins), repeats_by_chance=do_rows_repeat)


def _numbered(keys: np.ndarray, split_name: str) -> np.ndarray:
    """A different key for each repeat of a key. A held-out split of the source's own shares none with the others."""
    if split_name in ("validation", "test"):
        keys = combined(keys, text_digests([split_name]))
    repeats = _occurrences(keys)
    return np.where(repeats > 0, combined(keys, repeats), keys)


def with_content_marks(encoded: Dataset, before: Dataset) -> Dataset:
    """A table's marks once it is `encoded`. Its values are then those that a model finds in any file of such rows."""
    marks = {name: split.marks for name, split in before.splits.items() if split.marks is not None}
    origins = {name: both[:, 0] for name, both in marks.items()}
    do_values_count = any((both[:, 0] != both[:, 1]).any() for both in marks.values())
    return _with_marks(encoded, origins, _contents(encoded) if do_values_count else origins)


def _contents(dataset: Dataset) -> dict[str, np.ndarray]:
    arrays = {id(split.inputs): split.inputs for split in dataset.splits.values()}
    sums = {key: dataset.fields.input.digests(inputs) for key, inputs in arrays.items()}
    return {name: sums[id(split.inputs)] for name, split in dataset.splits.items()}


def _with_marks(dataset: Dataset, origins: dict[str, np.ndarray], contents: dict[str, np.ndarray]) -> Dataset:
    has_queries = dataset.preparation.grouping == "query"
    if has_queries and contents is not origins:  # different queries may have the same row
        contents = {name: combined(origins[name] & ID_BITS, own) for name, own in contents.items()}
    splits = {
        name: replace(split, marks=np.stack([origins[name], contents[name]], 1), has_queries=has_queries)
        for name, split in dataset.splits.items()
    }
    return replace(dataset, splits=splits)


def _answers(split: Split, fields: Fields) -> np.ndarray:
    """A hash of each target, which does not depend on how the classes are numbered."""
    return fields.label.digests(split.targets) if fields.label else np.zeros(len(split.targets), np.uint64)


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
    return chance * max(FEW_VALUES, count / MANY_TWINS) > 1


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


def marks_of(split: Split, fields: Fields) -> np.ndarray:
    """[row, mark] of the split's own rows. The same picture with another question is another sample."""
    assert split.marks is not None
    marks = split.marks[split.rows]
    if len(marks) and min(split.inputs.shape[2:]) > 1 and split.inputs[0].size > MIN_PICTURE_VALUES:
        # Arrays are marked before they are fitted to a net, and files after, so the values as they are now count too.
        parts = (split.inputs[split.rows[piece]] for piece in pieces(split.rows, split.inputs[0].nbytes))
        marks = np.c_[marks, np.concatenate([checksums(part) for part in parts])]
    for name, kind in sorted(fields.given.items()):
        marks = combined(marks, kind.digests(split.arrays[name])[split.rows, None])
    return marks


def groups_of(marks: np.ndarray) -> np.ndarray:
    """For each row of marks, the least first mark among all its copies, and their copies in turn."""
    groups = marks[:, 0].copy()
    sharers = [np.unique(column, return_inverse=True)[1] for column in marks.T]
    while True:
        before = groups
        for sharer in sharers:
            minima = np.full(len(marks), np.iinfo(np.uint64).max, np.uint64)
            np.minimum.at(minima, sharer, groups)
            groups = minima[sharer]
        if np.array_equal(before, groups):
            return groups
