"""A recording in a CSV file: a row for each step, and a column for each channel."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..formats.dates import UnclearOrderError, days_of, is_date
from ..formats.sheet import MISSING, Decimal, Sheet, share
from ..sources.columns import CLASS_HEADINGS, ROW_NUMBER_HEADINGS, are_numbers
from .padding import completed

SUFFIXES = {".csv", ".tsv", ".txt"}
TIME_HEADING = re.compile(
    r"(t|ts|ms|secs?|seconds?( elapsed)?|steps?|frames?|samples?|date|(date ?)?time ?(stamp)?|elapsed( time)?)"
    r"( ?[(\[]?[mnµu]?s(ec)?[)\]]?)?"
)
ROWS_AT_ONCE, SECONDS_IN_A_DAY = 1 << 14, 86_400


class RecordingSheet:
    def __init__(
        self, path: Path, names: Sequence[str] | None, ignored: Sequence[str] = (), decimal: Decimal | None = None
    ) -> None:
        """Without `names`, the channels are all columns of numbers but the time and those that are `ignored`."""
        self.sheet = sheet = Sheet(path, decimal)
        if all(sheet.number(cell) is not None or is_date(cell) or cell.lower() in MISSING for cell in sheet.header):
            sheet.without_header()
        self.time = next((column for column in range(sheet.width) if self._is_time(column)), None)
        if names is None:
            left_out = [self.time, *(sheet.find(name) for name in (*ignored, *CLASS_HEADINGS, *ROW_NUMBER_HEADINGS))]
            names = [x for i, x in enumerate(sheet.header) if i not in left_out and x and are_numbers(sheet, i)]
        if not names:
            raise InputError(f"{path} has no column of numbers.")
        self.names, self._columns = list(names), [sheet.require(name) for name in names]

    def _is_time(self, column: int) -> bool:
        heading, cells = self.sheet.header[column].lower().replace("_", " "), self.sheet.cells_of(column)[:20]
        numbers = np.array([self.sheet.number(cell) for cell in cells], np.float64)
        if np.isnan(numbers).all():
            return share(map(is_date, cells)) > 0.5
        if heading.startswith("column "):  # it counts on in equal steps
            steps = np.diff(numbers)
            return column == 0 < self.sheet.width - 1 and len(steps) > 2 and np.ptp(steps) < steps.min() / 100
        is_ordered = bool((np.diff(numbers) >= 0).all() or (np.diff(numbers) <= 0).all())
        return bool(TIME_HEADING.fullmatch(heading)) and (is_ordered or len(heading) > 1)  # T may be a temperature

    def blocks(self) -> Iterator[tuple[np.ndarray, list[str]]]:
        """Yields [channel, step] with NaN for blanks, and the cells of the time column."""
        rows = self.sheet.rows()
        while block := list(itertools.islice(rows, ROWS_AT_ONCE)):
            values = [[self._number(line, cells, column) for line, cells in block] for column in self._columns]
            yield np.array(values), [] if self.time is None else [cells[self.time] for _, cells in block]

    def _number(self, line: int, cells: list[str], column: int) -> float:
        if (value := self.sheet.number(cells[column])) is None and cells[column].lower() not in MISSING:
            raise InputError(
                f"{self.sheet.path}, line {line}: '{cells[column]}' in the column '{self.sheet.header[column]}' "
                "is not a number."
            )
        return np.nan if value is None else value

    def seconds(self, times: list[str]) -> np.ndarray:
        """Returns times as numbers: in seconds if they are dates, and else in their own unit."""
        numbers = np.array([self.sheet.number(cell) for cell in times], np.float64)
        if not np.isnan(numbers).all():
            return numbers
        try:
            return days_of(times)[0] * SECONDS_IN_A_DAY
        except UnclearOrderError:  # within a recording, either order gives the same steps
            return days_of(times, "dmy")[0] * SECONDS_IN_A_DAY

    def read(self) -> np.ndarray:
        """Returns [channel, step], in the order of time."""
        if not (blocks := list(self.blocks())):
            raise InputError(f"{self.sheet.path} has no rows.")
        signal = np.concatenate([values for values, _ in blocks], 1)
        times = self.seconds([cell for _, cells in blocks for cell in cells])
        if len(times) and not np.isnan(times).any():
            signal = signal[:, np.argsort(times, kind="stable")]
        return completed(signal, str(self.sheet.path))
