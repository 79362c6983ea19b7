"""Factors between two distorted views of one sample. They need no label."""

import numpy as np
from pydantic import Field

from eblcli.config.options import Fraction, Positive
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, detach, reshape, with_derivative_of

from .base import Factor, Scope, register_factor
from .energies import softmax_energies

MAX_UNITS = 512


@register_factor
class Agreement(Factor):
    """Between the logits of two views: −log of the second's probability for the class that the first is sure of.

    It needs no label, and only the second view learns from it, as in FixMatch (Sohn et al., 2020).
    """

    name = "agreement"
    resists_collapse = True

    confidence: Fraction = Field(0.9, ge=0.5, description="the probability from which the first view counts as sure")

    def of_values(self, *values: Tensor) -> Tensor:
        first, second = (softmax_energies(reshape(x, (x.size, 1, 1))) for x in (detach(values[0]), values[1]))
        is_sure = ops.above(ops.exp(ops.affine(first, -1)), ops.repeat(ops.fixed(self.confidence), first.shape))
        return ops.dot(is_sure, second)


@register_factor
class Correlation(Factor):
    """Between two views' codes, each from a `batch_norm`: how far their correlations in a batch are from the identity.

    A unit should agree with its twin and with no other, as in Barlow Twins (Zbontar et al., 2021). Outside training,
    where there is no batch, it is half the mean squared difference of the codes.
    """

    name = "correlation"
    resists_collapse = True

    others: Positive = Field(0.05, description="the weight of the correlations between different units")

    def of_outputs(self, scope: Scope, *outputs: Tensor) -> Tensor:
        (first, second), units = outputs, outputs[0].size
        if units > MAX_UNITS:
            raise self.error(f"the codes have {units:,} values, and the limit is {MAX_UNITS:,}.")
        if not scope.training:
            return ops.affine(ops.total(ops.half_square(ops.subtract(first, second))), 1 / units)
        pairs = ops.sample_product(reshape(first, (1, units, 1)), reshape(second, (1, 1, units)))
        pairs, identity = reshape(pairs, (units * units, 1, 1)), np.eye(units).reshape(-1, 1, 1)
        excess = ops.subtract(ops.broadcast(ops.batch_mean(pairs), pairs.shape), ops.fixed(identity))
        slopes = ops.multiply(excess, ops.fixed(np.where(identity, 1, self.others) / units))
        # The mean over the batch of the second term has the gradient of the first.
        return with_derivative_of(ops.dot(slopes, excess), ops.affine(ops.dot(detach(slopes), pairs), 2))
