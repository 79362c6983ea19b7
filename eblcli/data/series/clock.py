"""The regular steps of a series' times: in seconds, in weekdays, in months, or in plain numbers."""

from typing import Literal

import numpy as np
from pydantic import Field

from eblcli.config.options import Options, Positive

DAY = 86_400
MIN_WEEKDAYS = 15  # rows, which show that a day of the week is always left out


class Clock(Options):
    """Times are days since 1970, or plain numbers. A tick counts the clock's units from there."""

    unit: Literal["seconds", "weekdays", "months", "number"]
    step: Positive  # in those units
    weekdays: str = Field("1111100", pattern="^[01]{7}$")  # from Monday on, those that the unit `weekdays` counts

    @classmethod
    def of(cls, times: np.ndarray, are_dates: bool) -> "Clock":
        """Takes for the step the usual one between these times, which are sorted and distinct."""
        clock = cls._counting(times) if are_dates else cls(unit="number", step=1)
        ticks = clock.ticks(times)
        steps = np.diff(ticks)[np.diff(ticks) > 0]
        # The lower quartile is a single step even if most have a gap. The mean of those like it evens out jitter.
        step = steps[np.abs(steps / np.quantile(steps, 0.25, method="lower") - 1) < 0.4].mean()
        if clock.unit == "seconds":
            step = _round_seconds(step) if (times % 1).any() else DAY * round(step / DAY)
        return clock.model_copy(update={"step": float(f"{step:.9g}")})

    @classmethod
    def _counting(cls, days: np.ndarray) -> "Clock":
        """Returns a clock of the unit that suits these dates."""
        usual, weekdays = np.median(np.diff(days)), np.isin(np.arange(7), (np.floor(days) + 3) % 7)
        if 0.9 < usual < 1.1 and len(days) >= MIN_WEEKDAYS and not weekdays.all():
            return cls(unit="weekdays", step=1, weekdays="".join(str(int(is_used)) for is_used in weekdays))
        months, is_even = usual / 30.44, len(days) > 4 and np.ptp(np.diff(days)) < 0.1  # as months never are
        is_monthly = months > 0.9 and abs(months - round(months)) < 0.07 * round(months) and not is_even
        return cls(unit="months" if is_monthly else "seconds", step=1)

    @property
    def in_words(self) -> str:
        units = [("day", DAY), ("hour", 3600), ("minute", 60)] if self.unit == "seconds" else []
        name, size = next(((name, size) for name, size in units if self.step % size == 0), (self.unit[:-1], 1))
        return f"step of {self.step / size:g}" + (
            "" if self.unit == "number" else f" {name}{'s' * (self.step != size)}"
        )

    def ticks(self, times: np.ndarray) -> np.ndarray:
        days = np.floor(times).astype("datetime64[D]") if self.unit in ("weekdays", "months") else times
        if self.unit == "weekdays":
            return np.busday_count(np.datetime64(0, "D"), days, self.weekdays).astype(np.float64)
        if self.unit == "months":
            return days.astype("datetime64[M]").astype(np.float64)
        return np.round(times * DAY, 4) if self.unit == "seconds" else times

    def times_after(self, last: float, steps: np.ndarray) -> np.ndarray:
        """Returns the times that lie so many steps after the `last`, as datetime64 or as numbers."""
        if self.unit == "number":
            return np.round(last + self.step * steps, 9)
        moment = np.datetime64(round(last * DAY * 1000), "ms")
        day, counts = moment.astype("datetime64[D]"), np.rint(self.step * steps).astype(int)
        if self.unit == "seconds":
            return moment + np.rint(self.step * steps * 1000).astype("timedelta64[ms]")
        if self.unit == "weekdays":
            return np.busday_offset(day, counts, "backward", self.weekdays) + (moment - day)
        month = day.astype("datetime64[M]")
        starts, ends = ((month + counts + later).astype("datetime64[D]") - later for later in (0, 1))
        is_month_end = (day + 1).astype("datetime64[M]") != month
        return (ends if is_month_end else np.minimum(starts + (day - month), ends)) + (moment - day)

    @property
    def season(self) -> int | None:
        """The steps of a day, a week or a year, whichever is the shortest that has several."""
        lengths = {
            "seconds": (DAY, 7 * DAY, 364 * DAY),
            "weekdays": (self.weekdays.count("1"),),
            "months": (12,),
            "number": (),
        }[self.unit]
        return next((round(length / self.step) for length in lengths if length >= 2 * self.step), None)


def _round_seconds(step: float) -> float:
    """Takes the largest usual unit of which the step is nearly a multiple."""
    for unit in (DAY, 3600, 60, 1, 0.01):
        if (count := round(step / unit)) and abs(step / (count * unit) - 1) < 0.003:
            return count * unit
    return float(f"{step:.6g}")


def spelt(times: np.ndarray, is_utc: bool | None = None) -> list[str] | list[float]:
    """Returns ISO dates, with no finer a time of day than they need."""
    if times.dtype.kind != "M":
        return [int(time) if time % 1 == 0 else time for time in times.tolist()]
    unit = next((unit for unit in ("D", "s") if (times == times.astype(f"datetime64[{unit}]")).all()), "ms")
    return [f"{time}{'Z' if is_utc and unit != 'D' else ''}" for time in times.astype(f"datetime64[{unit}]")]
