"""Winograd's method with the values at the points in the first-level cache. `plans.few_channels` writes the jobs.

A job is a stretch of one tile of rows. A group of maps does `job_count` of them, and groups of one size share theirs.
"""

from collections.abc import Iterator

import numpy as np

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

AT_POINTS, MIX, ROWS, X, JOB = range(5)  # the record of a job: its routines from `panels`, and its corners in a map
FIRST_JOB, FIRST_MAP, MAPS, GROUP = range(4)  # that of a group


def _furthest_jobs(a: Arguments, groups: int) -> Iterator[tuple[list[int], int]]:
    """For each pair of routines, yields a job that reaches as far as any, and the end of the last maps that do it."""
    require(a.jobs.min() >= 0 and a.groups.min() >= 0 and min(a.job_count, a.line_count) > 0)
    for first, maps in np.unique(a.groups[:groups, [FIRST_JOB, MAPS]], axis=0).tolist():
        end = int(a.groups[:groups][a.groups[:groups, FIRST_JOB] == first, FIRST_MAP].max()) + maps
        jobs = a.jobs[first : first + a.job_count]
        require(len(jobs) == a.job_count)
        for routines in np.unique(jobs[:, :ROWS], axis=0):
            require(ROUTINE_SIZES[routines[AT_POINTS]][0] == maps)
            yield jobs[(jobs[:, :ROWS] == routines).all(1)].max(0).tolist(), end


def _job_extents(job: list[int], end: int, a: Arguments, reads: list[int], x_step: int, is_forward: bool) -> Extents:
    """Covers x, the rows of the output or of its gradient, and their winners."""
    maps, points, columns, *_ = ROUTINE_SIZES[job[AT_POINTS]]
    mixed_maps, mixed_columns, stages, (tall, wide), (width, plane), *options = ROUTINE_SIZES[job[MIX]]
    mixed_points, rows = (len(stages[0][0]), len(stages[-1]))[:: 1 if is_forward else -1]
    require((mixed_maps, mixed_points, mixed_columns, plane) == (maps, points, columns, a.plane))
    require(min(*reads, *options, width, x_step) >= 0 and min(rows, columns) > 0)
    require(rows % tall == columns % wide == 0 and maps * points * columns <= PANEL)
    pooled = job[ROWS] + (end - 1) * plane + (rows // tall - 1) * width + columns // wide
    return {
        "rows": pooled + options[-1] if is_forward else pooled,
        "winners": pooled,
        "x": job[X] + extent_of(a.lines[: a.line_count]) - 1 + (points - 1) * x_step + max(reads) + columns,
        "lines": a.line_count,
        "jobs": a.jobs.size,
    }


def _convolve_extents(units: int, a: Arguments) -> Extents:
    require(units == a.job_count * a.group_count)
    parts = []
    for job, end in _furthest_jobs(a, a.group_count):
        _, points, _, reads, x_step, weight_step, map_step = ROUTINE_SIZES[job[AT_POINTS]]
        require(map_step == a.map_step and weight_step >= 0)
        weights = (end - 1) * map_step + (points - 1) * weight_step + a.line_count * len(reads)
        parts.append(_job_extents(job, end, a, reads, x_step, True) | {"weights": weights, "bias": end})
    return widest(parts) | {"groups": a.group_count * GROUP}


@kernel(_convolve_extents)
def few_channel_convolve(
    first: int,
    last: int,
    rows: Vectors,
    x: Vectors,
    weights: Floats,
    bias: Floats,
    groups: Ints,
    jobs: Ints,
    job_count: int,
    lines: Ints,
    line_count: int,
    plane: int,
    map_step: int,
    group_count: int,
) -> None:
    """A unit is one group's job. All groups take a stretch in turn, while its x is in the cache."""
    panel, number, index = local_panel(), first // group_count, first % group_count
    for _ in range(first, last):
        group = groups + index * GROUP
        job, start = jobs + (group[FIRST_JOB] + number) * JOB, group[FIRST_MAP]
        call_routine(job[AT_POINTS], panel, x + job[X], weights + start * map_step, lines, line_count)
        call_routine(job[MIX], rows + (start * plane + job[ROWS]), panel, bias + start)
        number, index = (number, index + 1) if index + 1 < group_count else (number + 1, 0)


def _gradient_extents(units: int, a: Arguments) -> Extents:
    require(units % a.points == 0 and a.groups[0, MAPS] == a.groups[:, MAPS].max())
    parts = []
    for job, end in _furthest_jobs(a, units // a.points):
        maps, points, _, runs, x_step, map_step = ROUTINE_SIZES[job[AT_POINTS]]
        reads = [read for run in runs for read in run]
        require(points == a.points and a.line_count * len(reads) == map_step == a.map_step)
        require(maps * (points * map_step + 1) + LANES <= SUMS_ON_THE_STACK and end * map_step <= a.weight_step)
        parts.append(_job_extents(job, end, a, reads, x_step, False) | {"out": points * a.weight_step + end})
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
    job_count: int,
    lines: Ints,
    line_count: int,
    plane: int,
    map_step: int,
    points: int,
    weight_step: int,
) -> None:
    """A unit is a group of maps at one point. `out` has the gradient of the weights, and then that of the biases.

    As many groups as have room for their sums take a stretch in turn, while its x is in the cache.
    """
    panel, all_sums, size = local_panel(), local_sums(), groups[MAPS] * (points * map_step + 1) + LANES
    start, end = first // points, (last + points - 1) // points
    while start < end:
        stop = min(start + SUMS_ON_THE_STACK // size, end)
        for i in range((stop - start) * size):
            all_sums[i] = splat(0)
        for number in range(job_count):
            for index in range(start, stop):
                group, sums = groups + index * GROUP, all_sums + (index - start) * size
                low, high = max(first - index * points, 0), min(last - index * points, points)
                job = jobs + (group[FIRST_JOB] + number) * JOB
                corner, biases = group[FIRST_MAP] * plane + job[ROWS], points * group[MAPS] * map_step
                call_routine(job[MIX], rows + corner, winners + corner, panel, sums + biases)
                call_routine(job[AT_POINTS], sums, panel, x + job[X], lines, line_count, low, high - low)
        for index in range(start, stop):
            group, sums = groups + index * GROUP, all_sums + (index - start) * size
            low, high = max(first - index * points, 0), min(last - index * points, points)
            totals, at_a_point = as_floats(sums), group[MAPS] * map_step
            for i in range(0, points * at_a_point + group[MAPS], LANES):
                store_run(totals + i, lane_sums_at(sums + i))
            for point in range(low, high):
                for i in range(at_a_point):
                    out[point * weight_step + group[FIRST_MAP] * map_step + i] = totals[point * at_a_point + i]
            for i in range(group[MAPS] if low == 0 else 0):
                out[points * weight_step + group[FIRST_MAP] + i] = totals[points * at_a_point + i]
        start = stop
