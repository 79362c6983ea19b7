"""The factors whose energy is a net's own output, and which a loss therefore contrasts with drawn candidates."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from eblcli.config.options import Positive
from eblcli.engine import ops
from eblcli.engine.graph import Tensor

from .base import Factor, Scope, register_energy, register_factor


@register_factor
class Value(Factor):
    """The output `of` a node, summed. See docs/energies.md.

    If the node reads a real `label`, it scores any answer. If no factor reads the label, it learns the rows' density.
    """

    name = "value"
    shorthand = "of"
    counts = (1,)
    default_loss = "nll"
    is_unbounded = True
    collapse_risk = "the energy can fall without bound everywhere"

    candidates: int = Field(16, ge=1, le=256, description="the other values that each sample is contrasted with")
    radius: Positive = Field(0.25, description="in standard deviations; a margin applies only to values beyond it")
    base: Literal["none", "mixture"] = Field(
        "none", description="`mixture` adds the energy of a fitted Gaussian mixture, which the node then corrects"
    )

    def of_values(self, *values: Tensor) -> Tensor:
        return ops.total(values[0])


@register_energy
class Ranking(Factor):
    """−G, for one output G that scores a row. A loss contrasts the row with less relevant ones of its query."""

    name = "ranking"
    default_loss = "nll"
    is_unbounded = True
    collapse_risk = "all the scores can rise together without bound"

    candidates: int = Field(4, ge=1, le=256, description="the less relevant rows that each one is contrasted with")

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        raise self.error("a ranking needs a column of queries, and one of grades. Name them: data.query, data.target.")

    def of_values(self, *values: Tensor) -> Tensor:
        if values[0].size != 1:
            raise self.error("a ranking needs one score for each row, and one column of grades.")
        return ops.affine(values[0], -1)

    def rebuilt(self, scope: Scope, other: Tensor) -> Tensor:
        return other


def value_factor(factors: Iterable[Factor]) -> Value | None:
    return next((factor for factor in factors if isinstance(factor, Value)), None)


def ranking_factor(factors: Iterable[Factor]) -> Ranking | None:
    return next((factor for factor in factors if isinstance(factor, Ranking)), None)
