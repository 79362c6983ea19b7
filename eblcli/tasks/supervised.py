"""The common part of tasks that give one answer for each sample, and compare it with the sample's label."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from eblcli.data.dataset import Dataset, Split
from eblcli.data.splits.identity import groups_of
from eblcli.inference.answers import Results
from eblcli.learning.measuring.intervals import Interval, mean_interval, share_interval
from eblcli.learning.measuring.measures import Measure

from .base import Task
from .evaluation import BASELINE_SOURCES, Record, Request, Samples

TRIVIAL_ANSWER = "baseline.answer"  # the model's fixed array, which holds one row of labels
HARDLY_BETTER = 0.8  # than the trivial answer, as a ratio of the main measure


class SupervisedTask(Task):
    """A subclass says what the answers are, how they are scored, and what the trivial answer is.

    The baseline, the interval and the test of collapse follow from those. Answers are held as the labels are.
    """

    @abstractmethod
    def answers(self, results: Results) -> np.ndarray:
        """Returns each sample's answer, from the results of inference."""

    @abstractmethod
    def score(self, answers: np.ndarray, targets: np.ndarray) -> Results:
        """Returns the measures of each answer."""

    @abstractmethod
    def trivial_answer(self, targets: np.ndarray) -> np.ndarray:
        """Returns the best answer that ignores the input, for samples with these targets."""

    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        return self.score(self.answers(results), targets)

    def sample_details(self, results: Results, targets: np.ndarray) -> Results:
        return super().sample_details(results, targets) | {"answer": self.answers(results)}

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        train = dataset.splits["train"]
        return {TRIVIAL_ANSWER: np.array([self.trivial_answer(train.targets[train.labelled_rows])])}

    def measure(self, samples: Samples, request: Request) -> Record:
        split = samples.split
        scores = self.scores(split)
        main = self.main_measure(scores)
        answer, source = self._learnt_trivial_answer(samples, request)
        return {
            **self.means(scores),
            "interval": list(self.interval(main, scores[main.name], split)),
            "baseline": self._measure_of_constant(answer, split),
            "baseline_from": source,
            **self.breakdown(samples, scores),
        }

    def breakdown(self, samples: Samples, scores: Results) -> Record:
        """Returns further keys of `ebl eval`, such as the error of each class."""
        return {}

    def interval(self, measure: Measure, values: np.ndarray, split: Split) -> Interval:
        """Returns the 95% interval of the mean of a measure. Samples that stem from one picture or row are a group."""
        groups = split.rows if split.marks is None else groups_of(split.marks[split.rows])
        if measure.is_share and np.isin(values, (0, 1)).all():
            return share_interval(values, groups)
        low, high = mean_interval(values, groups)
        if values.min() >= 0:
            low = max(low, 0.0)
        return low, min(high, 1.0) if measure.is_share else high

    def main_interval(self, split: Split) -> Interval | None:
        scores = self.main_scores(split)
        return scores and self.interval(*scores, split)

    def _learnt_trivial_answer(self, samples: Samples, request: Request) -> tuple[np.ndarray, str]:
        """Returns the trivial answer, and the key in BASELINE_SOURCES of the samples that it was learnt from."""
        split = samples.split
        stored = self.model.store.fixed.get(TRIVIAL_ANSWER)
        if stored is not None and len(stored) == 1:
            return stored[0], "train"
        if request.is_own_data and (train := request.training_labels()) is not None:  # format 1 stored none
            return self.trivial_answer(train), "train"
        return self.trivial_answer(split.targets[split.rows]), "scored"

    def _measure_of_constant(self, answer: np.ndarray, split: Split) -> float:
        """Returns the main measure of giving every sample the same answer."""
        scores = self.score(np.broadcast_to(answer, (len(split), *np.shape(answer))), split.targets[split.rows])
        return float(scores[self.main_measure(scores).name].mean(dtype=np.float64))

    def summary_rows(self, record: Record) -> Iterator[tuple[str, str, str]]:
        main = self.main_measure(record)
        low, high = (main.text(end, 4) for end in record["interval"])
        yield main.title, main.text(record[main.name]), f"95% interval: {low} to {high}"
        meaning = f"the {main.title} of the trivial answer, {BASELINE_SOURCES[record['baseline_from']]}"
        yield "baseline", main.text(record["baseline"]), meaning
        yield from super().summary_rows({key: value for key, value in record.items() if key != main.name})

    def flatness_symptom(self, train: Split, scores: Results) -> str | None:
        main = self.main_measure(scores)
        value = scores[main.name].mean()
        trivial = self._measure_of_constant(self.trivial_answer(train.targets[train.rows]), train)
        is_better = HARDLY_BETTER * value > trivial if main.higher_is_better else value < HARDLY_BETTER * trivial
        if is_better or (main.is_share and trivial == 0):
            return None
        return self.failure_in_words(value)

    def failure_in_words(self, value: float) -> str:
        """Says that the main measure on the training samples, which is `value`, is hardly better than the baseline."""
        return "it fits its own training samples no better than a constant"
