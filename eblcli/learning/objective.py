"""The graph of one training sample: its loss, and the derivatives for all parameters."""

from dataclasses import dataclass

import numpy as np

from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.graph import Order, Tensor
from eblcli.model.model import FLOATS, Model
from eblcli.modules.energies import Euclidean

from .losses import Loss


@dataclass(frozen=True)
class Objective:
    model: Model
    loss: Tensor
    energy: Tensor  # of the right answer
    scores: Tensor  # the energies of the classes, or the output of a regression

    @classmethod
    def of(cls, model: Model, loss: Loss, x: Tensor, training: bool) -> "Objective":
        """The right answers come from the array named "targets": see `engine_targets`."""
        wiring = model.wire(x, training)
        if wiring.energies is None:
            target = model.standardized(ops.samples("targets", wiring.output.shape, FLOATS), "output")
            energy = Euclidean().of_values(wiring.output, target)
            return cls(model, energy, energy, wiring.answer)
        is_right = ops.one_hot(ops.samples("targets", (1, 1, 1), FLOATS), wiring.energies.size)
        right = ops.sum_over(ops.keep_where_positive(wiring.energies, is_right), 0)
        return cls(model, loss.build(right, wiring.energies, is_right), right, wiring.energies)

    def derivatives(self, order: Order) -> dict[str, Tensor]:
        """The loss's gradient; or the curvature of the right answer's energy, which some losses lack themselves."""
        parameters = self.model.store.parameters
        found = derivatives(self.loss if order == 1 else self.energy, ops.batch_share(), parameters.values(), order)
        return {name: found[tensor] for name, tensor in parameters.items() if tensor in found}


def engine_targets(targets: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(targets, np.float32)
