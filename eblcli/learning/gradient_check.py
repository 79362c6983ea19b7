"""Compares a net's gradients with finite differences of its loss."""

import copy

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.distortions import Distortions
from eblcli.data.language import Questions
from eblcli.engine.machine import Machine
from eblcli.model.model import Model

from .feed import Feed
from .losses import EnergyLoss, Loss
from .objective import Objective
from .rbm_losses import RbmLoss

TOLERANCE = 0.02
SAMPLES, DIRECTIONS = 4, 3
STEPS = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)


def random_split(model: Model, count: int, random: np.random.Generator) -> Split:
    task, questions = model.task, None
    targets: np.ndarray = random.normal(size=(count, task.outputs))
    if task.classes:
        targets = random.integers(0, len(task.classes), (count, task.length) if task.length else count)
    if language := task.language:
        questions = Questions(random.integers(0, len(language.vocabulary), (count, language.length)), np.zeros(count))
    return Split.whole(random.random((count, model.input().size), np.float32), targets, questions)


def gradient_errors(model: Model, loss: Loss, threads: int) -> dict[str, float]:
    """For each array of parameters, the error of the slope along random directions, relative to a typical slope.

    In float32, long steps cross kinks and short ones drown in rounding, so each direction counts its best step.
    A wrong gradient is wrong at every step. Each direction has samples of its own, since one may sit on a kink.
    Continuous latent variables are held at random values, because inference is not exact enough for differences.
    For an RBM, whose update is the gradient of nothing, it checks the free energy.
    """
    random, count = np.random.default_rng(0), SAMPLES * DIRECTIONS
    split = random_split(model, count, random)
    model = copy.copy(model)
    weights = model.weights = model.layout.pack(model.parameters)
    for values in model.layout.views(weights).values():  # off the kinks, where biases of zero would sit
        values += random.normal(0, 0.1 * (values.std() or 1), values.shape).astype(np.float32)
    feed = Feed(model, split)
    objective = Objective(model, EnergyLoss() if isinstance(loss, RbmLoss) else loss, Distortions(), infers=False)
    backward = Machine(model.layout, {}, threads, objective.derivatives(1), SAMPLES)
    forward = Machine(model.layout, {"loss": objective.loss}, threads)

    def loss_at(rows: np.ndarray, values: np.ndarray, moved: np.ndarray) -> float:
        values[...] = moved
        return float(feed.run(forward, rows, rows)["loss"].mean(dtype=np.float64))

    misses: dict[str, list[float]] = {name: [] for name in model.layout.shapes if name not in model.store.tracked}
    for rows in np.arange(count).reshape(DIRECTIONS, SAMPLES):
        feed.run(backward, rows, rows)
        for name in misses:
            values = model.layout.views(weights)[name]
            gradient, start = model.layout.views(backward.total)[name].astype(np.float64), values.copy()
            rounding = 1e-7 * max(1, abs(loss_at(rows, values, start))) / STEPS[0]
            typical = np.linalg.norm(gradient) + rounding / TOLERANCE * 4
            direction, best = random.choice([-1.0, 1.0], values.shape), np.inf
            for step in STEPS:
                rise = loss_at(rows, values, start + step * direction) - loss_at(rows, values, start - step * direction)
                best = min(best, abs(rise / (2 * step) - (gradient * direction).sum()) / typical)
                if best < TOLERANCE / 20:
                    break
            misses[name].append(best)
            values[...] = start
    return {name: float(np.median(found)) for name, found in misses.items()}
