"""Tables with a sample in each row and a named target column."""

import itertools
import logging
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..dataset import Column, Dataset, Preparation
from ..formats.sheet import MISSING, Sheet, share
from ..names import SPLIT_WORDS, class_order
from ..pictures import UNSPLIT
from ..selection import Selection, Skips, TaskName
from ..storage import Pile
from .arrays import labelled

log = logging.getLogger(__name__)

SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".lst"}
CLASS_HEADINGS = ("label", "labels", "class", "category")
MOST_CATEGORIES = 100
FEW_CLASSES = 20
WITH_UNIT = re.compile(r"[^\d]{0,4}\d[\d.,\s]*[^\d]{0,6}")
ROWS_AT_ONCE = 512
LARGEST = float(np.finfo(np.float32).max)


def read_tables(sheets: dict[str, Sheet], choice: Selection, columns: list[Column] | None, skips: Skips) -> Dataset:
    """`sheets` by split. `columns` are a trained model's, or None to take them from the table."""
    first = sheets.get("train") or next(iter(sheets.values()))
    for sheet in sheets.values():
        _notice_missing_header(sheet)
    names = target_names(first, choice)
    columns = columns or _input_columns(first, [*names, *(choice.ignore or ())])
    task = choice.task or task_of(first, names)

    piles, targets = dict[str, Pile](), dict[str, list[np.ndarray]]()
    for split, sheet in sheets.items():
        if split == "test" and sheet is not first and names and sheet.find(names[0]) is None:
            log.warning(f"{sheet.path} has no column '{names[0]}', so it is not used. `ebl predict` can answer it.")
            continue
        is_numeric = task == "regression" or are_numbers(sheet, sheet.require(names[0]))
        encoder, wanted = _Encoder(sheet, columns), [sheet.require(name) for name in names]
        marker, rows = split_column(sheet), sheet.rows()
        while chunk := list(itertools.islice(rows, ROWS_AT_ONCE)):
            found: dict[str, list[tuple[list[float], list[float] | list[str]]]] = {}
            for line, cells in chunk:
                if gap := encoder.gap(line, cells, wanted, is_numeric):
                    skips.add(gap)
                    continue
                numbers = task == "regression"
                answer = (
                    [number_at(sheet, line, cells, k) for k in wanted]
                    if numbers
                    else [label_at(sheet, cells[k], is_numeric) for k in wanted]
                )
                name = split if marker is None else split_at(sheet, line, cells[marker])
                found.setdefault(name, []).append((encoder.values(line, cells), answer))
            for name, pairs in found.items():
                if name not in piles:
                    piles[name], targets[name] = Pile(), []
                piles[name].add(np.array([values for values, _ in pairs], np.float32)[:, :, None, None])
                targets[name].append(np.array([answer for _, answer in pairs]))
    if not piles:
        raise InputError(f"{first.path} has no complete rows below its header.")
    inputs = {name: pile.finish() for name, pile in piles.items()}
    dataset = labelled(inputs, {name: np.concatenate(parts) for name, parts in targets.items()}, str(first.path), task)
    return replace(
        dataset,
        preparation=Preparation(
            normalize="standard", columns=columns, decimal="comma" if first.has_decimal_comma else "point"
        ),
    )


def rows_to_answer(path: Path, columns: list[Column] | None, decimal: str | None) -> np.ndarray:
    """Columns are found by name, so they may be in any order, among others."""
    sheet, pile = Sheet(path, usual_decimal=decimal), Pile()
    _notice_missing_header(sheet)
    encoder = _Encoder(sheet, columns or _input_columns(sheet, []))
    for line, cells in sheet.rows():
        if gap := encoder.gap(line, cells, []):
            raise InputError(gap)
        pile.add(np.array(encoder.values(line, cells), np.float32)[None, :, None, None])
    if not len(pile):
        raise InputError(f"{path} has no rows below its header.")
    return pile.finish()


def target_names(sheet: Sheet, choice: Selection) -> list[str]:
    if choice.labels == "none":
        return []
    if choice.target:
        return [sheet.header[sheet.require(name)] for name in choice.target]
    if (column := sheet.find("target", *CLASS_HEADINGS, *["y"] * (sheet.find("y") == sheet.width - 1))) is None:
        headings = ", ".join(filter(None, sheet.header[:60]))
        raise InputError(
            f"{sheet.path}: name the column to predict, as target=NAME in a build or data.target=NAME in a net. "
            f"The columns are: {headings}."
        )
    log.info(f"The column to predict is '{sheet.header[column]}'. The key `target` can name another.")
    return [sheet.header[column]]


def task_of(sheet: Sheet, names: list[str]) -> TaskName:
    """Text is classes. So are whole numbers, if they are few or their heading says so."""
    if len(names) != 1:
        return "regression"
    column = sheet.require(names[0])
    if not are_numbers(sheet, column):
        cells = sheet.cells_of(column)
        if share(map(WITH_UNIT.fullmatch, cells)) > 0.5 and len(set(cells)) > min(FEW_CLASSES, len(cells) / 2):
            raise InputError(
                f"{sheet.path}: '{names[0]}' holds numbers with units, such as '{cells[0]}'. "
                "Remove the units, or if they are classes, set task=classification."
            )
        return "classification"
    values = [sheet.number(cells[column]) for _, cells in sheet.rows()]
    if any(value and value % 1 for value in values):
        return "regression"
    is_named = names[0].lower() in CLASS_HEADINGS
    task: TaskName = (
        "classification" if is_named or len(set(values)) <= min(FEW_CLASSES, len(values) / 2) else "regression"
    )
    if not is_named:
        log.info(f"'{names[0]}' holds whole numbers, and is taken for {task}. The key `task` can say otherwise.")
    return task


def are_numbers(sheet: Sheet, column: int) -> bool:
    return share(sheet.number(cell) is not None for cell in sheet.cells_of(column)) >= 0.5


def label_at(sheet: Sheet, cell: str, is_numeric: bool) -> str:
    """Among numbers, 1.0 is the class 1. But 010 is a name."""
    value = sheet.number(cell) if is_numeric and not cell.isdecimal() else None
    return cell if value is None or value % 1 else str(int(value))


def split_column(sheet: Sheet) -> int | None:
    column = sheet.find("split", "set", "subset")
    is_split = column is not None and share(cell.lower() in SPLIT_WORDS for cell in sheet.cells_of(column)) > 0.5
    return column if is_split else None


def split_at(sheet: Sheet, line: int, cell: str) -> str:
    if cell and cell.lower() not in SPLIT_WORDS:
        raise InputError(f"{sheet.path}, line {line}: '{cell}' is not a split. Write train, validation or test.")
    return SPLIT_WORDS.get(cell.lower(), UNSPLIT)


def number_at(sheet: Sheet, line: int, cells: list[str], column: int) -> float:
    value = sheet.number(cells[column])
    if value is None or abs(value) > LARGEST:
        raise InputError(
            f"{sheet.path}, line {line}: '{cells[column]}' in the column '{sheet.header[column]}' is not a plain "
            "number. Correct it, or leave the column out with `ignore`."
        )
    return value


def _notice_missing_header(sheet: Sheet) -> None:
    is_counting = [cell for cell in sheet.header if cell.isdecimal()][:3] == ["0", "1", "2"]  # as pandas names them
    words = [(column, cell) for column, cell in enumerate(sheet.header) if cell and sheet.number(cell) is None]
    are_values = all(cell in sheet.cells_of(column) for column, cell in words)  # and not headings among years
    if len(words) < len(sheet.header) / 2 and are_values and not is_counting:
        sheet.without_header()


def _input_columns(sheet: Sheet, excluded: list[str]) -> list[Column]:
    if not sheet.sample:
        raise InputError(f"{sheet.path} has no rows below its header.")
    left_out, columns = {sheet.require(name) for name in excluded} | {split_column(sheet)}, []
    for index, name in enumerate(sheet.header):
        cells = sheet.cells_of(index)
        if index in left_out or not (name or cells):
            continue
        if name.lower() in ("", "id", "index", "unnamed: 0") or not cells:
            log.info(f"{sheet.path}: column {index + 1}, '{name}', is empty or only numbers the rows. It is left out.")
        elif any(sheet.number(cell) is not None for cell in cells):
            columns.append(Column(name=name))
        else:
            columns.append(Column(name=name, categories=_categories(sheet, index)))
    if not columns:
        raise InputError(f"{sheet.path} has no input columns. Is it separated by commas, semicolons or tabs?")
    return columns


def _category(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).casefold()


def _categories(sheet: Sheet, column: int) -> list[str]:
    seen, count = set[str](), 0
    for _, cells in sheet.rows():
        if cells[column].lower() not in MISSING and len(seen) <= MOST_CATEGORIES:
            seen.add(_category(cells[column]))
            count += 1
    has_digits = share(sum(map(str.isdigit, cell)) >= len(cell) / 2 for cell in seen) > 0.5 and len(seen) > 10
    if len(seen) > MOST_CATEGORIES or len(seen) > max(2, count / 2) or has_digits:
        raise InputError(
            f"{sheet.path}: the column '{sheet.header[column]}' holds text such as '{sheet.cells_of(column)[0]}', "
            "which is neither plain numbers nor a few categories. Make it numbers, or leave it out with `ignore`."
        )
    return class_order(seen)


class _Encoder:
    def __init__(self, sheet: Sheet, columns: list[Column]) -> None:
        self._sheet = sheet
        self._columns = [(sheet.require(column.name), column.categories) for column in columns]

    def gap(self, line: int, cells: list[str], targets: list[int], is_numeric: bool = False) -> str | None:
        """A class may be named 'null' or 'NA', so those mean a missing target only among numbers."""
        empty = [index for index, _ in self._columns if cells[index].lower() in MISSING]
        empty += [index for index in targets if cells[index].lower() in (MISSING if is_numeric else ("", "#n/a"))]
        return f"{self._sheet.path}, line {line}: '{self._sheet.header[empty[0]]}' has no value." if empty else None

    def values(self, line: int, cells: list[str]) -> list[float]:
        values: list[float] = []
        for index, categories in self._columns:
            if categories is None:
                values.append(number_at(self._sheet, line, cells, index))
            elif (cell := _category(cells[index])) in categories:
                values += [float(cell == category) for category in categories]
            else:
                raise InputError(
                    f"{self._sheet.path}, line {line}: '{cells[index]}' was not in the column "
                    f"'{self._sheet.header[index]}' of the training data, which had: {', '.join(categories)}."
                )
        return values
