"""The loop over epochs: steps, validation, checkpoints, and stopping."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from eblcli.data.dataset import Dataset
from eblcli.engine.machine import lanes
from eblcli.errors import EblError, Interrupted

from .checkpoint import Checkpoint
from .evaluation import Evaluator
from .order import epoch_order
from .run import Run
from .stepper import Stepper

log = logging.getLogger(__name__)

TURN_SECONDS = 0.2  # between returns to Python, for the progress bar and Ctrl-C
MOST_BATCHES_IN_A_TURN = 4096
SAVE_SECONDS = 120  # between checkpoints within a long epoch


class Status(NamedTuple):
    epochs_done: float
    loss: float
    samples_per_second: float


class Trainer:
    def __init__(self, checkpoint: Checkpoint, dataset: Dataset, run: Run, threads: int) -> None:
        self.checkpoint, self.run = checkpoint, run
        self.stop = threading.Event()  # once set, the trainer saves and raises Interrupted
        model, recipe = checkpoint.model, checkpoint.recipe
        self._split, validation = dataset.splits["train"], dataset.splits.get("validation")
        self._stepper = Stepper(model, recipe, self._split, checkpoint.state, threads)
        self._evaluator = Evaluator(model, recipe.loss, validation, threads) if validation else None
        self.batches = self._stepper.batches
        self._turn, self._saved_at = 1, time.monotonic()
        if self._stepper.machine.tiles_at_once < threads and threads * lanes() <= len(self._split):
            log.info(
                f"A batch of {self._stepper.batch} cannot keep {threads} threads busy. "
                f"train.batch={threads * lanes()} would."
            )

    def epochs(self, report: Callable[[Status], None] = lambda _: None) -> Iterator[dict[str, Any]]:
        """Yields each epoch's metrics, after they are saved."""
        while not is_finished(self.checkpoint):
            loss, speed = self._train_epoch(report)
            progress = self.checkpoint.progress
            metrics: dict[str, Any] = {
                "epoch": progress.epochs + 1,
                "loss": loss,
                "samples_per_second": round(speed, 1),
            }
            validation, score = self._validate()
            metrics = {**metrics, **validation, "run": str(self.run.folder)}

            progress.epochs, progress.batches, progress.loss_sum = progress.epochs + 1, 0, 0
            if not score or not progress.best_score or score < progress.best_score:
                progress.best_epoch, progress.best_score = progress.epochs, score
                self.checkpoint.save_model(self.run.best)
            self.run.record(metrics)
            self._save()  # last of all: a kill before this repeats the epoch, and writes the same files again
            yield metrics

    def _train_epoch(self, report: Callable[[Status], None]) -> tuple[float, float]:
        stepper, progress, recipe = self._stepper, self.checkpoint.progress, self.checkpoint.recipe
        began, samples = time.perf_counter(), 0
        rows, keys = epoch_order(self._split, recipe.seed, progress.epochs, recipe.train.balance)
        while True:
            if self.stop.is_set():
                self._save()
                raise Interrupted(f"Stopped in epoch {progress.epochs + 1}, and saved.")
            if time.monotonic() - self._saved_at > SAVE_SECONDS:
                self._save()
            turn_began = time.perf_counter()
            losses = stepper.advance(progress.epochs, progress.batches, self._turn, rows, keys)
            batches, now = -(-len(losses) // stepper.batch), time.perf_counter()
            self._turn = max(1, min(int(batches * TURN_SECONDS / (now - turn_began)), MOST_BATCHES_IN_A_TURN))

            if not np.isfinite(losses).all():
                raise self._diverged("the loss", progress.batches + int(np.isfinite(losses).argmin()) // stepper.batch)
            for name, values in self.checkpoint.model.parameters.items():
                if not np.isfinite(values).all():
                    raise self._diverged(name, progress.batches + batches - 1)
            # cumsum adds strictly in order, so the sum does not depend on the length of the turns.
            progress.loss_sum = float(np.cumsum(np.r_[progress.loss_sum, losses.astype(np.float64)])[-1])
            progress.batches, samples = progress.batches + batches, samples + len(losses)

            loss, speed = progress.loss_sum / min(progress.batches * stepper.batch, len(rows)), samples / (now - began)
            report(Status(progress.epochs + progress.batches / stepper.batches, loss, speed))
            if progress.batches == stepper.batches:
                return loss, speed

    def _validate(self) -> tuple[dict[str, Any], tuple[float, ...]]:
        """The metrics, and a score by which lower is better."""
        if self._evaluator is None:
            return {}, ()
        measures = self._evaluator.measure()
        if not math.isfinite(measures.loss):
            raise self._diverged("the validation loss", self._stepper.batches - 1)
        key, value = ("error", measures.error) if self.checkpoint.model.task.classes else ("mse", measures.mse)
        return {f"validation_{key}": value, "validation_loss": measures.loss}, (value, measures.loss)

    def _save(self) -> None:
        self.checkpoint.save(self.run.last)
        self._saved_at = time.monotonic()

    def _diverged(self, what: str, batch: int) -> EblError:
        progress, rate = self.checkpoint.progress, self.checkpoint.recipe.train.learning_rate
        kept = f"{self.run.best} keeps epoch {progress.best_epoch}" if progress.best_epoch else ""
        return EblError(
            f"Training diverged in epoch {progress.epochs + 1}, batch {batch + 1}: {what} is no longer finite. "
            f"{kept or f'{self.run.last} keeps the last good weights'}. "
            f"Try a train.learning_rate below {rate:g}, or normalise the input."
        )


def is_finished(checkpoint: Checkpoint) -> bool:
    progress, train = checkpoint.progress, checkpoint.recipe.train
    out_of_patience = train.patience is not None and progress.epochs - progress.best_epoch >= train.patience
    return progress.epochs >= train.epochs or out_of_patience
