"""What is asked of a landscape, for any number of rows."""

from typing import NamedTuple

import numpy as np

from eblcli.data.dataset import Arrays

from .integral import GRID, SAMPLING, by_grid, by_sampling, method_for, weighted_draws
from .landscape import Landscape
from .minima import POINTS_AT_ONCE, minima
from .mixture import uniform_draws

NO_ARRAYS: Arrays = {}
CANDIDATES_FOR_A_DRAW = 256
AGREEMENT = 0.005  # in nats


class Estimates(NamedTuple):
    values: np.ndarray
    error: float  # the standard error that sampling adds to their mean
    method: str


class Effort(NamedTuple):
    """How many points an integral takes."""

    grid: int | None  # in two dimensions, and a quarter in one. Without it, draws serve there too
    draws: int
    rounds: int = 1


def lowest(
    landscape: Landscape, arrays: Arrays, rows: np.ndarray, points: np.ndarray, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the lowest minima over each point's blanks, as `minima` does. A point without blanks is its own."""
    found, energies = points[:, None].repeat(count, 1), np.full((len(rows), count), np.inf)
    is_whole = ~np.isnan(points).any(1)
    if is_whole.any():
        energies[is_whole, 0] = landscape.at(arrays, rows[is_whole], points[is_whole])
    open_ = np.flatnonzero(~is_whole)
    for places, part in landscape.slices(arrays, rows[open_], points[open_], POINTS_AT_ONCE) if len(open_) else ():
        free, depths = minima(part, count)
        found[open_[places], : free.shape[1]], energies[open_[places], : free.shape[1]] = part.whole(free), depths
    return found, energies


def log_integrals(
    landscape: Landscape, arrays: Arrays, rows: np.ndarray, points: np.ndarray, effort: Effort
) -> Estimates:
    """Returns log ∫ exp(−βE) over each point's blanks.

    A grid can step over a narrow ridge that the proposal knows of. So it counts only if draws agree with it.
    """
    is_whole = ~np.isnan(points).any(1)
    sampled, errors = np.zeros(len(rows)), np.zeros(len(rows))
    if is_whole.any():
        sampled[is_whole] = -landscape.at(arrays, rows[is_whole], points[is_whole])
    gridded, has_grid = sampled.copy(), bool(effort.grid)
    open_, each = np.flatnonzero(~is_whole), max(effort.grid or 0, effort.draws)
    for places, part in landscape.slices(arrays, rows[open_], points[open_], each) if len(open_) else ():
        places, has_grid = open_[places], has_grid and method_for(part.space) == GRID
        draws = effort.draws // 8 if has_grid else effort.draws
        sampled[places], errors[places] = by_sampling(part, places, draws, effort.rounds)
        if effort.grid and has_grid:
            gridded[places] = by_grid(part, effort.grid // 4 ** (2 - len(part.space)))
    error = float(np.sqrt(np.square(errors).sum())) / len(rows)
    if has_grid and abs(gridded.mean() - sampled.mean()) < AGREEMENT + 4 * error:
        return Estimates(gridded, 0, GRID)
    return Estimates(sampled, error, SAMPLING)


def drawn(landscape: Landscape, count: int, seed: int) -> np.ndarray:
    """Returns points from a density. Each is chosen by importance among draws of its own, within the ranges."""
    points, keys = landscape.variable.blank(count), np.random.default_rng(seed).integers(0, 1 << 63, count)
    for places, part in landscape.slices(NO_ARRAYS, np.arange(count), points, CANDIDATES_FOR_A_DRAW):
        candidates, log_weights = weighted_draws(part, keys[places], CANDIDATES_FOR_A_DRAW)
        log_weights[((candidates < part.space.least) | (candidates > part.space.high)).any(-1)] -= 1e9
        gumbel = -np.log(-np.log(uniform_draws(keys[places], (CANDIDATES_FOR_A_DRAW,), stream=1)[0]))
        points[places] = candidates[np.arange(len(places)), (log_weights + gumbel).argmax(1)]
    return points
