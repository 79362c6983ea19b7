"""What the tasks of a `value` factor share: their training, their likelihood, and their test of collapse."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from eblcli.data.dataset import Dataset, Split
from eblcli.data.fields import INPUT
from eblcli.data.splits.identity import groups_of
from eblcli.engine.executor import Executor
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.inference.real.fitting import completed
from eblcli.inference.real.integral import SAMPLING
from eblcli.inference.real.landscape import Landscape
from eblcli.inference.real.queries import Estimates
from eblcli.inference.real.variable import MAX_DIMENSIONS, Variable
from eblcli.learning.measuring.intervals import mean_interval
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.objectives.feed import Feed
from eblcli.learning.objectives.losses import EnergyLoss, NegativeLogLikelihood
from eblcli.learning.objectives.objective import Objective
from eblcli.learning.records.checkpoint import Checkpoint

from ..base import FALLEN_ENERGY, Task
from ..evaluation import Record
from .contrast import with_candidates

log = logging.getLogger(__name__)

LOG_LIKELIHOOD = Measure("log_likelihood", higher_is_better=True, meaning="in nats, and the data's own units")
MAX_VALIDATED = 2000  # samples, after each epoch
RIVALS, MAX_BEATEN = 32, 0.4  # a flat energy lets half of all values beat the right one


class OverRealVariable(Task):
    @cached_property
    def variable(self) -> Variable:
        return Variable(self.model)

    @cached_property
    def landscape(self) -> Landscape:
        return Landscape(self.model, self.threads)

    @property
    def has_likelihood(self) -> bool:
        """Whether exp(−βE) was trained to be a density."""
        return isinstance(self.recipe.loss, NegativeLogLikelihood)

    @abstractmethod
    def log_likelihoods(self, split: Split, is_quick: bool) -> Estimates:
        """Returns each sample's."""

    def check(self) -> None:
        variable, train = self.variable, self.recipe.train
        if variable.dimensions > MAX_DIMENSIONS:
            raise variable.factor.error(
                f"it can range over at most {MAX_DIMENSIONS} values, and not {variable.dimensions:,}."
            )
        if variable.name == INPUT and train.distortions.plain() != type(train.distortions)().plain():
            raise train.error("a density is that of the rows as they are.", "distortions")

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        return super().fixed_arrays(dataset) | self.variable.measured(dataset.splits["train"])

    def training_data(self, checkpoint: Checkpoint, dataset: Dataset) -> Dataset:
        if isinstance(self.recipe.loss, EnergyLoss):
            return dataset
        train = dataset.splits["train"]
        is_held = self.variable.space.holds(self.variable.points(train.arrays, train.rows))
        if not is_held.all():
            log.info(f"{(~is_held).sum():,} training rows have a value that is far from all others, and are left out.")
        train = replace(train, rows=train.rows[is_held])
        return replace(
            dataset,
            splits=dataset.splits | {"train": with_candidates(self.variable, train, self.has_likelihood)},
        )

    def validator(self, split: Split, train: Split | None, ranks: Ranks = ALONE) -> Callable[[], dict[str, float]]:
        split = _at_most(split, MAX_VALIDATED)
        if not self.has_likelihood:
            losses = self.losses(split)
            return lambda: {LOSS.name: float(losses().mean(dtype=np.float64))}

        def measures() -> dict[str, float]:
            mean = float(self.log_likelihoods(split, is_quick=True).values.mean())
            return {LOG_LIKELIHOOD.name: mean, LOSS.name: -mean / self.model.beta}

        return measures

    def losses(self, split: Split) -> Callable[[], np.ndarray]:
        """Returns a function that gives each sample's loss, always against the same candidates."""
        objective = Objective(self.model, self.recipe.loss, None, split.inputs.dtype)
        executor = Executor(self.model.layout, {LOSS.name: objective.loss}, self.threads)
        feed = Feed(self.model, with_candidates(self.variable, split, self.has_likelihood))
        return lambda: np.concatenate([found[LOSS.name].ravel() for _, found in feed.outputs(executor, split.rows)])

    def main_scores(self, split: Split) -> tuple[Measure, np.ndarray] | None:
        split = _at_most(split, MAX_VALIDATED)
        if self.has_likelihood:
            return LOG_LIKELIHOOD, self.log_likelihoods(split, is_quick=True).values
        return LOSS, self.losses(split)()

    def likelihood_record(self, split: Split) -> Record:
        """Returns the keys of `ebl eval` about the likelihood, whose baseline is one Gaussian."""
        values, error, method = self.log_likelihoods(split, is_quick=False)
        groups = split.rows if split.marks is None else groups_of(split.marks[split.rows])
        low, high = mean_interval(values, groups)
        return {
            LOG_LIKELIHOOD.name: float(values.mean()),
            "method": method,
            **({"sampling_error": error} if method == SAMPLING else {}),
            "interval": [low - 2 * error, high + 2 * error],
            "baseline": float(self.variable.baseline(self.variable.points(split.arrays, split.rows)).mean()),
            "baseline_from": "train",
        }

    def summary_rows(self, record: Record) -> Iterator[tuple[str, str, str]]:
        if LOG_LIKELIHOOD.name not in record:
            yield from super().summary_rows(record)
            return
        low, high = (LOG_LIKELIHOOD.text(end, 4) for end in record["interval"])
        how = f"in nats, by {record['method'].replace('_', ' ')}; 95% interval: {low} to {high}"
        yield LOG_LIKELIHOOD.title, LOG_LIKELIHOOD.text(record[LOG_LIKELIHOOD.name]), how
        yield "baseline", LOG_LIKELIHOOD.text(record["baseline"]), "that of one Gaussian, learnt from the training data"
        yield from Task.summary_rows(self, {key: value for key, value in record.items() if key != LOG_LIKELIHOOD.name})

    def collapse_symptom(self, train: Split) -> str | None:
        variable, space = self.variable, self.variable.space
        points = variable.points(train.arrays, train.rows)
        points = completed(variable.mixture, space, points) if variable.name == INPUT else points
        right = self.landscape.at(train.arrays, train.rows, points) / self.model.beta
        if isinstance(self.recipe.loss, EnergyLoss) and right.mean() < FALLEN_ENERGY:
            return f"its energy has fallen to {right.mean():.3g}, and nothing stops it"
        rivals = (space.evenly(np.random.default_rng(seed).random(points.shape)) for seed in range(RIVALS))
        beaten = np.mean([self.landscape.at(train.arrays, train.rows, x) / self.model.beta <= right for x in rivals])
        return "random values have as low an energy as its training samples" if beaten > MAX_BEATEN else None


def _at_most(split: Split, count: int) -> Split:
    return replace(split, rows=split.rows[:: -(-len(split) // count)])
