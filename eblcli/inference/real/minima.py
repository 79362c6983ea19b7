"""The minima of a slice: a search of all the space, descent from its best places, and a test of which are distinct."""

import numpy as np

from .integral import GRID, grid_points, method_for
from .landscape import Slice

DRAWS, GRID_POINTS = 64, {1: 128, 2: 576}  # of the search. There are so many draws for each dimension
MAX_DRAWS = 1024
STARTS, APART = 6, 0.05  # distances are in units of a dimension's range, or of six deviations if that is less
FIRST_STEP, LAST_STEP, MAX_STEPS, MAX_STRIDE = 0.01, 1e-4, 60, 4
BETWEEN = np.linspace(0, 1, 9)[1:-1]  # where a ridge between two minima is sought
RIDGE, RIDGE_SHARE = 0.1, 0.002  # in nats, or as a share of the energies' spread if that is less
POINTS_AT_ONCE = 2048  # that any step needs for a row, for all but the widest spaces


def minima(part: Slice, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns [row, count, dimension] and their energies, the lowest first. Those beyond a row's last are infinite."""
    space, rows = part.space, np.arange(len(part))[:, None]
    scale = np.minimum(space.width, 6 * space.deviation)
    points = part.proposal.drawn(np.zeros(len(part), int), min(DRAWS * len(space), MAX_DRAWS))  # alike for every row
    if method_for(space) == GRID:
        grid = grid_points(space, GRID_POINTS[len(space)])[0]
        points = np.concatenate([points, np.broadcast_to(grid, (len(part), *grid.shape))], 1)
    energies = part.energies(points)
    ridge = np.minimum(RIDGE, RIDGE_SHARE * (np.median(energies, 1) - energies.min(1)))

    starts = _distant_lows(points / scale, energies, min(max(STARTS, 2 * count), points.shape[1]))
    owners = rows.repeat(starts.shape[1], 1).ravel()
    found, depths = _descended(
        part[owners], points[rows, starts].reshape(len(owners), -1), energies[rows, starts].ravel(), scale
    )
    found, depths = found.reshape(*starts.shape, -1), depths.reshape(starts.shape)
    order = np.argsort(depths, kind="stable")
    found, depths = found[rows, order], depths[rows, order]
    if count > 1:
        depths[~_are_distinct(part, found, depths, ridge)] = np.inf
    order = np.argsort(depths, kind="stable")[:, :count]
    return found[rows, order], depths[rows, order]


def _distant_lows(points: np.ndarray, energies: np.ndarray, count: int) -> np.ndarray:
    """Returns for each row the numbers of its lowest points that lie apart."""
    rows, energies, chosen = np.arange(len(points)), energies.copy(), []
    for _ in range(count):
        chosen.append(energies.argmin(1))
        energies[np.square(points - points[rows, chosen[-1], None]).mean(-1) < APART**2] = np.inf
    return np.stack(chosen, 1)


def _descended(
    part: Slice, points: np.ndarray, energies: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Moves a point of each row downhill in its continuous dimensions.

    A parabola along each axis gives a move. Going on from the place before the last then follows a slanted valley.
    Only energies are used, so the wall, the base and a table's encoding need no derivatives.
    """
    axes = np.diag(scale)[part.space.is_continuous]
    steps, earlier = np.full(len(points), FIRST_STEP if len(axes) else 0), points.copy()
    for _ in range(MAX_STEPS):
        if not len(going := np.flatnonzero(steps > LAST_STEP)):
            break
        own, here, height, step = part[going], points[going, None], energies[going, None], steps[going, None, None]
        beside = here + step * np.vstack([axes, -axes])
        heights = own.energies(beside)
        up, down = np.split(heights, 2, 1)
        slope = (up - down) / 2
        strides = -slope / np.maximum(up + down - 2 * height, np.abs(slope) / MAX_STRIDE + 1e-30)
        moved = here + step * (strides[:, None] @ axes)
        onward = moved - earlier[going, None]
        tried = np.concatenate([moved, (here + moved) / 2, moved + onward, moved + 3 * onward], 1)
        tried, heights = np.concatenate([here, beside, tried], 1), np.hstack([height, heights, own.energies(tried)])
        best = np.arange(len(going)), heights.argmin(1)
        earlier[going], points[going], energies[going] = here[:, 0], tried[best], heights[best]
        steps[going] = np.clip(
            (np.abs(tried[best] - here[:, 0]) / scale).max(1) / 2, steps[going] / 4, 2 * steps[going]
        )
    return points, energies


def _are_distinct(part: Slice, points: np.ndarray, energies: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Says of each minimum whether a ridge parts it from every lower one."""
    are_distinct = np.ones(energies.shape, bool)
    for number in range(1, energies.shape[1]):
        point, lower = points[:, number, None, None], points[:, :number, None]
        lines = (point + BETWEEN[:, None] * (lower - point)).reshape(len(part), -1, points.shape[2])
        peaks = part.energies(lines).reshape(len(part), number, -1).max(2)
        are_distinct[:, number] = (peaks > (energies[:, number] + ridge)[:, None] + 1e-5).all(1)
    return are_distinct
