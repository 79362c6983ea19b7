"""Chooses between a run's last model and the one that did best on validation data.

The best of many epochs on a few samples is mostly the luckiest, and on new data it is often worse than the last.
So it is kept only if it is better by more than the noise of the samples.
"""

import numpy as np

from eblcli.data.dataset import Split
from eblcli.model.model import Model

from ..measuring.evaluation import Evaluator
from ..objectives.losses import Loss

# By how many standard errors of the paired differences. Counts of mistakes are coarse, so they need more.
STANDARD_ERRORS = {"error": 2, "mse": 1.5, "loss": 1.5}


def is_clearly_better(earlier: Model, last: Model, loss: Loss, validation: Split, threads: int) -> bool:
    of_earlier, of_last = (Evaluator(model, loss, validation, threads).of_each_sample() for model in (earlier, last))
    measure = next((key for key in STANDARD_ERRORS if key in of_last), None)
    if measure is None:  # an RBM's measures are of the whole set, and smooth
        return True
    gains = of_last[measure].astype(np.float64) - of_earlier[measure]
    if len(gains) < 2:
        return False
    return bool(gains.mean() > STANDARD_ERRORS[measure] * gains.std(ddof=1) / np.sqrt(len(gains)))
