"""The report's sections on single pictures, which classifiers with one label and with several share."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import INPUT, PictureField
from eblcli.display.content import Gallery, Paragraph, Section
from eblcli.display.exhibits import exhibit
from eblcli.display.subject import Subject
from eblcli.inference.answers import Predictor, probabilities
from eblcli.learning.diagnostics.label_check import held_out_logits
from eblcli.learning.frozen.out_of_fold import CROSS_VALIDATED

from ..base import Task

MAX_DOUBTS_SHOWN, MAX_HEAT_MAPS = 24, 12
MIN_EXAMPLES = 3  # of a class. With fewer, those that are held out have next to nothing to resemble


def picture_sections(task: Task, subject: Subject) -> Iterator[Section]:
    fields = task.model.fields
    if isinstance(fields.input, PictureField) and not subject.dataset.scenes:
        if "train" in subject.dataset.splits and not fields.given:
            yield _doubtful_labels(task, subject)
        yield _evidence(task, subject)


def _doubtful_labels(task: Task, subject: Subject) -> Section:
    title, train = "Training labels to check", subject.dataset.labelled_as(task.model.fields, "train")
    if not (opinion := _second_opinion(task, subject, train)):
        return Section(title, [Paragraph("There are too few pictures to check their labels.", aside=True)])
    split, logits = opinion
    doubts_of = _doubts_of_sets if task.model.fields.has_class_set else _doubts_of_classes
    doubts = sorted(doubts_of(task.model.fields.classes, split.targets[split.rows], logits), reverse=True)
    examined = f"{len(split):,} of the " if len(split) < len(train) else ""
    text = (
        f"Each of {examined}{len(train):,} training pictures was answered from the net's features by a linear "
        f"classifier that had not seen its label. It disagrees with {len(doubts):,} labels."
    )
    if not doubts:
        return Section(title, [Paragraph(text)])
    figures = [exhibit(subject, split, split.rows[index], words) for _, index, words in doubts[:MAX_DOUBTS_SHOWN]]
    advice = "The surest come first. Some are only hard, so look before you change a label."
    return Section(title, [Paragraph(f"{text} {advice}"), Gallery(figures)])


def _second_opinion(task: Task, subject: Subject, train: Split) -> tuple[Split, np.ndarray] | None:
    """A solved head has been cross-validated already."""
    if CROSS_VALIDATED not in subject.dataset.splits:
        return held_out_logits(task.model, task.recipe, train, task.threads)
    split = subject.dataset.labelled_as(task.model.fields, CROSS_VALIDATED)
    return split, -task.model.beta * task.evaluator(split).collect(lambda results, _: results)["scores"]


def _doubts_of_classes(classes: list[str], labels: np.ndarray, logits: np.ndarray) -> Iterator[tuple[float, int, str]]:
    """Yields how sure the doubt is, the sample's number, and the doubt in words."""
    best, chances = logits.argmax(1), probabilities(-logits, 1)
    for index in np.flatnonzero((best != labels) & (np.bincount(labels)[labels] >= MIN_EXAMPLES)).tolist():
        label, answer = labels[index], best[index]
        words = f"labelled {classes[label]}, but looks like {classes[answer]} ({chances[index, answer]:.0%})"
        yield logits[index, answer] - logits[index, label], index, words


def _doubts_of_sets(classes: list[str], labels: np.ndarray, logits: np.ndarray) -> Iterator[tuple[float, int, str]]:
    is_present = labels > 0
    is_learnable = np.minimum(is_present.sum(0), (~is_present).sum(0)) >= MIN_EXAMPLES
    against = np.where(is_present, -logits, logits) * is_learnable
    for index in np.flatnonzero(against.max(1) > 0).tolist():
        worst = against[index].argmax()
        words = "labelled {}, but seems not to show it" if is_present[index, worst] else "seems to show {} too"
        chance = 1 / (1 + np.exp(-against[index, worst]))
        yield against[index, worst], index, f"{words.format(classes[worst])} ({chance:.0%})"


def _evidence(task: Task, subject: Subject) -> Section:
    model, split = task.model, subject.split
    rows = _of_each_class(replace(split, rows=np.random.default_rng(0).permutation(split.rows)))[:MAX_HEAT_MAPS]
    arrays = {name: split.arrays[name][rows] for name in (INPUT, *model.fields.given)}
    prediction = task.predict(Predictor(model, task.threads), arrays)
    answers = prediction.labels or [", ".join(labels) or "none" for labels in prediction.label_sets or ()]
    heat_maps = task.heat_mapper()(arrays, prediction)
    figures = [
        exhibit(subject, split, row, f"answer: {answer}", heat)
        for row, answer, heat in zip(rows, answers, heat_maps, strict=True)
    ]
    text = (
        "Yellow marks the places that speak most for the model's answer. If they lie beside the object, as on a "
        "watermark or the background, the model has learnt a short cut."
    )
    return Section("Where the evidence lies", [Paragraph(text), Gallery(figures)])


def _of_each_class(split: Split) -> np.ndarray:
    """Returns the rows with the first of each label at the front, then the second of each, and so on."""
    _, labels = np.unique(split.targets[split.rows].reshape(len(split), -1), axis=0, return_inverse=True)
    order = np.argsort(labels := labels.ravel(), kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return split.rows[order[np.argsort(turns, kind="stable")]]
