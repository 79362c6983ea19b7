"""An RBM's partition function Z: by enumeration, or by annealed importance sampling (Neal, 2001)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eblcli import progress
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.graph import Tensor
from eblcli.model.model import FLOATS, Model

from .boltzmann import Boltzmann
from .units import Binary

MAX_ENUMERATED = 25
STATES_AT_ONCE = 1 << 16
ITERATIONS = 50  # temperatures between returns to Python, where the weights are added up in float64
# Salakhutdinov and Murray's spacing: of 14,500 temperatures, 500 lie below 0.5, and 10,000 above 0.9.
SPACING = np.array([0, 500, 4500, 14_500]) / 14_500, [0, 0.5, 0.9, 1]


class Enumeration:
    """All states of the smaller binary layer. `units` is infinite if neither is binary, or Z depends on a past."""

    def __init__(self, rbm: Boltzmann) -> None:
        self._rbm = rbm
        hidden = rbm.hidden.size if isinstance(rbm.hidden, Binary) else math.inf
        visible = rbm.visible.size if rbm.visible.mask(Binary).all() else math.inf
        self.units = math.inf if rbm.past else min(hidden, visible)
        self._is_hidden = hidden <= visible

    @property
    def cost(self) -> float:
        return 2 ** min(self.units, 99) * self._rbm.weight.size

    def free_energy(self) -> Tensor:
        """Returns the free energy of each row of the array "states"."""
        state = ops.samples("states", (self._rbm.hidden if self._is_hidden else self._rbm.visible).shape, FLOATS)
        return self._rbm.free_energy_of_hidden(state) if self._is_hidden else self._rbm.free_energy(state)

    def states(self, at_once: int = STATES_AT_ONCE) -> Iterator[np.ndarray]:
        count, bits = 2 ** int(self.units), np.arange(int(self.units))
        for start in range(0, count, at_once):
            yield (np.arange(start, min(start + at_once, count))[:, None] >> bits & 1).astype(np.float32)

    def log_partition(self, model: Model, threads: int) -> float:
        executor, total = Executor(model.layout, {"energy": self.free_energy()}, threads), -math.inf
        with progress.meter("Enumerating", 2 ** int(self.units)) as advance:
            for states in self.states():
                energies = executor.run({"weights": model.weights, "states": states}, np.arange(len(states)))["energy"]
                total = np.logaddexp(total, log_sum_exp(-energies))
                advance(len(states))
        return float(total)


class Estimate(NamedTuple):
    log_partition: float
    error: float  # one standard error


class Annealing:
    """Chains that go between the RBM and independent visible units with the data's means."""

    def __init__(self, model: Model, rbm: Boltzmann, threads: int) -> None:
        self._model, base = model, base_rates(model, rbm)
        start, step = (ops.samples(name, (1, 1, 1), FLOATS) for name in ("beta", "step"))

        def advance(iteration: Tensor, v: Tensor, gain: Tensor) -> list[Tensor]:
            before, after = (ops.add(start, ops.multiply(step, ops.affine(iteration, 1, k))) for k in (0, 1))
            change = ops.subtract(rbm.free_energy(v, before, base), rbm.free_energy(v, after, base))
            return [
                rbm.visible.draw(rbm.gibbs_sums(v, iteration, after, base), "annealing", iteration),
                ops.add(gain, change),
            ]

        state, gain = ops.loop([ops.samples("state", rbm.visible.shape, FLOATS), ops.fixed(0)], advance, ITERATIONS)
        self._executor = Executor(model.layout, {"state": state, "gain": gain}, threads)
        free = rbm.hidden.log_partition(ops.fixed(np.zeros(rbm.hidden.shape)))
        outputs = {"state": rbm.visible.draw(base, "start"), "log": ops.add(rbm.visible.log_partition(base), free)}
        self._base = Executor(model.layout, outputs, 1)
        self._random = np.random.default_rng(0)

    def forward(self, chains: int, temperatures: int) -> Estimate:
        """Estimates log Z by annealing. The estimate tends to be too low, which flatters the likelihood."""
        base = self._run(self._base, chains)
        logs = base["log"].ravel() + self._gains(base["state"], temperatures, 1)
        mean = log_sum_exp(logs) - math.log(chains)
        return Estimate(mean, float(np.exp(logs - mean).std(ddof=1) / math.sqrt(chains)))

    def reverse(self, data: np.ndarray, temperatures: int) -> Estimate:
        """Estimates log Z from a chain for each sample (Burda, Grosse and Salakhutdinov, 2015). It tends to be high."""
        logs = self._run(self._base, 1)["log"].item() - self._gains(data, temperatures, -1)
        return Estimate(float(logs.mean()), float(logs.std() / math.sqrt(len(logs))))

    def _gains(self, state: np.ndarray, temperatures: int, direction: int) -> np.ndarray:
        calls, count = -(-temperatures // ITERATIONS), len(state)
        betas, gains = np.interp(np.linspace(0, 1, calls + 1), *SPACING)[::direction], np.zeros(count)
        with progress.meter("Annealing in reverse" if direction < 0 else "Annealing", calls) as advance:
            for beta, change in zip(betas, np.diff(betas), strict=False):
                schedule = {
                    "beta": np.full(count, beta, np.float32),
                    "step": np.full(count, change / ITERATIONS, np.float32),
                }
                results = self._run(self._executor, count, state=state, **schedule)
                state, gains = results["state"], gains + results["gain"].ravel()
                advance(1)
        return gains

    def _run(self, executor: Executor, count: int, **arrays: np.ndarray) -> dict[str, np.ndarray]:
        keys = self._random.integers(0, 1 << 32, count)
        return executor.run({"weights": self._model.weights, **arrays}, np.arange(count), keys)


def base_rates(model: Model, rbm: Boltzmann) -> Tensor:
    """Returns the sums under which independent visible units have the data's means."""
    means = model.parameters[f"{rbm.name}.visible_mean"]
    return ops.fixed(rbm.visible.sums_for(means.repeat(rbm.visible.size // means.size)).reshape(rbm.visible.shape))


def log_sum_exp(values: np.ndarray) -> float:
    top = float(values.max())
    return top + math.log(np.exp(values.astype(np.float64) - top).sum())
