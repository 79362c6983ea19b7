"""The task of answering a question about each sample."""

from collections.abc import Iterator

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import QUESTION, TOPIC, ClassField, Fields, WordsField
from eblcli.display.content import Section, Table
from eblcli.display.subject import Subject
from eblcli.inference.answers import Results
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from ..base import Task
from ..classify.categorical import ERROR
from ..classify.task import Classify
from ..evaluation import Record, Request, Samples


class Questions(Classify):
    """The answers are classes. If the data gives each question a topic, the error is also given for each topic."""

    name = "questions"

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return super().suits(model, recipe) and QUESTION in model.fields

    @classmethod
    def suits_data(cls, request: Request, own: Task) -> bool:
        """A plain classifier is measured by topic too, which shows what can be answered without the question."""
        return type(own) is Classify and TOPIC in request.dataset.fields

    def breakdown(self, samples: Samples, scores: Results) -> Record:
        errors = _error_by_topic(samples.split, samples.dataset.fields, scores)
        return ({"error_by_topic": errors} if errors else {}) | super().breakdown(samples, scores)

    def summary_rows(self, record: Record) -> Iterator[tuple[str, str, str]]:
        yield from super().summary_rows(record)
        for topic, error in record.get("error_by_topic", {}).items():
            yield f"error on {topic}", ERROR.text(error), ""

    def report_on_answers(self, subject: Subject, scores: Results) -> Iterator[Section]:
        if errors := _error_by_topic(subject.split, subject.dataset.fields, scores):
            rows = [(topic, ERROR.text(error)) for topic, error in errors.items()]
            yield Section("Topics", [Table(["topic", "error"], rows)])
        yield from super().report_on_answers(subject, scores)

    def mistake_in_words(self, split: Split, row: int, answer: int) -> str:
        if QUESTION not in self.model.fields:
            return super().mistake_in_words(split, row, answer)
        question = self.model.fields.require(QUESTION, WordsField).text(split.arrays[QUESTION][row])
        return f"{question}? {super().mistake_in_words(split, row, answer)}"


def _error_by_topic(split: Split, fields: Fields, scores: Results) -> dict[str, float]:
    if TOPIC not in fields:
        return {}
    names, topics = fields.require(TOPIC, ClassField).classes, split.arrays[TOPIC][split.rows]
    present = np.unique(topics[topics >= 0])
    return {names[topic]: float(scores[ERROR.name][topics == topic].mean()) for topic in present}
