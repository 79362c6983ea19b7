"""Takes optimiser steps on the engine."""

import numpy as np

from eblcli.data.dataset import Split
from eblcli.engine.graph import reshape
from eblcli.engine.machine import Machine
from eblcli.engine.memory import aligned_zeros
from eblcli.model.model import Model

from .objective import Objective, engine_targets
from .optimizers import LevenbergMarquardt
from .recipe import Recipe


class Stepper:
    """The result depends only on the epoch's order, and not on how its batches are divided among calls."""

    def __init__(
        self, model: Model, recipe: Recipe, split: Split, state: dict[str, np.ndarray], threads: int, stage: int = 0
    ) -> None:
        self._train = train = recipe.course[stage].train
        self.batch = min(train.batch, len(split))
        self.batches = -(-len(split) // self.batch)
        self._arrays = {"weights": model.weights, "inputs": split.inputs, "targets": engine_targets(split.targets)}
        self._arrays |= state

        pictures = reshape(model.input(split.inputs.dtype), model.net.input.sample_shape)
        x = reshape(train.distortions.apply(pictures, model.net.input.color), model.net.input.net_shape)
        objective = Objective.of(model, recipe.loss, x, training=True)
        update = [train.optimizer.step(model.layout, train.l1, train.l2, train.momentum)]
        outputs = {"loss": objective.loss}
        self.machine = Machine(model.layout, outputs, threads, objective.derivatives(1), self.batch, update)
        if isinstance(train.optimizer, LevenbergMarquardt):
            samples = min(train.optimizer.samples, len(split))
            self._curvature = Machine(model.layout, {}, threads, objective.derivatives(2), samples)

    @staticmethod
    def fresh_state(model: Model, recipe: Recipe, stage: int = 0) -> dict[str, np.ndarray]:
        return {name: aligned_zeros(model.layout.size) for name in recipe.course[stage].train.optimizer.state}

    def advance(self, epoch: int, first: int, most: int, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Trains on up to `most` batches from batch `first` of a stage's epoch. Returns each sample's loss."""
        train, start = self._train, first * self.batch
        last = min(first + most, self.batches)
        if isinstance(train.optimizer, LevenbergMarquardt):
            period = max(1, train.optimizer.period // self.batch)
            last = min(last, (first // period + 1) * period)
            if first % period == 0:
                coming = (start + np.arange(min(train.optimizer.samples, len(rows)))) % len(rows)
                self._curvature.run(self._arrays, rows[coming], keys[coming])
                self._arrays["scales"][:] = 1 / (self._curvature.total + np.float32(train.optimizer.mu))

        steps = epoch * self.batches + np.arange(first, last)
        rates = train.learning_rate * train.schedule.at(steps / self.batches, train.epochs)
        if train.warmup:
            rates *= np.minimum(1, (steps + 1) / (train.warmup * self.batches))
        pace = train.optimizer.pace(rates, steps + 1, train.momentum).astype(np.float32)
        taken = slice(start, last * self.batch)
        return self.machine.run(self._arrays, rows[taken], keys[taken], {"pace": pace})["loss"].ravel()
