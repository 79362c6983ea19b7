"""Reads a table with a time column, and puts its rows on the regular steps of a clock."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..formats.cells import Grid, read_grid
from ..formats.dates import is_date
from ..formats.sheet import MISSING, Sheet
from ..names import class_order
from ..selection import Selection, Skips
from ..sources.columns import LARGEST, ROW_NUMBER_HEADINGS, are_numbers
from .clock import Clock, spelt
from .layout import SeriesLayout
from .times import time_columns, times_of

log = logging.getLogger(__name__)

MAX_SERIES, MAX_STEPS_FOR_A_ROW = 2000, 2
FAR, MAX_STRAYS = 20, 2  # so many steps from all others, so many rows are taken for mistakes
MAX_OFF_STEP, MAX_REPEATED = 0.1, 0.01  # shares of the rows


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


def read_series(path: Path, choice: Selection, known: SeriesLayout | None, skips: Skips) -> Series:
    """`known` is a trained model's layout."""
    sheet = Sheet(path, choice.decimal)
    if is_date(sheet.header[0]) and sheet.number(sheet.header[0]) is None:
        sheet.without_header()
    timing = [] if known and not known.time else time_columns(sheet, known.time if known else choice.time)
    group_name = known.group if known else choice.group
    group = sheet.require(group_name) if group_name else None
    verbatim = timing + ([] if group is None else [group])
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

    times, order, is_utc = times_of(grid, timing, known.order if known else None)
    for row in np.flatnonzero(np.isnan(times)).tolist():
        written = " ".join(grid.columns[column].text(row) for column in timing)
        skips.add(f"{grid.place(row)}: '{written[:40]}' is no time.")
    values = np.stack([_numbers(grid, column) for column in columns], 1)
    is_used = ~np.isnan(times) & ~np.isnan(values).all(1)  # dates may be filled in ahead of their values
    grid, times, values = grid.only(is_used), times[is_used], values[is_used]
    if len(distinct := np.unique(times)) < 2:
        raise InputError(f"{path} has fewer than two times with a value.")
    clock = Clock.of(distinct, order is not None)
    if known and (clock.unit == "number") != (known.clock.unit == "number"):
        raise InputError(f"{path} and the model's data differ: one has dates, and the other has plain numbers.")
    layout = known or SeriesLayout(
        time=sheet.header[timing[0]] if timing else None,
        is_utc=is_utc or None,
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


def _irregular(strides: np.ndarray) -> int | None:
    """Takes the steps between the sorted times, and returns the place of a time that shows them to be irregular."""
    is_off, widest = np.abs(strides - np.rint(strides)) > 0.3, int(strides.argmax())
    if is_off.mean() > MAX_OFF_STEP:
        return int(is_off.argmax()) + 1
    is_stray = strides[widest] > FAR and min(widest + 1, len(strides) - widest) <= MAX_STRAYS  # as by a mistyped year
    if is_stray or strides.sum() > MAX_STEPS_FOR_A_ROW * len(strides) or np.quantile(strides, 0.1) > 1.5:
        return widest + (2 * widest >= len(strides) - 1)
    return None


def _on_steps(grid: Grid, times: np.ndarray, members: np.ndarray, values: np.ndarray, layout: SeriesLayout) -> Series:
    path, clock = grid.sheet.path, layout.clock
    ticks, inverse = np.unique(clock.ticks(times), return_inverse=True)
    strides = np.diff(ticks) / clock.step  # each is rounded alone, so that a drifting clock does no harm
    if (odd := _irregular(strides)) is not None:
        raise InputError(
            f"{grid.place(int(np.argmax(inverse == odd)))}: a forecast needs regular times, "
            f"and this one is out of step with the usual {clock.in_words}."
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
        log.info(f"Missing values: {is_blank.sum():,}, from {first} on. They are filled in, and never scored.")
    return series
