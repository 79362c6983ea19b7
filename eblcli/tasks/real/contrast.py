"""Draws the candidates with which a sample's real variable is contrasted in training."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from eblcli.data.dataset import Arrays, Split
from eblcli.data.fields import INPUT, LABEL
from eblcli.inference.real.fitting import completed
from eblcli.inference.real.mixture import uniform_draws
from eblcli.inference.real.variable import Variable
from eblcli.learning.objectives.candidates import ARE_RIGHT, BASES, LOG_SHARES, VALUES, Candidates


def with_candidates(variable: Variable, split: Split) -> Split:
    """Returns the split that draws new candidates whenever a sample is shown. Blanks are drawn once, beforehand."""
    rows = split.labelled_rows if variable.name == LABEL else split.rows
    points, own = variable.blank(len(split.inputs)), variable.points(split.arrays, rows)
    points[rows] = completed(variable.mixture, variable.space, own) if variable.name == INPUT else own
    return replace(split, rows=rows, draw=partial(_draw, variable, split.arrays, points))


def _draw(variable: Variable, arrays: Arrays, points: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> Arrays:
    space, candidates = variable.space, Candidates.of(variable.model)
    assert candidates
    right = space.spread(points[rows], uniform_draws(keys, (len(space),), stream=1)[0])
    drawn = {name: array[rows] for name, array in arrays.items()}
    drawn |= candidates.plain_arrays(np.empty((len(rows), candidates.count, variable.size), np.float32))
    for places, proposal in variable.proposals(arrays, rows, variable.blank(len(rows)), candidates.count):
        tried = np.concatenate([right[places, None], proposal.drawn(keys[places], candidates.count - 1)], 1)
        inside, wall = space.clipped(tried)
        offsets = np.abs(tried - tried[:, :1])
        distances = np.where(space.is_continuous, offsets / space.deviation, np.where(offsets > 0, np.inf, 0))
        drawn[VALUES][places] = variable.samples(inside)
        drawn[BASES][places] = (wall + variable.base_energies(proposal, inside)) / variable.model.beta
        drawn[LOG_SHARES][places] = proposal.log_density(tried) + math.log(candidates.count)
        drawn[ARE_RIGHT][places] = np.square(distances).sum(-1) < variable.factor.radius**2
    return drawn
