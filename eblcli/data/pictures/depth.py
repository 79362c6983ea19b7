"""Decides which value is white in pictures of more than 8 bits, whose files and arrays seldom say so."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from eblcli.errors import InputError

from ..storage import pieces

# What a model's training samples were stored as. The first four are pictures. `raw` numbers and a `signal` are taken
# as they are. `format_1` marks a model that must read its inputs as the first release did.
SampleType = Literal["bytes", "int16", "int32", "float", "raw", "signal", "format_1"]
DEEP_TYPES = ("int16", "int32", "float")
PICTURE_TYPES = ("bytes", *DEEP_TYPES)

WHITES = (1, 255, 4095, 65535, 2**24 - 1, 2**32 - 1)  # the usual ones
RARE_WHITES = (1023, 16383)  # believed only if a whole set comes within 2% of one
MAX_FLOAT_WHITE = 65535
FLOAT_OVERSHOOT = 1.25  # resampling and noise push floats a little past white
MAX_OVERSHOOT = 4  # a picture that exceeds the model's white by more has another depth
MAX_UNDERSHOOT = 1 / 8  # numbers that go further below zero, for their peak, are not brightness
RAW_PEAKS = (2, 16)  # a whole set of floats that peaks in here is neither from 0 to 1 nor from 0 to 255


@dataclass(frozen=True)
class Levels:
    """The least and the greatest value of some pictures that have one type."""

    type: SampleType
    low: float
    peak: float
    are_fractions: bool = False  # none is above 1, and some are not whole

    @classmethod
    def of(cls, values: np.ndarray) -> "Levels":
        peak = float(values.max())
        are_fractions = (
            peak <= 1 and values.dtype.kind == "f" and any((values[piece] % 1).any() for piece in pieces(values))
        )
        return cls(type_of(values), float(values.min()), peak, are_fractions)

    def joined(self, others: Iterable["Levels"]) -> "Levels":
        """Returns the levels of these pictures together with those others that have the same type."""
        alike = [self, *(other for other in others if other.type == self.type)]
        low, peak = min(one.low for one in alike), max(one.peak for one in alike)
        return Levels(self.type, low, peak, peak <= 1 and any(one.are_fractions for one in alike))

    @property
    def are_whole_bytes(self) -> bool:
        """Whether these are whole numbers up to 255, the only ones in an array that the first release scaled."""
        return self.type != "float" and self.low >= 0 and 1 < self.peak <= 255

    @property
    def is_signed(self) -> bool:
        return self.low < -MAX_UNDERSHOOT * self.peak


@dataclass(frozen=True)
class Scale:
    """What is known of the training pictures. A `white` without a `type` is one that the user gave."""

    type: SampleType | None = None
    white: float | None = None

    def for_set(self, levels: Levels) -> "Scale":
        """Decides for a whole set, so that its dark pictures are scaled like its bright ones."""
        if self == Scale(white=1) and levels.peak > MAX_OVERSHOOT:  # the user wants the numbers as they are
            return Scale("raw")
        if self.type or self.white:
            return Scale(levels.type, self.white_for(levels))
        is_odd = levels.is_signed or RAW_PEAKS[0] < levels.peak <= RAW_PEAKS[1]
        if levels.type == "float" and (is_odd or levels.peak > FLOAT_OVERSHOOT * MAX_FLOAT_WHITE):
            return Scale("raw")
        reached = [white for white in RARE_WHITES if 0.98 * white <= levels.peak <= white]
        return Scale(levels.type, reached[0] if reached else _default_white(levels))

    def white_for(self, levels: Levels) -> float:
        """Returns the number that new pictures are divided by: the model's own white, unless they cannot have it."""
        if self.type in ("raw", "signal"):
            return 1
        if self.type == "format_1":
            return self.white or (1 if levels.type == "float" else 65535)
        if self.type is None and self.white:
            if levels.peak > self.white * (MAX_OVERSHOOT if levels.type == "float" else 1):
                raise InputError(f"The pictures hold values up to {levels.peak:g}, but `white` is {self.white:g}.")
            return self.white
        if levels.are_fractions:
            return 1
        if self.white and levels.peak <= MAX_OVERSHOOT * self.white:
            is_neither_bytes_nor_deeper = FLOAT_OVERSHOOT * 255 < levels.peak <= self.white
            if self.type in (levels.type, "bytes") or is_neither_bytes_nor_deeper:
                return self.white
        return 1 if levels.type == "float" and levels.is_signed else _default_white(levels)


def merged(levels: Iterable[Levels]) -> tuple[Levels, ...]:
    """Returns one `Levels` for each type."""
    by_type: dict[SampleType, Levels] = {}
    for one in levels:
        by_type[one.type] = one.joined([by_type.get(one.type, one)])
    return tuple(by_type.values())


def type_of(values: np.ndarray) -> SampleType:
    if values.dtype == np.uint8:
        return "bytes"
    if values.dtype.kind in "iu":
        return "int16" if values.dtype.itemsize <= 2 else "int32"
    return "float"


def evident_white(values: np.ndarray) -> float | None:
    """Returns the white of values that are plainly bytes stretched to their type's whole range, however dark."""
    white = {"int16": 65535, "int32": 2**32 - 1, "float": 1}.get(type_of(values))
    if white is None or not are_bytes(values, white):
        return None
    peak = values.max()
    has_greys = any(((values[piece] > 0) & (values[piece] < peak)).any() for piece in pieces(values))
    return white if has_greys else None  # one level alone may be a multiple by chance


def are_bytes(values: np.ndarray, white: float) -> bool:
    """Says whether every value is one of the 256 levels of a byte, where 255 has become `white`."""
    for part in (values[:1], *(values[piece] for piece in pieces(values))):  # the first row settles most cases
        levels = part * np.float64(255 / white)
        nearest = np.rint(levels).clip(0, 255)
        if not (np.abs(levels - nearest) <= 3e-7 * nearest).all():  # as near as float32 comes
            return False
    return True


def _default_white(levels: Levels) -> float:
    if levels.type != "float":
        return next((white for white in WHITES if levels.peak <= white), WHITES[-1])
    if levels.peak <= RAW_PEAKS[0]:
        return 1
    return next((white for white in WHITES if levels.peak <= FLOAT_OVERSHOOT * white), WHITES[-1])
