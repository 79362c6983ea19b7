"""The task of answering a question about each sample."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Dataset, Split
from eblcli.data.fields import QUESTION, TOPIC, ClassField, Fields, WordsField
from eblcli.data.splits.hashing import checksums, text_digests
from eblcli.display.content import Section, Table
from eblcli.display.subject import Subject
from eblcli.inference.answers import Results
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from ..base import Task
from ..classify.categorical import ERROR
from ..classify.task import Classify
from ..evaluation import Record, Request, Samples
from ..supervised import TRIVIAL_ANSWER

# The model's fixed arrays: hashes of the training data's topics and questions, and the commonest answer to each.
PROMPTS, PROMPT_ANSWERS = "baseline.prompts", "baseline.prompt_answers"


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

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        train = dataset.splits["train"]
        train = replace(train, rows=train.labelled_rows)
        counts = Counter[tuple[int, int]]()
        for prompts in _prompts(train, dataset.fields):
            counts.update(zip(prompts.tolist(), train.targets[train.rows].tolist(), strict=True))
        commonest = dict(pair for pair, _ in reversed(counts.most_common()))
        prompts, answers = np.array(list(commonest), np.uint64), np.array(list(commonest.values()), np.int32)
        return super().fixed_arrays(dataset) | {PROMPTS: prompts, PROMPT_ANSWERS: answers}

    def measure(self, samples: Samples, request: Request) -> Record:
        """The trivial answer reads the question, and ignores only the picture."""
        record, fixed, split = super().measure(samples, request), self.model.store.fixed, samples.split
        if PROMPTS not in fixed or PROMPT_ANSWERS not in fixed or TRIVIAL_ANSWER not in fixed:
            return record
        commonest = dict(zip(fixed[PROMPTS].tolist(), fixed[PROMPT_ANSWERS].tolist(), strict=False))
        answers = np.full(len(split), fixed[TRIVIAL_ANSWER][0]).tolist()
        for prompts in _prompts(split, samples.dataset.fields):
            answers = [commonest.get(prompt, other) for prompt, other in zip(prompts.tolist(), answers, strict=True)]
        return record | {"baseline": float(np.mean(answers != split.targets[split.rows]))}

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


def _prompts(split: Split, fields: Fields) -> Iterator[np.ndarray]:
    """Yields a hash of each sample's topic, if the data has topics, and then one of its question."""
    if TOPIC in fields:
        yield text_digests([*fields.require(TOPIC, ClassField).classes, ""])[split.arrays[TOPIC][split.rows]]
    if QUESTION in split.arrays:
        yield checksums(split.arrays[QUESTION][split.rows].astype(np.int32))


def _error_by_topic(split: Split, fields: Fields, scores: Results) -> dict[str, float]:
    if TOPIC not in fields:
        return {}
    names, topics = fields.require(TOPIC, ClassField).classes, split.arrays[TOPIC][split.rows]
    present = np.unique(topics[topics >= 0])
    return {names[topic]: float(scores[ERROR.name][topics == topic].mean()) for topic in present}
