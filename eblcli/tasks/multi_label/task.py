"""The task of giving each sample any number of classes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import LABEL, ClassSetField
from eblcli.data.splits.identity import groups_of
from eblcli.display.content import Gallery, Paragraph, Section, Table
from eblcli.display.exhibits import exhibit
from eblcli.display.output import write_table
from eblcli.display.subject import Subject
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.errors import InputError
from eblcli.inference.answers import Results
from eblcli.learning.measuring.intervals import Interval
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from ..base import Task
from ..classify.heat import for_present_classes, heat_mapper
from ..classify.pictures import picture_sections
from ..classify.task import ranked_classes
from ..evaluation import Record, Request, Samples
from ..prediction import HeatMapper, Prediction
from .scores import Counts, ap_interval, average_precisions, chance_average_precisions

AP = Measure("ap", higher_is_better=True, is_share=True, meaning="average precision, the mean over the classes")
F1 = Measure("f1", higher_is_better=True, is_share=True, meaning="over all labels (micro-averaged)")
MACRO_F1 = Measure("macro_f1", higher_is_better=True, is_share=True, meaning="the mean over the classes")
ERROR = Measure("error", is_share=True, meaning="samples with a label too many or too few")
BY_CLASS = ("ap", "f1", "precision", "recall")
MAX_CLASSES_SHOWN, MAX_MISTAKES_SHOWN = 100, 24
HARDLY_BETTER = 0.2  # than chance, as a share of the way to a perfect score


class MultiLabel(Task):
    """A class is in the answer if its presence has a lower energy than its absence: a probability above a half."""

    name = "multi_label"
    measures = (AP, F1, MACRO_F1, ERROR, LOSS)
    ranks_answers = True

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return bool(model.answer) and model.fields.has_class_set

    # Answers

    def decode(self, results: Results) -> Prediction:
        energies, classes = results["scores"], self.model.fields.classes
        chances = np.exp(-np.logaddexp(0, self.model.beta * energies.astype(np.float64)))
        sets = [[classes[k] for k in sorted(np.flatnonzero(row < 0), key=row.__getitem__)] for row in energies]
        return replace(super().decode(results), label_sets=sets, class_energies=energies, class_probabilities=chances)

    def columns(self, prediction: Prediction, top: int | None) -> dict[str, list[Any] | None]:
        assert prediction.class_probabilities is not None
        classes, chances = self.model.fields.classes, prediction.class_probabilities.tolist()
        answers: dict[str, list[Any] | None] = {"labels": prediction.label_sets}
        if top:
            answers["top"] = list(ranked_classes(prediction, classes, top))
        else:
            answers["probabilities"] = [dict(zip(classes, row, strict=True)) for row in chances]
        return answers | super().columns(prediction, top)

    def heat_mapper(self) -> HeatMapper:
        return heat_mapper(self.model, self.threads, for_present_classes)

    # Measures

    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        return {ERROR.name: ((results["scores"] < 0) != (targets > 0)).any(1)}

    def sample_details(self, results: Results, targets: np.ndarray) -> Results:
        return super().sample_details(results, targets) | {"scores": results["scores"], "truth": targets > 0}

    def means(self, scores: Results) -> dict[str, float]:
        """Adds the measures that only a whole set of samples has, unless none of them has any class."""
        energies, truth = scores["scores"], scores["truth"]
        if not truth.any():
            return super().means(scores)
        counts = Counts.of(energies < 0, truth)
        return {
            AP.name: float(np.nanmean(average_precisions(energies, truth))),
            F1.name: float(counts.pooled.f1[0]),
            MACRO_F1.name: float(np.nanmean(counts.f1)),
        } | super().means(scores)

    def validator(self, split: Split, train: Split | None, ranks: Ranks = ALONE) -> Callable[[], dict[str, float]]:
        evaluator = self.evaluator(split, ranks)
        return lambda: self.means(evaluator.collect(self._measures_and_details))

    def main_scores(self, split: Split) -> tuple[Measure, np.ndarray] | None:
        """A few samples are often ranked well before the probabilities are any good, so the loss has the last word."""
        return LOSS, self.scores(split)[LOSS.name]

    def main_interval(self, split: Split) -> Interval | None:
        scores = self.scores(split)
        return _interval(scores, split) if scores["truth"].any() else None

    def flatness_symptom(self, train: Split, scores: Results) -> str | None:
        if not (truth := scores["truth"]).any():
            return None
        value, chance = self.means(scores)[AP.name], np.nanmean(chance_average_precisions(truth))
        if value < chance + HARDLY_BETTER * (1 - chance):
            return "it ranks its own training samples hardly better than chance"
        answers = scores["scores"] < 0
        return "it gives every sample the same labels" if (answers == answers[0]).all() and chance < 1 else None

    # `ebl eval` and the report

    def measure(self, samples: Samples, request: Request) -> Record:
        split, scores = samples.split, self.scores(samples.split)
        energies, truth = scores["scores"], scores["truth"]
        if not truth.any():
            raise InputError(f"None of these {len(split):,} samples has a label, so they cannot be scored.")
        return {
            **self.means(scores),
            "interval": list(_interval(scores, split)),
            "baseline": float(np.nanmean(chance_average_precisions(truth))),
            "baseline_from": "scored",
            **self._by_class(energies, truth),
        }

    def _by_class(self, energies: np.ndarray, truth: np.ndarray) -> Record:
        classes, counts = self.model.fields.classes, Counts.of(energies < 0, truth)
        columns = average_precisions(energies, truth), counts.f1, counts.precision, counts.recall, counts.present
        record: Record = {"classes": classes}
        for key, column in zip((*BY_CLASS, "samples"), columns, strict=True):
            values = (None if math.isnan(value) else value for value in column.tolist())
            record[f"{key}_by_class"] = dict(zip(classes, values, strict=True))
        return record

    def summary_rows(self, record: Record) -> Iterator[tuple[str, str, str]]:
        low, high = map(AP.text, record["interval"])
        yield AP.title, AP.text(record[AP.name]), f"{AP.meaning}. 95% interval: {low} to {high}"
        yield "baseline", AP.text(record["baseline"]), "the ap of a random order of these samples"
        yield from super().summary_rows({key: value for key, value in record.items() if key != AP.name})

    def show(self, record: Record) -> None:
        super().show(record)
        table = _class_table(record)
        title = "The worst classes" if len(record["classes"]) > MAX_CLASSES_SHOWN else None
        write_table(table.headings, table.rows, title)

    def report(self, subject: Subject) -> Iterator[Section]:
        split, scores = subject.split, self.scores(subject.split)
        energies, truth = scores["scores"], scores["truth"]
        wrong = f"{scores[ERROR.name].mean():.2%} of {len(split):,} {subject.split_name} samples"
        summary = Paragraph(f"{wrong} have a label too many or too few.")
        yield Section("Classes", [summary, _class_table(self._by_class(energies, truth))])

        confidence = np.where(truth, energies, -energies).max(1)  # in the sample's worst answer
        worst = [index for index in np.argsort(-confidence, kind="stable") if scores[ERROR.name][index]]
        figures = []
        for index in worst[:MAX_MISTAKES_SHOWN]:
            caption = self._mistake_in_words(energies[index] < 0, truth[index])
            figures.append(exhibit(subject, split, split.rows[index], caption))
        yield Section("Worst mistakes", [Gallery(figures)] if figures else [])
        yield from picture_sections(self, subject)

    def _mistake_in_words(self, answer: np.ndarray, truth: np.ndarray) -> str:
        label = self.model.fields.require(LABEL, ClassSetField)
        parts = {"missed": truth & ~answer, "wrongly given": answer & ~truth, "found": answer & truth}
        return "; ".join(f"{verb}: {label.text(flags)}" for verb, flags in parts.items() if flags.any())


def _interval(scores: Results, split: Split) -> Interval:
    groups = split.rows if split.marks is None else groups_of(split.marks[split.rows])
    return ap_interval(scores["scores"], scores["truth"], groups)


def _class_table(record: Record) -> Table:
    """Returns a row for each class, or for the worst ones if there are many."""
    classes, precisions = record["classes"], record["ap_by_class"]
    if len(classes) > MAX_CLASSES_SHOWN:
        classes = sorted((name for name in classes if precisions[name]), key=precisions.get)[:MAX_CLASSES_SHOWN]
    rows = []
    for name in classes:
        values = (record[f"{key}_by_class"][name] for key in BY_CLASS)
        rows.append([name, record["samples_by_class"][name], *("" if x is None else f"{x:.2%}" for x in values)])
    return Table(["class", "samples", *BY_CLASS], rows)
