"""Training, as programs and commands start it."""

import io
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eblcli.engine.ranks import ALONE, Ranks
from eblcli.errors import InputError
from eblcli.files import write_atomically
from eblcli.learning.recipes.recipe import Override, find_net, typed_here
from eblcli.learning.records.run import Run
from eblcli.learning.training import start
from eblcli.learning.training.trainer import Trainer, is_finished
from eblcli.tasks.base import Task
from eblcli.tasks.registry import task_of

from .models import Location, Model, as_array, load, thread_count

log = logging.getLogger(__name__)


class Training:
    """A run that is begun or resumed, and checked. Nothing is compiled before `trainer` is called."""

    def __init__(
        self,
        net: str,
        overrides: list[Override],
        threads: int,
        out: Path | None = None,
        resume: bool = False,
        weights_from: Path | None = None,
        ranks: Ranks = ALONE,
        force: bool = False,
    ) -> None:
        if resume and not out:
            named = Path(net) if Path(net).is_dir() else Path(net).parent
            out = named if Run(named).last.exists() else None
        run = Run(out, ranks) if out else Run.latest(find_net(net).stem, ranks) if resume else None
        self.is_resumed = ranks.broadcast(bool(resume and run and run.last.exists()))
        if run and self.is_resumed:
            is_own_net = Path(net).resolve() in (run.folder.resolve(), run.last.resolve(), run.best.resolve())
            self._start = start.resume(None if is_own_net else find_net(net), overrides, run, threads, task_of)
        else:
            path = find_net(net)
            where = run or path.stem
            self._start = start.begin(path, overrides, where, weights_from, threads, task_of, ranks, force)
        self.run, self.checkpoint, self._threads = self._start.run, self._start.checkpoint, threads
        self.dataset = self._start.stages.datasets[self.checkpoint.progress.stage]

    @property
    def task(self) -> Task:
        """The task of the stage that the run has reached."""
        checkpoint = self.checkpoint
        return task_of(checkpoint.model, checkpoint.recipe.staged(checkpoint.progress.stage), self._threads)

    @property
    def is_finished(self) -> bool:
        """False for a run that collapsed, so that its trainer says so again."""
        progress = self.checkpoint.progress
        is_ready = progress.is_calibrated or not self.task.needs_calibration
        return is_finished(self.checkpoint) and is_ready and not progress.collapse

    def trainer(self) -> Trainer:
        for warning in self.checkpoint.recipe.warnings():
            log.warning(warning)
        return Trainer(self._start, self._threads)

    def finish(self, on_epoch: Callable[[dict[str, Any]], object] = lambda _: None) -> None:
        with self._start.claim:  # there may be no trainer to give it up
            for metrics in () if self.is_finished else self.trainer().epochs():
                on_epoch(metrics)


def train(
    net: Location,
    inputs: np.ndarray | None = None,
    targets: np.ndarray | None = None,
    *,
    fields: Mapping[str, np.ndarray] | None = None,
    settings: Mapping[str, object] | None = None,
    out: Location | None = None,
    resume: bool = False,
    weights_from: Location | None = None,
    threads: int | None = None,
    on_epoch: Callable[[dict[str, Any]], object] = lambda _: None,
) -> Model:
    """Does what `ebl train` does, and returns the best model. `settings` has dotted keys, as the command line has.

    Arrays replace the net's own data. They are saved in the run as data.npz, so that it can resume and be evaluated.
    `fields` has an array for each further field that the net declares.
    """
    overrides = typed_here(f"{key}={_as_yaml(value)}" for key, value in (settings or {}).items())
    name, source = os.fspath(net), Path(weights_from) if weights_from else None
    start_in = partial(Training, name, threads=thread_count(threads), resume=resume, weights_from=source)
    if inputs is None:
        if targets is not None or fields:
            raise InputError(f"There are {'fields' if fields else 'targets'}, but no inputs.")
        training = start_in(overrides, out=Path(out) if out else None)
    elif resume:
        raise InputError("A run keeps its arrays, so resume it without them.")
    else:
        with _holding(Run(Path(out)) if out else Run.create(find_net(name).stem), inputs, targets, fields or {}) as run:
            own_data = typed_here([f"data.path={_as_yaml(run.arrays)}"])
            training = start_in(own_data + overrides, out=run.folder)
    training.finish(on_epoch)
    return load(training.run.folder, threads)


def _as_yaml(value: object) -> str:
    """Text is taken as it would be typed. A path is quoted, since it may begin with a bracket."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


@contextmanager
def _holding(
    run: Run, inputs: np.ndarray, targets: np.ndarray | None, fields: Mapping[str, np.ndarray]
) -> Iterator[Run]:
    """Saves the arrays in a new run, and takes them away again if it cannot start."""
    run.require_unused()
    if run.arrays.exists():
        raise InputError(f"A new run would overwrite {run.arrays}. Choose another folder.")
    try:
        arrays: dict[str, Any] = {"x": as_array(inputs)}
        for name, values in {**fields, "y": targets}.items():
            if values is not None:
                array = as_array(values)
                arrays[name] = array.astype(str) if array.dtype == object else array
        np.savez(content := io.BytesIO(), **arrays)
        run.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(run.arrays, content.getvalue())
        yield run
    except BaseException:
        run.arrays.unlink(missing_ok=True)
        with suppress(OSError):
            run.folder.rmdir()
        raise
