"""Tables with a sample in each row and a named target column."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..column import Column
from ..dataset import Dataset, Preparation
from ..formats.sheet import MISSING, Decimal, Sheet, share
from ..names import class_order
from ..rounding import Rounding
from ..selection import Selection, Skips, TaskName
from ..storage import Pile
from .columns import (
    CLASS_HEADINGS,
    ROW_NUMBER_HEADINGS,
    are_numbers,
    label_at,
    lacks_target,
    leading,
    number_at,
    split_at,
    split_column,
    target_names,
)
from .targets import labelled

log = logging.getLogger(__name__)

SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".lst"}
MOST_CATEGORIES = 100
FEW_CLASSES = 20
WITH_UNIT = re.compile(r"[^\d]{0,4}\d[\d.,\s]*[^\d]{0,6}")
SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "mean"}

Answer = str | tuple[float, ...]


def read_tables(sheets: dict[str, Sheet], choice: Selection, columns: list[Column] | None, skips: Skips) -> Dataset:
    """`sheets` by split. `columns` are a trained model's, or None to take them from the table."""
    first = leading(sheets)
    for sheet in sheets.values():
        _notice_missing_header(sheet)
    names = target_names(first, choice)
    columns = columns or _input_columns(first, [*names, *(choice.ignore or ())])
    task = choice.task or _task_of(first, names)
    if task == "classification" and len(names) != 1:
        raise choice.error("classes come from one column. Name it with `target`.", "task")

    piles, targets = defaultdict[str, Pile](Pile), defaultdict[str, list[Answer]](list)
    for split, sheet in sheets.items():
        if split == "test" and sheet is not first and names and sheet.find(names[0]) is None:
            log.warning(f"{sheet.path} has no column '{names[0]}', so it is not used. `ebl predict` can answer it.")
            continue
        for name, values, answer in _samples(sheet, split, columns, names, task, skips):
            piles[name].add(values)
            targets[name].append(answer)
    if not piles:
        raise InputError(f"{first.path} has no complete rows below its header.")
    inputs = {name: pile.finish() for name, pile in piles.items()}
    dataset = labelled(inputs, {name: np.array(answers) for name, answers in targets.items()}, str(first.path), task)
    return replace(dataset, preparation=Preparation(normalize="standard", columns=columns, decimal=first.decimal))


def _samples(
    sheet: Sheet, split: str, columns: list[Column], names: list[str], task: TaskName, skips: Skips
) -> Iterator[tuple[str, np.ndarray, Answer]]:
    """Each complete row's split, inputs and targets."""
    encoder, wanted, marker = _Encoder(sheet, columns), [sheet.require(name) for name in names], split_column(sheet)
    is_numeric = task == "regression" or are_numbers(sheet, wanted[0])
    rounding = Rounding()
    for line, cells in sheet.rows():
        if fault := encoder.summary(line, cells, wanted) or encoder.gap(line, cells, wanted, is_numeric):
            skips.add(fault)
            continue
        name = split if marker is None else split_at(sheet, line, cells[marker])
        values = encoder.values(line, cells)
        numbers = tuple(number_at(sheet, line, cells, column) for column in wanted if task == "regression")
        rounding.add_row([*values, *numbers])
        answer = numbers if task == "regression" else label_at(sheet, cells[wanted[0]], is_numeric)
        yield name, _as_sample(values), answer
    headings = [column.name for column in columns for _ in column.categories or [""]] + names
    rounding.warn(lambda column: f"{sheet.path}: '{headings[column]}'")


def _as_sample(values: list[float]) -> np.ndarray:
    return np.array(values, np.float32).reshape(1, -1, 1, 1)


def rows_to_answer(path: Path, columns: list[Column] | None, decimal: Decimal | None) -> np.ndarray:
    """Columns are found by name, so they may be in any order, among others."""
    sheet, pile = Sheet(path, usual_decimal=decimal), Pile()
    _notice_missing_header(sheet)
    encoder = _Encoder(sheet, columns or _input_columns(sheet, []))
    summaries = list[str]()
    for line, cells in sheet.rows():
        if summary := encoder.summary(line, cells, []):
            summaries.append(summary)
        elif summaries:  # only the last rows can be left out without shifting the answers
            raise InputError(f"{summaries[0]} Remove it.")
        elif gap := encoder.gap(line, cells, []):
            raise InputError(gap)
        else:
            pile.add(_as_sample(encoder.values(line, cells)))
    for summary in summaries:
        log.warning(summary)
    if not len(pile):
        raise InputError(f"{path} has no rows below its header.")
    return pile.finish()


def _task_of(sheet: Sheet, names: list[str]) -> TaskName:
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
        if name.lower() in ROW_NUMBER_HEADINGS or not cells:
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

    def summary(self, line: int, cells: list[str], targets: list[int]) -> str | None:
        if cells[0].lower().rstrip(":") not in SUMMARIES or 0 in (*targets, *(index for index, _ in self._columns)):
            return None
        return f"{self._sheet.path}, line {line}: '{cells[0]}' sums up other rows, and is no sample."

    def gap(self, line: int, cells: list[str], targets: list[int], is_numeric: bool = False) -> str | None:
        empty = [index for index, _ in self._columns if cells[index].lower() in MISSING]
        empty += [index for index in targets if lacks_target(cells[index], is_numeric)]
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
