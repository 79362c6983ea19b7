"""CSV and TSV as spreadsheets save them: any separator, titles above the header, empty rows, decimal commas."""

import csv
import itertools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from eblcli.errors import InputError, suggest

from .text import encoding_of, lines_of

Decimal = Literal["point", "comma"]
Row = tuple[int, list[str]]  # its line, and its cells
SAMPLE_ROWS = 1000
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?"}
GAPS = " \u00a0\u202f'’"  # between thousands, whichever the decimal mark is
GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}{GAPS}]\d{{3}})+") for mark in ",."}
NUMBER_LIKE = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
SPACED_DECIMAL = re.compile(rf"[-+]?[1-9]\d{{0,2}}([{GAPS}]\d{{3}})+[.,]\d+")
END = "\0"  # is in no text, so a cell that holds it ran on to the end of the file


class Sheet:
    def __init__(self, path: Path, decimal: Decimal | None = None, default_decimal: Decimal | None = None) -> None:
        """`decimal` is stated. `default_decimal` serves where the numbers themselves do not settle it."""
        self.path, self._stated_decimal, self.default_decimal = path, decimal, default_decimal
        self._encoding = encoding_of(path)
        self._separator = max("\t;,|", key=self._plausibility)
        rows = list(itertools.islice(self._rows(self._separator), SAMPLE_ROWS))
        if not rows:
            raise InputError(f"{path} is empty.")
        width = _commonest(len(cells) for _, cells in rows)
        titles = _count_titles([cells for _, cells in rows], width)
        (self._header_line, header), *self.sample = rows[titles:]
        self._skipped_rows, self._headings = titles + 1, len(header)
        self.width = max(width, len(header))
        self._set_header(self._padded(header))

    def without_header(self) -> None:
        """The first row turns out to be data."""
        self.sample.insert(0, (self._header_line, self.header))
        self._skipped_rows, self._headings = self._skipped_rows - 1, self.width
        self._set_header([f"column {number}" for number in range(1, self.width + 1)])

    def _set_header(self, header: list[str]) -> None:
        self.header, self._columns_named = header, defaultdict[str, list[int]](list)
        for column, heading in enumerate(header):
            self._columns_named[plain_name(heading)].append(column)

    def rows(self) -> Iterator[Row]:
        for line, cells in itertools.islice(self._rows(self._separator), self._skipped_rows, None):
            if any(cells[self._headings :]):
                raise InputError(
                    f"{self.path}, line {line}: {len(cells)} cells, but the header has {self._headings}. Name every "
                    f"column, also one of row names, and put quotes round text that holds {self._separator!r}."
                )
            if (cells := self._padded(cells)) != self.header:  # as in files that were joined
                yield line, cells

    def _padded(self, cells: list[str]) -> list[str]:
        return cells if len(cells) == self.width else (cells + [""] * self.width)[: self.width]

    def cells_of(self, column: int) -> list[str]:
        """Those of the first rows that are filled."""
        cells = (row[column] for _, row in self.sample if column < len(row))
        return [cell for cell in cells if cell.lower() not in MISSING]

    def find(self, *names: str) -> int | None:
        """The column of the first of these names that is there, in any letter case."""
        for name in names:
            alike = self._columns_named.get(plain_name(name), [])
            found = [column for column in alike if self.header[column] == name] or alike
            if len(found) > 1:
                raise InputError(f"{self.path}: {len(found)} columns are named '{name}'. Rename all but one.")
            if found:
                return found[0]
        return None

    def require(self, name: str) -> int:
        if (column := self.find(name)) is None:
            raise InputError(f"{self.path} has no column '{name}'. {suggest(name, filter(None, self.header[:60]))}")
        return column

    def number(self, cell: str) -> float | None:
        if cell.isdecimal() and len(cell) < 40:  # the commonest case, and a quick one
            return float(cell)
        decimal, thousands = (",", ".") if self.decimal == "comma" else (".", ",")
        whole, mark, fraction = cell.replace("−", "-").partition(decimal)
        if not whole.isdecimal() and GROUPED[thousands].fullmatch(whole):
            whole = re.sub(r"[^-\d]", "", whole)
        try:
            value = float(f"{whole}.{fraction}" if mark else whole)
        except ValueError:
            return None
        return value if math.isfinite(value) and "_" not in cell and "." not in whole else None

    @cached_property
    def decimal(self) -> Decimal | None:
        """`1,234` alone could be either. Any number that cannot be read as thousands settles it for the file.

        None if no number has a mark.
        """
        if self._stated_decimal:
            return self._stated_decimal
        doubtful = None
        likely: Decimal | None = None
        is_point_doubtful = self._separator == ";" or (self._separator, self.default_decimal) == ("\t", "comma")
        for line, cells in itertools.chain(self.rows(), [(self._header_line, self.header)]):  # which may be data
            for cell in [cell.replace("−", "-") for cell in cells if "." in cell or "," in cell]:
                if SPACED_DECIMAL.fullmatch(cell):
                    return "comma" if "," in cell else "point"
                if not NUMBER_LIKE.fullmatch(cell):
                    continue
                marks = re.findall(r"[.,]", cell)
                if not GROUPED[marks[-1]].fullmatch(cell):
                    if marks.count(marks[-1]) == 1:  # and not a date
                        return "comma" if marks[-1] == "," else "point"
                elif len(marks) > 1:
                    return "point" if marks[-1] == "," else "comma"
                elif marks == [","] or is_point_doubtful:
                    doubtful = doubtful or f"line {line}: '{cell}'"
                else:
                    likely = "point"
        if doubtful and not self.default_decimal:
            raise InputError(
                f"{self.path}, {doubtful} may have decimals or thousands. "
                "Set decimal to point or comma, or write that number so that it shows, as 1234 or 1,2340."
            )
        return self.default_decimal if doubtful else likely

    def _rows(self, separator: str) -> Iterator[Row]:
        lines = itertools.chain(lines_of(self.path, self._encoding), [END])
        reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
        try:
            for raw in itertools.takewhile([END].__ne__, reader):
                if raw and raw[-1].endswith(END):
                    raise csv.Error("this row runs on to the end of the file")
                line, cells = reader.line_num, [cell.strip() for cell in raw]
                if any(cells) and not cells[0].lower().startswith("sep="):
                    yield line, cells
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line + 1}: {error}. Is a quote left open?") from None

    def _plausibility(self, separator: str) -> int:
        """How many rows it cuts into the same number of cells. Ties go to the comma last, which may be a decimal."""
        widths = Counter[int]()
        with suppress(InputError):  # which recurs if this separator is chosen
            for _, cells in itertools.islice(self._rows(separator), 50):
                widths[len(cells)] += 1
        return max((count for width, count in widths.items() if width > 1), default=0)


def _count_titles(rows: list[list[str]], width: int) -> int:
    """Titles fill few cells. The header is the first row that fills nearly as many as the rows usually do."""
    usual = _commonest(sum(map(bool, cells)) for cells in rows)
    least = max(min(usual, 2), usual - 1)
    first = next(number for number, cells in enumerate(rows) if sum(map(bool, cells)) >= least)
    # A typed title may hold the separator. It is then still shorter than the row of words below it.
    below = rows[first + 1] if first + 1 < len(rows) else []
    are_words = all(cell and not re.match(r"[-+−]?\d", cell) and "." not in cell for cell in below)
    return first + (len(rows[first]) < len(below) == width and are_words)


def _commonest(counts: Iterable[int]) -> int:
    return Counter(counts).most_common(1)[0][0]


def plain_name(name: str) -> str:
    """What is left of a heading when letter case, spaces and the encoding of accents do not count."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name)).casefold()


def share(flags: Iterable[object]) -> float:
    values = [bool(flag) for flag in flags]
    return sum(values) / len(values) if values else 0
