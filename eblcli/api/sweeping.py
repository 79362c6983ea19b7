"""A sweep: a folder with a run for each trial and seed, and sweep.json, from which it resumes."""

import itertools
import json
import logging
import statistics
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from eblcli.config.options import Count, Options
from eblcli.engine.ranks import Ranks
from eblcli.errors import EblError, InputError, suggest
from eblcli.files import write_atomically
from eblcli.learning.measuring.measures import Measure, main_measure
from eblcli.learning.recipes.recipe import Override, read_recipe
from eblcli.learning.records.run import VALIDATION, Run, metrics_of, validation_measures
from eblcli.tasks.evaluation import Request
from eblcli.tasks.registry import TASKS, task_to_evaluate

from .training import Training
from .trials import space_of, trials_of

log = logging.getLogger(__name__)

FORMAT, FILE = 1, "sweep.json"


class Result(NamedTuple):
    """What a run's best model scored on validation data, or on its held-out fold."""

    values: dict[str, float]
    measures: tuple[Measure, ...]  # of its task


Outcome = Result | str  # or why the run failed


class Sweep(Options):
    format: int = FORMAT
    net: str
    checksum: int  # of the net's file
    folder: str  # in which it was typed
    assignments: list[str]
    seeds: Count = Field(1, le=1000)
    random: Count | None = None
    folds: int | None = Field(None, ge=2, le=100)

    @classmethod
    def of(cls, net: Path, assignments: Sequence[str]) -> "Sweep":
        return cls(
            net=str(net.resolve()),
            checksum=zlib.crc32(net.read_bytes()),
            folder=str(Path.cwd()),
            assignments=list(assignments),
        )

    @classmethod
    def load(cls, folder: Path) -> "Sweep":
        try:
            values = json.loads((folder / FILE).read_bytes())
            if values["format"] <= FORMAT:
                return cls.model_validate(values)
        except (ValueError, LookupError, TypeError, InputError):
            raise InputError(f"{folder / FILE} is damaged. Move it away, and type the sweep's command again.") from None
        raise InputError(f"{folder} has format {values['format']}, and this ebl reads up to {FORMAT}. Upgrade ebl.")

    def save(self, folder: Path) -> None:
        write_atomically(folder / FILE, json.dumps(self.plain(), indent=1).encode())

    @property
    def trials(self) -> list[dict[str, str]]:
        return trials_of(space_of(self.assignments).choices, self.random)

    def _overrides(self, trial: dict[str, str], repeat: int = 0, fold: int = 1) -> list[Override]:
        """Repeats count up from the net's own seed."""
        typed = [*space_of(self.assignments).fixed, *(f"{key}={value}" for key, value in trial.items())]
        typed += [f"data.folds={self.folds}", f"data.fold={fold}"] if self.folds else []
        overrides = [(assignment, self.folder) for assignment in typed]
        if repeat:
            overrides.append((f"seed={read_recipe(Path(self.net), overrides).seed + repeat}", self.folder))
        return overrides

    def _require_same_net(self) -> None:
        if zlib.crc32(Path(self.net).read_bytes()) != self.checksum:
            raise InputError(f"{self.net} has changed since the sweep began. Restore it, or start another sweep.")

    def check(self) -> None:
        """A mistake that all trials share stops the sweep before it begins."""
        self._require_same_net()
        errors = []
        for trial in self.trials:
            try:
                recipe = read_recipe(Path(self.net), self._overrides(trial)).staged(-1)
                if recipe.data.validation == 0 and not recipe.train.solve and not self.folds:
                    raise recipe.data.error(
                        "a sweep ranks by validation data. Raise this, or add --folds.", "validation"
                    )
                return
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def run(self, home: Run, threads: int, ranks: Ranks) -> list[list[tuple[Path, Outcome]]]:
        """Each trial's runs. Those that are finished are not trained again."""
        trials, own = self.trials, {}
        repeats = list(itertools.product(range(self.seeds), range(1, (self.folds or 1) + 1)))
        names = [f"seed-{seed}" + (f"-fold-{fold}" if self.folds else "") for seed, fold in repeats]
        folders = [[home.folder / f"trial-{n + 1}-{name}" for name in names] for n in range(len(trials))]
        with home.claim():
            if ranks.rank == 0:
                self.save(home.folder)
            for job in range(ranks.rank, len(trials) * len(repeats), ranks.size):
                number, repeat = divmod(job, len(repeats))
                trial, folder = trials[number], folders[number][repeat]
                self._require_same_net()
                shown = " ".join(f"{key}={value}" for key, value in trial.items())
                log.info(f"Run {job + 1} of {len(trials) * len(repeats)}, {folder.name}: {shown}".removesuffix(": "))
                own[folder] = self._outcome(trial, *repeats[repeat], folder, threads)
            outcomes = {folder: outcome for share in ranks.all_gather(own) for folder, outcome in share.items()}
        for folder, outcome in outcomes.items():
            if isinstance(outcome, str):
                log.warning(f"{folder.name} failed: {outcome}")
        return [[(folder, outcomes[folder]) for folder in runs] for runs in folders]

    def _outcome(self, trial: dict[str, str], repeat: int, fold: int, folder: Path, threads: int) -> Outcome:
        try:
            training = Training(self.net, self._overrides(trial, repeat, fold), threads, folder, resume=True)
            training.finish()
            if self.folds:
                return _on_held_out_fold(folder, threads)
            if not (best := metrics_of(training.run.history(), training.checkpoint.progress.best_epoch)):
                return f"{training.run.metrics} lacks the best epoch. Delete the run to train it again."
            values = validation_measures(best)
            return Result(values, training.task.measures) if values else "The last stage has no validation data."
        except (EblError, MemoryError) as error:
            return str(error) or "Out of memory."


def _on_held_out_fold(folder: Path, threads: int) -> Result:
    """Scores a run as `ebl eval` does by default. The fold is its test split, so it has not chosen the run's model."""
    defaults = {
        option.name or "": option.to_info_dict()["default"] for kind in TASKS.values() for option in kind.eval_options
    }
    request = Request(folder, None, "test", defaultdict(lambda: None, defaults), threads)
    task = task_to_evaluate(request, threads)
    record = task.evaluate(request).record
    return Result({key: value for key, value in record.items() if isinstance(value, float)}, task.measures)


def remove_runs(home: Run) -> None:
    """Removes the runs of the sweep in this folder, and nothing else."""
    with home.claim():
        for folder in home.folder.glob("trial-*-seed-*"):
            Run(folder, home.ranks).remove()
    home.ranks.broadcast(None)  # no rank may resume a run that is yet to be removed


def ranking(
    trials: Sequence[dict[str, str]], runs: Sequence[list[tuple[Path, Outcome]]], measure: str | None
) -> list[dict[str, Any]]:
    """The best first. Trials with a failed run come after those with none."""
    results = [outcome for own in runs for _, outcome in own if isinstance(outcome, Result)]
    found, known = [result.values for result in results], [each for result in results for each in result.measures]
    shared = {key: value for values in found[:1] for key, value in values.items() if all(key in own for own in found)}
    measure = (measure or main_measure(known, shared).name).lower().removeprefix(VALIDATION)
    if found and measure not in shared:
        raise InputError(f"Not all runs have the measure '{measure}'. {suggest(measure, shared)} Add --resume to rank.")
    records: list[dict[str, Any]] = []
    for trial, own in zip(trials, runs, strict=True):
        scores = [outcome.values for _, outcome in own if isinstance(outcome, Result)]
        values = [each[measure] for each in scores]
        failures = [outcome for _, outcome in own if isinstance(outcome, str)]
        about: dict[str, Any] = {"values": values, "runs": [str(folder) for folder, _ in own], "failures": failures}
        about["measures"] = {key: _spread([each[key] for each in scores]) for key in shared}
        records.append({"settings": trial, "measure": VALIDATION + measure, **_spread(values), **about})
    cost = next((each for each in known if each.name == measure), Measure(measure)).as_cost
    records.sort(key=lambda record: (not record["values"], len(record["failures"]), cost(record["mean"] or 0)))
    return [{"rank": rank, **record} for rank, record in enumerate(records, 1)]


def _spread(values: list[float]) -> dict[str, float | None]:
    mean = statistics.fmean(values) if values else None
    return {"mean": mean, "deviation": float(np.std(values, ddof=1)) if len(values) > 1 else None}
