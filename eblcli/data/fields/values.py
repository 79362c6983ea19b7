"""The type of real answers. Arrays hold them less their `offsets`, or NaN for none."""

from typing import Self

import numpy as np

from eblcli.config.options import Count
from eblcli.errors import InputError

from ..splits.hashing import checksums
from .base import FieldType

CLASSIFICATION_ADVICE = (
    "If the targets are class numbers, add data.task=classification. For columns of 0 and 1, add data.task=multi_label."
)


class ValuesField(FieldType):
    name = "values"
    dtypes = (np.float32, np.float64)

    count: Count
    offsets: list[float] | None = None  # subtracted where float32 would blur the values

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (self.count,)

    @property
    def graph_shape(self) -> tuple[int, ...]:
        return self.count, 1, 1

    @property
    def summary(self) -> str:
        return f"{self.count} real values"

    def random(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.normal(size=(count, self.count))

    def blank(self, count: int) -> np.ndarray:
        return np.full((count, self.count), np.nan, np.float32)

    def digests(self, array: np.ndarray) -> np.ndarray:
        """About four digits of each value count, since a spreadsheet saves fewer than it was given."""
        return checksums((array.astype(np.float32).view(np.uint32) + np.uint32(1234)) >> np.uint32(12))

    def fitted(self, array: np.ndarray, source: Self, rows: np.ndarray) -> np.ndarray:
        if source.count != self.count:
            raise InputError(f"The model answers with {self.summary}, but the data has {source.summary}.")
        shift = self.shift_from(source)
        return (array + shift).astype(np.float32) if shift.any() else array

    def shift_from(self, source: Self) -> np.ndarray:
        """Returns what to add to values that are held as in `source`, in order to hold them as this type does."""
        return np.subtract(source.offsets or 0, self.offsets or 0, dtype=np.float64)

    def restored(self, array: np.ndarray) -> np.ndarray:
        """Returns held values in the data's own units."""
        return array + np.array(self.offsets) if self.offsets else array
