"""The factor of a dense detector: at each place of a node's maps, an energy over the class and the box."""

import math
from collections.abc import Iterable

from pydantic import Field

from eblcli.config.options import Positive
from eblcli.engine import ops
from eblcli.engine.graph import Shape, Tensor

from .base import Factor, Scope, register_factor
from .dense import DenseFactor

SIDES = 4  # the last maps say how far a box reaches to the left, up, to the right and down
PRIOR = math.log(99)  # added to the energy of every class, so that a new net takes one place in a hundred for an object
# An output y means a distance of exp(y + START) − BEHIND cells, so the side of a tiny box may lie behind the place.
START, BEHIND = 1.0, 0.5


@register_factor
class Boxes(DenseFactor):
    """At each place `of` a node, the energy of each class of object against none, and its box. See docs/detection.md.

    The node has a map for each class, and four more. A net with several levels has one such factor for each.
    """

    name = "boxes"
    default_loss = "focal"

    max_size: Positive | None = Field(
        None, description="leaves larger objects, in pixels of the input, to a coarser level; by default, 8 cells"
    )

    def targets_shape(self, output: Tensor) -> Shape:
        """The targets have the node's own maps, and then a weight for the classes and one for the box."""
        return output.shape[0] + 2, *output.shape[1:]

    def outputs(self, classes: int) -> int:
        return classes + SIDES

    def parts(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the energies of the classes, and the outputs for the sides."""
        maps, *grid = output.shape
        if maps <= SIDES:
            raise self.error(
                f"'{self.node}' needs a map for each class, and 4 more. End it in `convolution: {{kernel: 1}}`."
            )
        classes = ops.part(output, 0, (maps - SIDES, *grid))
        return ops.affine(classes, 1, PRIOR), ops.part(output, classes.size, (SIDES, *grid))

    def of_outputs(self, scope: Scope, *outputs: Tensor) -> Tensor:
        """Returns the energy of the best answer, in which each place has its best class or, at energy 0, none."""
        return ops.affine(ops.total(ops.relu(ops.affine(ops.min_over(self.parts(outputs[0])[0]), -1))), -1)


def boxes_factors(factors: Iterable[Factor]) -> list[Boxes]:
    return [factor for factor in factors if isinstance(factor, Boxes)]
