"""Arrays in temporary files, which the system can page out, so that memory does not grow with the data."""

import math
import os
import tempfile
import weakref
from collections.abc import Iterator

import numpy as np

PIECE_BYTES = 1 << 22


def scratch_array(shape: tuple[int, ...], dtype: np.dtype | type) -> np.ndarray:
    """Zeros."""
    if not math.prod(shape):
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # a full disk is then an error here, and not a crash at some later write
            os.posix_fallocate(file.fileno(), 0, math.prod(shape) * np.dtype(dtype).itemsize)
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def pieces(array: np.ndarray, bytes_each: int = 0) -> Iterator[slice]:
    """Runs of rows that are small enough to copy."""
    step = max(1, PIECE_BYTES // max(1, array[:1].nbytes, bytes_each))
    return (slice(start, start + step) for start in range(0, len(array), step))


def as_floats(samples: np.ndarray) -> np.ndarray:
    return samples / np.float32(255) if samples.dtype == np.uint8 else samples


class Pile:
    """Collects samples whose number is not known beforehand. Bytes become floats when the first floats arrive."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._like = np.zeros(0, np.uint8)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, samples: np.ndarray) -> None:
        if self._count and samples.dtype != self._like.dtype:
            samples = as_floats(samples)
            if self._like.dtype == np.uint8:
                earlier, self._file, self._count = self.finish(), tempfile.TemporaryFile(), 0  # noqa: SIM115
                for piece in pieces(earlier):
                    self.add(as_floats(earlier[piece]))
        self._file.write(samples.tobytes())
        self._like, self._count = samples[:0], self._count + len(samples)

    def finish(self) -> np.ndarray:
        with self._file as file:
            file.flush()
            shape = (self._count, *self._like.shape[1:])
            return np.asarray(np.memmap(file, self._like.dtype, "r", shape=shape)) if self._count else self._like


class ArrayFile:
    """Collects arrays of different shapes."""

    def __init__(self, dtype: np.dtype) -> None:
        self.shapes: list[tuple[int, ...]] = []
        self._starts: list[int] = []
        self._dtype, self._file = dtype, tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, array: np.ndarray) -> None:
        self.shapes.append(array.shape)
        self._starts.append(self._file.tell())
        self._file.write(array.tobytes())
        self._file.flush()

    def __getitem__(self, number: int) -> np.ndarray:
        """Maps it anew each time, so that its pages are let go."""
        return np.memmap(self._file, self._dtype, "r", self._starts[number], self.shapes[number])
