"""Measures a model on data."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import INPUT, LABEL, TOPIC, StringField
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.inference.answers import VALUES_AT_ONCE, Inference, Results, default_output, finished
from eblcli.model.model import Model

from ..objectives.feed import Feed
from ..objectives.losses import Loss
from ..objectives.objective import Objective
from ..objectives.rbm_losses import RbmLoss
from .rbm_measures import RbmMeter

SAMPLES_AT_ONCE = 2048
WORST = 24


@dataclass
class Measures:
    samples: int
    means: dict[str, float]  # over the samples: the loss, and what else applies
    answers: Counter[tuple[int, int]]  # for classes, how often (truth, answer) occurred
    error_by_topic: dict[int, float]
    mistakes: list[tuple[int, int]]  # the row and the wrong answer of those where the right one is furthest behind

    def confusion(self, classes: int) -> np.ndarray:
        matrix = np.zeros((classes, classes), np.int64)
        for cell, count in self.answers.items():
            matrix[cell] = count
        return matrix


def is_better_higher(measure: str) -> bool:
    return measure.endswith(("likelihood", "sparsity"))


def main_measure(means: Mapping[str, float]) -> tuple[str, float]:
    """The one by which models are ranked, and its value, with the sign that makes lower better."""
    keys = ("error", "mse", "log_likelihood", "next_frame_error", "pseudo_likelihood", "loss")
    key = next(key for key in keys if key in means)
    return key, -means[key] if is_better_higher(key) else means[key]


class Evaluator:
    def __init__(
        self, model: Model, loss: Loss, split: Split, threads: int, train: Split | None = None, ranks: Ranks = ALONE
    ) -> None:
        """An RBM's free energy is compared with that on `train`."""
        self._model, self._split, self._feed = model, split, Feed(model, split)
        self.rbm_meter = RbmMeter(model, split, train, threads) if isinstance(loss, RbmLoss) else None
        objective = Objective(model, loss, None, split.inputs.dtype)
        inference = Inference(objective.builder)
        outputs = inference.answers() | ({} if self.rbm_meter else {"loss": objective.loss})
        if rebuilt := inference.rebuilt():
            miss = ops.subtract(objective.builder[INPUT], rebuilt)
            outputs["reconstruction_error"] = ops.affine(ops.dot(miss, miss), 1 / miss.size)
        is_needed = model.answer or not self.rbm_meter
        self._executor = Executor(model.layout, outputs, threads, ranks=ranks) if is_needed else None
        self._at_once = max(64, min(SAMPLES_AT_ONCE, VALUES_AT_ONCE // max(x.size for x in outputs.values())))

    def means(self, watch: Callable[[np.ndarray, Results], None] = lambda *_: None) -> dict[str, float]:
        """All that training needs. `watch` sees the results for each piece of rows."""
        split, sums = self._split, defaultdict[str, float](float)
        for rows, found in self._feed.outputs(self._executor, split.rows, self._at_once) if self._executor else ():
            results = finished(self._model, found)
            if "scores" in results or "string" in results:
                results["label"] = results["string"] if "string" in results else results["scores"].argmin(1)
            each = self._of_each(results, split.targets[rows])
            for key, values in each.items():
                sums[key] += float(values.sum(dtype=np.float64))
            watch(rows, results | each)
        means = {key: total / len(split) for key, total in sums.items()}
        return means | (self.rbm_meter.measure() if self.rbm_meter else {})

    def of_each_sample(self) -> Results:
        """The energy, its range over the classes, and the measures of each sample, as far as they apply."""
        parts = defaultdict[str, list[np.ndarray]](list)

        def collect(_: np.ndarray, results: Results) -> None:
            for key in results.keys() & {"energy", "error", "mse", "loss"}:
                parts[key].append(results[key].ravel())
            if "scores" in results:
                parts["score_range"].append(np.ptp(results["scores"], axis=1))

        self.means(collect)
        return {key: np.concatenate(values) for key, values in parts.items()}

    def measure(self) -> Measures:
        split, answers, topics = self._split, Counter[tuple[int, int]](), Counter[tuple[int, bool]]()
        mistakes = list[tuple[float, int, int]]()

        def tally(rows: np.ndarray, results: Results) -> None:
            if "label" not in results:
                return
            truth, label, wrong = split.targets[rows], results["label"], results["error"]
            answers.update(zip(truth.ravel().tolist(), label.ravel().tolist(), strict=True))
            if TOPIC in split.arrays:
                topics.update(zip(split.arrays[TOPIC][rows].tolist(), wrong.tolist(), strict=True))
            if (scores := results.get("scores")) is not None:
                gaps = scores[wrong, truth[wrong]] - scores[wrong].min(1)
                mistakes.extend(zip(gaps.tolist(), rows[wrong].tolist(), label[wrong].tolist(), strict=True))

        means = self.means(tally)
        by_topic = {k: topics[k, True] / (topics[k, True] + topics[k, False]) for k, _ in sorted(topics) if k >= 0}
        worst = [(row, answer) for _, row, answer in heapq.nlargest(WORST, mistakes)]
        return Measures(len(split), means, answers, by_topic, worst)

    def _of_each(self, results: Results, truth: np.ndarray) -> Results:
        model, measures = self._model, Results()
        if "label" in results:
            is_wrong = (results["label"] != truth).reshape(len(truth), -1)
            measures |= {"error": is_wrong.any(1)} | (
                {"symbol_error": is_wrong.mean(1)} if isinstance(model.fields.label, StringField) else {}
            )
        elif model.answer == LABEL:
            measures["mse"] = np.square(results["output"] - truth, dtype=np.float64).mean(1)
        elif (chain := model.sites.get(default_output(model))) and results["output"].dtype.kind == "i":
            measures["sparsity"] = np.full(len(truth), 1 - 1 / chain[0].states)
        else:
            measures["sparsity"] = (results["output"] == 0).mean(1)
        return measures | {key: results[key] for key in ("reconstruction_error", "loss") if key in results}
