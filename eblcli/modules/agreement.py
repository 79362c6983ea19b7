from pydantic import Field

from eblcli.config.options import Fraction
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, detach, reshape

from .base import Factor, register_factor
from .energies import softmax_energies


@register_factor
class Agreement(Factor):
    """Between the logits of two views: −log of the second's probability for the class that the first is sure of.

    It needs no label, and only the second view learns from it, as in FixMatch (Sohn et al., 2020).
    """

    name = "agreement"

    confidence: Fraction = Field(0.9, ge=0.5, description="the probability from which the first view counts as sure")

    def of_values(self, *values: Tensor) -> Tensor:
        first, second = (softmax_energies(reshape(x, (x.size, 1, 1))) for x in (detach(values[0]), values[1]))
        is_sure = ops.above(ops.exp(ops.affine(first, -1)), ops.repeat(ops.fixed(self.confidence), first.shape))
        return ops.dot(is_sure, second)
