"""Brings samples from the rows of an array into the lanes. A unit is a run of LANES elements."""

from typing import Any

from .jit import Kernel, inline
from .vectors import LANES, Bytes, Floats, Ints, Vectors, as_floats, load_run, local_vectors, transpose


@inline
def load(first: int, last: int, out: Vectors, source: Any, rows: Ints, size: int, divisor: float) -> None:
    square = local_vectors()
    for start in range(first * LANES, last * LANES, LANES):
        if start + LANES <= size:
            for lane in range(LANES):
                square[lane] = load_run(source + (rows[lane] * size + start)) * (1 / divisor)
            transpose(out + start, square)
        else:
            for i in range(start, size):
                for lane in range(LANES):
                    as_floats(out + i)[lane] = source[rows[lane] * size + i]
                out[i] *= 1 / divisor


@Kernel
def load_bytes(first: int, last: int, out: Vectors, source: Bytes, rows: Ints, size: int) -> None:
    load(first, last, out, source, rows, size, 255.0)


@Kernel
def load_floats(first: int, last: int, out: Vectors, source: Floats, rows: Ints, size: int) -> None:
    load(first, last, out, source, rows, size, 1.0)


@Kernel
def store(first: int, last: int, out: Vectors, x: Vectors, target: Floats, rows: Ints, size: int) -> None:
    """The way back. A unit is a lane."""
    for lane in range(first, last):
        row, values = target + rows[lane] * size, as_floats(x) + lane
        for i in range(size):
            row[i] = values[i * LANES]
