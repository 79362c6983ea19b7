"""Makes samples of a user's array: finds its channels, and converts its numbers to what nets take."""

import math
from collections.abc import Sequence

import numpy as np

from eblcli.errors import InputError

from ..pictures.depth import Levels, are_bytes
from ..pictures.images import COLORS
from ..preparation import Color
from ..storage import pieces, scratch_array

MAX_COLOR_CHANNELS = 4
MIN_PICTURE_SIDE = 8
MAX_PICTURE_STRETCH = 16  # its length for its height
MIN_STEPS = 1000  # that rounding to float32 must leave between a column's least and greatest value
ANY_LENGTH = "To allow other lengths, train with input.any_length=true."


def color_of(samples: np.ndarray) -> Color | None:
    return None if is_flat(samples) else COLORS.get(samples.shape[1])


def is_flat(samples: np.ndarray) -> bool:
    return samples.shape[2:] == (1, 1)


def as_samples(array: np.ndarray, name: str) -> np.ndarray:
    """Returns a view of [sample, map, row, column], in the array's own type. Its values must be finite as float32."""
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 4 or not array.size:
        raise InputError(f"{name} must hold numbers, a sample in each row, but it is {array.dtype} {array.shape}.")
    if array.ndim == 4 and _has_channels_last(*array.shape[1:]):
        array = array.transpose(0, 3, 1, 2)
    samples = array[:, None] if array.ndim == 3 else array.reshape(*array.shape, *[1] * (4 - array.ndim))
    for piece in pieces(samples) if samples.dtype.kind == "f" else ():
        with np.errstate(over="ignore"):
            is_finite = np.isfinite(samples[piece].astype(np.float32, copy=False)).all((1, 2, 3))
        if not is_finite.all():
            raise InputError(f"{name}: row {piece.start + is_finite.argmin()} holds NaN or infinity. Fill or drop it.")
    return samples


def _has_channels_last(first: int, middle: int, last: int) -> bool:
    if min(first, last) <= MAX_COLOR_CHANNELS:
        return first > MAX_COLOR_CHANNELS or (last in COLORS and first not in COLORS and first == middle)
    return first == middle != last or 2 * last <= min(first, middle)


def with_channels_for(samples: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Moves the channels to the other end, if the net's shape shows that `as_samples` guessed wrong."""
    if samples.shape[1] != shape[0] and not is_flat(samples):
        for other in (samples.transpose(0, 3, 1, 2), samples.transpose(0, 2, 3, 1)):
            if other.shape[1:] == shape:
                return other
    return samples


def looks_like_signal(samples: np.ndarray) -> bool:
    """Says whether the samples are a few long channels, and not grey pictures."""
    short, long = sorted(samples.shape[2:])
    if short == 1:
        return long > 1
    if samples.shape[1] > 1 or long <= 2 * short:
        return False
    if samples.dtype == np.uint8:
        return short <= MAX_COLOR_CHANNELS
    return short < MIN_PICTURE_SIDE or long > MAX_PICTURE_STRETCH * short or Levels.of(samples).is_signed


def as_signal(samples: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Arranges [channel, length] or [length, channel] for a net with these rows and columns, without resampling."""
    if samples.shape[2:] == size or is_flat(samples):
        return samples
    sides = [side for side in samples.shape[1:] if side > 1]
    if len(sides) < 3:
        table = samples.reshape(len(samples), -1, sides[-1])
        for series in (table, table.swapaxes(1, 2)):
            if series.shape[1:] == size:
                return series[:, None]
            if min(size) == 1 and series.shape[2] == max(size):
                return series.reshape(*series.shape[:2], *size)
    wanted = f"a length of {max(size)}" if min(size) == 1 else f"{size[0]}×{size[1]} values"
    raise InputError(
        f"The samples are signals of the shape {sides}, but the net takes {wanted}. A signal is never resampled: "
        f"cut them, or train with another input.shape. {ANY_LENGTH} If they are pictures, use input.color=grey."
    )


def offsets_for(arrays: Sequence[np.ndarray]) -> list[float] | None:
    """Returns what to subtract from each column or channel, if float32 would blur some, as it does times in seconds."""
    if all(np.can_cast(samples.dtype, np.float32) for samples in arrays):
        return None
    axes = (0, _time_axis(arrays[0]))
    low, high, error = np.array(np.inf), np.array(-np.inf), np.array(0.0)
    for part in (samples[piece].astype(np.float64) for samples in arrays for piece in pieces(samples)):
        low, high = np.minimum(low, np.nanmin(part, axes)), np.maximum(high, np.nanmax(part, axes))
        error = np.maximum(error, np.nanmax(np.abs(part - part.astype(np.float32)), axes))
    spread = high - low
    is_blurred = (spread > 0) & (error > np.minimum(spread / MIN_STEPS, 0.5)) & (np.abs(low + high) > 4 * spread)
    if not is_blurred.any():
        return None
    unit = 2 ** np.ceil(np.log2(np.where(is_blurred, spread, 1)))  # a round offset seldom changes when rows are added
    return np.where(is_blurred, np.rint((low + high) / 2 / unit) * unit, 0).ravel().tolist()


def _time_axis(samples: np.ndarray) -> int:
    return 2 if samples.shape[2] > samples.shape[3] else 3


def scaled(samples: np.ndarray, white: float) -> np.ndarray:
    """Returns pictures as bytes if those hold them exactly, and otherwise as float32 where 1 is white."""
    if samples.dtype == np.uint8 or not are_bytes(samples, white):
        return as_numbers(samples, white)
    result = scratch_array(samples.shape, np.uint8)
    for piece in pieces(samples):
        result[piece] = np.rint(samples[piece] * np.float64(255 / white))
    return result


def as_numbers(samples: np.ndarray, divisor: float = 1, offsets: Sequence[float] | None = None) -> np.ndarray:
    """Returns contiguous float32 of (samples − offsets) / divisor, computed in float64. Bytes stay bytes."""
    is_unchanged = samples.dtype == np.uint8 or (samples.dtype == np.float32 and divisor == 1 and offsets is None)
    if is_unchanged and samples.flags.c_contiguous:
        return samples
    shape = [1 if axis == _time_axis(samples) else side for axis, side in enumerate(samples.shape)][1:]
    if offsets is not None and len(offsets) != math.prod(shape):
        raise InputError(f"The samples have {math.prod(shape)} columns, but the net takes {len(offsets)}.")
    subtracted = np.float64(0) if offsets is None else np.reshape(offsets, shape)
    result = scratch_array(samples.shape, samples.dtype if is_unchanged else np.float32)
    for piece in pieces(samples, 8 * samples[0].size):
        result[piece] = samples[piece] if is_unchanged else (samples[piece].astype(np.float64) - subtracted) / divisor
    return result
