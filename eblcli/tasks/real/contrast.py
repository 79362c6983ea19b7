"""Draws the candidates with which a sample's real variable is contrasted in training."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from eblcli.data.dataset import Arrays, Split
from eblcli.data.fields import INPUT, LABEL
from eblcli.inference.real.fitting import completed
from eblcli.inference.real.mixture import normal_draws, uniform_draws
from eblcli.inference.real.space import Space
from eblcli.inference.real.variable import Variable
from eblcli.learning.objectives.candidates import ARE_RIGHT, BASES, LOG_SHARES, VALUES, Candidates

REACH = 4  # times the radius, of the candidates that lie round the right answer


def with_candidates(variable: Variable, split: Split, for_integral: bool) -> Split:
    """Returns the split that draws new candidates whenever a sample is shown. Blanks are drawn once, beforehand."""
    rows = split.labelled_rows if variable.name == LABEL else split.rows
    points, own = variable.blank(len(split.inputs)), variable.points(split.arrays, rows)
    points[rows] = completed(variable.mixture, variable.space, own) if variable.name == INPUT else own
    return replace(split, rows=rows, draw=partial(_draw, variable, split.arrays, points, for_integral))


def _draw(
    variable: Variable, arrays: Arrays, points: np.ndarray, for_integral: bool, rows: np.ndarray, keys: np.ndarray
) -> Arrays:
    space, candidates, radius = variable.space, Candidates.of(variable.model), variable.factor.radius
    assert candidates
    right = space.spread(points[rows], uniform_draws(keys, (len(space),), stream=1)[0])[:, None]
    drawn, count = {name: array[rows] for name, array in arrays.items()}, candidates.count - 1
    drawn |= candidates.plain_arrays(np.empty((len(rows), candidates.count, variable.size), np.float32))
    for places, proposal in variable.proposals(arrays, rows, variable.blank(len(rows)), candidates.count):
        own, key = right[places], keys[places]
        tried = np.concatenate(
            [own, proposal.drawn(key, count) if for_integral else _offenders(space, own, key, count, radius)], 1
        )
        inside, wall = space.clipped(tried)
        drawn[VALUES][places] = variable.samples(inside)
        drawn[BASES][places] = (wall + variable.base_energies(proposal, inside)) / variable.model.beta
        if for_integral:
            drawn[LOG_SHARES][places] = proposal.log_density(tried) + math.log(candidates.count)
        else:
            distances = np.where(
                space.is_continuous, (tried - own) / space.deviation, np.where(tried == own, 0, np.inf)
            )
            drawn[ARE_RIGHT][places] = np.square(distances).sum(-1) < radius**2
    return drawn


def _offenders(space: Space, right: np.ndarray, keys: np.ndarray, count: int, radius: float) -> np.ndarray:
    """Returns candidates for a margin: half of them just beyond the radius, and half anywhere.

    The proposal would always find an input's other right answers. No margin can hold between those, so a flat energy
    would then be as good as any.
    """
    uniform = uniform_draws(keys, (count, len(space) + 1))
    directions = normal_draws(uniform[..., 1:]) * space.is_continuous
    lengths = radius * REACH ** uniform[0, ..., :1] / (np.linalg.norm(directions, axis=-1, keepdims=True) + 1e-30)
    is_near = (np.arange(count) % 2 == 1)[:, None]
    return np.where(is_near, right + lengths * directions * space.deviation, space.evenly(uniform[0, ..., 1:]))
