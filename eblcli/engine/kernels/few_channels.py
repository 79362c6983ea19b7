"""Winograd's method with the values at the points in the first-level cache. `plans.few_channels` writes the jobs."""

from .extents import Arguments, Extents, extent_of, require, widest
from .jit import kernel
from .routines import ROUTINE_SIZES, call_routine
from .vectors import (
    LANES,
    PANEL,
    SUMS_ON_THE_STACK,
    Floats,
    Ints,
    Vectors,
    as_floats,
    lane_sums_at,
    local_panel,
    local_sums,
    splat,
    store_run,
)

# The record of a block of maps and positions: its two routines from `panels`, and its corners.
AT_POINTS, MIX, ROWS, X, MAP, JOB = range(6)
FIRST_JOB, JOBS, FIRST_MAP, MAPS, GROUP = range(5)  # that of a group of maps, whose gradient its jobs add up


def _job_extents(job: list[int], a: Arguments, reads: list[int], x_step: int, is_forward: bool) -> Extents:
    """Covers x, the rows of the output or of its gradient, and their winners."""
    maps, points, columns, *_ = ROUTINE_SIZES[job[AT_POINTS]]
    mixed_maps, mixed_columns, stages, (tall, wide), (width, plane), *options = ROUTINE_SIZES[job[MIX]]
    mixed_points, rows = (len(stages[0][0]), len(stages[-1]))[:: 1 if is_forward else -1]
    require((mixed_maps, mixed_points, mixed_columns) == (maps, points, columns) and maps * points * columns <= PANEL)
    require(min(*job, *reads, *options, width, plane, x_step) >= 0 and min(a.line_count, rows, columns) > 0)
    require(rows % tall == columns % wide == 0)
    end = job[ROWS] + (maps - 1) * plane + (rows // tall - 1) * width + columns // wide
    x = job[X] + extent_of(a.lines[: a.line_count]) - 1 + (points - 1) * x_step + max(reads) + columns
    return {"rows": end + options[-1] if is_forward else end, "winners": end, "x": x, "lines": a.line_count}


def _convolve_extents(units: int, a: Arguments) -> Extents:
    parts = []
    for job in a.jobs[:units].tolist():
        maps, points, _, reads, x_step, weight_step, map_step = ROUTINE_SIZES[job[AT_POINTS]]
        require(map_step == a.map_step and weight_step >= 0)
        weights = (job[MAP] + maps - 1) * map_step + (points - 1) * weight_step + a.line_count * len(reads)
        parts.append(_job_extents(job, a, reads, x_step, True) | {"weights": weights, "bias": job[MAP] + maps})
    return widest(parts) | {"jobs": units * JOB}


@kernel(_convolve_extents)
def few_channel_convolve(
    first: int,
    last: int,
    rows: Vectors,
    x: Vectors,
    weights: Floats,
    bias: Floats,
    jobs: Ints,
    lines: Ints,
    line_count: int,
    map_step: int,
) -> None:
    """A unit is a job."""
    panel = local_panel()
    for number in range(first, last):
        job = jobs + number * JOB
        call_routine(job[AT_POINTS], panel, x + job[X], weights + job[MAP] * map_step, lines, line_count)
        call_routine(job[MIX], rows + job[ROWS], panel, bias + job[MAP])


def _gradient_extents(units: int, a: Arguments) -> Extents:
    require(units % a.points == 0)
    parts = []
    for first_job, jobs, first_map, maps in a.groups[: units // a.points].tolist():
        require(min(first_job, first_map) >= 0 and maps * (a.points * a.map_step + 1) + LANES <= SUMS_ON_THE_STACK)
        rest = {"out": a.points * a.weight_step + first_map + maps, "jobs": (first_job + jobs) * JOB}
        require((first_map + maps) * a.map_step <= a.weight_step)
        for job in a.jobs[first_job : first_job + jobs].tolist():
            *block, _, runs, x_step, map_step = ROUTINE_SIZES[job[AT_POINTS]]
            reads = [read for run in runs for read in run]
            require(block == [maps, a.points] and a.line_count * len(reads) == map_step == a.map_step)
            parts.append(_job_extents(job, a, reads, x_step, False) | rest)
    return widest(parts) | {"groups": units // a.points * GROUP}


@kernel(_gradient_extents)
def few_channel_gradient(
    first: int,
    last: int,
    out: Floats,
    rows: Vectors,
    winners: Vectors,
    x: Vectors,
    groups: Ints,
    jobs: Ints,
    lines: Ints,
    line_count: int,
    points: int,
    weight_step: int,
    map_step: int,
) -> None:
    """A unit is a group of maps at one point. `out` has the gradient of the weights, and then that of the biases."""
    panel, sums = local_panel(), local_sums()
    for index in range(first // points, (last + points - 1) // points):
        group, low, high = groups + index * GROUP, max(first - index * points, 0), min(last - index * points, points)
        at_a_point = group[MAPS] * map_step
        biases = points * at_a_point
        for i in range(biases + group[MAPS] + LANES):
            sums[i] = splat(0)
        for number in range(group[FIRST_JOB], group[FIRST_JOB] + group[JOBS]):
            job = jobs + number * JOB
            call_routine(job[MIX], rows + job[ROWS], winners + job[ROWS], panel, sums + biases)
            call_routine(job[AT_POINTS], sums, panel, x + job[X], lines, line_count, low, high - low)
        totals = as_floats(sums)
        for i in range(0, biases + group[MAPS], LANES):
            store_run(totals + i, lane_sums_at(sums + i))
        for point in range(low, high):
            for i in range(at_a_point):
                out[point * weight_step + group[FIRST_MAP] * map_step + i] = totals[point * at_a_point + i]
        for i in range(group[MAPS] if low == 0 else 0):
            out[points * weight_step + group[FIRST_MAP] + i] = totals[biases + i]
