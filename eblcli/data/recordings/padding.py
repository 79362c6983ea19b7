"""Signals as one array of [sample, channel, 1, step], in which NaN follows each one's last step."""

from collections.abc import Sequence

import numpy as np

from eblcli.errors import InputError

from ..fitting import MAX_VALUES, Input
from ..storage import as_floats, scratch_array

LARGEST, MAX_SOUND_CHANNELS = np.finfo(np.float32).max, 8


def completed(signal: np.ndarray, name: str) -> np.ndarray:
    """Returns [channel, step] without the NaN at its end, and without gaps."""
    return bridged(signal[:, : np.flatnonzero(~np.isnan(signal).all(0)).max(initial=-1) + 1], name)


def bridged(signal: np.ndarray, name: str) -> np.ndarray:
    """Fills each gap of [channel, step] with a straight line."""
    is_known = ~np.isnan(signal)
    if not signal.size or not is_known.any(1).all():
        raise InputError(f"{name} has a channel without any value.")
    if np.nanmax(np.abs(signal)) > LARGEST:
        raise InputError(f"{name} holds an infinite value.")
    if is_known.all():
        return signal
    steps = np.arange(signal.shape[1])
    return np.array([np.interp(steps, known := np.flatnonzero(~np.isnan(x)), x[known]) for x in signal])


def stacked(signals: Sequence[np.ndarray], dtype: type = np.float64) -> np.ndarray:
    """Pads signals of [channel, step] to the longest."""
    channels, steps = len(signals[0]), max(signal.shape[1] for signal in signals)
    if channels * steps > MAX_VALUES:
        raise InputError(f"A signal may have at most {MAX_VALUES:,} values. Cut it into pieces.")
    result = scratch_array((len(signals), channels, 1, steps), dtype)
    for row, signal in zip(result, signals, strict=True):
        row[:, 0, : signal.shape[1]], row[:, 0, signal.shape[1] :] = signal, np.nan
    return result


def lengths_of(signals: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(~np.isnan(signal[0])) for signal in signals])


def is_padded(array: np.ndarray) -> bool:
    """Whether it is [sample, channel, step] or [sample, step, channel] with NaN at the end of some samples."""
    return array.ndim == 3 and array.dtype.kind == "f" and array.size > 0 and _time_axis_of_padding(array) is not None


def _time_axis_of_padding(array: np.ndarray) -> int | None:
    ends = {axis: np.isnan(array.take(-1, axis)).all(1).any() for axis in (2, 1) if array.shape[axis] > 1}
    return next((axis for axis, is_padding in ends.items() if is_padding), None)


def padded_array(array: np.ndarray, input: Input, name: str) -> np.ndarray:
    """Arranges a user's array of signals, or of one signal. Time is the axis that the channels do not fit."""
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 4 or not array.size:
        raise InputError(f"{name} must hold signals, but it is {array.dtype} {array.shape}.")
    channels = input.net_shape[0] if input.shape and not input.channels else 1 if input.rate else None
    if array.ndim == 4:
        array = array.reshape(len(array), -1, array.shape[3])
    elif input.rate and array.ndim == 2 and array.shape[1] <= MAX_SOUND_CHANNELS:  # one sound, as soundfile reads it
        array = array.mean(1)[None, None]
    elif array.ndim < 3:
        is_one = array.ndim == 1 or channels not in (1, None) or array.shape[1] == 1
        array = np.atleast_2d(array)[None] if is_one else array[:, None]
    sides = array.shape[1:]
    if channels in sides:
        is_time_first = sides[0] != channels
    else:
        is_time_first = _time_axis_of_padding(array) == 1 if is_padded(array) else sides[0] > sides[1]
    signals = as_floats(array.swapaxes(1, 2) if is_time_first else array)
    return stacked([completed(signal, f"{name}: row {row}") for row, signal in enumerate(signals)])
