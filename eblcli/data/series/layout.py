"""What a forecasting model keeps of its table, in order to read another alike."""

from eblcli.config.options import Count, Options

from ..formats.dates import DateOrder
from .clock import Clock

KNOWN = "known"  # an array beside a window's label, which says of each value whether the table had it


class SeriesLayout(Options):
    time: str | None = None  # the heading of the column, unless the rows are only numbered
    is_utc: bool | None = None  # its times had offsets
    order: DateOrder | None = None  # of its dates
    clock: Clock
    columns: list[str]
    group: str | None = None  # the column that says which of several series a row belongs to
    groups: list[str] | None = None
    season: Count | None = None  # in steps, as the next two
    history: Count = 1
    horizon: Count = 1
    last_seen: float | None = None  # the number on the clock of the last step that training used

    @property
    def names(self) -> list[str]:
        """Those of the series, in the order of the input's channels."""
        if not self.groups:
            return self.columns
        return [f"{group}: {column}" for group in self.groups for column in self.columns]
