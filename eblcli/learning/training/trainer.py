"""The loop over epochs: steps, validation, checkpoints, and stopping."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from eblcli.data.dataset import Split
from eblcli.engine.executor import has_bfloat16, lanes
from eblcli.errors import Collapsed, EblError, InputError, Interrupted
from eblcli.model import file
from eblcli.model.model import Model

from ..diagnostics.collapse import collapse_of
from ..frozen.head import solve_head
from ..frozen.out_of_fold import out_of_fold
from ..objectives.losses import EnergyLoss
from ..recipes.freezing import is_autoregression
from ..records.checkpoint import Checkpoint
from ..records.run import VALIDATION
from ..records.saver import Saver
from .best_model import is_clearly_better
from .order import epoch_order
from .start import Start
from .task import TrainedTask
from .train_step import TrainStep

log = logging.getLogger(__name__)

TURN_SECONDS = 0.2  # between returns to Python, for the progress bar and Ctrl-C
MAX_BATCHES_IN_A_TURN = 4096


class Status(NamedTuple):
    epochs_done: float
    loss: float
    samples_per_second: float


class Trainer:
    """Trains a run through its stages and epochs, and validates and saves it after each epoch."""

    def __init__(self, start: Start, threads: int) -> None:
        self.checkpoint, self.run, self._claim = start.checkpoint, start.run, start.claim
        self.stop = threading.Event()  # once set, the trainer saves and raises Interrupted
        self.is_training = False  # otherwise there is no unsaved progress, and it may simply be interrupted
        self.longest_turn = MAX_BATCHES_IN_A_TURN  # between reports
        self._stages, self._threads, self._ranks = start.stages, threads, start.run.ranks
        if len(set(self._ranks.all_gather(lanes()))) > 1:
            raise InputError("Only some of the ranks' processors have AVX-512. Run on computers of one kind.")
        self._task_of, self._saver = start.task_of, Saver(self.run, self.checkpoint)
        self._enter_stage()
        self.task.before_training(self._dataset)
        workers, step = threads * self._ranks.size, self._train_step
        lacks_tiles = step and step.batch <= (workers - 1) * lanes() and workers * lanes() <= len(self._split)
        if step and lacks_tiles and (self._ranks.size > 1 or not step.executor.has_long_steps):
            log.info(
                f"A batch of {step.batch} cannot keep {workers} threads busy. train.batch={workers * lanes()} would."
            )

    @property
    def epochs_done(self) -> float:
        progress = self.checkpoint.progress
        return progress.epochs + (progress.batches / self._train_step.batches if self._train_step else 0)

    def epochs(self, report: Callable[[Status], None] = lambda _: None) -> Iterator[dict[str, Any]]:
        """Yields each epoch's metrics. They are saved by then, unless the `Saver` waits for more epochs."""
        with self._claim:
            while not is_finished(self.checkpoint):
                if _is_stage_over(self.checkpoint):
                    self._next_stage()
                self.is_training = bool(self._train_step)  # solving has nothing to save but its cached features
                metrics = self._epoch(report)
                self.is_training = self._saver.is_behind
                yield metrics
            require_sound(self.checkpoint)
            self._calibrate()

    def _epoch(self, report: Callable[[Status], None]) -> dict[str, Any]:
        checkpoint, progress, until = self.checkpoint, self.checkpoint.progress, self.checkpoint.train.until
        loss, speed, of_head = (*self._train_epoch(self._train_step, report), {}) if self._train_step else self._solve()
        self.task.after_epoch(self._split)
        validation, score = self._validate()
        metrics: dict[str, Any] = {"epoch": progress.epochs + 1, "loss": loss, "samples_per_second": round(speed, 1)}
        metrics |= validation | of_head | ({"stage": progress.stage} if checkpoint.recipe.stages else {})
        metrics["run"] = str(self.run.folder)

        progress.epochs, progress.batches, progress.loss_sum = progress.epochs + 1, 0, 0
        progress.is_reached = bool(score) and until is not None and score[0] <= until
        is_best = not score or not progress.best_score or score < progress.best_score
        progress.collapse = None
        if is_best or self._replaces_best_at_the_end():
            progress.best_epoch, progress.best_score, progress.is_calibrated = progress.epochs, score, False
            self._saver.keep_as_best()
        if is_finished(checkpoint):
            self._saver.write_best()
            progress.collapse = self._ranks.broadcast(self._examine() if self._ranks.rank == 0 else None)
        self.run.record(metrics)
        # Last of all: a kill before this repeats the epoch, and writes the same files again.
        if _is_stage_over(checkpoint):
            self._saver.save()
        else:
            self._saver.after_epoch()
        return metrics

    def _solve(self) -> tuple[float, float, dict[str, Any]]:
        """Solves the head. Without validation data, it is then validated on its out-of-fold outputs."""
        model, began = self.checkpoint.model, time.perf_counter()
        if any(factor.is_fitted for factor in model.structure.factors) or is_autoregression(model.structure):
            metrics = self.task.fit(self._split)
            return metrics.pop("loss"), len(self._split) / (time.perf_counter() - began), metrics
        fit = solve_head(model, self._recipe, self._split, self._threads, self._ranks)
        speed, metrics = len(self._split) / (time.perf_counter() - began), {"l2": fit.l2}
        if not self._validation and (held_out := out_of_fold(model, self._split)):
            self._validate_on(held_out)
            metrics |= {"cross_validated": len(held_out)}
            metrics |= {"interval": list(interval)} if (interval := self.task.main_interval(held_out)) else {}
        elif not self._validation:
            log.warning("There is no score: cross-validation needs two samples of a class that are new to the net.")
        return fit.loss, speed, metrics

    def _replaces_best_at_the_end(self) -> bool:
        """Says whether the last model is kept. Under `best: auto` it is, unless the best so far is clearly better."""
        checkpoint, train = self.checkpoint, self.checkpoint.train
        if train.best != "auto" or train.patience or not self._validation or not is_finished(checkpoint):
            return False
        replaces = False
        self._saver.write_best()
        if self._ranks.rank == 0:
            best = file.load(self.run.best, may_be_collapsed=True).model
            replaces = not is_clearly_better(self._task_for(best), self.task, self._validation)
        return self._ranks.broadcast(replaces)

    def _examine(self) -> str | None:
        """Says how the finished run has collapsed, if it has, and marks its best model so."""
        if not (collapse := self._collapse_of(self.checkpoint.model)):
            return None
        best = file.load(self.run.best, may_be_collapsed=True)
        if not isinstance(self._recipe.loss, EnergyLoss) and not self._collapse_of(best.model):
            return None  # a loss without a margin wanders, and the model that is kept is from a good moment
        best.notes[file.COLLAPSE] = collapse
        self.run.save(best, self.run.best)
        return collapse

    def _collapse_of(self, model: Model) -> str | None:
        return collapse_of(model, self._recipe.loss, self._split, self._task_for(model).collapse_symptom)

    def _task_for(self, model: Model) -> TrainedTask:
        """Returns the task for a model of the current stage."""
        return self._task_of(model, self._recipe, self._threads)

    def _calibrate(self) -> None:
        if self.task.needs_calibration and not self.checkpoint.progress.is_calibrated and self._ranks.rank == 0:
            best = file.load(self.run.best, may_be_collapsed=True)
            self._task_for(best.model).calibrate(self._dataset)
            file.save(best, self.run.best)
            self.checkpoint.progress.is_calibrated = True
            self._saver.save()

    def _next_stage(self) -> None:
        """Moves on to the next stage. That may change the validation data, so it chooses its best model anew."""
        checkpoint, progress = self.checkpoint, self.checkpoint.progress
        self.task.after_stage(checkpoint, self._dataset)
        progress.stage, progress.stage_start, progress.best_score = progress.stage + 1, progress.epochs, ()
        progress.is_reached = False
        checkpoint.model = self._stages.next_model(progress.stage, checkpoint.model, self._task_of)
        checkpoint.state = TrainStep.fresh_state(checkpoint.model, checkpoint.train)
        self._saver.save()
        self._enter_stage()

    def _enter_stage(self) -> None:
        checkpoint, threads = self.checkpoint, self._threads
        model, recipe = checkpoint.model, checkpoint.recipe.staged(checkpoint.progress.stage)
        self._recipe, self._dataset = recipe, self._stages.datasets[checkpoint.progress.stage]
        self.task = self._task_for(model)
        dataset = self.task.training_data(checkpoint, self._dataset)
        self._split = dataset.splits["train"]
        self._validation, self._turn = dataset.splits.get("validation"), 1
        self._train_step: TrainStep | None = None  # a stage that solves its head takes no steps
        if recipe.train.precision == "bfloat16" and not has_bfloat16():
            log.info("This processor has no bfloat16 products, so the net trains in float32.")
        if not recipe.train.solve:
            self._train_step = TrainStep(model, recipe, self._split, checkpoint.state, threads, self._ranks)
        self._validate_on(self._validation)

    def _validate_on(self, split: Split | None) -> None:
        self._validator = self.task.validator(split, self._split, self._ranks) if split else None

    def _train_epoch(self, train_step: TrainStep, report: Callable[[Status], None]) -> tuple[float, float]:
        progress, recipe, frozen = self.checkpoint.progress, self.checkpoint.recipe, self.checkpoint.frozen
        learnt = {name: values for name, values in self.checkpoint.model.parameters.items() if name not in frozen}
        began, samples = time.perf_counter(), 0
        train = self.checkpoint.train
        rows, keys = epoch_order(self._split, recipe.seed, progress.epochs, train.balance, train.labelled_share)
        while True:
            stops, turns = zip(*self._ranks.all_gather((self.stop.is_set(), self._turn)), strict=True)
            if any(stops):
                self._saver.save()
                self._ranks.broadcast(None)  # no rank may end the job before the leader has saved
                raise Interrupted(f"Stopped in epoch {progress.epochs + 1}, and saved.")
            self._saver.within_epoch()
            turn_began = time.perf_counter()
            losses = train_step.advance(
                progress.epochs - progress.stage_start, progress.batches, min(*turns, self.longest_turn), rows, keys
            )
            batches, now = -(-len(losses) // train_step.batch), time.perf_counter()
            self._turn = max(1, int(batches * TURN_SECONDS / (now - turn_began)))

            if not np.isfinite(losses).all():
                raise self._diverged(
                    "the loss", progress.batches + int(np.isfinite(losses).argmin()) // train_step.batch
                )
            for name, values in learnt.items():
                if not np.isfinite(values).all():
                    raise self._diverged(name, progress.batches + batches - 1)
            # cumsum adds strictly in order, so the sum does not depend on the length of the turns.
            progress.loss_sum = float(np.cumsum(np.r_[progress.loss_sum, losses.astype(np.float64)])[-1])
            progress.batches, samples = progress.batches + batches, samples + len(losses)

            loss, speed = (
                progress.loss_sum / min(progress.batches * train_step.batch, len(rows)),
                samples / (now - began),
            )
            report(Status(self.epochs_done, loss, speed))
            if progress.batches == train_step.batches:
                return loss, speed

    def _validate(self) -> tuple[dict[str, Any], tuple[float, ...]]:
        """Returns the validation metrics, and a score by which lower is better."""
        if not self._validator:
            return {}, ()
        measures = self._ranks.broadcast(self._validator())
        if not math.isfinite(loss := measures["loss"]):
            raise self._diverged("the validation loss", self._train_step.batches - 1 if self._train_step else 0)
        main, train = self.task.main_measure(measures), self.checkpoint.train
        cost = main.as_cost(measures[main.name])
        error = measures.get("error", cost)  # a sliding detector has one beside its main measure
        auto = cost if train.until is None else error
        score = {"auto": (auto, loss), "error": (error, loss), "loss": (loss,), "last": ()}[train.best]
        return {VALIDATION + key: value for key, value in measures.items()}, score

    def _diverged(self, what: str, batch: int) -> EblError:
        self._saver.write_best()
        progress, rate = self.checkpoint.progress, self.checkpoint.train.learning_rate
        kept = f"{self.run.best} keeps epoch {progress.best_epoch}" if progress.best_epoch else ""
        return EblError(
            f"Training diverged in epoch {progress.epochs + 1}, batch {batch + 1}: {what} is no longer finite. "
            f"{kept or f'{self.run.last} keeps the last good weights'}. "
            f"Try a train.learning_rate below {rate:g}, or normalise the input."
        )


def _is_stage_over(checkpoint: Checkpoint) -> bool:
    progress, train = checkpoint.progress, checkpoint.train
    waited = progress.epochs - max(progress.best_epoch, progress.stage_start)
    is_due = progress.epochs - progress.stage_start >= train.epochs
    return is_due or progress.is_reached or waited >= (train.patience or math.inf)


def is_finished(checkpoint: Checkpoint) -> bool:
    return checkpoint.progress.stage == len(checkpoint.recipe.all_stages) - 1 and _is_stage_over(checkpoint)


def require_sound(checkpoint: Checkpoint) -> None:
    if collapse := checkpoint.progress.collapse:
        raise Collapsed(f"Training collapsed: {collapse} The model will give no answers, but `ebl show` can draw it.")
