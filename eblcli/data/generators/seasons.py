import numpy as np
from pydantic import Field

from eblcli.config.options import Count, Index, NonNegative
from eblcli.errors import InputError

from ..dataset import Dataset
from ..series.clock import Clock
from ..series.layout import SeriesLayout
from ..series.reading import Series
from .base import Generator

FIRST_DAY = 18_262  # 2020-01-01


class Seasons(Generator):
    """An hourly series to forecast, with a daily and a weekly rhythm, a wandering level and noise."""

    name = "seasons"

    train: Count = Field(3000, description="steps, including those that `data.validation` and `data.test` hold out")
    test: Index = Field(0, le=0, description="use `data.test`")
    noise: NonNegative = Field(0.2, description="its standard deviation, where the daily rhythm's peak is 1")

    def series(self) -> Series:
        random, turns = np.random.default_rng(self.seed), 2 * np.pi * np.arange(self.train) / 24
        level = np.cumsum(random.normal(0, 0.02, self.train))
        values = np.sin(turns) + 0.5 * np.cos(turns / 7) + level + random.normal(0, self.noise, self.train)
        layout = SeriesLayout(time="time", order="iso", clock=Clock(unit="seconds", step=3600), columns=["value"])
        return Series(values[:, None], FIRST_DAY + (self.train - 1) / 24, layout)

    def samples(self) -> Dataset:
        raise InputError("`seasons` is a series, which only a forecast can learn from. Start from the net `forecast`.")
