"""The factors that a list of layers may name as its `energy`: how badly its output G agrees with each answer Y."""

from collections.abc import Sequence

import numpy as np

from eblcli.engine import ops
from eblcli.engine.graph import Tensor, constant, reshape

from .base import Factor, Scope, register_energy


def difference(values: Sequence[Tensor]) -> Tensor:
    return ops.subtract(values[0], values[1]) if len(values) == 2 else values[0]


def softmax_energies(logits: Tensor) -> Tensor:
    """Returns −log softmax over the maps."""
    energies = ops.affine(logits, -1)
    return ops.subtract(energies, ops.repeat(reshape(ops.min_over(energies, 1), (1, *logits.shape[1:])), logits.shape))


@register_energy
class Euclidean(Factor):
    """½‖G − target(Y)‖². A class's target is +1 at its own output and −1 at the others; real values are their own.

    `of` one variable, it is ½‖G‖².
    """

    name = "euclidean"
    neutral = 1
    counts = (1, 2)

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        return ops.one_of_k_distances(output)

    def of_presence(self, scope: Scope, output: Tensor) -> Tensor:
        misses = ops.concatenate([ops.affine(output, 1, 1), ops.affine(output, 1, -1)])
        return reshape(ops.half_square(misses), (2, 1, output.size))

    def of_values(self, *values: Tensor) -> Tensor:
        return ops.total(ops.half_square(difference(values)))

    def rebuilt(self, scope: Scope, other: Tensor) -> Tensor:
        return other


@register_energy
class TwoClass(Factor):
    """−Y·G for one output, with Y = −1 for the first class and +1 for the second."""

    name = "two_class"
    is_unbounded = True
    collapse_risk = "the energy can fall without bound, or saturate the output, whatever the input"

    def outputs(self, classes: int) -> int:
        if classes != 2:
            raise self.error(f"two_class needs two classes, but the data has {classes}. Use multi_class.")
        return 1

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        return ops.scale_and_shift(ops.repeat(output, (2, *output.shape[1:])), constant(np.array([1, -1])), None)


@register_energy
class MultiClass(Factor):
    """The Y-th output."""

    name = "multi_class"
    is_unbounded = True
    collapse_risk = "all the energies can fall together without bound, or to the same floor"

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        return output


@register_energy
class Likelihood(Factor):
    """−log p(Y), where a class has the softmax of G, and a real value is normal about G, with a learnt deviation.

    The noisier the targets turn out to be, the more the weights' `prior` then counts.
    """

    name = "likelihood"

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        return softmax_energies(output)

    def of_outputs(self, scope: Scope, *outputs: Tensor) -> Tensor:
        shape = (outputs[0].size, 1, 1)
        log_deviation = ops.broadcast(scope.parameter("log_deviation", shape[:1], 0), shape)
        misses = ops.multiply(difference([reshape(x, shape) for x in outputs]), ops.exp(ops.affine(log_deviation, -1)))
        return ops.total(ops.add(ops.half_square(misses), log_deviation))

    def rebuilt(self, scope: Scope, other: Tensor) -> Tensor | None:
        return other if f"{scope.name}.log_deviation" in scope.store.parameters else None


@register_energy
class Rbf(Factor):
    """½‖G − prototype(Y)‖², with a learnt prototype for each class. G may have any size."""

    name = "rbf"
    neutral = 1
    collapse_risk = "the prototypes and the output can collapse to one point, which makes the energy flat"

    def outputs(self, classes: int) -> None:
        return None

    def of_classes(self, scope: Scope, output: Tensor, classes: int) -> Tensor:
        values, rows, columns = output.shape
        shape, broadcast_shape = (classes, values), (classes, values, rows * columns)
        prototypes = scope.parameter("prototypes", shape, lambda random: random.uniform(-1, 1, shape))
        copies = ops.repeat(reshape(output, (1, *broadcast_shape[1:])), broadcast_shape)
        offsets = ops.subtract(copies, ops.repeat(ops.broadcast(prototypes, (*shape, 1)), broadcast_shape))
        return reshape(ops.sum_over(ops.half_square(offsets), 1), (classes, rows, columns))

    def rebuilt(self, scope: Scope, other: Tensor) -> Tensor | None:
        prototypes = scope.store.parameters[f"{scope.name}.prototypes"]
        if other.size != prototypes.shape[0]:
            return None
        chosen = ops.repeat(reshape(other, (other.size, 1)), prototypes.shape)
        return ops.sum_over(ops.multiply(ops.broadcast(prototypes, prototypes.shape), chosen), 0)
