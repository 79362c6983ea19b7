"""SVMlight and LIBSVM files, whose lines are: TARGET [qid:QUERY] NUMBER:VALUE ... [# comment]"""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eblcli.errors import InputError

from ..arrays.column import Column
from ..dataset import Dataset
from ..formats.text import lines_of
from ..preparation import Preparation
from ..selection import Selection
from ..splits.hashing import checksums, combined, text_digests
from ..storage import scratch_array
from .box_formats import containing
from .columns import LARGEST
from .groups import query_origins
from .targets import are_integers, labelled
from .whole_numbers import task_of_numbers

MAX_FEATURES = 10_000  # they are held as a dense table
SUFFIXES = {".svm", ".svmlight", ".libsvm", ".letor", ".txt", ".dat", ".data", ".train", ".test", ""}
_has_such_a_line = containing(
    rb"(?im)^[ \t]*[-+]?[\d.]+([ \t]+qid:\S+)?([ \t]+\d+:[-+.\de]+)+[ \t]*(#|\r?$)", within=1 << 18
)


class Lines(NamedTuple):
    targets: np.ndarray
    queries: list[str]  # none, or one for each line
    rows: np.ndarray  # and features and values, of every value that is given
    features: np.ndarray
    values: np.ndarray

    def table(self, numbers: list[int]) -> np.ndarray:
        """Returns [line, feature] for the features of these numbers. One that a line leaves out is 0."""
        places = np.full(MAX_FEATURES + 1, -1)
        places[numbers] = np.arange(len(numbers))
        table, is_known = scratch_array((len(self.targets), len(numbers)), np.float64), places[self.features] >= 0
        table[...] = 0
        table[self.rows[is_known], places[self.features[is_known]]] = self.values[is_known]
        return table


def is_svmlight(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES and file.is_file() and _has_such_a_line(file)


def read_lines(path: Path) -> Lines:
    targets, queries, pairs = list[float](), list[str](), list[np.ndarray]()
    for number, line in enumerate(lines_of(path), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        if len(words) > 1 and words[1].lower().startswith("qid:"):
            queries.append(words.pop(1)[4:].lstrip("0"))
        try:
            targets.append(float(words[0]))
            pairs.append(np.array([word.split(":") for word in words[1:]], np.float64).reshape(len(words) - 1, 2))
        except ValueError:
            raise InputError(f"{path}, line {number}: expected a number, and then pairs such as 3:0.5.") from None
        features, values = pairs[-1].T
        if not math.isfinite(targets[-1]) or (np.abs(values) > LARGEST).any():
            raise InputError(f"{path}, line {number}: a number is too large, or the target is no number.")
        if not ((features >= 0) & (features <= MAX_FEATURES) & (features % 1 == 0)).all():
            raise InputError(f"{path}, line {number}: features must be numbered from 0 to {MAX_FEATURES:,}.")
        if len(queries) not in (0, len(targets)):
            raise InputError(f"{path}, line {number}: some lines have a qid, and others have none.")
    features, values = np.concatenate(pairs).T
    rows = np.repeat(np.arange(len(pairs)), list(map(len, pairs)))
    return Lines(np.array(targets), queries, rows, features.astype(int), values)


def feature_numbers(columns: list[Column], path: Path) -> list[int]:
    """Returns the numbers of a model's columns."""
    if not all(column.name.isdecimal() and int(column.name) <= MAX_FEATURES for column in columns):
        raise InputError(f"{path} numbers its features, and the model reads columns such as '{columns[0].name}'.")
    return [int(column.name) for column in columns]


def read_svmlight(files: dict[str, Path], choice: Selection, columns: list[Column] | None) -> Dataset:
    """`files` are by split. The features become a table's columns, which are named by their numbers."""
    lines, first = {split: read_lines(path) for split, path in files.items()}, next(iter(files.values()))
    if len({bool(own.queries) for own in lines.values()}) > 1:
        raise InputError(f"Some of the files beside {first} have a qid on their lines, and others have none.")
    found = np.unique(np.concatenate([own.features for own in lines.values()])).tolist()
    numbers = feature_numbers(columns, first) if columns else found
    tables = {split: own.table(numbers)[:, :, None, None] for split, own in lines.items()}
    targets, has_queries = (
        {split: own.targets[:, None] for split, own in lines.items()},
        any(own.queries for own in lines.values()),
    )
    every = np.concatenate(list(targets.values())).ravel()
    task = choice.task or ("regression" if has_queries or not are_integers(every) else None)
    if choice.labels == "none":
        targets = {split: own[:, :0] for split, own in targets.items()}
    dataset = labelled(tables, targets, str(first), task or task_of_numbers(every, "target", first, None))

    made = Preparation(normalize="standard", columns=[Column(name=str(number)) for number in numbers])
    origins = {split: checksums(table) for split, table in tables.items()}
    if has_queries:
        of_rows = {split: combined(origins[split], own.targets.view(np.uint64)) for split, own in lines.items()}
        origins = query_origins({split: text_digests(own.queries) for split, own in lines.items()}, of_rows)
        made.grouping = "query"
    splits = {name: replace(split, origins=origins[name]) for name, split in dataset.splits.items()}
    return replace(dataset, splits=splits, preparation=made)
