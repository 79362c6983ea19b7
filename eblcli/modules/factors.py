"""The factors that only a graph may name. `energies.py` has those that a list of layers may also end in."""

from pydantic import Field

from eblcli.engine import ops
from eblcli.engine.graph import Shape, Tensor

from .base import Factor, Scope, register_factor
from .energies import difference, softmax_energies


@register_factor
class L1(Factor):
    """Σ|a| `of` one variable, which makes it sparse, or Σ|a − b| `between` two."""

    name = "l1"
    counts = (1, 2)

    def of_values(self, *values: Tensor) -> Tensor:
        return ops.total(ops.absolute(difference(values)))

    def rebuilt(self, scope: Scope, other: Tensor) -> Tensor:
        return other


@register_factor
class CrossEntropy(Factor):
    """Between logits a and a target b: −log softmax(a)[b] if b is discrete, or else Σ log(1 + exp(a)) − a·b."""

    name = "cross_entropy"

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        return softmax_energies(output)

    def of_values(self, *values: Tensor) -> Tensor:
        logits, target = values
        return ops.total(ops.subtract(ops.softplus(logits), ops.multiply(logits, target)))

    def rebuilt(self, scope: Scope, other: Tensor) -> Tensor:
        return ops.sigmoid(other)


@register_factor
class Dot(Factor):
    """−a·b. A discrete variable counts as 1 at its state, and 0 at the others."""

    name = "dot"
    is_unbounded = True
    collapse_risk = "the energy can fall without bound as the values grow"

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        return ops.affine(output, -1)

    def of_values(self, *values: Tensor) -> Tensor:
        return ops.affine(ops.dot(values[0], values[1]), -1)


@register_factor
class LearntTable(Factor):
    """A learnt energy for each state `of` a discrete variable, or each pair `between` two or `along` a chain."""

    name = "table"
    is_unbounded = True
    alternatives = ("between", "of", "along")
    counts = (1, 2)
    collapse_risk = "the table's energies can fall without bound"

    along: str | None = Field(None, description="a chain, whose neighbours all share the table")

    @property
    def variables(self) -> list[str]:
        return [self.along, self.along] if self.along else super().variables

    def of_states(self, scope: Scope, states: Shape) -> Tensor:
        return ops.broadcast(scope.parameter("weight", states, 0), states)

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        return self.of_values()

    def of_values(self, *values: Tensor) -> Tensor:
        raise self.error("a table takes only discrete variables: a label with classes, or latent ones with `states`.")
