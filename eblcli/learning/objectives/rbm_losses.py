"""Ways to train RBMs. Each gives a tensor whose gradient is the update, though the update may minimise nothing."""

import functools
from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from eblcli.config.options import Count, NonNegative
from eblcli.engine import ops
from eblcli.engine.connectivity import Dense
from eblcli.engine.graph import Tensor, ancestors, constant, detach, reshape, with_derivative_of
from eblcli.inference.partition import Enumeration
from eblcli.model.model import FLOATS, Model
from eblcli.modules.boltzmann import Boltzmann
from eblcli.modules.rbm import rbm_behind

from .losses import EnergyLoss

CHAINS, PLACES = "chains.", "places"
MAX_EXACT = 20
MIN_VARIANCE = 1e-3  # is added to each hidden unit's


@dataclass
class RbmState:
    """What one RBM is trained on, and what its loss asks of the stepper."""

    model: Model
    rbm: Boltzmann
    data: Tensor
    chains: Tensor | None = None  # the hidden states to keep for the next batch
    fantasy: Tensor | None = None  # a draw from the model
    enumeration: Enumeration | None = None  # whose gradient it reads from the array "normalizer"
    silent: list[Tensor] = field(default_factory=list)  # terms that count for the gradient, and not for the value


class RbmLoss(EnergyLoss):
    """Factors that are no free energies add their plain energy."""

    hints = {"n": "steps", "k": "steps"}

    reconstruction: NonNegative = Field(0, description="the weight of the mean-field reconstruction error, as a term")
    sparsity: float | None = Field(None, gt=0, lt=1, description="the target for each hidden unit's mean")
    sparsity_weight: NonNegative = Field(1, description="the pull towards that target")
    decorrelation: NonNegative = Field(0, description="the weight of Σₖ mean over l ≠ k of corr(qₖ, qₗ)²")
    discriminative: NonNegative = Field(0, description="the weight of −log p(label | input), if an RBM reads the label")

    @abstractmethod
    def main_term(self, rbm_state: RbmState) -> Tensor: ...

    def term(self, rbm_state: RbmState) -> Tensor:
        rbm, v, term = rbm_state.rbm, rbm_state.data, self.main_term(rbm_state)
        chances = rbm.hidden.mean(rbm.up(v))
        if self.reconstruction:
            term = ops.add(term, rbm.visible.surprise(rbm.rebuilt(v), v), self.reconstruction)
        if self.decorrelation and chances.shape[0] > 1:
            rbm_state.silent += _decorrelation(rbm, chances, self.decorrelation)
        if self.sparsity:  # the slope of the cross-entropy between the target and the running mean
            rbm_state.silent.append(
                ops.dot(
                    rbm.up(v),
                    ops.affine(detach(rbm.hidden_mean), self.sparsity_weight, -self.sparsity * self.sparsity_weight),
                )
            )
        for side, mean, values in (("visible", rbm.visible_mean, v), ("hidden", rbm.hidden_mean, chances)):
            each = rbm_state.model.store.parameters[f"{rbm.name}.{side}_mean"].size / mean.size
            rbm_state.silent.append(ops.affine(ops.total(ops.half_square(ops.subtract(mean, detach(values)))), each))
        silent = functools.reduce(ops.add, rbm_state.silent)
        return with_derivative_of(term, ops.add(term, silent))


class ContrastiveDivergence(RbmLoss):
    """Lowers the free energy of the data, and raises that of draws from Gibbs steps. Also spelt `cd`."""

    name = "contrastive_divergence"
    shorthand = "steps"

    steps: Count = Field(1, le=100_000)
    persistent: bool = Field(False, description="a chain for each place in the batch goes on, and not from the data")

    def main_term(self, rbm_state: RbmState) -> Tensor:
        rbm, name = rbm_state.rbm, rbm_state.rbm.name
        if self.persistent and rbm.past:
            raise self.error("a temporal RBM differs for each sample, so its chains cannot persist.", "persistent")
        h = rbm.hidden.draw(rbm.up(rbm_state.data), f"{name} start")
        h = ops.samples(CHAINS + name, rbm.hidden.shape, FLOATS, PLACES) if self.persistent else h
        v = rbm.visible.draw(rbm.down(h), f"{name} first")
        if self.steps > 1:
            (v,) = ops.loop(
                [v], lambda iteration, v: [rbm.visible.draw(rbm.bounce(v, iteration), name, iteration)], self.steps - 1
            )
        rbm_state.fantasy, rbm_state.chains = v, rbm.hidden.draw(rbm.up(v), f"{name} next") if self.persistent else None
        return ops.subtract(rbm.free_energy(rbm_state.data), rbm.free_energy(v))


class Likelihood(RbmLoss):
    """−log p(v) with its exact gradient, for one RBM that has a binary layer of at most 20 units."""

    name = "likelihood"

    def main_term(self, rbm_state: RbmState) -> Tensor:
        model, rbm_state.enumeration = rbm_state.model, Enumeration(rbm_state.rbm)
        if rbm_state.enumeration.units > MAX_EXACT or len(model.rbms) > 1:
            raise self.error(
                f"this takes one RBM, with no history and a binary layer of at most {MAX_EXACT} units. Use cd."
            )
        for weights in (tensor for tensor in ancestors([rbm_state.enumeration.free_energy()]) if tensor.parameter):
            slopes = ops.external("normalizer", weights.shape, model.layout.offsets[weights.parameter or ""])
            rbm_state.silent.append(ops.dot(*(ops.broadcast(x, (x.size,)) for x in (weights, slopes))))
        log_partition = ops.broadcast(ops.external("log partition", (1,)), (1, 1, 1))
        return ops.add(rbm_state.rbm.free_energy(rbm_state.data), log_partition)


class Reconstruction(RbmLoss):
    """−log p(v | h) at the mean of h given v: cross-entropy, or for Gaussian units half the squared error."""

    name = "reconstruction"

    def main_term(self, rbm_state: RbmState) -> Tensor:
        return rbm_state.rbm.visible.surprise(rbm_state.rbm.rebuilt(rbm_state.data), rbm_state.data)


def _decorrelation(rbm: Boltzmann, chances: Tensor, weight: float) -> list[Tensor]:
    """The penalty's slope, and terms under which the running statistics follow the units.

    The products qₖ·qₗ count only after centring and scaling. Raw ones fall most easily by turning all units off.
    """
    (log_deviation, correlation), maps = rbm.statistics(), chances.shape[0]
    all_pairs, each = Dense(maps, maps), maps / chances.size
    offsets, gain = ops.subtract(chances, detach(rbm.hidden_mean)), ops.exp(ops.affine(log_deviation, -1))
    z = ops.multiply(offsets, detach(gain))
    still, others = detach(z), ops.multiply(detach(correlation), constant(1 - np.eye(maps).reshape(correlation.shape)))
    row_sums = ops.dense(ops.fixed(np.ones(maps)), ops.multiply(others, others), None)
    slope = ops.subtract(
        ops.convolve(still, others, None, all_pairs), ops.multiply(still, ops.repeat(row_sums, z.shape))
    )
    variance = ops.affine(ops.multiply(detach(offsets), detach(offsets)), 0.5, MIN_VARIANCE / 2)
    probe = ops.noise(f"{rbm.name} probe", (maps, 1, 1), normal=True)  # ½‖R·probe‖² is ½‖R‖² in the mean, and cheaper
    return [
        ops.affine(ops.dot(z, detach(slope)), 4 * weight / (maps - 1)),
        ops.affine(ops.total(ops.add(ops.multiply(variance, ops.multiply(gain, gain)), log_deviation)), each),
        ops.total(ops.half_square(ops.dense(probe, correlation, None))),
        ops.affine(ops.dot(still, ops.convolve(still, correlation, None, all_pairs)), -each),
    ]


def training_data(rbm: Boltzmann) -> Tensor:
    return detach(rbm.state() if rbm.draws_data else rbm.data)


def wake(model: Model, rbm: Boltzmann, terms: list[Tensor]) -> Tensor:
    """Draws an RBM's visible units from the data upwards. The generative weights learn to rebuild each layer."""
    values = [value for _, value in rbm.visible.split(training_data(rbm))]
    for number, part in enumerate(rbm.parts):
        if lower := rbm_behind(model.store, part):
            v = wake(model, lower, terms)
            values[number] = h = lower.hidden.draw(lower.up(v), f"{lower.name} wake")
            terms.append(lower.visible.surprise(lower.untied(h), v))
    return rbm.visible.joined(values)


def sleep(model: Model, rbm: Boltzmann, fantasy: Tensor, terms: list[Tensor]) -> None:
    """Draws downwards from a fantasy. The recognition weights learn to tell each layer's causes."""
    for part, (_, h) in zip(rbm.parts, rbm.visible.split(fantasy), strict=True):
        if lower := rbm_behind(model.store, part):
            v = lower.visible.draw(lower.untied(h := reshape(h, lower.hidden.shape)), f"{lower.name} sleep")
            terms.append(lower.hidden.surprise(lower.up(v), h))
            sleep(model, lower, v, terms)


RBM_LOSSES = {kind.name: kind for kind in (ContrastiveDivergence, Likelihood, Reconstruction)}
