"""The loss of a net that gives every pixel a class."""

import math

from pydantic import Field

from eblcli.config.options import NonNegative
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import FLOATS
from eblcli.modules.base import Factor
from eblcli.modules.dense import Pixels

from .losses import EnergyLoss, Term, register_loss
from .observed import Observed

SMOOTHING = 1e-3  # of a view's pixels. A class that a view lacks then costs little, unless much of it is answered


@register_loss
class Dice(EnergyLoss):
    """For `pixels`: the mean nll of the pixels' classes, and 1 − the mean of the classes' soft Dice coefficients.

    The second part counts every class alike, however few pixels it has.
    """

    name = "dice"
    curvature_refusal = "the dice loss has no curvature. Use sgd or adam."

    weight: NonNegative = Field(1, description="of the second part")

    def has_term_for(self, factor: Factor) -> bool:
        return isinstance(factor, Pixels)

    def term(self, factor: Factor, observed: Observed, builder: GraphBuilder) -> Term:
        assert isinstance(factor, Pixels)
        energies = factor.energies(output := builder[factor.node])
        classes, _, pixels = energies.shape
        truth = ops.one_hot(ops.samples(factor.targets, factor.targets_shape(output), FLOATS), classes)  # 0 if ignored
        nll = ops.subtract(energies, ops.repeat(reshape(ops.min_over(energies, 1), (1, 1, pixels)), energies.shape))
        chances = ops.multiply(ops.exp(ops.affine(nll, -1)), ops.repeat(ops.sum_over(truth, 0), energies.shape))
        shared, both = (_by_class(x) for x in (ops.multiply(chances, truth), ops.add(chances, truth)))
        dice = ops.divide(ops.affine(shared, 2, SMOOTHING), ops.affine(both, 1, SMOOTHING))
        of_dice = ops.affine(ops.total(dice), -1 / classes, 1)
        return Term(
            ops.affine(ops.add(ops.total(_by_class(ops.multiply(nll, truth))), of_dice, self.weight), factor.weight)
        )


def _by_class(x: Tensor) -> Tensor:
    """Returns the mean over the pixels, in two steps, which keeps rounding errors small."""
    side = math.gcd(x.shape[2], 128)
    return ops.mean_over(reshape(x, (x.shape[0], x.shape[2] // side, side)), 1, 2)
