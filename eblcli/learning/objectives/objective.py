"""The graph of one training sample: its loss, and the derivatives for the parameters."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from eblcli.data.distortions import Distortions
from eblcli.data.fields import LABEL
from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.graph import Order, Tensor, detach
from eblcli.inference.answer_energies import PresenceEnergies, TableEnergies, presence_energies
from eblcli.inference.energy_function import EnergyFunction, minimum_energy
from eblcli.model.builder import GraphBuilder, at_site
from eblcli.model.model import FLOATS, Model
from eblcli.model.net import PARTNER
from eblcli.model.structure import without
from eblcli.modules.base import Factor

from ..distillation.loss import Lesson
from ..recipes.teaching import Distillation
from .candidates import Candidates
from .losses import EnergyLoss, Loss, Term
from .observed import Observed

PARTNERS = ("same", "different")  # the rows of the right partner, and of the wrong one
TINY = 1e-36  # keeps a gradient of zero from being divided by zero


class Objective:
    """The loss compares answers on the factors that are tied to them. The other factors add their plain energy.

    `distortions` are None unless it trains. The `frozen` parameters get no derivatives. With
    `distillation`, the loss is mostly the distance from a teacher's energies. With `adversarial`, half of it is taken
    where the input has moved so far uphill.
    """

    def __init__(
        self,
        model: Model,
        loss: Loss,
        distortions: Distortions | None,
        dtype: np.dtype = FLOATS,
        lacks_labels: bool = False,
        infers: bool = True,
        frozen: Collection[str] = (),
        distillation: Distillation | None = None,
        adversarial: float = 0,
    ) -> None:
        self._model, self._frozen, self._loss, self._lacks_labels = model, frozen, loss, lacks_labels
        self._lesson = Lesson(model, dtype, distortions, distillation) if distillation and distortions else None
        self.observed = observed = self._lesson or Observed(model, dtype, distortions)
        self.terms: list[Term] = []

        def built_on(x: Tensor) -> GraphBuilder:
            return observed.with_moved_fields(model.build(x, training=distortions is not None, frozen=frozen))

        self.builder = builder = built_on(observed.input)
        if not infers:
            continuous = [name for name, latent in model.structure.latent.items() if latent.shape]
            builder = builder.given({name: ops.noise(name, model.shapes[name], normal=True) for name in continuous})
        self.loss, self._energy = self._loss_and_energy(builder)
        if adversarial:
            at_worst, _ = self._loss_and_energy(built_on(_uphill(observed.input, self.loss, adversarial)))
            self.loss = ops.affine(ops.add(self.loss, at_worst), 0.5)

    def _loss_and_energy(self, builder: GraphBuilder) -> tuple[Tensor, Tensor]:
        model, structure, loss, lacks_labels = self._model, self._model.structure, self._loss, self._lacks_labels
        observed, lesson = self.observed, self._lesson
        special = [factor for factor in structure.factors if loss.has_term_for(factor)]
        parts: list[tuple[Tensor, ...]] = []  # each is a loss, and the right answer's energy
        for factor in special:
            self.terms.append(term := loss.term(factor, observed, builder))
            value = term.value
            if lacks_labels and LABEL in structure.read_by([factor]):
                value = ops.choose(observed.has_label, value, ops.fixed(0))
            parts.append((value, value))
        rest = without(structure.factors, special)
        if (candidates := Candidates.of(model)) and not isinstance(loss, EnergyLoss):
            tied = structure.tied_to(candidates.variable, rest)
            rest = without(rest, tied)
            parts.append(candidates.contrasted(builder, observed, tied, loss))
        for answer in (PARTNER, LABEL):
            if tied := structure.tied_to(answer, rest):
                rest = without(rest, tied)
                of_label = functools.partial(_of_label, builder, tied, answer, loss, lacks_labels)
                value, energy = of_label(observed)
                parts.append((lesson.loss(builder, value, of_label) if lesson and answer == LABEL else value, energy))
        if rest:
            parts.append((energy := minimum_energy(builder, rest), energy))
        total, energy = (functools.reduce(ops.add, column) for column in zip(*parts, strict=True))
        return total, energy

    def derivatives(self, order: Order) -> dict[str, Tensor]:
        """Returns the loss's gradient, or in order 2 the curvature of the right answer's energy, for each parameter."""
        parameters = self._model.store.parameters
        wanted = {name: tensor for name, tensor in parameters.items() if name not in self._frozen}
        found = derivatives(self.loss if order == 1 else self._energy, ops.batch_share(), wanted.values(), order)
        return {name: found[tensor] for name, tensor in wanted.items() if tensor in found}


def _uphill(x: Tensor, loss: Tensor, distance: float) -> Tensor:
    """Moves x along the loss's gradient, until the root mean square of its change is the `distance`."""
    if not (slope := derivatives(loss, ops.batch_share(), [x]).get(x)):
        return x
    size = ops.sqrt(ops.affine(ops.dot(slope, slope), 1 / x.size, TINY))
    moved = detach(ops.add(x, ops.scaled(slope, ops.divide(ops.fixed(distance), size))))
    return replace(moved, is_learnt=False)  # the first layer is then planned as for data


def _of_label(
    builder: GraphBuilder, factors: Sequence[Factor], answer: str, loss: Loss, lacks_labels: bool, observed: Observed
) -> tuple[Tensor, ...]:
    """Returns what `contrasted` does. For a sample without a label, both are the energy that needs none."""
    part, structure = contrasted(observed, builder, factors, answer, loss), observed.model.structure
    if not lacks_labels:
        return part
    unlabelled = minimum_energy(builder, [x for x in factors if not structure.read_by([x]) & {LABEL, PARTNER}])
    return tuple(ops.choose(observed.has_label, value, unlabelled) for value in part)


def contrasted(
    observed: Observed, builder: GraphBuilder, factors: Sequence[Factor], answer: str, loss: Loss
) -> tuple[Tensor, ...]:
    """Returns the loss on these factors' energies for each value of `answer`, and the right value's energy."""
    model, right, partners = observed.model, observed.label, []
    if not model.fields.classes:
        energy = minimum_energy(builder.given({LABEL: right}), factors)
        return energy, energy
    if model.fields.has_class_set:
        by_class = PresenceEnergies(presence_energies(builder, factors), right)
        return ops.total(loss.build(by_class)), ops.total(by_class.right)
    if answer == PARTNER:
        builder, right = builder.given({LABEL: right}), ops.fixed(np.array([1, 0]))
        partners = [model.normalized(observed.sample(rows)) for rows in PARTNERS]
    function = EnergyFunction(builder, factors, partners)
    truth = {site: at_site(right, site) for site in function.sites[answer]}
    energies = TableEnergies(function.without_latent(function.tables), truth)
    return loss.build(energies), energies.right
