"""Measures a model on labelled data."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from eblcli.data.dataset import Split
from eblcli.engine.machine import Machine
from eblcli.model.model import Model

from .losses import Loss
from .objective import Objective, engine_targets

SAMPLES_AT_ONCE = 2048


@dataclass
class Measures:
    samples: int
    loss: float = 0
    mse: float = 0  # regression: the mean over samples and outputs
    answers: Counter[tuple[int, int]] = field(default_factory=Counter)  # classes: how often (truth, answer) occurred

    @property
    def error(self) -> float:
        return sum(count for (truth, answer), count in self.answers.items() if truth != answer) / self.samples

    def confusion(self, classes: int) -> np.ndarray:
        matrix = np.zeros((classes, classes), np.int64)
        for cell, count in self.answers.items():
            matrix[cell] = count
        return matrix


class Evaluator:
    def __init__(self, model: Model, loss: Loss, split: Split, threads: int) -> None:
        self._model, self._split = model, split
        objective = Objective.of(model, loss, model.input(split.inputs.dtype), training=False)
        self._machine = Machine(model.layout, {"loss": objective.loss, "scores": objective.scores}, threads)

    def measure(self) -> Measures:
        split = self._split
        arrays = {"weights": self._model.weights, "inputs": split.inputs, "targets": engine_targets(split.targets)}
        measures = Measures(len(split))
        for start in range(0, len(split), SAMPLES_AT_ONCE):
            rows = split.rows[start : start + SAMPLES_AT_ONCE]
            results = self._machine.run(arrays, rows)
            scores, truth = results["scores"].reshape(len(rows), -1), split.targets[rows]
            measures.loss += float(results["loss"].sum(dtype=np.float64)) / len(split)
            if self._model.task.classes:
                measures.answers.update(zip(truth.tolist(), scores.argmin(1).tolist(), strict=True))
            else:
                measures.mse += float(np.square(scores - truth, dtype=np.float64).mean(1).sum()) / len(split)
        return measures
