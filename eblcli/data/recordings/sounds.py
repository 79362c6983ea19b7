"""Sound files, as one channel at the rate that a model hears."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from eblcli.errors import InputError

from ..fitting import MAX_VALUES

READABLE = {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au"}
SUFFIXES = READABLE | {".m4a", ".aac", ".wma"}
MAX_RATE, MIN_RATE, BLOCK = 16_000, 1000, 1 << 16


@contextmanager
def _opened(path: Path | str) -> Iterator[Any]:
    import soundfile

    try:
        with Path(path).open("rb") as stream, soundfile.SoundFile(stream) as sound:
            if sound.samplerate < MIN_RATE:
                raise InputError(f"{path} has a rate of {sound.samplerate} Hz. Save such a signal as CSV.")
            yield sound
    except soundfile.LibsndfileError as error:
        raise InputError(f"Cannot read {path} as WAV, FLAC, OGG or MP3: {error.error_string}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def rate_of(path: Path | str) -> int:
    with _opened(path) as sound:
        return int(sound.samplerate)


def sound_blocks(path: Path | str, rate: int) -> Iterator[np.ndarray]:
    """Yields the mean of the channels, some seconds at a time."""
    import soxr

    with _opened(path) as sound:
        resampler, is_last = soxr.ResampleStream(sound.samplerate, rate, 1), False
        while not is_last:
            block = sound.read(BLOCK, "float32", always_2d=True).mean(1)
            if not np.isfinite(block).all():
                raise InputError(f"{path} holds NaN or infinity.")
            is_last = not len(block)
            yield block if sound.samplerate == rate else resampler.resample_chunk(block, is_last)


def read_sound(path: Path | str, rate: int) -> np.ndarray:
    """Returns [1, step]."""
    blocks, steps = [], 0
    for block in sound_blocks(path, rate):
        blocks.append(block)
        if (steps := steps + len(block)) > MAX_VALUES:
            raise InputError(f"{path} lasts over {MAX_VALUES // rate // 60} minutes. Search it with `ebl detect`.")
    if not (sound := np.concatenate(blocks)).any():
        raise InputError(f"{path} is silent, or its channels cancel out.")
    return as_clip(sound)


def as_clip(sound: np.ndarray) -> np.ndarray:
    """Returns [1, step] with a peak of 1, and without the zeros that editors pad it with."""
    sound = np.trim_zeros(sound)
    return (sound / np.abs(sound).max())[None]
