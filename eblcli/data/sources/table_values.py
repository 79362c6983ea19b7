"""Gives each cell of a table's input columns its value, and each row a hash."""

import logging
import re
import unicodedata

import numpy as np

from eblcli.errors import InputError

from ..arrays.column import Column
from ..formats.cells import NUMBER, Cells, Grid, spelt
from ..formats.dates import DateOrder, UnclearOrderError, days_of
from ..formats.sheet import plain_name
from ..splits.hashing import combined, digest, scrambled
from ..storage import scratch_array
from .blanks import blank_spellings, blanks_among_words, may_be_blank
from .columns import LARGEST

log = logging.getLogger(__name__)


def category_of(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def values_of(grids: list[Grid], columns: list[Column]) -> tuple[list[Column], list[np.ndarray], list[np.ndarray]]:
    """The columns as the grids have them, and for each grid its [row, column] values and its rows' hashes.

    A hash depends on the names and contents of these columns alone, and not on their order or spelling.
    """
    tables = [scratch_array((len(grid.lines), len(columns)), np.float64) for grid in grids]
    origins = [np.zeros(len(grid.lines), np.uint64) for grid in grids]
    spellings, found = set().union(*(blank_spellings(grid.columns.values()) for grid in grids)), []
    for number, column in enumerate(columns):
        parts = [(grid, grid.columns[grid.sheet.require(column.name)]) for grid in grids]
        categories = dates = None
        if column.categories:
            categories, values = _category_values([cells for _, cells in parts], column, spellings)
        elif column.dates:
            dates, values = date_values(parts, column)
        else:
            values = [checked(grid, cells, cells.numbers, column.name, "a plain number") for grid, cells in parts]
        for table, hashes, part in zip(tables, origins, values, strict=True):
            table[:, number] = part
            hashes += _hashes(part, column.name, categories)
        has_blanks = any(np.isnan(part).any() for part in values)
        found.append(Column(name=column.name, categories=categories, dates=dates, marks_blanks=has_blanks or None))
    return found, tables, origins


def warn_of_unseen(grid: Grid, columns: list[Column], found: list[Column], values: np.ndarray) -> None:
    """Names the first category of each column that a model does not know."""
    for number, (column, own) in enumerate(zip(columns, found, strict=True)):
        if not (column.is_fitted and column.categories and own.categories):
            continue
        if len(rows := np.flatnonzero(values[:, number] >= len(column.categories))):
            log.warning(
                f"{grid.place(rows[0])}: training never saw '{own.categories[int(values[rows[0], number])]}' in the "
                f"column '{column.name}'. Such a category counts as the average one, in {len(rows):,} of the rows."
            )


def count_different_rows(grid: Grid) -> int:
    """Copies of a row share its identifier too."""
    hashes = np.zeros(len(grid.lines), np.uint64)
    for cells in grid.columns.values():
        hashes = combined(hashes, cells.mapped(np.arange(len(cells.texts)) + np.pi).view(np.uint64))
    return len(np.unique(hashes))


def _category_values(parts: list[Cells], column: Column, spellings: set[str]) -> tuple[list[str], list[np.ndarray]]:
    """The column's categories, followed by any others that occur, and the number of each cell's category."""
    number_of = {category: number for number, category in enumerate(column.categories or ())}
    texts = [text for cells in parts for text in cells.texts]
    blanks = set(filter(may_be_blank, texts)) if column.is_fitted else blanks_among_words(texts, spellings)
    blanks = {text for text in blanks if category_of(text) not in number_of}

    def number(category: str) -> int:
        return number_of.setdefault(category, len(number_of))

    values = []
    for cells in parts:
        part = cells.mapped([np.nan if text in blanks else number(category_of(text)) for text in cells.texts])
        distinct, which = np.unique(cells.numbers[cells.codes == NUMBER], return_inverse=True)
        part[cells.codes == NUMBER] = np.array([number(spelt(value)) for value in distinct])[which]
        values.append(part)
    return list(number_of), values


def date_values(parts: list[tuple[Grid, Cells]], column: Column) -> tuple[DateOrder, list[np.ndarray]]:
    """The order of the dates' parts, which all files share, and each cell in days."""
    compact = [np.unique(cells.numbers[cells.codes == NUMBER], return_inverse=True) for _, cells in parts]
    texts = [[*cells.texts, *map(spelt, numbers)] for (_, cells), (numbers, _) in zip(parts, compact, strict=True)]
    try:
        days, order = days_of([text for part in texts for text in part], column.dates)
    except UnclearOrderError as error:
        raise InputError(
            f"{parts[0][0].sheet.path}: nothing in the column '{column.name}' tells which is the day in '{error}'. "
            "Write its dates as 2024-01-31, or leave it out with `ignore`."
        ) from None
    values = []
    for (grid, cells), (_, which), own in zip(
        parts, compact, np.split(days, np.cumsum([len(part) for part in texts])[:-1]), strict=True
    ):
        part = cells.mapped(own[: len(cells.texts)])
        part[cells.codes == NUMBER] = own[len(cells.texts) :][which]
        values.append(checked(grid, cells, part, column.name, "a date like the others"))
    return order, values


def checked(grid: Grid, cells: Cells, values: np.ndarray, name: str, kind: str) -> np.ndarray:
    """The values, if only blanks lack one."""
    if (is_wrong := ~(np.abs(values) <= LARGEST) & ~cells.are(may_be_blank)).any():
        row = int(is_wrong.argmax())
        raise InputError(
            f"{grid.place(row)}: '{cells.text(row)}' in the column '{name}' is not {kind}. "
            "Correct it, or leave the column out with `ignore`."
        )
    return values


def _hashes(values: np.ndarray, name: str, categories: list[str] | None) -> np.ndarray:
    """64 bits for each cell, and 0 for a blank."""
    is_blank, bits = np.isnan(values), _rounded(values).view(np.uint64)
    if categories:
        numbers = np.nan_to_num(values).astype(int)
        is_blank |= np.array([may_be_blank(category) for category in categories])[numbers]  # whichever it is taken for
        bits = np.array([_category_bits(category) for category in categories], np.uint64)[numbers]
    return np.where(is_blank, np.uint64(0), scrambled(scrambled(bits) ^ np.uint64(digest(plain_name(name).encode()))))


def _rounded(values: np.ndarray) -> np.ndarray:
    """To five decimals or four digits, whichever is finer, since a spreadsheet saves fewer digits than it was given."""
    with np.errstate(all="ignore"):
        scales = 10 ** np.clip(np.nan_to_num(3 - np.floor(np.log10(np.abs(values)))), 5, 100)
        return np.rint(values * scales + 0.0123) / scales + 0.0  # no usual decimal lies on the edge between two


def _category_bits(category: str) -> int:
    """A number has the same bits among categories as in a column of numbers."""
    if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", category):
        return int(_rounded(np.array([float(category)])).view(np.uint64)[0])
    return digest(category.encode(errors="replace"))
