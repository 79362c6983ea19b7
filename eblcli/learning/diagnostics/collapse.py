"""Tells from the training samples whether a trained energy has collapsed: gone flat, or fallen without bound."""

from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import LABEL
from eblcli.inference.answers import Predictor
from eblcli.model.model import Model

from ..measuring.evaluation import Evaluator
from ..objectives.loss_warnings import has_no_floor, warnings_for
from ..objectives.losses import EnergyLoss, Loss
from ..objectives.rbm_losses import RbmLoss

MAX_SAMPLES = 1000
FLAT_OVER_CLASSES = 0.5  # in nats between a sample's best and worst class: no probability of two is then above 62%
FLAT_OVER_INPUTS = 0.01  # in nats between training samples and scrambled ones
FALLEN = -10  # a mean energy that only a runaway reaches
HARDLY_BETTER = 0.8  # than a constant answer, as a ratio of errors


def collapse_of(model: Model, loss: Loss, train: Split, threads: int) -> str | None:
    """A sentence on how the model has collapsed and why, or None if it is sound."""
    flaw = next(warnings_for(model.structure, loss), None)
    rows = train.labelled_rows if model.answer else train.rows
    if not flaw or not len(rows) or isinstance(loss, RbmLoss):
        return None
    split = replace(train, rows=np.random.default_rng(0).permutation(rows)[:MAX_SAMPLES])
    symptom = _symptom(model, loss, split, threads)
    return symptom and f"{symptom}. {flaw}"


def _symptom(model: Model, loss: Loss, split: Split, threads: int) -> str | None:
    each, targets = Evaluator(model, loss, split, threads).of_each_sample(), split.targets[split.rows]
    if has_no_floor(model.structure, loss) and (energy := each["energy"].mean()) < FALLEN:
        return f"its energy has fallen to {energy:.3g}, and nothing stops it"
    is_flat = "score_range" in each and model.beta * each["score_range"].mean() < FLAT_OVER_CLASSES
    if is_flat and isinstance(loss, EnergyLoss):
        return "its energy is nearly flat over the answers"
    if "error" in each:
        constant_error = 1 - np.unique(targets, axis=0, return_counts=True)[1].max() / len(targets)
        if 0 < HARDLY_BETTER * constant_error <= each["error"].mean():
            return f"it gets {each['error'].mean():.0%} of its own training samples wrong"
    elif model.answer == LABEL:
        if not each["mse"].mean() < HARDLY_BETTER * targets.var(0).mean():
            return "it fits its own training samples no better than a constant"
    elif _is_flat_over_inputs(model, split, each["energy"], threads):
        return "scrambled inputs have as low an energy as its training samples"
    return None


def _is_flat_over_inputs(model: Model, split: Split, energies: np.ndarray, threads: int) -> bool:
    samples = split.inputs[split.rows].reshape(len(split), -1)
    scrambled = np.random.default_rng(0).permuted(samples, axis=0)
    others = Predictor(model, threads).all_of(
        "energy",
        scrambled,
        given={name: split.arrays[name][split.rows] for name in model.fields.given if name in split.arrays},
    )
    return samples.shape[1] > 1 and bool(model.beta * (others.mean() - energies.mean()) < FLAT_OVER_INPUTS)
