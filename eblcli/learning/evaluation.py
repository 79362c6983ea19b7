"""Measures a model on data."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from eblcli.data.dataset import Split
from eblcli.engine import ops
from eblcli.engine.machine import Machine
from eblcli.inference.answers import VALUES_AT_ONCE, Inference, Results, finished, usual_output
from eblcli.model.model import Model
from eblcli.model.net import INPUT, LABEL

from .feed import Feed
from .losses import Loss
from .objective import Objective

SAMPLES_AT_ONCE = 2048


@dataclass
class Measures:
    samples: int
    means: dict[str, float]  # over the samples: the loss, and what else applies
    answers: Counter[tuple[int, int]]  # for classes, how often (truth, answer) occurred

    def confusion(self, classes: int) -> np.ndarray:
        matrix = np.zeros((classes, classes), np.int64)
        for cell, count in self.answers.items():
            matrix[cell] = count
        return matrix


class Evaluator:
    def __init__(self, model: Model, loss: Loss, split: Split, threads: int) -> None:
        self._model, self._split, self._feed = model, split, Feed(model, split)
        objective = Objective(model, loss, None, split.inputs.dtype)
        inference = Inference(objective.wiring)
        outputs = {"loss": objective.loss, **inference.answers()}
        if rebuilt := inference.rebuilt():
            miss = ops.subtract(objective.wiring[INPUT], rebuilt)
            outputs["reconstruction_error"] = ops.affine(ops.total(ops.multiply(miss, miss)), 1 / miss.size)
        self._machine = Machine(model.layout, outputs, threads)
        self._at_once = max(64, min(SAMPLES_AT_ONCE, VALUES_AT_ONCE // max(x.size for x in outputs.values())))

    def measure(self) -> Measures:
        split, sums, answers = self._split, defaultdict[str, float](float), Counter[tuple[int, int]]()
        random = np.random.default_rng(0)
        for start in range(0, len(split), self._at_once):
            rows = split.rows[start : start + self._at_once]
            results = finished(self._model, self._feed.run(self._machine, rows, random.integers(0, 1 << 32, len(rows))))
            truth = split.targets[rows]
            if "scores" in results or "string" in results:
                results["label"] = results["string"] if "string" in results else results["scores"].argmin(1)
                answers.update(zip(truth.ravel().tolist(), results["label"].ravel().tolist(), strict=True))
            for key, values in self._of_each(results, truth).items():
                sums[key] += float(values.sum(dtype=np.float64))
        return Measures(len(split), {key: total / len(split) for key, total in sums.items()}, answers)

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
