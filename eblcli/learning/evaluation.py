"""Measures a model on data."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from eblcli.data.dataset import Split
from eblcli.engine import ops
from eblcli.engine.machine import Machine
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.inference.answers import VALUES_AT_ONCE, Inference, Results, finished, usual_output
from eblcli.model.model import Model
from eblcli.model.net import INPUT, LABEL

from .feed import Feed
from .losses import Loss
from .objective import Objective
from .rbm_losses import RbmLoss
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


def main_measure(means: Mapping[str, float]) -> tuple[str, float]:
    """The one by which models are ranked, and its value, with the sign that makes lower better."""
    keys = ("error", "mse", "log_likelihood", "next_frame_error", "pseudo_likelihood", "loss")
    key = next(key for key in keys if key in means)
    return key, -means[key] if key.endswith("likelihood") else means[key]


class Evaluator:
    def __init__(
        self, model: Model, loss: Loss, split: Split, threads: int, train: Split | None = None, ranks: Ranks = ALONE
    ) -> None:
        """An RBM's free energy is compared with that on `train`."""
        self._model, self._split, self._feed = model, split, Feed(model, split)
        self.rbm_meter = RbmMeter(model, split, train, threads) if isinstance(loss, RbmLoss) else None
        objective = Objective(model, loss, None, split.inputs.dtype)
        inference = Inference(objective.wiring)
        outputs = inference.answers() | ({} if self.rbm_meter else {"loss": objective.loss})
        if rebuilt := inference.rebuilt():
            miss = ops.subtract(objective.wiring[INPUT], rebuilt)
            outputs["reconstruction_error"] = ops.affine(ops.dot(miss, miss), 1 / miss.size)
        is_needed = model.answer or not self.rbm_meter
        self._machine = Machine(model.layout, outputs, threads, ranks=ranks) if is_needed else None
        self._at_once = max(64, min(SAMPLES_AT_ONCE, VALUES_AT_ONCE // max(x.size for x in outputs.values())))

    def measure(self) -> Measures:
        split, sums, answers = self._split, defaultdict[str, float](float), Counter[tuple[int, int]]()
        topics, mistakes = Counter[tuple[int, bool]](), list[tuple[float, int, int]]()
        for rows, found in self._feed.outputs(self._machine, split.rows, self._at_once) if self._machine else ():
            results, truth = finished(self._model, found), split.targets[rows]
            if "scores" in results or "string" in results:
                results["label"] = results["string"] if "string" in results else results["scores"].argmin(1)
                answers.update(zip(truth.ravel().tolist(), results["label"].ravel().tolist(), strict=True))
            each = self._of_each(results, truth)
            for key, values in each.items():
                sums[key] += float(values.sum(dtype=np.float64))
            if split.questions and "error" in each:
                topics.update(zip(split.questions.topics[rows].tolist(), each["error"].tolist(), strict=True))
            if "scores" in results:
                wrong, scores = each["error"], results["scores"]
                gaps = scores[wrong, truth[wrong]] - scores[wrong].min(1)
                mistakes += zip(gaps.tolist(), rows[wrong].tolist(), results["label"][wrong].tolist(), strict=True)
                mistakes = sorted(mistakes, reverse=True)[:WORST]
        means = {key: total / len(split) for key, total in sums.items()}
        means |= self.rbm_meter.measure() if self.rbm_meter else {}
        by_topic = {k: topics[k, True] / (topics[k, True] + topics[k, False]) for k, _ in sorted(topics) if k >= 0}
        return Measures(len(split), means, answers, by_topic, [mistake[1:] for mistake in mistakes])

    def _of_each(self, results: Results, truth: np.ndarray) -> Results:
        model, measures = self._model, Results()
        if "label" in results:
            is_wrong = (results["label"] != truth).reshape(len(truth), -1)
            measures |= {"error": is_wrong.any(1)} | ({"symbol_error": is_wrong.mean(1)} if model.task.length else {})
        elif model.answer == LABEL:
            measures["mse"] = np.square(results["output"] - truth, dtype=np.float64).mean(1)
        elif (chain := model.sites.get(usual_output(model))) and results["output"].dtype.kind == "i":
            measures["sparsity"] = np.full(len(truth), 1 - 1 / chain[0].states)
        else:
            measures["sparsity"] = (results["output"] == 0).mean(1)
        return measures | {key: results[key] for key in ("reconstruction_error", "loss") if key in results}
