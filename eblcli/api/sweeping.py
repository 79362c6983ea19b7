"""A sweep: a folder with a run for each trial and seed, and sweep.json, from which it resumes."""

import json
import logging
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from eblcli.config.options import Count, Options
from eblcli.engine.ranks import Ranks
from eblcli.errors import EblError, InputError, Interrupted, suggest
from eblcli.files import write_atomically
from eblcli.learning.evaluation import main_measure
from eblcli.learning.recipe import Override, find_net, read_recipe
from eblcli.learning.run import Run
from eblcli.learning.trials import space_of, trials_of

from .training import Training

log = logging.getLogger(__name__)

FORMAT, FILE = 1, "sweep.json"
Outcome = dict[str, float] | str  # the validation measures of the best model, or why the run failed


class Sweep(Options):
    format: int = FORMAT
    net: str
    folder: str  # in which it was typed
    assignments: list[str]
    seeds: Count = Field(1, le=1000)
    random: Count | None = None

    @classmethod
    def load(cls, folder: Path) -> "Sweep":
        try:
            values = json.loads((folder / FILE).read_bytes())
            if values["format"] <= FORMAT:
                return cls.model_validate(values)
        except (ValueError, LookupError, TypeError, InputError):
            raise InputError(f"{folder / FILE} is damaged. Move it away, and type the sweep's command again.") from None
        raise InputError(f"{folder} has format {values['format']}, and this ebl reads up to {FORMAT}. Upgrade ebl.")

    @property
    def trials(self) -> list[dict[str, str]]:
        return trials_of(space_of(self.assignments).choices, self.random)

    def _overrides(self, trial: dict[str, str], seed: int | None) -> list[Override]:
        typed = [*space_of(self.assignments).fixed, *(f"{key}={value}" for key, value in trial.items())]
        return [(assignment, self.folder) for assignment in [*typed, *([] if seed is None else [f"seed={seed}"])]]

    def check(self) -> None:
        """A mistake that all trials share stops the sweep before it begins."""
        if self.seeds > 1 and any(text.partition("=")[0].strip().lower() == "seed" for text in self.assignments):
            raise InputError("--seeds sets the key seed. Give only one of the two.")
        faults = []
        for trial in self.trials:
            try:
                read_recipe(find_net(self.net), self._overrides(trial, None))
                return
            except InputError as fault:
                faults.append(fault)
        raise faults[0]

    def run(self, home: Run, threads: int, ranks: Ranks) -> list[list[tuple[Path, Outcome]]]:
        """Each trial's runs. Those that are finished are not trained again."""
        home.claim()
        if ranks.rank == 0:
            write_atomically(home.folder / FILE, json.dumps(self.plain(), indent=1).encode())
        trials, own = self.trials, {}
        folders = [
            [home.folder / f"trial-{n + 1}-seed-{seed}" for seed in range(self.seeds)] for n in range(len(trials))
        ]
        for job in range(ranks.rank, len(trials) * self.seeds, ranks.size):
            number, seed = divmod(job, self.seeds)
            folder, shown = folders[number][seed], " ".join(f"{key}={value}" for key, value in trials[number].items())
            log.info(f"Run {job + 1} of {len(trials) * self.seeds}, {folder.name}: {shown}")
            own[folder] = self._outcome(self._overrides(trials[number], seed or None), folder, threads)
        outcomes = {folder: outcome for share in ranks.collect(own) for folder, outcome in share.items()}
        home.release()
        return [[(folder, outcomes[folder]) for folder in runs] for runs in folders]

    def _outcome(self, overrides: list[Override], folder: Path, threads: int) -> Outcome:
        try:
            training = Training(self.net, overrides, threads, folder, resume=True)
            if "validation" not in training.dataset.splits and not training.checkpoint.recipe.stages:
                raise InputError("A sweep ranks by validation data, and there is none. Raise data.validation.")
            training.finish()
            best = training.run.history()[training.checkpoint.progress.best_epoch - 1]
            measures = {key.removeprefix("validation_"): value for key, value in best.items() if "validation_" in key}
            return measures or "The last stage has no validation data."
        except Interrupted:
            raise
        except (EblError, MemoryError) as error:
            log.warning(f"{folder.name} failed: {str(error) or 'out of memory.'}")
            return str(error) or "Out of memory."


def ranking(
    trials: Sequence[dict[str, str]], runs: Sequence[list[tuple[Path, Outcome]]], measure: str | None
) -> list[dict[str, Any]]:
    """The best first. Trials with a failed run come after those with none."""
    found = [outcome for own in runs for _, outcome in own if isinstance(outcome, dict)]
    measure = (measure or (main_measure(found[0])[0] if found else "loss")).lower().removeprefix("validation_")
    if found and not any(measure in outcome for outcome in found):
        raise InputError(
            f"The runs have no measure '{measure}'. {suggest(measure, found[0])} Add --resume to rank them."
        )
    records: list[dict[str, Any]] = []
    for trial, own in zip(trials, runs, strict=True):
        values = [outcome[measure] for _, outcome in own if isinstance(outcome, dict) and measure in outcome]
        spread = {"mean": statistics.fmean(values) if values else None}
        spread |= {"deviation": statistics.stdev(values) if len(values) > 1 else None}
        failures = [outcome for _, outcome in own if isinstance(outcome, str)]
        about = {"values": values, "runs": [str(folder) for folder, _ in own], "failures": failures}
        records.append({"settings": trial, "measure": f"validation_{measure}", **spread, **about})
    sign = -1 if measure.endswith(("likelihood", "sparsity")) else 1
    records.sort(key=lambda record: (not record["values"], len(record["failures"]), sign * (record["mean"] or 0)))
    return [{"rank": rank, **record} for rank, record in enumerate(records, 1)]
