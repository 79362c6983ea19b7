"""The graph of one training sample: its loss, and the derivatives for the parameters."""

import functools
from collections.abc import Collection, Sequence

import numpy as np

from eblcli.data.distortions import Distortions
from eblcli.data.fields import LABEL
from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.graph import Order, Tensor
from eblcli.inference.contrast import Contrast
from eblcli.inference.elimination import total
from eblcli.inference.landscape import Landscape
from eblcli.model.builder import GraphBuilder, at_site
from eblcli.model.model import FLOATS, Model
from eblcli.model.net import PARTNER
from eblcli.model.structure import node_of, without
from eblcli.modules.factors import Factor
from eblcli.modules.rbm import FreeEnergy, UpDown

from .losses import Loss, NegativeLogLikelihood
from .observed import Observed
from .rbm_losses import RbmLoss, RbmState, sleep, training_data, wake

PARTNERS = ("same", "different")  # the rows of the right partner, and of the wrong one


class Objective:
    """The loss compares answers on the factors that are tied to them. The other factors add their plain energy.

    `distortions` are None unless it trains.
    """

    def __init__(
        self,
        model: Model,
        loss: Loss,
        distortions: Distortions | None,
        dtype: np.dtype = FLOATS,
        lacks_labels: bool = False,
        infers: bool = True,
    ) -> None:
        self._model, structure = model, model.structure
        self._observed = observed = Observed(model, dtype, distortions)
        builder = model.build(observed.input, training=distortions is not None)
        self.builder = builder = observed.with_moved_fields(builder)
        self.rbm_states: list[RbmState] = []
        if not infers:
            continuous = [name for name, latent in structure.latent.items() if latent.shape]
            builder = builder.given({name: ops.noise(name, model.shapes[name], normal=True) for name in continuous})

        rest, parts = list(structure.factors), list[tuple[Tensor, ...]]()
        if isinstance(loss, RbmLoss):
            rest = without(rest, model.rbms)
            for factor in model.rbms:
                term = ops.affine(self._rbm_term(loss, factor), factor.weight)
                if LABEL in structure.read_by([factor]):
                    if loss.discriminative:
                        surprise, _ = self._contrasted(builder, [factor], LABEL, NegativeLogLikelihood())
                        term = ops.add(term, surprise, loss.discriminative)
                    term = ops.choose(observed.has_label, term, ops.fixed(0)) if lacks_labels else term
                parts.append((term, term))
        for answer in (PARTNER, LABEL):
            if tied := structure.tied_to(answer, rest):
                rest, part = without(rest, tied), self._contrasted(builder, tied, answer, loss)
                if lacks_labels:
                    unaided = _minimum_energy(
                        builder, [f for f in tied if not structure.read_by([f]) & {LABEL, PARTNER}]
                    )
                    part = tuple(ops.choose(observed.has_label, value, unaided) for value in part)
                parts.append(part)
        if rest:
            parts.append((energy := _minimum_energy(builder, rest), energy))
        self.loss, self._energy = (functools.reduce(ops.add, column) for column in zip(*parts, strict=True))

    def _rbm_term(self, loss: RbmLoss, factor: FreeEnergy) -> Tensor:
        model, terms = self._model, list[Tensor]()
        if model.structure.read_by([factor]) - self._observed.whole.values.keys():
            raise factor.error("an RBM's visible units must follow from the data, and from no latent variable.")
        rbm = factor.rbm(self._observed.whole)
        data = wake(model, rbm, terms) if isinstance(factor, UpDown) else training_data(rbm)
        self.rbm_states.append(rbm_state := RbmState(model, rbm, data))
        terms.append(loss.term(rbm_state))
        if isinstance(factor, UpDown):
            if not rbm_state.fantasy:
                raise factor.error("this needs the loss contrastive_divergence.")
            sleep(model, rbm, rbm_state.fantasy, terms)
        return functools.reduce(ops.add, terms)

    def _contrasted(
        self, builder: GraphBuilder, factors: Sequence[Factor], answer: str, loss: Loss
    ) -> tuple[Tensor, ...]:
        """The loss, and the right answer's energy."""
        model, right, partners = self._model, self._observed.label, []
        if not model.fields.classes:
            return (_minimum_energy(builder.given({LABEL: right}), factors),) * 2
        if answer == PARTNER:
            builder, right = builder.given({LABEL: right}), ops.fixed(np.array([1, 0]))
            partners = [model.normalized(self._observed.sample(rows)) for rows in PARTNERS]
        landscape = Landscape(builder, factors, partners)
        truth = {site: at_site(right, site) for site in landscape.sites[answer]}
        contrast = Contrast(landscape.without_latent(landscape.tables), truth)
        return loss.build(contrast), contrast.right

    def derivatives(self, order: Order, frozen: Collection[str] = ()) -> dict[str, Tensor]:
        """The loss's gradient; or the curvature of the right answer's energy, which some losses lack themselves."""
        structure = self._model.structure
        owned = (name.replace(n, structure.owner(n), 1) for name in frozen if (n := node_of(name)) in structure.nodes)
        still = tuple(f"{name}." for name in owned)
        wanted = {name: tensor for name, tensor in self._model.store.parameters.items() if not name.startswith(still)}
        found = derivatives(self.loss if order == 1 else self._energy, ops.batch_share(), wanted.values(), order)
        return {name: found[tensor] for name, tensor in wanted.items() if tensor in found}


def _minimum_energy(builder: GraphBuilder, factors: Sequence[Factor]) -> Tensor:
    landscape = Landscape(builder, factors)
    return total(landscape.without_latent(landscape.tables))
