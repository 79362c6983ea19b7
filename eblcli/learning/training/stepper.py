"""Takes optimiser steps on the engine."""

from functools import partial

import numpy as np

from eblcli.data.dataset import Split
from eblcli.engine import kernels, ops
from eblcli.engine.executor import Executor
from eblcli.engine.gradients import Update
from eblcli.engine.memory import aligned_zeros
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.engine.steps import Address, Step
from eblcli.errors import InputError
from eblcli.model.model import Model

from ..objectives.feed import Feed
from ..objectives.normalizer import Normalizer
from ..objectives.objective import Objective
from ..objectives.rbm_losses import CHAINS, PLACES
from ..recipes.optimizers import LevenbergMarquardt
from ..recipes.recipe import Recipe, Train


class Stepper:
    """The result depends only on the epoch's order, and not on how its batches are divided among calls."""

    def __init__(
        self,
        model: Model,
        recipe: Recipe,
        split: Split,
        state: dict[str, np.ndarray],
        threads: int,
        ranks: Ranks = ALONE,
    ) -> None:
        """`recipe` is that of one stage. Persistent chains are added to `state`, if it lacks them."""
        self._train = train = recipe.train
        self.batch = min(train.batch, len(split))
        self.batches = -(-len(split) // self.batch)
        self._feed, self._state, self._ranks, layout = Feed(model, split), state, ranks, model.layout

        objective = Objective(model, recipe.loss, train.distortions, split.inputs.dtype, self._feed.lacks_labels)
        self._chains = {
            CHAINS + rbm_state.rbm.name: rbm_state.chains for rbm_state in objective.rbm_states if rbm_state.chains
        }
        for name, chains in self._chains.items():
            kept = state.setdefault(name, np.zeros((self.batch, chains.size), np.float32))
            if kept.shape != (self.batch, chains.size) or kept.dtype != np.float32:
                raise InputError("The run's persistent chains are damaged. Start from its weights with --from.")
        outputs = {"loss": objective.loss} | {name: ops.store(h, name, PLACES) for name, h in self._chains.items()}
        gradients = objective.derivatives(1, train.frozen or ())
        step = partial(train.optimizer.step, l1=train.l1, l2=train.l2, momentum=train.momentum)
        update = Update(step, train.optimizer.state[0])
        norms = [_unit_norm(model, name) for name in model.store.atoms if name in gradients]
        self.executor = Executor(
            layout, outputs, threads, gradients, self.batch, update, constraints=norms, ranks=ranks
        )
        self._exact = [Normalizer(model, one.enumeration, threads) for one in objective.rbm_states if one.enumeration]
        if isinstance(train.optimizer, LevenbergMarquardt):
            samples = min(train.optimizer.samples, len(split))
            self._curvature = Executor(layout, {}, threads, objective.derivatives(2, train.frozen or ()), samples)

    @staticmethod
    def fresh_state(model: Model, train: Train) -> dict[str, np.ndarray]:
        return {name: aligned_zeros(model.layout.size) for name in train.optimizer.state}

    def advance(self, epoch: int, first: int, max_batches: int, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Trains on up to `max_batches` from batch `first` of a stage's epoch. Returns each sample's loss."""
        train, start = self._train, first * self.batch
        last = min(first + (1 if self._exact else max_batches), self.batches)
        if isinstance(train.optimizer, LevenbergMarquardt):
            period = max(1, train.optimizer.period // self.batch)
            last = min(last, (first // period + 1) * period)
            if first % period == 0:
                coming = (start + np.arange(min(train.optimizer.samples, len(rows)))) % len(rows)
                self._feed.run(self._curvature, rows[coming], keys[coming])
                self._state["scales"][:] = 1 / (self._curvature.total + np.float32(train.optimizer.mu))

        steps = epoch * self.batches + np.arange(first, last)
        rates = train.learning_rate * train.schedule.at(steps / self.batches, train.epochs)
        if train.warmup:
            rates *= np.minimum(1, (steps + 1) / (train.warmup * self.batches))
        step_sizes = train.optimizer.step_sizes(rates, steps + 1, train.momentum).astype(np.float32)
        taken = slice(start, last * self.batch)
        arrays = self._state | (self._exact[0].arrays() if self._exact else {})
        before = {name: arrays[name].copy() for name in self._chains if self._ranks.size > 1}
        losses = self._feed.run(self.executor, rows[taken], keys[taken], arrays, {"step_sizes": step_sizes})[
            "loss"
        ].ravel()
        for name, earlier in before.items():  # each rank has moved only the chains of its own samples
            self._ranks.add_up(moves := arrays[name] - earlier)
            arrays[name][...] = earlier + moves
        return losses


def _unit_norm(model: Model, name: str) -> Step:
    atoms = model.store.atoms[name].ravel()
    members, starts = np.argsort(atoms, kind="stable"), np.r_[0, np.cumsum(np.bincount(atoms))]
    places = Address("schedule"), Address("weights", model.layout.offsets[name])
    return Step(kernels.update.unit_norm, len(starts) - 1, *places, members.astype(np.int32), starts.astype(np.int32))
