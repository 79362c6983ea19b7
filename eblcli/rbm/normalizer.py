"""log Z and its gradient, which the loss `likelihood` needs before every step."""

import numpy as np

from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.executor import Executor
from eblcli.model.model import FLOATS, Model

from .partition import Enumeration, log_sum_exp


class Normalizer:
    """Computes log Z and its gradient for the current weights, by enumerating one layer's states."""

    def __init__(self, model: Model, enumeration: Enumeration, threads: int) -> None:
        self._model, self._states = model, next(enumeration.states(at_once=2 ** int(enumeration.units)))
        energy = enumeration.free_energy()
        seed = ops.multiply(ops.batch_share(), ops.samples("seeds", (1, 1, 1), FLOATS))
        slopes = {x.parameter or "": dx for x, dx in derivatives(energy, seed, model.store.parameters.values()).items()}
        self._energies = Executor(model.layout, {"energy": energy}, threads)
        self._slopes = Executor(model.layout, {}, threads, slopes, len(self._states))

    def arrays(self) -> dict[str, np.ndarray]:
        arrays, rows = {"weights": self._model.weights, "states": self._states}, np.arange(len(self._states))
        energies = self._energies.run(arrays, rows)["energy"].astype(np.float64)
        log_partition = log_sum_exp(-energies)
        seeds = -len(rows) * np.exp(-energies - log_partition)  # the executor takes a mean, and log Z needs a sum
        self._slopes.run(arrays | {"seeds": seeds.astype(np.float32)}, rows)
        return {"normalizer": self._slopes.total, "log partition": np.array([log_partition], np.float32)}
