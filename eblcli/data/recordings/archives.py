"""The files of the UCR and UEA archives, in which each line is a signal: `.ts`, and values after a label."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eblcli.errors import InputError

from ..formats.sheet import MISSING
from ..formats.text import lines_of
from .padding import completed

TIMED_VALUE = re.compile(r"\([^()]*,([^(),]*)\)")
UCR_NAME = re.compile(r".+_(TRAIN|TEST)(\.(tsv|txt))?")
MIN_UCR_STEPS, SNIFFED_LINES = 12, 50


class Cases(NamedTuple):
    signals: list[np.ndarray]  # each [channel, step]
    labels: list[str]  # empty if the file has none
    are_values: bool = False


def read_cases(path: Path) -> Cases:
    cases = _read_ts(path) if path.suffix.lower() == ".ts" else _read_ucr(path)
    if not cases.signals:
        raise InputError(f"{path} has no signals.")
    return cases


def _numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(lines_of(path), 1):
        if (text := line.strip()) and text[0] not in "#%":
            yield f"{path}, line {number}", text


def _numbers(cells: list[str], place: str) -> np.ndarray:
    with suppress(ValueError):  # the usual case, which is twice as quick
        return np.array(cells, np.float64)
    try:
        return np.array(["nan" if cell.strip().lower() in MISSING else cell for cell in cells], np.float64)
    except ValueError as error:
        raise InputError(f"{place}: {error}.") from None


def _read_ts(path: Path) -> Cases:
    lines, header = _numbered_lines(path), dict[str, list[str]]()
    for _, text in lines:
        key, *values = text.split()
        if key.lower() == "@data":
            break
        header[key.lower()] = values
    has_classes, has_values = (
        "".join(header.get(key, ())[:1]).lower() == "true" for key in ("@classlabel", "@targetlabel")
    )
    declared = {name.lower(): name for name in header.get("@classlabel", ())[1:]}
    cases = Cases([], [], has_values)
    for place, text in lines:
        parts = TIMED_VALUE.sub(r"\1", text).split(":")
        if has_classes or has_values:
            label = parts.pop().strip()
            if not parts or not label or (declared and label.lower() not in declared):
                raise InputError(
                    f"{place} does not end in a colon and {'a listed class' if has_classes else 'a value'}."
                )
            cases.labels.append(declared.get(label.lower(), label))
        channels = [_numbers(part.split(","), place) for part in parts]
        if cases.signals and len(channels) != len(cases.signals[0]):
            raise InputError(f"{place} has {len(channels)} channels, and the first signal has {len(cases.signals[0])}.")
        steps = max(map(len, channels))
        cases.signals.append(completed(np.array([np.r_[x, np.full(steps - len(x), np.nan)] for x in channels]), place))
    return cases


def _cells(text: str) -> list[str]:
    """Tabs or semicolons leave the comma to the decimals."""
    if separator := next((mark for mark in "\t;" if mark in text), None):
        return text.replace(",", ".").replace('"', "").split(separator)
    return text.replace('"', "").split("," if "," in text else None)


def _read_ucr(path: Path) -> Cases:
    cases = Cases([], [])
    for place, text in _numbered_lines(path):
        label, *cells = _cells(text)
        if any(cells):
            cases.labels.append(f"{_numbers([label], place)[0]:.10g}")
            cases.signals.append(completed(_numbers(cells, place)[None], place))
    return cases


def is_ucr(path: Path) -> bool:
    """Whether each line has a whole number and then many others, under the archive's kind of name or as a curve."""
    is_named = UCR_NAME.fullmatch(path.name)
    if not is_named and path.suffix.lower() != ".tsv":
        return False
    try:
        rows = [_numbers(_cells(text), "") for _, text in itertools.islice(_numbered_lines(path), SNIFFED_LINES)]
    except InputError:
        return False
    rows = [row for row in rows if not np.isnan(row).all()]
    if not rows or any(row[0] % 1 != 0 for row in rows) or max(map(len, rows)) <= MIN_UCR_STEPS:
        return False
    are_row_numbers = len(rows) > 10 and len({row[0] for row in rows}) == len(rows)
    return bool(is_named) or (not are_row_numbers and _are_smooth(rows))


def _are_smooth(rows: list[np.ndarray]) -> bool:
    """Whether neighbouring values go together, as the columns of a table do not."""
    steps = [row[1:][~np.isnan(row[1:])] for row in rows]
    return bool(np.median([np.diff(x).var() < x.var() / 2 for x in steps if len(x) > 2] or [0]))
