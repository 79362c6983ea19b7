"""Where the time of a training step goes."""

import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from eblcli.engine.executor import lanes
from eblcli.engine.timing import peak_rate, step_times
from eblcli.model.model import Model

from ..recipes.recipe import Recipe
from ..training.train_step import TrainStep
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
    """Returns each part's cost in training on one thread, and the core's peak multiply-adds in a second."""
    train_step = _train_step(model, recipe, recipe.train.batch)
    rows = np.arange(train_step.batch)

    def run(batches: int) -> None:
        for _ in range(batches):
            train_step.advance(0, 0, 1, rows, rows)

    run(1)
    began = time.perf_counter()
    run(1)
    batches = int(np.clip(SECONDS / (time.perf_counter() - began), MIN_BATCHES, MAX_BATCHES))
    costs, samples = defaultdict[str, Cost](Cost), batches * train_step.batch
    for _, tensor, seconds in step_times(train_step.executor, lambda: run(batches)):
        name, is_backward = tensor.part if tensor else (OPTIMISER, True)
        cost = costs[_row(model, name)]
        if is_backward:
            cost.backward_seconds += seconds / samples
        else:
            cost.forward_seconds += seconds / samples
    # In a smaller batch, a lane may have only a patch of a sample, and so only some of its multiply-adds.
    counted = train_step if train_step.batch >= lanes() else _train_step(model, recipe, lanes())
    for tensor in (tensor for program in counted.executor.programs for _, tensor in program.made.values() if tensor):
        costs[_row(model, tensor.part[0])].multiply_adds += tensor.multiply_adds
    return costs, peak_rate()


def _row(model: Model, part: str | None) -> str:
    """Returns the row that a part is counted in. The members of a block share the block's row."""
    layer = ".".join((part or "").split(".")[:2])
    return layer if layer in model.layers else part or OTHER


def _train_step(model: Model, recipe: Recipe, batch: int) -> TrainStep:
    """Returns a training step on one batch of random samples, which leaves the weights as they are."""
    split = random_split(model, batch, np.random.default_rng(0))
    unchanging = recipe.model_copy(
        update={"train": recipe.train.model_copy(update={"learning_rate": 0, "batch": batch})}
    )
    return TrainStep(model, unchanging, split, TrainStep.fresh_state(model, unchanging.train), 1, may_cache=False)
