"""A recording in a CSV file: a row for each step, and a column for each channel."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from eblcli.errors import InputError, suggest

from ..formats.dates import UnclearOrderError, days_of, is_date
from ..formats.sheet import MISSING, Decimal, Sheet, plain_name, share
from ..names import spread
from ..selection import Selection
from ..series.clock import DAY
from ..sources.columns import CLASS_HEADINGS, ROW_NUMBER_HEADINGS, are_numbers
from .padding import completed

log = logging.getLogger(__name__)

SURVEYED = 30  # recordings, which decide the channels
SUFFIXES = {".csv", ".tsv", ".txt"}
TIME_HEADING = re.compile(r"(t|ts|ms|secs?|seconds?|steps?|frames?|samples?|date|elapsed)( .*|[(\[].*)?|.*time.*")
ROWS_AT_ONCE = 1 << 14


class RecordingSheet:
    def __init__(self, path: Path, names: Sequence[str] | None, decimal: Decimal | None = None) -> None:
        """Without `names`, the channels are all columns of numbers but the time."""
        self.sheet = sheet = Sheet(path, decimal)
        if all(sheet.number(cell) is not None or is_date(cell) or cell.lower() in MISSING for cell in sheet.header):
            sheet.without_header()
        self.time = next((column for column in range(sheet.width) if self._is_time(column)), None)
        if names is None:
            left_out = [self.time, *(sheet.find(name) for name in (*CLASS_HEADINGS, *ROW_NUMBER_HEADINGS))]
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
        is_plain = heading in ("time", "timestamp", "sample", "frame")  # T may be a temperature
        return bool(TIME_HEADING.fullmatch(heading)) and (is_ordered or is_plain)

    @property
    def steady(self) -> set[str]:
        """The channels whose first rows all have one value."""
        pairs = zip(self.names, self._columns, strict=True)
        return {name for name, column in pairs if len(set(self.sheet.cells_of(column))) == 1 < len(self.sheet.sample)}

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
            return days_of(times)[0] * DAY
        except UnclearOrderError:  # within a recording, either order gives the same steps
            return days_of(times, "dmy")[0] * DAY

    def read(self) -> np.ndarray:
        """Returns [channel, step], in the order of time."""
        if not (blocks := list(self.blocks())):
            raise InputError(f"{self.sheet.path} has no rows.")
        signal = np.concatenate([values for values, _ in blocks], 1)
        times = self.seconds([cell for _, cells in blocks for cell in cells])
        # A counter or a clock that starts again goes back once, or repeats itself, and the rows are then in order.
        if len(np.unique(times)) == len(times) and not np.isnan(times).any() and (np.diff(times) < 0).sum() > 1:
            signal = signal[:, np.argsort(times, kind="stable")]
        return completed(signal, str(self.sheet.path))


def common_channels(paths: Sequence[str], choice: Selection) -> list[str]:
    """Returns the columns of numbers that at least half of the recordings have, in the order of the first."""
    some = []
    for path in spread(paths, SURVEYED):
        with suppress(InputError):  # it is named when it is read
            some.append(RecordingSheet(Path(path), None, choice.decimal))
    for name in choice.ignore or ():
        if some and all(recording.sheet.find(name) is None for recording in some):
            raise choice.error(f"the recordings have no column '{name}'. {suggest(name, some[0].names)}", "ignore")
    spellings = {plain_name(name): name for recording in reversed(some) for name in recording.names}
    counts = Counter(plain_name(name) for recording in some for name in recording.names)
    ignored = set(map(plain_name, choice.ignore or ()))
    common = [key for key, count in counts.items() if 2 * count >= len(some) and key not in ignored]
    steady = [
        key for key in common if all(key in map(plain_name, x.steady) for x in some if x.sheet.find(key) is not None)
    ]
    if not (names := [spellings[key] for key in common if key not in steady or steady == common]):
        raise InputError(f"Recordings such as {paths[0]} have no column of numbers in common.")
    log.info(f"The channels are: {', '.join(names[:30])}. The key `ignore` leaves some out.")
    if steady and steady != common:
        log.info(
            f"Left out, since they never change within a recording: {', '.join(map(spellings.__getitem__, steady))}."
        )
    return names
