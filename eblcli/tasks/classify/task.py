"""The task of giving each sample one class."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eblcli.data.dataset import Dataset, Split
from eblcli.data.fields import LABEL, ClassField
from eblcli.display.content import Gallery, Section
from eblcli.display.exhibits import exhibit
from eblcli.display.subject import Subject
from eblcli.inference.answers import Results, probabilities
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.objectives.losses import EnergyLoss, NegativeLogLikelihood
from eblcli.learning.recipes.recipe import Recipe
from eblcli.learning.training.fixed_arrays import reads_probabilities
from eblcli.model.model import CLASS_OFFSETS, Model
from eblcli.model.net import PARTNER
from eblcli.modules.energies import Likelihood

from ..prediction import HeatMapper, Prediction
from ..unlabelled.report import codes
from .categorical import ERROR, CategoricalTask
from .heat import for_best_class, heat_mapper
from .partners import remember_partners
from .pictures import picture_sections

FLAT_OVER_CLASSES = 0.5  # in nats between a sample's best and worst class: no probability of two is then above 62%
MAX_MISTAKES_SHOWN = 24


class Classify(CategoricalTask):
    """The answer is the class of least energy. A siamese net, which compares an input with partners, is one too."""

    name = "classify"
    measures: tuple[Measure, ...] = (ERROR, LOSS)
    ranks_answers = True

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return bool(model.answer) and isinstance(model.fields.label, ClassField)

    def answers(self, results: Results) -> np.ndarray:
        return results["scores"].argmin(1)

    def score(self, answers: np.ndarray, targets: np.ndarray) -> Results:
        return {ERROR.name: answers != targets}

    def sample_details(self, results: Results, targets: np.ndarray) -> Results:
        energies = results["scores"]
        gaps = energies[np.arange(len(targets)), targets] - energies.min(1)
        return super().sample_details(results, targets) | {"gap": gaps, "energy_range": np.ptp(energies, axis=1)}

    def decode(self, results: Results) -> Prediction:
        energies, classes = results["scores"], self.model.fields.classes
        chances = probabilities(energies, self.model.beta)
        return replace(
            super().decode(results),
            labels=[classes[number] for number in self.answers(results).tolist()],
            probability=chances.max(1),
            class_energies=energies,
            class_probabilities=chances,
        )

    def columns(self, prediction: Prediction, top: int | None) -> dict[str, list[Any] | None]:
        columns = super().columns(prediction, top)
        return columns | {"top": list(ranked_classes(prediction, self.model.fields.classes, top))} if top else columns

    def heat_mapper(self) -> HeatMapper:
        return heat_mapper(self.model, self.threads, partial(for_best_class, self.model))

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        arrays = super().fixed_arrays(dataset)
        if self.recipe.train.balance and self.restores_class_shares():
            arrays[CLASS_OFFSETS] = self._class_offsets(dataset.splits["train"])
        return arrays

    def restores_class_shares(self) -> bool:
        """Says whether the probabilities are calibrated, so that they should follow the classes' shares of the data."""
        loss = self.recipe.loss
        is_cross_entropy = type(loss) is EnergyLoss and (
            reads_probabilities(self.model) or any(isinstance(x, Likelihood) for x in self.model.structure.factors)
        )
        is_calibrated = isinstance(loss, NegativeLogLikelihood) or is_cross_entropy
        is_calibrated = is_calibrated and not self.recipe.train.teacher  # whose energies have the shares in them
        return is_calibrated and self.model.answer == LABEL and not self.model.fields.boxes

    def _class_offsets(self, train: Split) -> np.ndarray:
        """Returns the energies that restore each class's share, after training in which all were equally common."""
        counts = np.bincount(train.targets[train.labelled_rows], minlength=len(self.model.fields.classes))
        shares = np.maximum(counts, 1) / counts[counts > 0].mean()
        return (-np.log(shares) / self.model.beta).astype(np.float32)

    def after_epoch(self, train: Split) -> None:
        if self.model.answer == PARTNER:
            remember_partners(self.model, train, self.threads)

    def flatness_symptom(self, train: Split, scores: Results) -> str | None:
        is_flat = self.model.beta * scores["energy_range"].mean() < FLAT_OVER_CLASSES
        if is_flat and isinstance(self.recipe.loss, EnergyLoss):
            return "its energy is nearly flat over the answers"
        return super().flatness_symptom(train, scores)

    def report(self, subject: Subject) -> Iterator[Section]:
        yield from super().report(subject)
        if self.model.answer == PARTNER:
            yield from codes(subject)

    def report_on_answers(self, subject: Subject, scores: Results) -> Iterator[Section]:
        yield from super().report_on_answers(subject, scores)
        split = subject.split
        figures = [
            exhibit(subject, split, row, self.mistake_in_words(split, row, answer))
            for row, answer in worst_mistakes(split, scores)
        ]
        if figures:
            yield Section("Worst mistakes", [Gallery(figures)])
        yield from picture_sections(self, subject)

    def mistake_in_words(self, split: Split, row: int, answer: int) -> str:
        classes = self.model.fields.classes
        return f"{classes[split.targets[row]]}, taken for {classes[answer]}"


def ranked_classes(prediction: Prediction, classes: list[str], top: int) -> Iterator[list[dict[str, Any]]]:
    """Yields each sample's `top` classes of least energy."""
    energies, chances = prediction.class_energies, prediction.class_probabilities
    assert energies is not None and chances is not None
    ranks = np.argsort(energies, axis=1, kind="stable")[:, :top]
    chances, energies = (np.take_along_axis(values, ranks, 1) for values in (chances, energies))
    for row in zip(ranks.tolist(), chances.tolist(), energies.tolist(), strict=True):
        yield [{"label": classes[k], "probability": p, "energy": e} for k, p, e in zip(*row, strict=True)]


def worst_mistakes(split: Split, scores: Results) -> list[tuple[int, int]]:
    """Returns the row and the wrong answer of the samples whose right answer is furthest behind."""
    wrong = np.flatnonzero(scores[ERROR.name])
    worst = wrong[np.argsort(-scores["gap"][wrong], kind="stable")[:MAX_MISTAKES_SHOWN]]
    return list(zip(split.rows[worst].tolist(), scores["answer"][worst].tolist(), strict=True))
