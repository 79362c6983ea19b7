"""What every task provides. The trainer, the commands and the report know tasks only through this class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import click
import numpy as np

from eblcli.data.dataset import Arrays, Dataset, Split
from eblcli.data.fields import INPUT
from eblcli.display.content import Figure, Section
from eblcli.display.embedding import embedding_chart
from eblcli.display.output import write_table
from eblcli.display.subject import Subject
from eblcli.display.surfaces import surface_chart
from eblcli.engine.executor import Executor
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor, Results
from eblcli.learning.diagnostics.surface import has_surface, surface_of
from eblcli.learning.frozen.weights import frozen_weights
from eblcli.learning.measuring.evaluation import Evaluator
from eblcli.learning.measuring.intervals import Interval
from eblcli.learning.measuring.measures import LOSS, RECONSTRUCTION_ERROR, Measure, main_measure
from eblcli.learning.objectives.feed import Feed
from eblcli.learning.objectives.loss_warnings import has_no_floor
from eblcli.learning.objectives.losses import EnergyLoss, Loss
from eblcli.learning.objectives.objective import Objective
from eblcli.learning.recipes.recipe import Recipe
from eblcli.learning.records.checkpoint import Checkpoint
from eblcli.model.model import Model

from .evaluation import Evaluation, Record, Request, Samples
from .prediction import HeatMapper, Prediction, Segmenting

FALLEN_ENERGY = -10  # a mean energy that only a runaway reaches


class Task(ABC):
    """A kind of problem. An instance serves one model, in one stage of its recipe.

    A subclass needs a `name`, `suits`, `measures` and `sample_measures`. All else has a default. A task whose answers
    are compared with labels is simpler to write as a `SupervisedTask`.
    """

    name: ClassVar[str]  # by which a net's key `task` chooses it
    measures: tuple[Measure, ...]  # the first of these that a model has is its main one. All have the loss
    eval_options: ClassVar[Sequence[click.Option]] = ()  # it adds them to `ebl eval`, and finds them in the request
    ranks_answers = False  # whether `ebl predict --top` applies
    takes_whole_pictures = False  # whether `ebl predict` uses `segmenter`, and not `predict`
    needs_calibration = False  # whether `calibrate` must run before the trained model is ready

    def __init__(self, model: Model, recipe: Recipe, threads: int) -> None:
        self.model, self.recipe, self.threads = model, recipe, threads
        self.loss: Loss | None = recipe.loss  # None if it is not to be measured

    # Choosing and checking

    @classmethod
    @abstractmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        """Says whether this can be the model's task, judging by the types of its fields, its factors and its loss."""

    @classmethod
    def suits_data(cls, request: Request, own: "Task") -> bool:
        """Says whether the data of an `ebl eval` calls for this task, in place of the model's `own`."""
        return False

    def check(self) -> None:  # noqa: B027
        """Raises InputError if the model cannot be trained for this task. It is called before a run is made."""

    # Answers

    def predict(self, predictor: Predictor, arrays: Arrays, unknown_words: tuple[str, ...] = ()) -> Prediction:
        """Answers all samples of arrays that are fitted to the model."""
        results = predictor.all(arrays[INPUT], given=arrays)
        return replace(self.decode(results), unknown_words=unknown_words)

    def with_top(self, prediction: Prediction, predictor: Predictor, arrays: Arrays, top: int) -> Prediction:
        """Adds so many answers for each sample, if `ranks_answers` is set and `predict` does not give them."""
        return prediction

    def label_energies(self, predictor: Predictor, arrays: Arrays, prediction: Prediction) -> np.ndarray | None:
        """Returns the energy of each sample's own label, or NaN if that is blank."""
        split = Split(arrays, np.arange(len(arrays[INPUT])))
        if prediction.class_energies is not None:
            energies = prediction.class_energies[split.rows, split.targets]
        else:
            energies = Feed(self.model, split).run(self._label_executor, split.rows, split.rows)["energy"].ravel()
        return np.where(split.is_labelled(split.rows), energies, np.nan)

    @cached_property
    def _label_executor(self) -> Executor:
        return Executor(self.model.layout, {"energy": Objective(self.model, EnergyLoss(), None).loss}, self.threads)

    def decode(self, results: Results) -> Prediction:
        """Turns the results of inference into answers that a user understands."""
        return Prediction(results["energy"].ravel(), output=results.get("output"))

    def columns(self, prediction: Prediction, top: int | None) -> dict[str, list[Any] | None]:
        """Returns each key of `ebl predict`'s records, with a value for each sample. A column of None is left out."""
        return {
            "label": prediction.labels,
            "probability": None if prediction.probability is None else prediction.probability.tolist(),
            "energy": prediction.energy.tolist(),
            "output": None if prediction.output is None else prediction.output.tolist(),
            "label_energy": None if prediction.label_energy is None else prediction.label_energy.tolist(),
        }

    @property
    def occasional_columns(self) -> list[str]:
        """Names the columns of `ebl predict --format csv` that the first rows may lack."""
        return []

    def segmenter(self) -> Segmenting:
        """Returns the function that gives every pixel of a whole picture its class."""
        raise InputError(f"Only a net with the factor `pixels` makes masks, and this model's task is '{self.name}'.")

    def heat_mapper(self) -> HeatMapper:
        """Returns the function that says where in a picture the evidence for its answer lies."""
        raise InputError(f"Only classifiers of pictures have heat maps, and this model's task is '{self.name}'.")

    # Measures

    @abstractmethod
    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        """Returns the task's own measures, with a value for each of these samples."""

    def sample_details(self, results: Results, targets: np.ndarray) -> Results:
        """Returns further arrays that `scores` is to keep for each sample. They are no measures."""
        return {"energy": results["energy"].ravel()}

    def evaluator(self, split: Split, ranks: Ranks = ALONE) -> Evaluator:
        """Returns what runs the model on a split. It takes the outputs of frozen layers from the cache."""
        frozen = frozen_weights(self.model, self.recipe.train)
        return Evaluator(self.model, self.loss, split, self.threads, ranks, frozen)

    def scores(self, split: Split) -> Results:
        """Returns the measures and the details of every sample of a split."""
        return self.evaluator(split).collect(self._measures_and_details)

    def _measures_and_details(self, results: Results, targets: np.ndarray) -> Results:
        return self._all_measures(results, targets) | self.sample_details(results, targets)

    def validator(self, split: Split, train: Split | None, ranks: Ranks = ALONE) -> Callable[[], dict[str, float]]:
        """Returns a function that measures the model as it then is. Training calls it after each epoch."""
        return partial(self.evaluator(split, ranks).means, self._all_measures)

    def _all_measures(self, results: Results, targets: np.ndarray) -> Results:
        shared = {measure.name for measure in (RECONSTRUCTION_ERROR, LOSS)}
        return self.sample_measures(results, targets) | {key: results[key].ravel() for key in results if key in shared}

    def means(self, scores: Results) -> dict[str, float]:
        """Returns the mean of each measure among the `scores`."""
        names = {measure.name for measure in (*self.measures, RECONSTRUCTION_ERROR, LOSS)}
        return {key: float(values.mean(dtype=np.float64)) for key, values in scores.items() if key in names}

    def main_measure(self, values: Mapping[str, Any]) -> Measure:
        """Returns the measure by which models are ranked, among those that have values."""
        return main_measure(self.measures, values)

    def progress_measure(self, values: Mapping[str, float]) -> Measure:
        """Returns the validation measure that training shows. A reconstruction error says more than a loss."""
        main = self.main_measure(values)
        return RECONSTRUCTION_ERROR if main.name == LOSS.name and RECONSTRUCTION_ERROR.name in values else main

    def main_scores(self, split: Split) -> tuple[Measure, np.ndarray] | None:
        """Returns the main measure with its value for each sample, or None if only a whole set has one."""
        scores = self.scores(split)
        main = self.main_measure(scores)
        return main, scores[main.name]

    def main_interval(self, split: Split) -> Interval | None:
        """Returns the 95% interval of the main measure, if the task has one."""
        return None

    # `ebl eval`

    def evaluate(self, request: Request) -> Evaluation:
        samples = request.samples()
        record = samples.heading | self.measure(samples, request)
        chart = partial(embedding_chart, self.model, samples.in_own_classes, samples.dataset.fields, self.threads)
        return Evaluation(record, partial(self.show, record), chart)

    def measure(self, samples: Samples, request: Request) -> Record:
        """Returns what `ebl eval` says about these samples."""
        return dict(self.means(self.scores(samples.split)))

    def show(self, record: Record) -> None:
        """Writes the record of `ebl eval` as tables, for a terminal."""
        headings = [record["model"], f"{record['samples']:,} {record['split']} samples", ""]
        write_table(headings, self.summary_rows(record), names=3)

    def summary_rows(self, record: Record) -> Iterator[tuple[str, str, str]]:
        """Yields the name, the value and the meaning of each row of the first table."""
        known = {measure.name: measure for measure in self.measures}
        for key, value in record.items():
            if isinstance(value, float) and key != "baseline":
                measure = known.get(key, Measure(key))
                yield measure.title, measure.text(value), measure.meaning

    # Training

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        """Returns what the model is to keep of its training data, besides weights. The model is not trained yet."""
        return {}

    def before_training(self, dataset: Dataset) -> None:  # noqa: B027
        """Is called once, when a run begins or resumes. It may warn about the data."""

    def training_data(self, checkpoint: Checkpoint, dataset: Dataset) -> Dataset:
        """Returns the data that the stage trains and validates on, with what the checkpoint's `extras` add."""
        return dataset

    def fit(self, train: Split) -> dict[str, Any]:
        """In place of an epoch, fits an autoregression or a factor that says `is_fitted`. Returns the metrics."""
        raise NotImplementedError

    def after_epoch(self, train: Split) -> None:  # noqa: B027
        """Is called before each validation. It may update the model's fixed arrays."""

    def after_stage(self, checkpoint: Checkpoint, dataset: Dataset) -> None:  # noqa: B027
        """Is called before the next stage begins. It may add to the checkpoint's `extras`."""

    def calibrate(self, dataset: Dataset) -> None:  # noqa: B027
        """Measures settings of the best model when training has ended, if `needs_calibration` is set."""

    def collapse_symptom(self, train: Split) -> str | None:
        """Says how the model has collapsed, if these training samples show that it has."""
        scores = self.scores(train)
        energy = scores["energy"].mean()
        if has_no_floor(self.model.structure, self.recipe.loss) and energy < FALLEN_ENERGY:
            return f"its energy has fallen to {energy:.3g}, and nothing stops it"
        return self.flatness_symptom(train, scores)

    def flatness_symptom(self, train: Split, scores: Results) -> str | None:
        """Says how the energy has gone flat, if the `scores` of these training samples show that it has."""
        return None

    # The report

    def report(self, subject: Subject) -> Iterator[Section]:
        """Yields the task's sections of `ebl show`'s report. If the data is gone, the subject raises InputError."""
        if has_surface(self.model):
            chart = surface_chart(surface_of(self.model, subject.split, self.threads), self.model)
            yield Section("Energy surface", [Figure(chart, f"Dark is low. The dots are {subject.split_name} samples.")])

    @classmethod
    def report_on_any_model(cls, subject: Subject) -> list[Section]:
        """Returns sections that need no data, and that may apply to a model that went on to another task."""
        return []
