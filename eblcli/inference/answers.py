"""Exhaustive inference: the energy of every class, or for regression the output itself."""

from collections.abc import Iterator

import numpy as np

from eblcli.engine.machine import Machine
from eblcli.model.model import Model

VALUES_AT_ONCE = 1 << 22


class Scorer:
    def __init__(self, model: Model, threads: int) -> None:
        self.model, self._threads = model, threads
        self._machines: dict[np.dtype, Machine] = {}

    def scores(self, inputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[sample, class] energies, or [sample, value] outputs, for rows of inputs that are fitted to the model."""
        model = self.model
        assert inputs[0].size == model.input().size and 0 <= rows.min() <= rows.max() < len(inputs)
        if inputs.dtype not in self._machines:
            wiring = model.wire(model.input(inputs.dtype))
            outputs = {"scores": wiring.energies or wiring.answer}
            self._machines[inputs.dtype] = Machine(model.layout, outputs, self._threads)
        results = self._machines[inputs.dtype].run({"weights": model.weights, "inputs": inputs}, rows)
        return results["scores"].reshape(len(rows), -1)

    def in_pieces(self, inputs: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows and their scores, few enough at a time to bound the memory and the wait for Ctrl-C."""
        widest = max(inputs[0].size, len(self.model.task.classes), self.model.task.outputs)
        size = max(64 * self._threads, min(4096, VALUES_AT_ONCE // widest // 16 * 16))
        for start in range(0, len(rows), size):
            yield rows[start : start + size], self.scores(inputs, rows[start : start + size])


def probabilities(energies: np.ndarray, beta: float) -> np.ndarray:
    """exp(−βE), normalised over the last axis."""
    weights = np.exp(-beta * (energies - energies.min(-1, keepdims=True)).astype(np.float64))
    return weights / weights.sum(-1, keepdims=True)
