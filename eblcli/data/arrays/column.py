"""How a column of a table becomes inputs.

Each cell is first one float64 value: a number, a date in days since 1970, or a category's number. NaN is a blank.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from eblcli.config.options import Options

from ..formats.dates import DateOrder

Cycle = Literal["day", "week", "year"]
DAYS_IN: dict[Cycle, float] = {"day": 1, "week": 7, "year": 365.2425}
UNSEEN = -1  # the value of a category that the column does not list


class Column(Options):
    """An input column of a table: a number, a date, or with `categories` one input for each of them."""

    name: str
    categories: list[str] | None = None
    dates: DateOrder | None = Field(None, description="the order of a date's parts, if the column holds dates")
    cycles: list[Cycle] | None = Field(None, description="of dates; each adds a sine and a cosine")
    offset: float | None = Field(None, description="is subtracted before rounding to float32")
    marks_blanks: bool | None = Field(None, description="one more input is 1 where the cell is blank")
    fill: list[float] | None = Field(None, description="the inputs for a blank cell or an unseen category")

    def resolve(self) -> None:
        if self.categories == [] or (self.categories and self.dates) or (self.cycles and not self.dates):
            raise self.error("a column has some `categories`, or `dates` and their `cycles`, or neither.")
        if self.fill and len(self.fill) != self.value_width:
            raise self.error(f"give {self.value_width} values, one for each input.", "fill")

    @property
    def is_fitted(self) -> bool:
        """Whether the encoding is final, as a model's is. An empty `fill` is final too, and cannot answer blanks."""
        return self.fill is not None

    @property
    def value_width(self) -> int:
        """The number of inputs, without the one that marks blanks."""
        return len(self.categories) if self.categories else 1 + 2 * len(self.cycles or ())

    @property
    def width(self) -> int:
        return self.value_width + 1 if self.marks_blanks else self.value_width

    def is_known(self, values: np.ndarray) -> np.ndarray:
        return values >= 0 if self.categories else ~np.isnan(values)

    def inputs(self, values: np.ndarray) -> np.ndarray:
        """[row, input] in float64, for a value in each row."""
        inputs = np.empty((len(values), self.width))
        if self.categories:
            inputs[:, : self.value_width] = values[:, None] == np.arange(self.value_width)
        else:
            inputs[:, 0] = values - (self.offset or 0)
        for number, cycle in enumerate(self.cycles or ()):
            turned = angles(values, cycle)
            inputs[:, 1 + 2 * number], inputs[:, 2 + 2 * number] = np.sin(turned), np.cos(turned)
        if self.fill:
            inputs[~self.is_known(values), : self.value_width] = self.fill
        if self.marks_blanks:
            inputs[:, -1] = np.isnan(values)
        return inputs

    def values(self, inputs: np.ndarray) -> np.ndarray:
        """The values that gave these [row, input]."""
        if self.categories:
            is_chosen = inputs[:, : self.value_width] == 1
            values = np.where(is_chosen.any(1), is_chosen.argmax(1), UNSEEN).astype(np.float64)
        else:
            values = inputs[:, 0].astype(np.float64) + (self.offset or 0)
        if self.marks_blanks:
            values[inputs[:, -1] == 1] = np.nan
        return values


def angles(days: np.ndarray, cycle: Cycle) -> np.ndarray:
    return 2 * np.pi * (days / DAYS_IN[cycle] % 1)


def input_slices(columns: list[Column]) -> list[slice]:
    """Where each column's inputs lie in a sample."""
    ends = np.cumsum([column.width for column in columns]).tolist()
    return [slice(end - column.width, end) for column, end in zip(columns, ends, strict=True)]


def with_means(columns: list[Column], means: np.ndarray | None) -> list[Column]:
    """The columns of a format-1 model, made final. The `means` of its inputs, if it has them, fill the blanks."""
    places = input_slices(columns)
    known = means.ravel().tolist() if means is not None and places and means.size == places[-1].stop else []
    return [
        column if column.is_fitted else column.model_copy(update={"fill": known[place]})
        for column, place in zip(columns, places, strict=True)
    ]
