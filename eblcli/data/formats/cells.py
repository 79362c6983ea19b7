"""A sheet's cells, column by column, with numbers in arrays and each different text held once."""

import itertools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .sheet import Sheet

CELLS_AT_ONCE, MIN_ROWS_AT_ONCE = 1 << 14, 256
PLAIN_NUMBERS = re.compile(r"[-+0-9.,eE]*")
NUMBER = -1  # in place of a text's code


@dataclass(frozen=True)
class Cells:
    """One column."""

    numbers: np.ndarray  # float64, NaN for text
    codes: np.ndarray  # each cell's place in `texts`, or NUMBER
    texts: list[str]

    def text(self, row: int) -> str:
        return spelt(self.numbers[row]) if self.codes[row] == NUMBER else self.texts[self.codes[row]]

    def mapped(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        """The numbers, and for each text the one of `values` in its place."""
        return np.where(self.codes == NUMBER, self.numbers, np.append(values, np.nan)[self.codes])

    def are(self, test: Callable[[str], object]) -> np.ndarray:
        """Whether each cell is a text that passes the test."""
        return np.array([*(bool(test(text)) for text in self.texts), False])[self.codes]

    def only(self, is_kept: np.ndarray) -> "Cells":
        if is_kept.all():
            return self
        used, codes = np.unique(np.append(self.codes[is_kept], NUMBER), return_inverse=True)
        return Cells(self.numbers[is_kept], codes[:-1] - 1, [self.texts[code] for code in used[1:]])

    def with_numbers(self, sheet: Sheet) -> "Cells":
        """For a column that was read as text, with the numbers beside their spellings."""
        return replace(self, numbers=self.mapped(np.array([sheet.number(text) for text in self.texts], np.float64)))


@dataclass(frozen=True)
class Grid:
    """Some columns of a sheet, by their places in it."""

    sheet: Sheet
    lines: np.ndarray  # of each row
    columns: dict[int, Cells]

    def place(self, row: int) -> str:
        return f"{self.sheet.path}, line {self.lines[row]}"

    def only(self, is_kept: np.ndarray) -> "Grid":
        columns = {column: cells.only(is_kept) for column, cells in self.columns.items()}
        return Grid(self.sheet, self.lines[is_kept], columns)


def read_grid(sheet: Sheet, parsed: Collection[int], verbatim: Collection[int]) -> Grid:
    """Reads the numbers of the `parsed` columns. The `verbatim` ones stay text, also if they are among those."""
    readers = {column: _ColumnReader(sheet, False) for column in parsed}
    readers |= {column: _ColumnReader(sheet, True) for column in verbatim}
    rows, lines = sheet.rows(), list[int]()
    while chunk := list(itertools.islice(rows, max(MIN_ROWS_AT_ONCE, CELLS_AT_ONCE // sheet.width))):
        lines += [line for line, _ in chunk]
        transposed = list(zip(*(cells for _, cells in chunk), strict=True))
        for column, reader in readers.items():
            reader.add(transposed[column])
    return Grid(sheet, np.array(lines, int), {column: readers.pop(column).finish() for column in sorted(readers)})


def spelt(number: float) -> str:
    """One spelling for each number."""
    return repr(float(number) + 0.0).removesuffix(".0")


class _ColumnReader:
    def __init__(self, sheet: Sheet, is_verbatim: bool) -> None:
        self._sheet, self._is_verbatim = sheet, is_verbatim
        self._numbers, self._codes = [np.zeros(0)], [np.zeros(0, np.int32)]
        self._code_of: dict[str, int] = {}

    def add(self, cells: Sequence[str]) -> None:
        numbers = np.full(len(cells), np.nan) if self._is_verbatim else self._parsed(cells)
        codes, rows = np.full(len(cells), NUMBER, np.int32), np.flatnonzero(np.isnan(numbers))
        codes[rows] = [self._code_of.setdefault(cells[row], len(self._code_of)) for row in rows.tolist()]
        self._numbers.append(numbers)
        self._codes.append(codes)

    def finish(self) -> Cells:
        numbers = np.concatenate(self._numbers)
        codes = np.concatenate(self._codes) if self._code_of else np.broadcast_to(np.int32(NUMBER), numbers.shape)
        return Cells(numbers, codes, list(self._code_of))

    def _parsed(self, cells: Sequence[str]) -> np.ndarray:
        if (numbers := self._plain_numbers(cells)) is not None:
            return numbers
        number_of = {cell: self._sheet.number(cell) for cell in set(cells) if cell not in self._code_of}
        return np.array([number_of.get(cell) for cell in cells], np.float64)

    def _plain_numbers(self, cells: Sequence[str]) -> np.ndarray | None:
        """What `Sheet.number` gives, but faster, if every cell is a number without separators for thousands."""
        joined = "".join(cells)
        if not PLAIN_NUMBERS.fullmatch(joined):
            return None
        if ("." in joined or "," in joined) and self._sheet.decimal == "comma":
            if "." in joined:
                return None
            cells = [cell.replace(",", ".") for cell in cells]
        try:
            numbers = np.array([float(cell or "nan") for cell in cells])
        except ValueError:
            return None
        return None if np.isinf(numbers).any() else numbers
