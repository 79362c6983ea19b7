"""Chooses between a run's last model and the one that did best on validation data.

The best of many epochs on a few samples is mostly the luckiest, and on new data it is often worse than the last.
So it is kept only if it is better by more than the noise of the samples.
"""

import numpy as np

from eblcli.data.dataset import Split

from .task import TrainedTask

# By how many standard errors of the paired differences. Counts of mistakes are coarse, so they need more.
STANDARD_ERRORS, STANDARD_ERRORS_OF_A_SHARE = 1.5, 2


def is_clearly_better(earlier: TrainedTask, last: TrainedTask, validation: Split) -> bool:
    """Compares the models of two tasks, sample by sample. The earlier one had the better mean."""
    of_earlier, of_last = earlier.main_scores(validation), last.main_scores(validation)
    if of_earlier is None or of_last is None:  # a measure of the whole set is smooth, so its best is no fluke
        return True
    measure, differences = of_last[0], of_last[1].astype(np.float64) - of_earlier[1]
    if len(differences) < 2:
        return False
    standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
    needed = STANDARD_ERRORS_OF_A_SHARE if measure.is_share else STANDARD_ERRORS
    return bool(measure.as_cost(differences.mean()) > needed * standard_error)
