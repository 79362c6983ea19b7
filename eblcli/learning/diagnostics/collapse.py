"""Tells from the training samples whether a trained energy has collapsed: gone flat, or fallen without bound."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Split
from eblcli.model.model import Model

from ..objectives.loss_warnings import warnings_for
from ..objectives.losses import Loss

MAX_SAMPLES = 1000


def collapse_of(model: Model, loss: Loss, train: Split, symptom_in: Callable[[Split], str | None]) -> str | None:
    """Returns a sentence on how the model has collapsed and why, or None if it is sound.

    Only a model whose loss allows a collapse is examined. `symptom_in` is its task's test, on some training samples.
    """
    cause = next(warnings_for(model.structure, loss), None)
    rows = train.labelled_rows if model.answer else train.rows
    if not cause or not len(rows):
        return None
    symptom = symptom_in(replace(train, rows=np.random.default_rng(0).permutation(rows)[:MAX_SAMPLES]))
    return symptom and f"{symptom}. {cause}"
