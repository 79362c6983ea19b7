"""Decides what each input column of a table holds, and which columns are no inputs."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from eblcli.errors import InputError

from ..arrays.column import Column
from ..formats.cells import NUMBER, Cells, Grid, spelt
from ..formats.dates import COMPACT, is_date
from ..formats.sheet import share
from ..names import class_order
from . import identifiers
from .blanks import may_be_blank
from .table_values import category_of, count_different_rows, date_values

log = logging.getLogger(__name__)

MAX_CATEGORIES = 100
MAX_NUMBERS_AMONG_CATEGORIES = 20
MAX_WORDS_IN_A_NAME = 8
SEVERAL_NUMBERS = re.compile(r"\W*\d{1,4}(\D* \D*|[:.,;])\d")  # perhaps a date, a duration or a place
QUANTITY = re.compile(
    r"[-+(<>~≤≥]? ?(?:(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF|JPY|INR|Rs\.?) ?-?\d[\d.,'\s]*[kKM]?\)?"
    r"|\d[\d.,'\s]*(?P<unit>[^\d\s][^\d]{0,9})?)"
)


def input_columns(grid: Grid, places: list[int], target: np.ndarray | None) -> list[Column]:
    """The columns at these places, without the empty ones and those that identify the rows.

    A real `target` may show that a count is an input after all.
    """
    sheet, different_rows = grid.sheet, count_different_rows(grid)
    columns, counts = dict[int, Column](), list[int]()
    for place in places:
        cells, name = grid.columns[place], sheet.header[place]
        numbers = cells.numbers[cells.codes == NUMBER]
        texts = [text for text in cells.texts if not may_be_blank(text)]
        if not len(numbers) and not texts:
            if name:
                log.info(f"{sheet.path}: '{name}' is empty, and is left out.")
        elif texts and _are_names(name, cells, texts, different_rows):
            log.info(f"{sheet.path}: '{name}' only names the rows, and is left out.")
        else:
            columns[place] = column = kind_of(grid, place)
            is_number = not column.categories and not column.dates and len(numbers)
            if is_number and identifiers.identifies_rows(name, numbers, different_rows, place == 0):
                counts.append(place)

    measured = [place for place in columns if place not in counts] if counts and target is not None else []
    others = [regressor for place in measured for regressor in _as_regressors(grid, place, columns[place])]
    is_alone = len(counts) == len(columns)
    for place in counts:
        name, numbers = sheet.header[place], grid.columns[place].numbers
        if identifiers.is_named_as_id(name):
            log.info(f"{sheet.path}: column {place + 1}, '{name}', only numbers the rows, and is left out.")
        elif is_alone or (target is not None and identifiers.explains(numbers, target, others)):
            reason = "there is no other" if is_alone else "the target follows it"
            log.info(
                f"{sheet.path}: '{name}' could be a row number, but is an input: {reason}. `ignore` leaves it out."
            )
            continue
        elif identifiers.is_beyond_doubt(name, numbers):
            log.info(f"{sheet.path}: '{name}' counts the rows, and is left out. To keep it, list it in input.columns.")
        else:
            raise InputError(
                f"{sheet.path}: cannot tell whether '{name}' numbers the rows or measures something. If it numbers "
                f"them, add it to `ignore`. If it is an input, name it {name}_amount, or list it in input.columns."
            )
        del columns[place]
    if not columns:
        raise InputError(f"{sheet.path} has no input columns. Is it separated by commas, semicolons or tabs?")
    return list(columns.values())


def kind_of(grid: Grid, place: int) -> Column:
    """A column of numbers, of dates, or of the categories that it has."""
    cells, name = grid.columns[place], grid.sheet.header[place]
    numbers = cells.numbers[cells.codes == NUMBER]
    texts = [text for text in cells.texts if not may_be_blank(text)]
    if not texts:
        are_dates = _are_compact_dates(numbers) and not identifiers.is_named_as_id(name)
        return Column(name=name, dates="iso" if are_dates else None)
    if _are_dates(texts) and len(numbers) < len(cells.codes) / 2:
        return Column(name=name, dates="iso")

    distinct, is_text = np.unique(numbers), cells.are(lambda text: not may_be_blank(text))
    categories = {category_of(text) for text in texts} | set(map(spelt, distinct[: MAX_CATEGORIES + 1]))
    filled = len(numbers) + is_text.sum()
    if len(numbers) > is_text.sum():  # 0, 1, 2 and 3+ are categories, but a stray word among numbers is a mistake
        is_stray = is_text.sum() == 1 and not QUANTITY.fullmatch(texts[0])
        if is_stray or len(distinct) > min(MAX_NUMBERS_AMONG_CATEGORIES, filled / 2):
            return Column(name=name)
    are_amounts = len(categories) > 10 and are_quantities(texts)
    if len(categories) > min(MAX_CATEGORIES, max(2, len(cells.codes) / 2)) or are_amounts:
        raise InputError(
            f"{grid.sheet.path}: the column '{name}' holds text such as '{texts[0]}', which is neither plain numbers, "
            "dates nor a few categories. Make it numbers, or leave it out with `ignore`."
        )
    return Column(name=name, categories=class_order(categories))


def are_quantities(texts: Sequence[str]) -> bool:
    """Whether most are numbers with a currency or with one of a few units, and not codes such as k12."""
    matches = [QUANTITY.fullmatch(text) for text in texts[:1000]]
    return share(matches) > 0.5 and len({match["unit"] for match in matches if match}) <= 3


def _are_names(heading: str, cells: Cells, texts: list[str], different_rows: int) -> bool:
    """Whether a column with text has another name or code in nearly every row. Amounts, dates and prose are not."""
    if heading.lower() in identifiers.ALWAYS:
        return not _are_dates(texts) or not heading
    distinct = len(texts) + len(np.unique(cells.numbers[cells.codes == NUMBER]))
    if distinct < max(3, 0.9 * different_rows):
        return False
    if identifiers.is_named_as_id(heading):
        return True
    is_prose = share(len(text.split()) > MAX_WORDS_IN_A_NAME for text in texts[:1000]) > 0.5
    are_figures = share(map(SEVERAL_NUMBERS.match, texts[:1000])) > 0.5 or are_quantities(texts) or _are_dates(texts)
    return len(texts) > distinct / 2 and not (is_prose or are_figures or identifiers.is_named_as_measure(heading))


def _are_dates(texts: list[str]) -> bool:
    return share(map(is_date, texts[:50])) > 0.8


def _are_compact_dates(numbers: np.ndarray) -> bool:
    """Such as 20240131."""
    if not len(numbers) or not 19e6 < numbers.min() < numbers.max() < 21e6:
        return False
    return all(COMPACT.fullmatch(text) and is_date(text) for text in map(spelt, np.unique(numbers)))


def _as_regressors(grid: Grid, place: int, column: Column) -> list[np.ndarray]:
    cells = grid.columns[place]
    if column.dates:
        return date_values([(grid, cells)], column)[1]
    return [cells.codes == code for code in range(len(cells.texts))] if column.categories else [cells.numbers]
