"""Brings samples from the rows of an array into the lanes. A unit is a run of LANES elements."""

from typing import Any

from .extents import Arguments, Extents, extent_of, require, same
from .jit import inline, kernel
from .vectors import LANES, Bytes, Floats, Indices, Ints, Vectors, as_floats, load_run, local_vectors, splat, transpose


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


def _load_extents(units: int, a: Arguments) -> Extents:
    return {"out": min(units * LANES, a.size), "source": a.size, "rows": LANES}


@kernel(_load_extents)
def load_bytes(first: int, last: int, out: Vectors, source: Bytes, rows: Ints, size: int) -> None:
    load(first, last, out, source, rows, size, 255.0)


@kernel(_load_extents)
def load_floats(first: int, last: int, out: Vectors, source: Floats, rows: Ints, size: int) -> None:
    load(first, last, out, source, rows, size, 1.0)


@kernel(lambda units, a: {"out": 0, "x": a.size, "target": a.size, "rows": units})
def store(first: int, last: int, out: Vectors, x: Vectors, target: Floats, rows: Ints, size: int) -> None:
    """The way back. A unit is a lane."""
    for lane in range(first, last):
        row, values = target + rows[lane] * size, as_floats(x) + lane
        for i in range(size):
            row[i] = values[i * LANES]


def _move_extents(units: int, a: Arguments) -> Extents:
    out = extent_of(a.targets[: a.count]) + (a.samples - 1) * a.out_step
    require(a.samples > 0 and out <= a.size * LANES)
    x = extent_of(a.sources[: a.count]) + (a.samples - 1) * a.x_step
    return {"out": a.size, "x": x} | same(a.count, "targets", "sources")


@kernel(_move_extents)
def move(
    first: int,
    last: int,
    out: Vectors,
    x: Floats,
    targets: Indices,
    sources: Indices,
    count: int,
    size: int,
    out_step: int,
    x_step: int,
    samples: int,
    fills: int,
) -> None:
    """Adds up single floats in their target places, which move on by a step for each sample. There is one unit.

    With `fills`, each vector is one target, and its spare lanes repeat the last sample.
    """
    for i in range(count * fills):
        out[targets[i] // LANES] = splat(x[sources[i] + (samples - 1) * x_step])
    for i in range(size * (1 - fills)):
        out[i] = splat(0)
    for sample in range(samples - fills):
        sums, given = as_floats(out) + sample * out_step, x + sample * x_step
        for i in range(count):
            sums[targets[i]] = given[sources[i]] if fills else sums[targets[i]] + given[sources[i]]
