"""Ways to train RBMs. Each gives a tensor whose gradient is the update, though the update may minimise nothing."""

import functools
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from eblcli.config.options import Count, NonNegative
from eblcli.data.fields import LABEL
from eblcli.engine import ops
from eblcli.engine.connectivity import Dense
from eblcli.engine.graph import Tensor, ancestors, constant, detach, reshape, with_derivative_of
from eblcli.learning.objectives.feed import PLACES
from eblcli.learning.objectives.losses import (
    LOSS_ADVICE,
    LOSSES,
    EnergyLoss,
    Loss,
    NegativeLogLikelihood,
    Term,
    register_loss,
)
from eblcli.learning.objectives.objective import contrasted
from eblcli.learning.objectives.observed import Observed
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import FLOATS, Model
from eblcli.modules.base import Factor, Layer

from .boltzmann import Boltzmann
from .factors import FreeEnergy, UpDown, free_energies
from .layers import RbmLayer, rbm_behind
from .normalizer import Normalizer
from .partition import Enumeration

CHAINS = "chains"  # the key of the persistent chains in the training state
MAX_EXACT = 20
MIN_VARIANCE = 1e-3  # is added to each hidden unit's


@dataclass
class RbmTraining:
    """What one RBM is trained on, and what the main term of its loss leaves for the rest."""

    model: Model
    rbm: Boltzmann
    data: Tensor
    chains: Tensor | None = None  # the hidden states to keep for the next batch
    fantasy: Tensor | None = None  # a draw from the model
    enumeration: Enumeration | None = None  # whose gradient it reads from the array "normalizer"
    gradient_only: list[Tensor] = field(default_factory=list)  # terms that add nothing to the loss's value


class RbmLoss(EnergyLoss):
    """The base of the losses that train RBMs. Factors that are no free energies add their plain energy."""

    hints = {"n": "steps", "k": "steps"}
    state = {CHAINS: "persistent chains"}
    curvature_refusal = "an RBM's update has no curvature. Use sgd or adam."

    reconstruction: NonNegative = Field(0, description="the weight of the mean-field reconstruction error, as a term")
    sparsity: float | None = Field(None, gt=0, lt=1, description="the target for each hidden unit's mean")
    sparsity_weight: NonNegative = Field(1, description="the pull towards that target")
    decorrelation: NonNegative = Field(0, description="the weight of Σₖ mean over l ≠ k of corr(qₖ, qₗ)²")
    discriminative: NonNegative = Field(0, description="the weight of −log p(label | input), if an RBM reads the label")

    @abstractmethod
    def main_term(self, training: RbmTraining) -> Tensor: ...

    def has_term_for(self, factor: Factor) -> bool:
        return isinstance(factor, FreeEnergy)

    def refusal(self, factors: Sequence[Factor]) -> str | None:
        return None if free_energies(factors) else f"'{self.name}' trains RBMs, and there is no `free_energy` factor."

    def configure(self, layers: Iterable[Layer]) -> None:
        for layer in layers:
            if self.decorrelation and isinstance(layer, RbmLayer):
                layer.correlations = True

    def for_gradient_check(self) -> Loss:
        """Returns the free energy itself, since an RBM's update is the gradient of nothing."""
        return EnergyLoss()

    def term(self, factor: Factor, observed: Observed, builder: GraphBuilder) -> Term:
        assert isinstance(factor, FreeEnergy)
        model, read = observed.model, observed.model.structure.read_by([factor])
        if read - observed.whole.values.keys():
            raise factor.error("an RBM's visible units must follow from the data, and from no latent variable.")
        rbm, parts = factor.rbm(observed.whole), list[Tensor]()
        data = _wake(model, rbm, parts) if isinstance(factor, UpDown) else _training_data(rbm)
        training = RbmTraining(model, rbm, data)
        parts.append(self._regularized(training))
        if isinstance(factor, UpDown):
            if not training.fantasy:
                raise factor.error("this needs the loss contrastive_divergence.")
            _sleep(model, rbm, training.fantasy, parts)

        term = Term(ops.affine(functools.reduce(ops.add, parts), factor.weight))
        if self.discriminative and LABEL in read:
            label_loss, _ = contrasted(observed, builder, [factor], LABEL, NegativeLogLikelihood())
            term.value = ops.add(term.value, label_loss, self.discriminative)
        if training.chains:
            term.next_state[f"{CHAINS}.{rbm.name}"] = training.chains
        if training.enumeration:
            term.precomputation = functools.partial(Normalizer, model, training.enumeration)
        return term

    def _regularized(self, training: RbmTraining) -> Tensor:
        """Returns the main term with the penalties, and with the terms under which running means follow the units."""
        rbm, v, term = training.rbm, training.data, self.main_term(training)
        chances = rbm.hidden.mean(rbm.up(v))
        if self.reconstruction:
            term = ops.add(term, rbm.visible.negative_log_probability(rbm.rebuilt(v), v), self.reconstruction)
        if self.decorrelation and chances.shape[0] > 1:
            training.gradient_only += _decorrelation(rbm, chances, self.decorrelation)
        if self.sparsity:  # the slope of the cross-entropy between the target and the running mean
            sums = rbm.up(v)
            excess = ops.affine(detach(rbm.hidden_mean), self.sparsity_weight, -self.sparsity * self.sparsity_weight)
            training.gradient_only.append(ops.dot(sums, excess))
        for side, mean, values in (("visible", rbm.visible_mean, v), ("hidden", rbm.hidden_mean, chances)):
            share = training.model.store.parameters[f"{rbm.name}.{side}_mean"].size / mean.size
            distance = ops.total(ops.half_square(ops.subtract(mean, detach(values))))
            training.gradient_only.append(ops.affine(distance, share))
        return with_derivative_of(term, ops.add(term, functools.reduce(ops.add, training.gradient_only)))


@register_loss
class ContrastiveDivergence(RbmLoss):
    """Lowers the free energy of the data, and raises that of draws from Gibbs steps. Also spelt `cd`."""

    name = "contrastive_divergence"
    shorthand = "steps"

    steps: Count = Field(1, le=100_000)
    persistent: bool = Field(False, description="a chain for each place in the batch goes on, and not from the data")

    def main_term(self, training: RbmTraining) -> Tensor:
        rbm, name = training.rbm, training.rbm.name
        if self.persistent and rbm.past:
            raise self.error("a temporal RBM differs for each sample, so its chains cannot persist.", "persistent")
        h = rbm.hidden.draw(rbm.up(training.data), f"{name} start")
        h = ops.samples(f"{CHAINS}.{name}", rbm.hidden.shape, FLOATS, PLACES) if self.persistent else h
        v = rbm.visible.draw(rbm.down(h), f"{name} first")
        if self.steps > 1:
            (v,) = ops.loop(
                [v],
                lambda iteration, v: [rbm.visible.draw(rbm.gibbs_sums(v, iteration), name, iteration)],
                self.steps - 1,
            )
        training.fantasy = v
        if self.persistent:
            training.chains = rbm.hidden.draw(rbm.up(v), f"{name} next")
        return ops.subtract(rbm.free_energy(training.data), rbm.free_energy(v))


@register_loss
class Likelihood(RbmLoss):
    """−log p(v) with its exact gradient, for one RBM that has a binary layer of at most 20 units."""

    name = "likelihood"

    def main_term(self, training: RbmTraining) -> Tensor:
        model = training.model
        training.enumeration = Enumeration(training.rbm)
        if training.enumeration.units > MAX_EXACT or len(free_energies(model.structure.factors)) > 1:
            raise self.error(
                f"this takes one RBM, with no history and a binary layer of at most {MAX_EXACT} units. Use cd."
            )
        for weights in (tensor for tensor in ancestors([training.enumeration.free_energy()]) if tensor.parameter):
            slopes = ops.external("normalizer", weights.shape, model.layout.offsets[weights.parameter or ""])
            training.gradient_only.append(ops.dot(*(ops.broadcast(x, (x.size,)) for x in (weights, slopes))))
        log_partition = ops.broadcast(ops.external("log partition", (1,)), (1, 1, 1))
        return ops.add(training.rbm.free_energy(training.data), log_partition)


@register_loss
class Reconstruction(RbmLoss):
    """−log p(v | h) at the mean of h given v: cross-entropy, or for Gaussian units half the squared error."""

    name = "reconstruction"

    def main_term(self, training: RbmTraining) -> Tensor:
        return training.rbm.visible.negative_log_probability(training.rbm.rebuilt(training.data), training.data)


def _decorrelation(rbm: Boltzmann, chances: Tensor, weight: float) -> list[Tensor]:
    """Returns the penalty's slope, and terms under which the running statistics follow the units.

    The products qₖ·qₗ count only after centring and scaling. Raw ones fall most easily by turning all units off.
    """
    (log_deviation, correlation), maps = rbm.statistics(), chances.shape[0]
    all_pairs, each = Dense(maps, maps), maps / chances.size
    offsets, gain = ops.subtract(chances, detach(rbm.hidden_mean)), ops.exp(ops.affine(log_deviation, -1))
    z = ops.multiply(offsets, detach(gain))
    detached = detach(z)
    others = ops.multiply(detach(correlation), constant(1 - np.eye(maps).reshape(correlation.shape)))
    row_sums = ops.dense(ops.fixed(np.ones(maps)), ops.multiply(others, others), None)
    slope = ops.subtract(
        ops.convolve(detached, others, None, all_pairs), ops.multiply(detached, ops.repeat(row_sums, z.shape))
    )
    variance = ops.affine(ops.multiply(detach(offsets), detach(offsets)), 0.5, MIN_VARIANCE / 2)
    probe = ops.noise(f"{rbm.name} probe", (maps, 1, 1), normal=True)  # ½‖R·probe‖² is ½‖R‖² in the mean, and cheaper
    return [
        ops.affine(ops.dot(z, detach(slope)), 4 * weight / (maps - 1)),
        ops.affine(ops.total(ops.add(ops.multiply(variance, ops.multiply(gain, gain)), log_deviation)), each),
        ops.total(ops.half_square(ops.dense(probe, correlation, None))),
        ops.affine(ops.dot(detached, ops.convolve(detached, correlation, None, all_pairs)), -each),
    ]


def _training_data(rbm: Boltzmann) -> Tensor:
    return detach(rbm.state() if rbm.draws_data else rbm.data)


def _wake(model: Model, rbm: Boltzmann, terms: list[Tensor]) -> Tensor:
    """Draws an RBM's visible units from the data upwards. The generative weights learn to rebuild each layer."""
    values = [value for _, value in rbm.visible.split(_training_data(rbm))]
    for number, part in enumerate(rbm.parts):
        if lower := rbm_behind(model.store, part):
            v = _wake(model, lower, terms)
            values[number] = h = lower.hidden.draw(lower.up(v), f"{lower.name} wake")
            terms.append(lower.visible.negative_log_probability(lower.untied(h), v))
    return rbm.visible.joined(values)


def _sleep(model: Model, rbm: Boltzmann, fantasy: Tensor, terms: list[Tensor]) -> None:
    """Draws downwards from a fantasy. The recognition weights learn to tell each layer's causes."""
    for part, (_, h) in zip(rbm.parts, rbm.visible.split(fantasy), strict=True):
        if lower := rbm_behind(model.store, part):
            v = lower.visible.draw(lower.untied(h := reshape(h, lower.hidden.shape)), f"{lower.name} sleep")
            terms.append(lower.hidden.negative_log_probability(lower.up(v), h))
            _sleep(model, lower, v, terms)


LOSSES["cd"] = ContrastiveDivergence
LOSS_ADVICE.update(pcd="Use {cd: {persistent: true}}.", up_down="That is a factor. Use it with the loss cd.")
