"""The measures that tell whether an RBM has learnt. They are those of the last `free_energy` factor."""

from collections import defaultdict

import numpy as np

from eblcli.data.dataset import Split
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.graph import Tensor
from eblcli.inference.answers import VALUES_AT_ONCE
from eblcli.learning.objectives.feed import Feed
from eblcli.learning.objectives.observed import Observed
from eblcli.model.model import Model

from .boltzmann import Boltzmann
from .factors import free_energies
from .partition import MAX_ENUMERATED, Annealing, Enumeration
from .units import Binary

FLIPS = 4  # of units in each sample, for the pseudo-likelihood
COMPARED = 5000  # training samples, for the free-energy gap
CHEAP = 2e9  # multiply-adds of an enumeration that is done in every epoch
MAX_CORRELATED = 1000  # hidden units


class RbmMeter:
    """Measures an RBM on a split. With `train`, it also compares the split's free energy with that one's."""

    def __init__(self, model: Model, split: Split, train: Split | None, threads: int) -> None:
        self._model, self._split, self._threads = model, split, threads
        factor = free_energies(model.structure.factors)[-1]
        self._rbm = rbm = factor.rbm(Observed(model, split.inputs.dtype).whole)
        v, chances = rbm.state(), rbm.hidden.mean(rbm.up(rbm.data))
        outputs = {
            "free_energy": rbm.free_energy(v),
            "loss": rbm.visible.negative_log_probability(rbm.rebuilt(rbm.data), rbm.data),
        }
        outputs["reconstruction_error"] = _squared_error(rbm.visible.mean(rbm.rebuilt(rbm.data)), rbm.data)
        if rbm.visible.mask(Binary).any():
            outputs["pseudo_likelihood"] = _pseudo_likelihood(rbm, v, outputs["free_energy"])
        if rbm.past:
            outputs["next_frame_error"] = _squared_error(rbm.next_frame(), rbm.data)
            outputs["last_frame_error"] = _squared_error(rbm.last_frame(), rbm.data)
        self._executor = Executor(model.layout, outputs | {"chances": chances}, threads)
        self._at_once, self._feed = max(64, VALUES_AT_ONCE // chances.size), Feed(model, split)
        self._enumeration, self._train = Enumeration(rbm), train
        if train:
            train_rbm = factor.rbm(Observed(model, train.inputs.dtype).whole)
            self._on_train = Executor(model.layout, {"free_energy": train_rbm.free_energy(train_rbm.state())}, threads)

    def measure(self) -> dict[str, float]:
        """Returns the measures that are cheap enough for every epoch."""
        sums, moments = defaultdict[str, float](float), np.zeros(())
        for _, results in self._feed.outputs(self._executor, self._split.rows, self._at_once):
            chances = np.moveaxis(results.pop("chances")[:, :MAX_CORRELATED], 1, -1).astype(np.float64)
            padded = np.insert(chances.reshape(-1, chances.shape[-1]), 0, 1, axis=1)
            moments = moments + padded.T @ padded
            for key, values in results.items():
                sums[key] += float(values.sum(dtype=np.float64))
        means = {key: total / len(self._split) for key, total in sums.items()} | _redundancy(moments)
        if train := self._train:
            rows = train.labelled_rows if self._model.answer else train.rows
            pieces = Feed(self._model, train).outputs(self._on_train, rows[:: len(rows) // COMPARED + 1])
            on_train = np.concatenate([results["free_energy"] for _, results in pieces]).mean(dtype=np.float64)
            means["free_energy_gap"] = means["free_energy"] - float(on_train)
        if self._enumeration.cost <= CHEAP:
            means["log_likelihood"] = -means["free_energy"] - self._enumeration.log_partition(
                self._model, self._threads
            )
        return means

    def log_likelihood(self, free_energy: float, chains: int, temperatures: int) -> dict[str, float | str]:
        """Returns it from the data's mean free energy. A temporal RBM has a Z for each sample, and gets none."""
        model, threads = self._model, self._threads
        if self._rbm.past:
            return {}
        if self._enumeration.units <= MAX_ENUMERATED:
            return {"log_likelihood": -free_energy - self._enumeration.log_partition(model, threads), "method": "exact"}
        annealing, rows = Annealing(model, self._rbm, threads), np.random.default_rng(0).permutation(self._split.rows)
        _, starts = next(self._feed.outputs(Executor(model.layout, {"v": self._rbm.state()}, 1), rows[:chains], chains))
        forward, reverse = annealing.forward(chains, temperatures), annealing.reverse(starts["v"], temperatures)
        return {
            "log_likelihood": -free_energy - forward.log_partition,
            "method": "ais",
            "standard_error": forward.error,
            "reverse_log_likelihood": -free_energy - reverse.log_partition,
            "reverse_standard_error": reverse.error,
        }


def _squared_error(a: Tensor, b: Tensor) -> Tensor:
    return ops.affine(ops.total(ops.half_square(ops.subtract(a, b))), 2 / a.size)


def _pseudo_likelihood(rbm: Boltzmann, v: Tensor, free_energy: Tensor) -> Tensor:
    """Σᵢ log p(vᵢ | the others) over the binary units, estimated from a few that are drawn at random."""
    is_binary, terms = rbm.visible.mask(Binary), []
    ends = np.cumsum(is_binary) / is_binary.sum()
    for flip in range(FLIPS):
        draw = ops.repeat(ops.noise(f"flip {flip}", (1,)), (v.size,))
        chosen = ops.subtract(ops.above(ops.fixed(ends), draw), ops.above(ops.fixed(np.r_[0, ends[:-1]]), draw))
        flipped = ops.add(v, ops.multiply(ops.affine(v, -2, 1), chosen))
        terms.append(ops.softplus(ops.subtract(free_energy, rbm.free_energy(flipped))))
    return ops.affine(ops.total(ops.concatenate(terms)), -int(is_binary.sum()) / FLIPS)


def _redundancy(moments: np.ndarray) -> dict[str, float]:
    """From the sums of products of 1 and the units' chances. A unit that never varies correlates with nothing."""
    means = moments[0, 1:] / moments[0, 0]
    covariance = moments[1:, 1:] / moments[0, 0] - np.outer(means, means)
    deviations = np.sqrt(covariance.diagonal().clip(0) + 1e-12)
    pairs = (covariance / np.outer(deviations, deviations))[~np.eye(len(means), dtype=bool)]
    return {
        "redundancy": float(np.sqrt(np.square(pairs).sum() / max(len(pairs), 1))),
        "hidden_mean": float(means.mean()),
    }
