"""Tells whether an input has several right answers, so that a regression would answer with none of them."""

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.storage import as_floats
from eblcli.inference.real.fitting import fitted_mixture
from eblcli.inference.real.space import Space

MIN_ROWS, MAX_ROWS, MAX_VALUES = 200, 2000, 16  # with more values in a row, a mixture is too rough to tell
MAX_TIES = 0.1  # of the rows. A target that is often 0, as sales are, still calls for its mean
LESS_LIKELY, FAR = 2, 0.25  # in nats, and in standard deviations
SHARE = 0.12  # of the rows


def has_branches(split: Split) -> bool:
    """Fits a mixture, and looks for rows whose mean answer is both far from their own and much less likely."""
    rows = split.rows[:: len(split) // MAX_ROWS + 1]
    inputs, targets = (
        as_floats(x[rows]).reshape(len(rows), -1).astype(np.float64) for x in (split.inputs, split.targets)
    )
    ties = max(np.unique(column, return_counts=True)[1].max() for column in targets.T)
    if len(rows) < MIN_ROWS or inputs.shape[1] + targets.shape[1] > MAX_VALUES or ties > MAX_TIES * len(rows):
        return False
    space = Space.of(points := np.hstack([inputs, targets]))
    answers = fitted_mixture(space, points).given(space, np.hstack([inputs, targets * np.nan]))
    means = (np.exp(answers.log_weights)[..., None] * answers.means).sum(1)
    of_own, of_mean = answers.log_density(np.stack([targets, means], 1)).T
    is_far = (np.abs(means - targets) > FAR * targets.std(0)).any(1)
    return bool(np.mean(is_far & (of_mean < of_own - LESS_LIKELY)) > SHARE)
