"""The logarithm of ∫ exp(−βE) over the free dimensions of a slice, which turns energies into likelihoods."""

import itertools
import math

import numpy as np

from .landscape import Slice
from .mixture import log_sum
from .space import WALL, Space

GRID, SAMPLING = "grid", "importance_sampling"
REFINED_CELLS, REFINEMENTS = 96, 4  # so many cells are cut in thirds, and then as many of their parts, and so on


def method_for(space: Space) -> str:
    return GRID if len(space) <= 2 and space.is_continuous.all() else SAMPLING


def grid_points(space: Space, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the middles of about so many equal cells that fill the space, and the size of one."""
    side = round(count ** (1 / len(space)))
    cells = np.indices([side] * len(space)).reshape(len(space), -1).T
    return space.low + (cells + 0.5) * space.width / side, space.width / side


def by_grid(part: Slice, count: int) -> np.ndarray:
    """Sums over about so many cells. Those of least energy are cut finer, so that a narrow well is measured too."""
    space, rows, sums = part.space, np.arange(len(part))[:, None], []
    middles, size = grid_points(space, count)
    middles = np.broadcast_to(middles, (len(part), *middles.shape))
    thirds = np.array(list(itertools.product((-1, 0, 1), repeat=len(space))))
    for is_last in [*[False] * REFINEMENTS, True]:
        is_at_edge = (middles - size < space.low) | (middles + size > space.high)
        log_masses = np.log(size + is_at_edge * WALL * space.width).sum(-1) - part.energies(middles)  # with the tail
        if not is_last:
            finer = np.argsort(-log_masses, kind="stable")[:, : min(REFINED_CELLS, log_masses.shape[1] - 1)]
            log_masses[rows, finer], size = -np.inf, size / 3
            middles = (middles[rows, finer][:, :, None] + thirds * size).reshape(len(part), -1, len(space))
        sums.append(log_sum(log_masses))
    return log_sum(np.stack(sums, 1))


def weighted_draws(part: Slice, keys: np.ndarray, count: int, stream: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Returns draws from the proposal, and the logarithms of their importance weights."""
    points = part.proposal.drawn(keys, count, stream)
    return points, -part.energies(points) - part.proposal.log_density(points)


def by_sampling(part: Slice, keys: np.ndarray, count: int, rounds: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Returns an estimate from so many draws in each round, and its standard error."""
    sums = []
    for stream in range(rounds):
        log_weights = weighted_draws(part, keys, count, stream)[1]
        sums.append([log_sum(log_weights), log_sum(2 * log_weights)])
    of_weights, of_squares = log_sum(np.moveaxis(np.array(sums), 0, -1))
    variance = np.exp(of_squares - 2 * of_weights) - 1 / (count * rounds)
    return of_weights - math.log(count * rounds), np.sqrt(np.maximum(variance, 0))
