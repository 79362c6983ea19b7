"""What the tasks that answer with classes have in common, whether with one class or with a string of them."""

from collections.abc import Iterator

import numpy as np

from eblcli.data.dataset import Split
from eblcli.display.content import Paragraph, Section
from eblcli.display.subject import Subject
from eblcli.inference.answers import Results
from eblcli.learning.measuring.measures import Measure

from ..evaluation import Record, Samples
from ..supervised import SupervisedTask
from .confusion import Confusion

ERROR = Measure("error", is_share=True)


class CategoricalTask(SupervisedTask):
    def check(self) -> None:
        classes = self.model.fields.classes
        if len(classes) == 1:
            raise self.recipe.data.error(f"every sample has the class '{classes[0]}'. Training needs two or more.")

    def trivial_answer(self, targets: np.ndarray) -> np.ndarray:
        """Returns the commonest target."""
        distinct, counts = np.unique(targets, axis=0, return_counts=True)
        return distinct[counts.argmax()]

    def failure_in_words(self, value: float) -> str:
        return f"it gets {value:.0%} of its own training samples wrong"

    def breakdown(self, samples: Samples, scores: Results) -> Record:
        return self._confusion(samples.split, scores).record()

    def _confusion(self, split: Split, scores: Results) -> Confusion:
        return Confusion.of(self.model.fields.classes, split.targets[split.rows], scores["answer"])

    def summary_rows(self, record: Record) -> Iterator[tuple[str, str, str]]:
        low, high = record["interval"]
        yield "accuracy", f"{1 - record['error']:.2%}", f"95% interval: {1 - high:.2%} to {1 - low:.2%}"
        yield from super().summary_rows(record)

    def show(self, record: Record) -> None:
        super().show(record)
        Confusion.in_record(record).show()

    def report(self, subject: Subject) -> Iterator[Section]:
        yield from self.report_on_answers(subject, self.scores(subject.split))
        yield from super().report(subject)

    def report_on_answers(self, subject: Subject, scores: Results) -> Iterator[Section]:
        """Yields the sections that follow from the `scores` of the subject's samples."""
        split = subject.split
        summary = f"{scores[ERROR.name].mean():.2%} of {len(split):,} {subject.split_name} samples are wrong."
        yield Section("Confusion matrix", [Paragraph(summary), self._confusion(split, scores).table()])
