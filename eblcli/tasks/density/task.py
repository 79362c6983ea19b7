"""The task of modelling the samples' density with an RBM, or with a stack of them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import click
import numpy as np

from eblcli.data.dataset import Dataset, Split
from eblcli.display.content import Section
from eblcli.display.subject import Subject
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.inference.answers import Results
from eblcli.learning.measuring.measures import Measure
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model
from eblcli.rbm.losses import RbmLoss
from eblcli.rbm.measures import RbmMeter

from ..base import Task
from ..classify.task import Classify
from ..evaluation import Record, Request, Samples
from ..prediction import Prediction
from ..questions.task import Questions
from ..regress.task import Regress
from ..strings.task import Strings
from ..unlabelled.task import Unlabelled
from .report import drawn_samples

LOG_LIKELIHOOD = Measure("log_likelihood", higher_is_better=True)
MEASURES = (
    LOG_LIKELIHOOD,
    Measure("next_frame_error"),
    Measure("pseudo_likelihood", higher_is_better=True, meaning="a proxy, from each unit given all others"),
    Measure("loss", meaning="mean-field reconstruction, in nats"),
    Measure("free_energy", meaning="says nothing alone"),
    Measure("free_energy_gap", meaning="above the training data's; it grows with overfitting"),
    Measure("reconstruction_error", meaning="squared, for each unit; it is low also when chains mix badly"),
    Measure("redundancy", meaning="root mean square correlation of hidden units"),
    Measure("reverse_log_likelihood", higher_is_better=True, meaning="by reverse AIS, which tends to be too low"),
    Measure("last_frame_error", meaning="of repeating the last frame"),
)
METHODS = {"exact": "exact, in nats", "ais": "in nats, estimated by AIS, which tends to flatter"}
ANSWERING_TASKS: tuple[type[Task], ...] = (Questions, Classify, Strings, Regress, Unlabelled)


class Density(Task):
    """An RBM may also hold the label among its visible units. It then answers, and is ranked, as a classifier is."""

    name = "density"
    eval_options = (
        click.Option(
            ["--chains"], type=click.IntRange(2, 100_000), default=100, show_default=True, help="Of an RBM's AIS."
        ),
        click.Option(
            ["--temperatures"], type=click.IntRange(1), default=14_500, show_default=True, help="Of an RBM's AIS."
        ),
    )

    def __init__(self, model: Model, recipe: Recipe, threads: int) -> None:
        super().__init__(model, recipe, threads)
        kind = next(kind for kind in ANSWERING_TASKS if kind.suits(model, recipe))
        self._answering = kind(model, recipe, threads)
        self._answering.loss = None  # an RBM's update is the gradient of nothing, so the meter supplies a stand-in
        of_answers = [measure for measure in kind.measures if model.answer and measure.name != "loss"]
        self.measures = self._answering.measures = (*of_answers, *MEASURES)
        self.ranks_answers = kind.ranks_answers

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return isinstance(recipe.loss, RbmLoss)

    def check(self) -> None:
        self._answering.check()

    def decode(self, results: Results) -> Prediction:
        return self._answering.decode(results)

    def columns(self, prediction: Prediction, top: int | None) -> dict[str, list[Any] | None]:
        return self._answering.columns(prediction, top)

    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        return self._answering.sample_measures(results, targets)

    def validator(self, split: Split, train: Split | None, ranks: Ranks = ALONE) -> Callable[[], dict[str, float]]:
        meter = RbmMeter(self.model, split, train, self.threads)
        if not self.model.answer:
            return meter.measure
        measure_answers = self._answering.validator(split, train, ranks)
        return lambda: measure_answers() | meter.measure()

    def main_scores(self, split: Split) -> tuple[Measure, np.ndarray] | None:
        return self._answering.main_scores(split) if self.model.answer else None

    def measure(self, samples: Samples, request: Request) -> Record:
        meter = RbmMeter(self.model, samples.split, request.training_samples(), self.threads)
        record = self._answering.measure(samples, request) if self.model.answer else {}
        record |= meter.measure()
        if self.model.further_fields and self.model.answer:  # a likelihood would be that of its paths' own features
            return record
        chains, temperatures = request.options["chains"], request.options["temperatures"]
        return record | meter.log_likelihood(record["free_energy"], chains, temperatures)

    def show(self, record: Record) -> None:
        if "method" in record:
            explained = replace(LOG_LIKELIHOOD, meaning=METHODS[record["method"]])
            self._answering.measures = tuple(explained if each == LOG_LIKELIHOOD else each for each in self.measures)
        self._answering.show(record)

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        return self._answering.fixed_arrays(dataset)

    def after_epoch(self, train: Split) -> None:
        self._answering.after_epoch(train)

    def collapse_symptom(self, train: Split) -> str | None:
        """An RBM's losses push the energy of its own samples up, so it cannot collapse."""
        return None

    def report(self, subject: Subject) -> Iterator[Section]:
        return self._answering.report(subject)

    @classmethod
    def report_on_any_model(cls, subject: Subject) -> list[Section]:
        return drawn_samples(subject)
