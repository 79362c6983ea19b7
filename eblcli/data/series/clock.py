"""The regular steps of a series' times: in seconds, in weekdays, in months, or in plain numbers."""

from typing import Literal

import numpy as np

from eblcli.config.options import Options, Positive

DAY = 86_400
MIN_WEEKDAYS = 15  # without a weekend, which show that the series has none


class Clock(Options):
    """Times are days since 1970, or plain numbers. A tick counts the clock's units from there."""

    unit: Literal["seconds", "weekdays", "months", "number"]
    step: Positive  # in those units

    @classmethod
    def of(cls, times: np.ndarray, are_dates: bool) -> "Clock":
        """Takes for the step the usual one between these times, which are sorted and distinct."""
        unit, usual = "number", np.median(np.diff(times))
        if are_dates:
            is_daily = 0.9 < usual < 1.1 and len(times) >= MIN_WEEKDAYS
            has_no_weekends = is_daily and np.is_busday(np.floor(times).astype("datetime64[D]")).all()
            months = usual / 30.44
            unit = "months" if months > 0.95 and abs(months - round(months)) < 0.05 * round(months) else "seconds"
            unit = "weekdays" if has_no_weekends else unit
        ticks = cls(unit=unit, step=1).ticks(times)
        steps = np.diff(ticks)[np.diff(ticks) > 0]
        # The lower quartile is a single step even if most have a gap. The mean of those like it evens out jitter.
        step = steps[np.abs(steps / np.quantile(steps, 0.25, method="lower") - 1) < 0.4].mean()
        return cls(unit=unit, step=_round_seconds(step) if unit == "seconds" else float(f"{step:.6g}"))

    def ticks(self, times: np.ndarray) -> np.ndarray:
        days = np.floor(times).astype("datetime64[D]") if self.unit in ("weekdays", "months") else times
        if self.unit == "weekdays":
            return np.busday_count(np.datetime64(0, "D"), days).astype(np.float64)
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
            return np.busday_offset(day, counts, roll="backward") + (moment - day)
        month = day.astype("datetime64[M]")
        starts, ends = ((month + counts + later).astype("datetime64[D]") - later for later in (0, 1))
        is_month_end = (day + 1).astype("datetime64[M]") != month
        return (ends if is_month_end else np.minimum(starts + (day - month), ends)) + (moment - day)

    @property
    def season(self) -> int | None:
        """The steps of a day, a week or a year, whichever is the shortest that has several."""
        lengths = {"seconds": (DAY, 7 * DAY, 364 * DAY), "weekdays": (5,), "months": (12,), "number": ()}[self.unit]
        return next((round(length / self.step) for length in lengths if length >= 2 * self.step), None)


def _round_seconds(step: float) -> float:
    """Takes the largest usual unit of which the step is nearly a multiple."""
    for unit in (DAY, 3600, 60, 1, 0.01):
        if (count := round(step / unit)) and abs(step / (count * unit) - 1) < 0.003:
            return count * unit
    return float(f"{step:.6g}")


def spelt(times: np.ndarray) -> list[str] | list[float]:
    """Returns ISO dates, with no finer a time of day than they need."""
    if times.dtype.kind != "M":
        return [int(time) if time % 1 == 0 else time for time in times.tolist()]
    unit = next((unit for unit in ("D", "s") if (times == times.astype(f"datetime64[{unit}]")).all()), "ms")
    return [str(time) for time in times.astype(f"datetime64[{unit}]")]
