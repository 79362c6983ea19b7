"""Where the time of a training step goes."""

import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from eblcli.engine.executor import lanes
from eblcli.engine.timing import peak_rate, step_times
from eblcli.model.model import Model

from ..recipes.recipe import Recipe
from ..training.stepper import Stepper
from .gradient_check import random_split

SECONDS, MIN_BATCHES, MAX_BATCHES = 0.4, 3, 200
OTHER, OPTIMISER = "input and loss", "optimiser"


@dataclass
class Cost:
    """For one sample."""

    forward_seconds: float = 0
    backward_seconds: float = 0
    multiply_adds: float = 0


def profile(model: Model, recipe: Recipe) -> tuple[dict[str, Cost], float]:
    """Each part's cost in training on one thread, and the multiply-adds in a second that the core can reach."""
    stepper = _stepper(model, recipe, recipe.train.batch)
    rows = np.arange(stepper.batch)

    def run(batches: int) -> None:
        for _ in range(batches):
            stepper.advance(0, 0, 1, rows, rows)

    run(1)
    began = time.perf_counter()
    run(1)
    batches = int(np.clip(SECONDS / (time.perf_counter() - began), MIN_BATCHES, MAX_BATCHES))
    costs, samples = defaultdict[str, Cost](Cost), batches * stepper.batch
    for _, tensor, seconds in step_times(stepper.executor, lambda: run(batches)):
        name, is_backward = tensor.part if tensor else (OPTIMISER, True)
        cost = costs[name or OTHER]
        cost.backward_seconds += seconds / samples * is_backward
        cost.forward_seconds += seconds / samples * (not is_backward)
    # In a smaller batch, a lane may have only a patch of a sample, and so only some of its multiply-adds.
    counted = stepper if stepper.batch >= lanes() else _stepper(model, recipe, lanes())
    for tensor in (tensor for program in counted.executor.programs for _, tensor in program.made.values() if tensor):
        costs[tensor.part[0] or OTHER].multiply_adds += tensor.multiply_adds
    return costs, peak_rate()


def _stepper(model: Model, recipe: Recipe, batch: int) -> Stepper:
    """On one batch of random samples. It leaves the weights as they are."""
    split = random_split(model, batch, np.random.default_rng(0))
    still = recipe.model_copy(update={"train": recipe.train.model_copy(update={"learning_rate": 0, "batch": batch})})
    return Stepper(model, still, split, Stepper.fresh_state(model, still.train), 1)
