"""Reads a table with a time column, and puts its rows on the regular steps of a clock."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..formats.cells import Grid, read_grid
from ..formats.dates import DateOrder, UnclearOrderError, days_of, is_date
from ..formats.sheet import MISSING, Sheet, share
from ..names import class_order
from ..selection import Selection, Skips
from ..sources.columns import LARGEST, ROW_NUMBER_HEADINGS, are_numbers
from .clock import DAY, Clock, spelt
from .layout import SeriesLayout

log = logging.getLogger(__name__)

TIME_HEADING = re.compile(r"(date ?)?time( ?stamp)?|unix.*|epoch|ds|date|year|month|week|day|period|step")
MAX_SERIES, MAX_STEPS_FOR_A_ROW = 2000, 3
MAX_OFF_STEP, MAX_REPEATED = 0.1, 0.01  # shares of the rows
EPOCH_SECONDS = (1e8, 4e9)  # a plain number in this range counts the seconds since 1970


@dataclass(frozen=True)
class Series:
    values: np.ndarray  # [step, series], with NaN where the table has none
    last: float  # the time of the last step
    layout: SeriesLayout

    def times(self, steps: np.ndarray) -> np.ndarray:
        """Returns the times of these steps, which may lie beyond the last."""
        return self.layout.clock.times_after(self.last, steps - len(self.values) + 1)

    def until(self, end: int) -> "Series":
        """Returns the series without its steps from this one on."""
        last = self.times(np.array([end - 1]))[0]
        last = last if self.layout.clock.unit == "number" else (last - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        return Series(self.values[:end], float(last), self.layout)

    def filled(self) -> np.ndarray:
        """Returns the values with each gap filled from the past alone: from a season before, or the step before."""
        values, season = self.values.copy(), self.layout.season or 1
        for column in values.T:
            is_known = ~np.isnan(column)
            column[: is_known.argmax()] = column[is_known.argmax()]
            for step in np.flatnonzero(np.isnan(column)).tolist():
                column[step] = column[step - 1] if step < season or is_known[step - 1] else column[step - season]
        return values


def time_column(sheet: Sheet) -> int | None:
    """Returns the first column of dates, or else one of numbers that is named as a time."""
    for column in range(sheet.width):
        if share(sheet.number(cell) is None and is_date(cell) for cell in sheet.cells_of(column)[:20]) > 0.5:
            return column
    headings = (heading.lower().replace("_", " ") for heading in sheet.header)
    return next((column for column, heading in enumerate(headings) if TIME_HEADING.fullmatch(heading)), None)


def read_series(path: Path, choice: Selection, known: SeriesLayout | None, skips: Skips) -> Series:
    """`known` is a trained model's layout."""
    sheet = Sheet(path, choice.decimal)
    if is_date(sheet.header[0]) and sheet.number(sheet.header[0]) is None:
        sheet.without_header()
    named = known.time if known else choice.time
    if (time := sheet.require(named) if named else time_column(sheet)) is None:
        raise InputError(f"{path} has no column of dates. Name the column of times with time=NAME.")
    group_name = known.group if known else choice.group
    group = sheet.require(group_name) if group_name else None
    clock_time = _time_of_day(sheet, time)
    verbatim = [column for column in (time, clock_time, group) if column is not None]
    if not (names := (known.columns if known else choice.target)):
        left_out = [*verbatim, *map(sheet.require, choice.ignore or ())]
        usable = (
            i for i, name in enumerate(sheet.header) if i not in left_out and name.lower() not in ROW_NUMBER_HEADINGS
        )
        names = [sheet.header[column] for column in usable if are_numbers(sheet, column)]
    if not names:
        raise InputError(f"{path} has no column of numbers to forecast.")
    columns = [sheet.require(name) for name in names]
    grid = read_grid(sheet, columns, verbatim)

    times, order = _times(grid, time, clock_time, known)
    for row in np.flatnonzero(np.isnan(times)).tolist():
        skips.add(f"{grid.place(row)}: '{grid.columns[time].text(row)[:40]}' is no time.")
    values = np.stack([_numbers(grid, column) for column in columns], 1)
    is_used = ~np.isnan(times) & ~np.isnan(values).all(1)  # dates may be filled in ahead of their values
    grid, times, values = grid.only(is_used), times[is_used], values[is_used]
    if len(distinct := np.unique(times)) < 2:
        raise InputError(f"{path} has fewer than two times with a value.")
    clock = Clock.of(distinct, order is not None)
    if known and (clock.unit == "number") != (known.clock.unit == "number"):
        raise InputError(f"{path} and the model's data differ: one has dates, and the other has plain numbers.")
    layout = known or SeriesLayout(
        time=sheet.header[time],
        order=order,
        clock=clock,
        columns=[sheet.header[column] for column in columns],
        group=None if group is None else sheet.header[group],
        groups=None if group is None else class_order(grid.columns[group].texts),
    )
    if len(layout.names) > MAX_SERIES:
        raise InputError(f"{path} has {len(layout.names):,} series, and the limit is {MAX_SERIES:,}.")
    members = np.zeros(len(times), int) if group is None else _members(grid, group, layout.groups or [])
    return _on_steps(grid, times, members, values, layout)


def _time_of_day(sheet: Sheet, time: int) -> int | None:
    """Returns the next column, if that has the time of day."""
    cells = sheet.cells_of(time + 1)[:20]
    return time + 1 if cells and all(re.fullmatch(r"\d\d?:\d\d(:[\d.]+)?( ?[AP]M)?", x, re.I) for x in cells) else None


def _times(
    grid: Grid, time: int, clock_time: int | None, known: SeriesLayout | None
) -> tuple[np.ndarray, DateOrder | None]:
    """Returns each row's days since 1970 and the order of the dates, or else plain numbers and None."""
    cells = grid.columns[time]
    numbers = np.array([grid.sheet.number(text) for text in cells.texts], np.float64)
    are_numbers = np.isfinite(numbers).sum() > len(numbers) / 2
    if are_numbers and not all(map(is_date, cells.texts[:50])):
        for unit in (1, 1000):
            if EPOCH_SECONDS[0] < np.nanmedian(numbers) / unit < EPOCH_SECONDS[1]:
                return cells.mapped(numbers / unit / DAY), "iso"
        return cells.mapped(numbers), None
    try:
        days, order = days_of(cells.texts, known.order if known and known.order != "iso" else None)
    except UnclearOrderError as error:
        days, order = _likelier_order(grid, cells.texts, str(error))
    of_day = 0 if clock_time is None else grid.columns[clock_time].mapped(days_of(grid.columns[clock_time].texts)[0])
    return cells.mapped(days) + of_day, order


def _likelier_order(grid: Grid, texts: list[str], example: str) -> tuple[np.ndarray, DateOrder]:
    """Dates such as 01/02/2024 are read in the order in which their steps are regular."""
    readings = [days_of(texts, order) for order in ("dmy", "mdy")]
    steps = [np.diff(np.unique(days[~np.isnan(days)])) for days, _ in readings]
    unevenness = [own.max() / own.min() for own in steps]
    if max(unevenness) < 2 * min(unevenness):
        raise InputError(
            f"{grid.sheet.path}: '{example}' may have the day or the month first. Write dates as 2024-01-31."
        )
    return readings[int(np.argmin(unevenness))]


def _numbers(grid: Grid, column: int) -> np.ndarray:
    cells = grid.columns[column]
    is_odd = cells.are(lambda text: text.lower() not in MISSING and text not in "-–.") | (abs(cells.numbers) > LARGEST)
    if is_odd.any():
        row, name = int(is_odd.argmax()), grid.sheet.header[column]
        raise InputError(
            f"{grid.place(row)}: '{cells.text(row)[:40]}' in the column '{name}' is not a plain number. "
            "Correct it, or leave the cell blank."
        )
    return cells.numbers


def _members(grid: Grid, group: int, groups: list[str]) -> np.ndarray:
    cells, number_of = grid.columns[group], {name: number for number, name in enumerate(groups)}
    if unknown := [text for text in cells.texts if text not in number_of]:
        raise InputError(f"{grid.sheet.path} has the series '{unknown[0]}', which the model does not know.")
    return cells.mapped([number_of[text] for text in cells.texts]).astype(int)


def _on_steps(grid: Grid, times: np.ndarray, members: np.ndarray, values: np.ndarray, layout: SeriesLayout) -> Series:
    path, clock = grid.sheet.path, layout.clock
    ticks, inverse = np.unique(clock.ticks(times), return_inverse=True)
    strides = np.diff(ticks) / clock.step  # each is rounded alone, so that a drifting clock does no harm
    usual = f"{clock.step:g} {clock.unit}".removesuffix(" number")
    is_off = np.abs(strides - np.rint(strides)) > 0.3
    if (
        is_off.mean() > MAX_OFF_STEP
        or strides.sum() > MAX_STEPS_FOR_A_ROW * len(ticks)
        or np.quantile(strides, 0.1) > 1.5
    ):
        odd = np.flatnonzero(inverse == 1 + (is_off.argmax() if is_off.mean() > MAX_OFF_STEP else strides.argmax()))[0]
        raise InputError(
            f"{grid.place(odd)}: a forecast needs regular times, and this is not {usual} after the one before."
        )
    steps = np.r_[0, np.cumsum(np.rint(strides))].astype(int)[inverse]

    distinct = np.unique(np.c_[steps, members, np.nan_to_num(values, nan=np.inf)], axis=0, return_index=True)[1]
    keys = (steps * (members.max() + 1) + members)[distinct]
    if len(repeated := distinct[1:][np.diff(keys) == 0]):
        what = f"{len(repeated):,} rows have the time of another, and other values. One is {grid.place(repeated[0])}."
        if len(repeated) > max(2, MAX_REPEATED * len(times)):
            raise InputError(
                f"{what} If the table has several series, name the column that tells them apart with group=NAME."
            )
        log.warning(f"{what} Their mean is used.")
    sums, counts = np.zeros((2, steps.max() + 1, len(layout.groups or [0]), len(layout.columns)))
    np.add.at(sums, (steps[distinct], members[distinct]), np.nan_to_num(values[distinct]))
    np.add.at(counts, (steps[distinct], members[distinct]), ~np.isnan(values[distinct]))
    series = Series((sums / np.where(counts, counts, np.nan)).reshape(len(sums), -1), float(times.max()), layout)

    is_blank = np.isnan(series.values)
    if is_blank.all(0).any():
        raise InputError(f"{path} has no value of '{layout.names[is_blank.all(0).argmax()]}'.")
    if is_blank.any():
        first = spelt(series.times(np.flatnonzero(is_blank.any(1))[:1]))[0]
        log.info(f"{is_blank.sum():,} values are missing, the first at {first}. They are filled in, and never scored.")
    return series
