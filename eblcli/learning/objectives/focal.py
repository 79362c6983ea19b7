"""The loss of a dense detector."""

from pydantic import Field, PrivateAttr

from eblcli.config.options import NonNegative
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, detach
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import FLOATS
from eblcli.modules.base import Factor
from eblcli.modules.boxes import BEHIND, SIDES, START, Boxes

from .losses import EnergyLoss, Loss, Term, register_loss
from .observed import Observed

SIDE_WEIGHT = 0.1  # of each side's own error, which has a slope also where the boxes do not overlap


@register_loss
class Focal(EnergyLoss):
    """For `boxes`: each place's nll of its class, times the square of its error, and 1 − IoU of its box.

    The square keeps the many easy places of the background from drowning the objects. A place's right probability is
    the IoU of its own box, so the best box of an object gets the best score (Li and others' quality focal loss).
    """

    name = "focal"
    curvature_refusal = "the focal loss has no curvature. Use sgd or adam."

    box_weight: NonNegative = Field(5, description="of the boxes' error, against that of the classes")

    _is_checked: bool = PrivateAttr(False)

    def has_term_for(self, factor: Factor) -> bool:
        return isinstance(factor, Boxes)

    def term(self, factor: Factor, observed: Observed, builder: GraphBuilder) -> Term:
        assert isinstance(factor, Boxes)
        output = builder[factor.node]
        (energies, sides), plane = factor.parts(output), (1, *output.shape[1:])
        targets = ops.samples(factor.targets, factor.targets_shape(output), FLOATS)
        presence, true_sides = ops.part(targets, 0, energies.shape), ops.part(targets, energies.size, sides.shape)
        class_weights = ops.part(targets, output.size, plane)
        box_weights = ops.part(targets, output.size + class_weights.size, plane)

        iou = _iou(sides, true_sides)
        wanted = ops.multiply(presence, ops.repeat(iou if self._is_checked else detach(iou), presence.shape))
        log_odds = ops.affine(energies, -1)
        nll = ops.add(ops.softplus(log_odds), ops.multiply(wanted, energies))
        miss = ops.subtract(ops.sigmoid(log_odds), wanted)
        of_classes = ops.dot(class_weights, ops.sum_over(ops.multiply(ops.multiply(miss, miss), nll), 0))

        errors = ops.add(
            ops.affine(iou, -1, 1), ops.sum_over(ops.absolute(ops.subtract(sides, true_sides)), 0), SIDE_WEIGHT
        )
        return Term(ops.affine(ops.add(of_classes, ops.dot(box_weights, errors), self.box_weight), factor.weight))

    def for_gradient_check(self) -> Loss:
        checked = self.model_copy()
        checked._is_checked = True
        return checked


def _iou(sides: Tensor, true_sides: Tensor) -> Tensor:
    """Returns the intersection over union of two boxes at each place."""
    ours, theirs = (ops.affine(ops.exp(ops.affine(x, 1, START)), 1, -BEHIND) for x in (sides, true_sides))
    shared = _area(ops.subtract(ours, ops.relu(ops.subtract(ours, theirs))))
    return ops.divide(shared, ops.subtract(ops.add(_area(ours), _area(theirs)), shared))


def _area(distances: Tensor) -> Tensor:
    plane = (1, *distances.shape[1:])
    left, up, right, down = (ops.part(distances, i * distances.size // SIDES, plane) for i in range(SIDES))
    return ops.multiply(ops.relu(ops.add(left, right)), ops.relu(ops.add(up, down)))
