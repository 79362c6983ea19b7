"""Factors: the terms whose sum is the energy. `energies.py` has those that a list of layers may end in."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from eblcli.config.options import Kind, Names
from eblcli.engine import ops
from eblcli.engine.graph import Shape, Tensor, reshape

from .base import Scope


class Factor(Kind):
    """A term of the energy. Every kind has these keys."""

    shorthand = "between"
    alternatives: ClassVar[tuple[str, ...]] = ("between", "of")
    counts: ClassVar[tuple[int, ...]] = (2,)  # of its variables
    collapse_risk: ClassVar[str | None] = (
        None  # what goes wrong when the loss only pushes the right answer's energy down
    )
    neutral: ClassVar[float] = 0  # the energy of an answer that is neither likely nor unlikely

    between: Names | None = Field(None, description="two names of variables, nodes or layers")
    of: str | None = Field(None, description="one name")
    weight: float = Field(1, ge=-1e30, le=1e30, description="multiplies the energy")

    @property
    def variables(self) -> list[str]:
        return self.between or ([self.of] if self.of else [])

    @property
    def key(self) -> str:
        """Names its weights."""
        return "energy" if self.variables == ["layers", "label"] else ".".join(["factors", self.name, *self.variables])

    def outputs(self, classes: int) -> int | None:
        """Says how many values it compares with a discrete variable, if that matters."""
        return classes

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        """Returns the energy of each state of a discrete variable, as [state, row, column]."""
        raise self.error(f"{self.name} takes real values, and no discrete variable.")

    def of_outputs(self, scope: Scope, *outputs: Tensor) -> Tensor:
        """Returns the energy of real variables. A factor overrides it to read what their layers annotated them with."""
        first, *others = outputs
        return self.of_values(first, *(reshape(other, first.shape) for other in others))

    def of_values(self, *values: Tensor) -> Tensor:
        """Returns the energy of real values, which have equal sizes."""
        raise self.error(f"{self.name} needs classes, or a latent variable with `states`.")

    def of_states(self, scope: Scope, states: Shape) -> Tensor:
        """Returns the energy of each joint state of discrete variables."""
        raise self.error(f"{self.name} needs real values on one side. For discrete variables alone, use `table`.")

    def rebuilt(self, scope: Scope, other: Tensor) -> Tensor | None:
        """Returns what it takes one of its variables to be, given the other, if it implies that."""
        return None


def difference(values: Sequence[Tensor]) -> Tensor:
    return ops.subtract(values[0], values[1]) if len(values) == 2 else values[0]


class L1(Factor):
    """Σ|a| `of` one variable, which makes it sparse, or Σ|a − b| `between` two."""

    name = "l1"
    counts = (1, 2)

    def of_values(self, *values: Tensor) -> Tensor:
        return ops.total(ops.absolute(difference(values)))

    def rebuilt(self, scope: Scope, other: Tensor) -> Tensor:
        return other


class CrossEntropy(Factor):
    """Between logits a and a target b: −log softmax(a)[b] if b is discrete, or else Σ log(1 + exp(a)) − a·b."""

    name = "cross_entropy"

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        energies = ops.affine(output, -1)
        return ops.subtract(
            energies, ops.repeat(reshape(ops.min_over(energies, 1), (1, *output.shape[1:])), output.shape)
        )

    def of_values(self, *values: Tensor) -> Tensor:
        logits, target = values
        return ops.total(ops.subtract(ops.softplus(logits), ops.multiply(logits, target)))

    def rebuilt(self, scope: Scope, other: Tensor) -> Tensor:
        return ops.sigmoid(other)


class Dot(Factor):
    """−a·b. A discrete variable counts as 1 at its state, and 0 at the others."""

    name = "dot"
    collapse_risk = "the energy can fall without bound as the values grow"

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        return ops.affine(output, -1)

    def of_values(self, *values: Tensor) -> Tensor:
        return ops.affine(ops.dot(values[0], values[1]), -1)


class LearntTable(Factor):
    """A learnt energy for each state `of` a discrete variable, or each pair `between` two or `along` a chain."""

    name = "table"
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
