"""A recording of any length, as blocks of [channel, step]."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..fitting import Input
from ..formats.numpy_files import read_npy
from ..storage import as_floats
from . import sheets, sounds
from .padding import bridged


def blocks_of(recording: Path | np.ndarray, input: Input) -> Iterator[np.ndarray]:
    if isinstance(recording, np.ndarray):
        return _of_array(recording, input, "The recording")
    if (suffix := recording.suffix.lower()) == ".npy":
        return _of_array(read_npy(recording), input, str(recording))
    if input.rate and suffix in sounds.SUFFIXES:
        return (block[None] for block in sounds.sound_blocks(recording, input.rate))
    if not input.rate and suffix in sheets.SUFFIXES:
        return _of_sheet(sheets.RecordingSheet(recording, input.channel_names, decimal=input.decimal), input)
    raise InputError(
        f"This model searches {'sounds' if input.rate else 'CSV files'} and .npy files, unlike {recording}."
    )


def _channels(input: Input) -> int:
    return len(input.channel_names or ()) or int(np.prod(input.sample_shape)) // max(input.sample_shape[1:])


def _of_array(array: np.ndarray, input: Input, name: str) -> Iterator[np.ndarray]:
    signal = np.atleast_2d(array)
    if array.dtype.kind not in "biuf" or signal.ndim != 2 or _channels(input) not in signal.shape:
        raise InputError(f"{name} must be [channel, step] with {_channels(input)} channels, and not {array.shape}.")
    signal = signal if len(signal) == _channels(input) else signal.T
    for start in range(0, signal.shape[1], sounds.BLOCK):
        yield bridged(as_floats(signal[:, start : start + sounds.BLOCK]).astype(np.float64), name)


def _of_sheet(recording: sheets.RecordingSheet, input: Input) -> Iterator[np.ndarray]:
    name, latest = str(recording.sheet.path), -np.inf
    if len(recording.names) != _channels(input):
        raise InputError(f"{name} has the channels {recording.names}, and the model takes {_channels(input)}.")
    for values, cells in recording.blocks():
        times = np.r_[latest, recording.seconds(cells)]
        if len(earlier := np.flatnonzero(np.diff(times) < 0)):
            raise InputError(f"{name}: the time goes back at {cells[earlier[0]]}. Sort the rows.")
        latest = times[-1]
        yield bridged(values, name)
