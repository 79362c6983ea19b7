"""Writes a run's two models. Frozen weights are most of such a file and never change, so they are not written often."""

import copy
import time

import numpy as np

from eblcli.engine.memory import aligned_zeros
from eblcli.model import file

from .checkpoint import Checkpoint
from .run import Run

SAVE_SECONDS = 120  # between checkpoints within a long epoch
MANY_FROZEN, SECONDS_WITH_MANY = 1 << 18, 30  # with so many frozen weights, short epochs are saved only so often


class Saver:
    """The best model is always written before the checkpoint, so a kill only repeats epochs, with the same results."""

    def __init__(self, run: Run, checkpoint: Checkpoint) -> None:
        self._run, self._checkpoint, self._saved_at = run, checkpoint, time.monotonic()
        self._best: tuple[file.Stored, dict[str, np.ndarray]] | None = None  # unwritten, with the weights that learn
        self.is_behind = False  # there are epochs that only this process knows of

    @property
    def _has_many_frozen(self) -> bool:
        parameters = self._checkpoint.model.store.parameters
        return sum(parameters[name].size for name in self._checkpoint.frozen) >= MANY_FROZEN

    def keep_as_best(self) -> None:
        """Remembers the model as it is now."""
        best, frozen = self._checkpoint.model_alone(), self._checkpoint.frozen
        if not self._has_many_frozen:
            self._run.save(best, self._run.best)
            return
        best.model = model = copy.copy(best.model)
        model.store = copy.copy(model.store)
        model.store.fixed = dict(model.store.fixed)
        self._best = best, {name: array.copy() for name, array in model.parameters.items() if name not in frozen}

    def write_best(self) -> None:
        if self._best:
            (best, learnt), self._best = self._best, None
            weights, best.model.weights = best.model.weights, aligned_zeros(best.model.layout.size)
            best.model.weights[...] = weights
            for name, view in best.model.parameters.items():
                if name in learnt:
                    view[...] = learnt[name]
            self._run.save(best, self._run.best)

    def save(self) -> None:
        self.write_best()
        self._run.save(self._checkpoint.whole(), self._run.last)
        self._saved_at, self.is_behind = time.monotonic(), False

    def within_epoch(self) -> None:
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self.save()

    def after_epoch(self) -> None:
        self.is_behind = True
        if not self._has_many_frozen or time.monotonic() - self._saved_at > SECONDS_WITH_MANY:
            self.save()
