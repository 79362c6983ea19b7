"""CSV and TSV as spreadsheets save them: any separator, titles above the header, empty rows, decimal commas."""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from eblcli.errors import InputError, suggest

from .text import lines_of

Row = tuple[int, list[str]]  # its line, and its cells
MARKS = {"point": ".", "comma": ",", None: ""}
SAMPLE_ROWS = 1000
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?"}
GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark} \u00a0\u202f'’]\d{{3}})+") for mark in ",."}
NUMBER_LIKE = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


class Sheet:
    def __init__(self, path: Path, decimal: str | None = None, usual_decimal: str | None = None) -> None:
        """`decimal` is stated. `usual_decimal` serves where the numbers themselves do not settle it."""
        self.path, self._usual_decimal = path, MARKS[usual_decimal]
        self._separator = max("\t;,|", key=self._plausibility)
        self.sample = list(itertools.islice(self._rows(self._separator), SAMPLE_ROWS))
        if not self.sample:
            raise InputError(f"{path} is empty.")
        self.width = Counter(len(cells) for _, cells in self.sample).most_common(1)[0][0]
        # Titles fill few cells. The header is the first row that fills nearly as many as the rows usually do.
        usual = Counter(sum(map(bool, cells)) for _, cells in self.sample).most_common(1)[0][0]
        least = max(min(usual, 2), usual - 1)
        first = next(i for i, (_, cells) in enumerate(self.sample) if sum(map(bool, cells)) >= least)
        self._skipped_rows, self.sample = first + 1, self.sample[first:]
        self.header = self.sample.pop(0)[1]
        self._header_line = next(itertools.islice(self._rows(self._separator), first, None))[0]
        self.width = max(self.width, len(self.header))
        self.header += [""] * (self.width - len(self.header))
        self._decimal = MARKS[decimal]

    def without_header(self) -> None:
        """The first row turns out to be data."""
        self.sample.insert(0, (self._header_line, self.header))
        self._skipped_rows -= 1
        self.header = [f"column {number}" for number in range(1, self.width + 1)]

    def rows(self) -> Iterator[Row]:
        for line, cells in itertools.islice(self._rows(self._separator), self._skipped_rows, None):
            if any(cells[self.width :]):
                raise InputError(
                    f"{self.path}, line {line}: {len(cells)} cells, but the header has {self.width}. "
                    f"Put quotes round text that holds {self._separator!r}."
                )
            if cells != self.header:  # as in files that were joined
                yield line, (cells + [""] * (self.width - len(cells)))[: self.width]

    def cells_of(self, column: int) -> list[str]:
        """Those of the first rows that are filled."""
        cells = (row[column] for _, row in self.sample if column < len(row))
        return [cell for cell in cells if cell.lower() not in MISSING]

    def find(self, *names: str) -> int | None:
        """The column of the first of these names that is there, in any letter case."""
        for name in names:
            found = [column for column, heading in enumerate(self.header) if heading == name]
            found = found or [column for column, heading in enumerate(self.header) if _plain(heading) == _plain(name)]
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
        self._decimal = self._decimal or self._decimal_mark()
        whole, mark, fraction = cell.replace("−", "-").partition(self._decimal)
        if not whole.isdecimal() and GROUPED["." if self._decimal == "," else ","].fullmatch(whole):
            whole = re.sub(r"[^-\d]", "", whole)
        try:
            value = float(f"{whole}.{fraction}" if mark else whole)
        except ValueError:
            return None
        return value if math.isfinite(value) and "_" not in cell and "." not in whole else None

    @property
    def has_decimal_comma(self) -> bool:
        return self._decimal == ","

    def _decimal_mark(self) -> str:
        """`1,234` alone could be either. Any number that cannot be read as thousands settles it for the file."""
        doubtful = None
        for line, cells in self.rows():
            for cell in cells:
                if NUMBER_LIKE.fullmatch(cell) and (marks := re.findall(r"[.,]", cell)):
                    if not GROUPED[marks[-1]].fullmatch(cell):
                        if marks.count(marks[-1]) == 1:  # and not a date
                            return marks[-1]
                    elif len(marks) > 1:
                        return "." if marks[-1] == "," else ","
                    elif (
                        marks == [","]
                        or self._separator == ";"
                        or (self._separator, self._usual_decimal) == ("\t", ",")
                    ):
                        doubtful = doubtful or f"line {line}: '{cell}'"
        if doubtful and self._usual_decimal:
            return self._usual_decimal
        if doubtful:
            raise InputError(f"{self.path}, {doubtful} may have decimals or thousands. Set decimal to point or comma.")
        return "."

    def _rows(self, separator: str) -> Iterator[Row]:
        reader = csv.reader(lines_of(self.path), delimiter=separator, skipinitialspace=True)
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                if any(cells) and not cells[0].lower().startswith("sep="):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise InputError(f"{self.path}, line {reader.line_num}: {error}. Is a quote left open?") from None

    def _plausibility(self, separator: str) -> int:
        """How many rows it cuts into the same number of cells. Ties go to the comma last, which may be a decimal."""
        try:
            widths = Counter(len(cells) for _, cells in itertools.islice(self._rows(separator), 50))
        except InputError:
            return 0
        return max((count for width, count in widths.items() if width > 1), default=0)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def share(flags: Iterable[object]) -> float:
    values = [bool(flag) for flag in flags]
    return sum(values) / len(values) if values else 0
