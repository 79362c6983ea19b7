"""The graph of one training sample: its loss, and the derivatives for the parameters."""

import functools
from collections.abc import Collection, Sequence

import numpy as np

from eblcli.data.distortions import Distortions
from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.graph import Order, Tensor, reshape
from eblcli.inference.contrast import Contrast
from eblcli.inference.elimination import total
from eblcli.inference.landscape import Landscape
from eblcli.model.model import FLOATS, Model
from eblcli.model.net import LABEL, PARTNER
from eblcli.model.structure import node_of, without
from eblcli.model.wiring import Wiring, at_site
from eblcli.modules.factors import Factor

from .losses import Loss

PARTNERS = ("same", "different")  # the rows of the right partner, and of the wrong one


class Objective:
    """The loss compares answers on the factors that are tied to them. The other factors add their plain energy.

    `distortions` are None unless it trains. The arrays that it reads come from a `Feed`.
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
        self._model, self._loss, self._distortions, self._dtype = model, loss, distortions, dtype
        structure = model.structure
        self.wiring = wiring = model.wire(self._sample("rows"), training=distortions is not None)
        if not infers:
            continuous = [name for name, latent in structure.latent.items() if latent.shape]
            wiring = wiring.given({name: ops.noise(name, model.shapes[name], normal=True) for name in continuous})

        rest, parts = list(structure.factors), []
        for answer in (PARTNER, LABEL):
            if tied := structure.tied_to(answer, rest):
                rest, part = without(rest, tied), self._contrasted(wiring, tied, answer)
                if lacks_labels:
                    unaided = [factor for factor in tied if not structure.read_by([factor]) & {LABEL, PARTNER}]
                    energy = _least(wiring, unaided)
                    part = (
                        ops.choose(self._has_label(), part[0], energy),
                        ops.choose(self._has_label(), part[1], energy),
                    )
                parts.append(part)
        if rest:
            parts.append((energy := _least(wiring, rest), energy))
        self.loss, self._energy = (functools.reduce(ops.add, column) for column in zip(*parts, strict=True))

    def _sample(self, rows: str) -> Tensor:
        x, input = self._model.input(self._dtype, rows), self._model.net.input
        if self._distortions:
            x = self._distortions.apply(reshape(x, input.sample_shape), input.color, rows.removeprefix("rows"))
        return reshape(x, input.net_shape)

    @functools.cached_property
    def _targets(self) -> Tensor:
        task = self._model.task
        return ops.samples("targets", (task.outputs or task.length or 1, 1, 1), FLOATS)

    def _has_label(self) -> Tensor:
        return ops.above(ops.part(self._targets, 0, (1, 1, 1)), ops.fixed(-np.inf if self._model.task.outputs else -1))

    def _contrasted(self, wiring: Wiring, factors: Sequence[Factor], answer: str) -> tuple[Tensor, Tensor]:
        """The loss, and the right answer's energy."""
        model = self._model
        if not model.task.classes:
            known = ops.choose(self._has_label(), self._targets, ops.fixed(np.zeros(self._targets.shape)))
            energy = _least(wiring.given({LABEL: model.standardized(known, "output")}), factors)
            return energy, energy
        right, partners = ops.one_hot(self._targets, len(model.task.classes)), []
        if answer == PARTNER:
            wiring, right = wiring.given({LABEL: right}), ops.fixed(np.array([1, 0]))
            partners = [model.normalized(self._sample(rows)) for rows in PARTNERS]
        landscape = Landscape(wiring, factors, partners)
        truth = {site: at_site(right, site) for site in landscape.sites[answer]}
        contrast = Contrast(landscape.without_latent(landscape.tables), truth)
        return self._loss.build(contrast), contrast.right

    def derivatives(self, order: Order, frozen: Collection[str] = ()) -> dict[str, Tensor]:
        """The loss's gradient; or the curvature of the right answer's energy, which some losses lack themselves."""
        structure = self._model.structure
        owned = (name.replace(n, structure.owner(n), 1) for name in frozen if (n := node_of(name)) in structure.nodes)
        still = tuple(f"{name}." for name in owned)
        wanted = {name: tensor for name, tensor in self._model.store.parameters.items() if not name.startswith(still)}
        found = derivatives(self.loss if order == 1 else self._energy, ops.batch_share(), wanted.values(), order)
        return {name: found[tensor] for name, tensor in wanted.items() if tensor in found}


def _least(wiring: Wiring, factors: Sequence[Factor]) -> Tensor:
    landscape = Landscape(wiring, factors)
    return total(landscape.without_latent(landscape.tables))
