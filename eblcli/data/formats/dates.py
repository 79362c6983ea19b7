"""Dates and times as people write them, as days since 1970."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal

import numpy as np
from dateutil import parser

DateOrder = Literal["iso", "dmy", "mdy", "ymd"]  # `iso` stands for all spellings that can be read in only one way
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
EPOCH, DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)
THREE_NUMBERS = re.compile(r"(\d{1,4})([-/.年]) ?(\d{1,2})(?:\2|月) ?(\d{1,4})[.日]?(?:[ T,_]+(.+))?", re.IGNORECASE)
YEAR_FIRST = re.compile(r"((?:19|20)\d\d)(?:[-/](\d\d)|M(\d\d?)|[- ]?Q([1-4]))", re.IGNORECASE)
YEAR_LAST = re.compile(r"(?:(\d\d?)[-/]|Q([1-4])[-/ ]?)((?:19|20)\d\d)", re.IGNORECASE)
COMPACT = re.compile(r"(19|20)\d\d(\d{4}(T[\d:.+Z-]+)?|-?W\d\d)")
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)? ?([a-z]{1,4})? ?([-+]\d\d:?(\d\d)?)?", re.IGNORECASE)
MONTH_NAME = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
MONTH_AND_SHORT_YEAR = re.compile(r"([a-z]{3,9})[-'](\d\d)", re.IGNORECASE)  # Excel's Jan-24
MAX_LENGTH = 60


class UnclearOrderError(ValueError):
    """The dates can be read in several orders. The argument is one of them that shows it."""


def days_of(texts: Sequence[str], usual: DateOrder | None = None) -> tuple[np.ndarray, DateOrder]:
    """The days of a column's dates, with NaN for other text, and the order that the column has.

    That is the one in which the most are dates. The `usual` order serves where the column does not settle it.
    """
    days = np.array([_day(text, "iso") for text in texts], np.float64)
    unread = [texts[place] for place in np.flatnonzero(np.isnan(days)).tolist()]
    readings = {order: np.array([_day(text, order) for text in unread], np.float64) for order in ORDERS}
    counts = {order: np.count_nonzero(~np.isnan(reading)) for order, reading in readings.items()}
    if not max(counts.values()):
        return days, usual or "iso"
    orders = [order for order in ORDERS if counts[order] == max(counts.values())]
    order = usual if usual and usual in orders else _likeliest(orders, readings, unread)
    days[np.isnan(days)] = readings[order]
    return days, order


def is_date(text: str) -> bool:
    return any(not np.isnan(_day(text, order)) for order in ("iso", *ORDERS))


def _likeliest(orders: list[DateOrder], readings: dict[DateOrder, np.ndarray], texts: list[str]) -> DateOrder:
    spans = {order: np.nanmax(readings[order]) - np.nanmin(readings[order]) for order in orders}
    if len(orders) > 1 and "ymd" in orders and spans["ymd"] >= min(spans[orders[0]], spans[orders[-2]]):
        orders = orders[:-1]  # it would take days for years, and scatter the dates
    dates = (text for text, day in zip(texts, readings[orders[0]], strict=True) if not np.isnan(day))
    if "dmy" in orders and "mdy" in orders and all("." in text[:3] for text in dates):
        orders = [order for order in orders if order != "mdy"]  # nobody writes the month first with dots
    for other in orders[1:]:
        if len(differing := np.flatnonzero(np.abs(readings[orders[0]] - readings[other]) > 0)):
            raise UnclearOrderError(texts[differing[0]])
    return orders[0]


def _day(text: str, order: DateOrder) -> float:
    with suppress(ValueError, OverflowError):
        if len(text) <= MAX_LENGTH and (moment := _moment(text, order)):
            return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) / DAY
    return np.nan


def _moment(text: str, order: DateOrder) -> datetime | None:
    if match := THREE_NUMBERS.fullmatch(text):
        first, _, second, third, clock = match.groups()
        if (order == "iso") != (len(first) == 4):
            return None
        year, month, day = {"dmy": (third, second, first), "mdy": (third, first, second)}.get(
            order, (first, second, third)
        )
        if len(year) not in (2, 4):
            return None
        midnight = date(_full_year(int(year)), int(month), int(day))
        return datetime.combine(midnight, _clock(clock or "00:00").timetz())
    if order != "iso":
        return None
    if match := YEAR_FIRST.fullmatch(text):
        return datetime(int(match[1]), int(match[2] or match[3] or 3 * int(match[4]) - 2), 1)
    if match := YEAR_LAST.fullmatch(text):
        return datetime(int(match[3]), int(match[1] or 3 * int(match[2]) - 2), 1)
    if COMPACT.fullmatch(text):
        return datetime.fromisoformat(text)
    if CLOCK.fullmatch(text):
        return _clock(text)
    if match := MONTH_AND_SHORT_YEAR.fullmatch(text):
        text = f"{match[1]} {_full_year(int(match[2]))}"
    has_year = re.search(r"\d{4}|\d\D+\d\d", text)
    return _parsed(text) if has_year and MONTH_NAME.search(text) else None


@lru_cache(1 << 12)
def _clock(text: str) -> datetime:
    """A time of day, on the first day of 1970."""
    with suppress(ValueError):  # the commonest spelling, which is read many times faster
        return datetime.fromisoformat(f"1970-01-01T{text}")
    return _parsed(text)


def _full_year(year: int) -> int:
    return year if year >= 100 else year + (2000 if year < 50 else 1900)


class _FixedCentury(parser.parserinfo):
    """By itself, dateutil chooses the century by today's date, so that a model's answers would change."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return _full_year(year)


_PARSER = parser.parser(_FixedCentury())


def _parsed(text: str) -> datetime:
    """A zone's name without an offset counts as UTC, whichever zone this machine is in."""
    return _PARSER.parse(text, default=datetime(1970, 1, 1), tzinfos=lambda _, offset: offset or 0)
