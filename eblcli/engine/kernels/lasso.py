"""Coordinate descent on a Gram matrix, for one sample in each lane."""

from .dense import matrix_routines
from .extents import Arguments, Extents, require, same
from .jit import kernel
from .routines import call_routine
from .vectors import (
    LANES,
    Floats,
    Vectors,
    lane_sum,
    load_run,
    local_panel,
    magnitude,
    splat,
    store_run,
    where,
    with_sign_of,
)

ROWS = 8  # coordinates whose slopes are found at once


@kernel(lambda units, a: {"out": units * a.columns, "atoms": a.rows * a.columns, "settings": 2})
def gram(first: int, last: int, out: Floats, atoms: Floats, rows: int, columns: int, settings: Floats) -> None:
    """out = settings[0] · atomsᵀ · atoms + settings[1] · I. A unit is a row."""
    whole = columns // (4 * LANES) * 4 * LANES
    for i in range(first, last):
        row = out + i * columns
        for j in range(0, whole, 4 * LANES):
            a = b = c = d = splat(0)
            for k in range(rows):
                factor, run = atoms[k * columns + i], atoms + (k * columns + j)
                a, b = a + load_run(run) * factor, b + load_run(run + LANES) * factor
                c, d = c + load_run(run + 2 * LANES) * factor, d + load_run(run + 3 * LANES) * factor
            store_run(row + j, a)
            store_run(row + (j + LANES), b)
            store_run(row + (j + 2 * LANES), c)
            store_run(row + (j + 3 * LANES), d)
        for j in range(whole, columns):
            row[j] = 0
        for k in range(rows):
            for j in range(whole, columns):
                row[j] += atoms[k * columns + i] * atoms[k * columns + j]
        for j in range(columns):
            row[j] *= settings[0]
        row[i] += settings[1]


def _extents(units: int, a: Arguments) -> Extents:
    require((ROWS, a.routine, a.last_routine) == matrix_routines(a.size, ROWS, a.size, 1))
    return same(a.size, "out", "start", "slope", "l1") | same(1, "height", "tolerance") | {"hessian": a.size**2}


@kernel(_extents)
def lasso(
    first: int,
    last: int,
    out: Vectors,
    start: Vectors,
    height: Vectors,
    slope: Vectors,
    hessian: Floats,
    l1: Floats,
    size: int,
    sweeps: int,
    tolerance: Floats,
    routine: int,
    last_routine: int,
) -> None:
    """See `ops.lasso`. There is one unit. Until the end, `out` holds how far each coordinate has moved."""
    slopes, going, energy = local_panel(), splat(1), height[0]
    for j in range(size):
        out[j] = splat(0)
        energy += magnitude(start[j]) * l1[j]
    for _ in range(sweeps):
        gain = splat(0)
        for top in range(0, size, ROWS):
            count = min(ROWS, size - top)
            for i in range(count):
                slopes[i] = slope[top + i]
            call_routine(routine if count == ROWS else last_routine, slopes, hessian + top * size, out, size)
            for i in range(count):
                j, row = top + i, hessian + ((top + i) * size + top)
                if row[i] == 0:  # an atom of zeros changes nothing but the penalty
                    out[j] = 0 - start[j] if l1[j] else out[j]
                else:
                    old, step = start[j] + out[j], 1 / row[i]
                    free = old - slopes[i] * step
                    excess = magnitude(free) - l1[j] * step
                    new = where(excess < 0, 0, with_sign_of(excess, free))
                    moved = where(going > 0, new - start[j], out[j])
                    move, out[j] = moved - out[j], moved
                    gain -= move * (slopes[i] + move * (row[i] / 2)) + (magnitude(new) - magnitude(old)) * l1[j]
                    for later in range(i + 1, count):
                        slopes[later] += move * row[later]
        energy -= gain
        going = where(gain > magnitude(energy) * tolerance[0], going, 0)
        if lane_sum(going) == 0:
            break
    for j in range(size):
        out[j] += start[j]
