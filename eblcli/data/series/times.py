"""The times of a table's rows, which may stand in one column, in several, or in none."""

import re
from typing import NamedTuple

import numpy as np

from eblcli.errors import InputError

from ..formats.cells import Grid
from ..formats.dates import DateOrder, UnclearOrderError, days_of, is_date
from ..formats.sheet import Sheet, share
from .clock import DAY

TIME_HEADING = re.compile(r"(date ?)?time( ?stamp)?|unix.*|epoch|ds|date|year|month|week|day|period|step|yyyymm")
CLOCK = re.compile(r"(\d\d?):\d\d(:[\d.]+)?( ?[AP]M)?", re.IGNORECASE)
OFFSET = re.compile(r"(?<=:\d\d)(\.\d+)? ?([-+]\d\d:?\d\d|Z)$")
END_OF_DAY = re.compile(r"(?<![\d:])24(?=:00)")
EPOCH_SECONDS = (1e8, 4e9)  # a plain number in this range counts the seconds since 1970
SPREADSHEET_DAYS, SPREADSHEET_EPOCH = (20_000, 70_000), 25_569  # one in this range counts days, if it is called a date
SNIFFED = 20


class Times(NamedTuple):
    values: np.ndarray  # of each row: days since 1970, or plain numbers. NaN if it has none
    order: DateOrder | None = None  # None for plain numbers
    is_utc: bool = False


def time_columns(sheet: Sheet, named: str | None = None) -> list[int]:
    """Returns the main column, and then those that add to it: a time of day, or a year's month, day and hour."""
    samples = {column: sheet.cells_of(column)[:SNIFFED] for column in range(sheet.width)}
    clocks = [column for column, cells in samples.items() if share(map(CLOCK.fullmatch, cells)) > 0.5]
    dated = [x for x, cells in samples.items() if share(sheet.number(c) is None and is_date(c) for c in cells) > 0.5]
    headed = [x for x in samples if TIME_HEADING.fullmatch(sheet.header[x].lower().replace("_", " "))]
    likely = [*(x for x in dated if x not in clocks), sheet.find("year"), *clocks, *headed]
    if (main := sheet.require(named) if named else next((x for x in likely if x is not None), None)) is None:
        return []
    if main == sheet.find("year") and sheet.find("month") is not None:
        parts = [sheet.find(name) for name in ("year", "month", "day", "hour")]
        return [part for part in parts[: [*parts, None].index(None)] if part is not None]
    if main in clocks or any(":" in cell for cell in samples[main]):
        return [main]
    of_day = [x for x in clocks if "time" in sheet.header[x].lower() or sheet.header[x].startswith("column ")]
    return [main, *[x for x in (*of_day, sheet.find("hour") if main in dated else None) if x is not None][:1]]


def times_of(grid: Grid, columns: list[int], order: DateOrder | None) -> Times:
    """`order` is that of a trained model's dates. Without a column, the rows are numbered."""
    if not columns:
        return Times(np.arange(1.0, len(grid.lines) + 1))
    sheet, (main, *others) = grid.sheet, columns
    if main == sheet.find("year") and others:
        return Times(_from_parts([_numbers(grid, column) for column in columns]), "iso")
    numbers, texts = _numbers(grid, main), grid.columns[main].texts
    if np.isfinite(numbers).mean() > 0.5 and not all(map(is_date, texts[:SNIFFED])):
        return _from_numbers(numbers, sheet.header[main].lower())
    days, order, is_utc = _from_texts(grid, texts, order)
    days = grid.columns[main].mapped(days)
    if np.nanmax(days, initial=0) <= 1 and np.nanmin(days, initial=0) >= 0:  # times of day, which may pass midnight
        days += np.cumsum(np.r_[0, np.diff(days) < -0.5])
    for column in others:
        hours = _numbers(grid, column)
        clocks = grid.columns[column].mapped(_from_texts(grid, grid.columns[column].texts, None).values)
        days += np.where(np.isnan(hours), clocks, hours / 24)
    return Times(days, order, is_utc)


def _numbers(grid: Grid, column: int) -> np.ndarray:
    cells = grid.columns[column]
    if grid.sheet.header[column].lower() == "month" and not any(map(str.isdigit, "".join(cells.texts[:SNIFFED]))):
        firsts = days_of([f"1 {name} 1970" for name in cells.texts])[0]
        return cells.mapped(np.rint(firsts / 30.4) + 1)
    return cells.mapped(np.array([grid.sheet.number(text) for text in cells.texts], np.float64))


def _from_parts(parts: list[np.ndarray]) -> np.ndarray:
    year, month, day, hour = parts + [np.ones(1), np.zeros(1)][len(parts) - 2 :]
    is_date = (month >= 1) & (month <= 12) & (year >= 1) & (year < 10_000)
    months = np.where(is_date, (year - 1970) * 12 + month - 1, 0).astype("datetime64[M]")
    return np.where(is_date, months.astype("datetime64[D]").astype(np.float64) + day - 1 + hour / 24, np.nan)


def _from_numbers(numbers: np.ndarray, heading: str) -> Times:
    middle, known = np.nanmedian(numbers), numbers[~np.isnan(numbers)]
    for unit in (1, 1000):
        if EPOCH_SECONDS[0] < middle / unit < EPOCH_SECONDS[1]:
            return Times(numbers / unit / DAY, "iso", True)
    if 180_000 < middle < 220_000 and np.isin(known % 100, np.arange(1, 13)).all():  # such as 202401
        return Times(_from_parts([numbers // 100, numbers % 100]), "iso")
    if "date" in heading and SPREADSHEET_DAYS[0] < middle < SPREADSHEET_DAYS[1]:
        return Times(numbers - SPREADSHEET_EPOCH, "iso")
    return Times(numbers)


def _from_texts(grid: Grid, texts: list[str], order: DateOrder | None) -> Times:
    """Steps of a day or more follow the local calendar, and shorter ones the true time, which an offset gives."""

    def read(spellings: list[str]) -> tuple[np.ndarray, DateOrder]:
        plain = [END_OF_DAY.sub("00", text) for text in spellings]
        try:
            days, found = days_of(plain, None if order == "iso" else order)
        except UnclearOrderError as error:
            days, found = _likelier_order(grid, plain, str(error))
        return days + np.not_equal(plain, spellings), found

    local = [OFFSET.sub(lambda match: match[1] or "", text) for text in texts]
    days, found = read(local)
    steps = np.diff(np.unique(days[~np.isnan(days)]))
    return (
        Times(days, found) if local == texts or not len(steps) or np.median(steps) > 0.9 else Times(*read(texts), True)
    )


def _likelier_order(grid: Grid, texts: list[str], example: str) -> tuple[np.ndarray, DateOrder]:
    """Dates such as 01/02/2024 are read in the order in which their steps are regular."""
    readings = [days_of(texts, order) for order in ("dmy", "mdy")]
    steps = [np.diff(np.unique(days[~np.isnan(days)])) for days, _ in readings]
    unevenness = [own.max(initial=1e-9) / own.min(initial=1e9) for own in steps]
    if max(unevenness) < 2 * min(unevenness):
        raise InputError(
            f"{grid.sheet.path}: '{example}' may have the day or the month first. Write dates as 2024-01-31."
        )
    return readings[int(np.argmin(unevenness))]
