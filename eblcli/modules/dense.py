"""Factors that give an energy at each place of a node's maps: a class for each pixel, or how unusual each patch is."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from eblcli.engine import ops
from eblcli.engine.graph import Shape, Tensor, reshape

from .base import Factor, Scope, register_factor


class DenseFactor(Factor):
    """Its task draws views of whole pictures, and for each an array that says what every place is to learn."""

    shorthand = "of"
    counts = (1,)

    @property
    def node(self) -> str:
        return self.variables[0]

    @property
    def targets(self) -> str:
        """Names that array."""
        return f"{self.key}.targets"

    @abstractmethod
    def targets_shape(self, output: Tensor) -> Shape: ...

    @abstractmethod
    def outputs(self, classes: int) -> int: ...


@register_factor
class Pixels(DenseFactor):
    """At each pixel, the energy of each class, from the maps `of` a node. See docs/masks.md."""

    name = "pixels"
    default_loss = "dice"

    size: int = Field(1, ge=1, le=16, description="each place of the node answers for so many pixels each way")
    zoom: Annotated[float, Field(ge=0.001, le=8)] | Literal["fit"] | None = Field(
        None, description="scales the pictures; `fit` makes each about a tile large. By default, from the masks"
    )

    def outputs(self, classes: int) -> int:
        return classes * self.size**2

    def targets_shape(self, output: Tensor) -> Shape:
        """They are class numbers, in the order of `energies`."""
        return (self.size**2 * output.shape[1] * output.shape[2],)

    def energies(self, output: Tensor) -> Tensor:
        """Returns [class, 1, pixel]. The pixels of one place lie a whole map apart."""
        (pixels,) = self.targets_shape(output)
        if output.size % pixels or output.size < 2 * pixels:
            raise self.error(
                f"'{self.node}' needs {self.size**2} maps for each class. End it in `convolution: {{kernel: 1}}`."
            )
        return reshape(output, (output.size // pixels, 1, pixels))

    def of_outputs(self, scope: Scope, *outputs: Tensor) -> Tensor:
        return ops.total(ops.min_over(self.energies(outputs[0])))


@register_factor
class Patches(Factor):
    """The distance from each place `of` a node to the nearest patch of a good picture. See docs/defects.md."""

    name = "patches"
    shorthand = "of"
    counts = (1,)
    is_fitted = True

    memory: int = Field(
        12_000, ge=16, le=1_000_000, description="the most patches that the model keeps, at each of its two scales"
    )
    false_alarms: float = Field(0.05, gt=0, lt=1, description="the share of good pictures that may be rejected")

    def of_outputs(self, scope: Scope, *outputs: Tensor) -> Tensor:
        """The graph ends at the patches. The search among them is the task's."""
        return ops.fixed(0)


def dense_factors(factors: Iterable[Factor]) -> list[DenseFactor]:
    return [factor for factor in factors if isinstance(factor, DenseFactor)]


def pixels_factor(factors: Iterable[Factor]) -> Pixels | None:
    return next((factor for factor in factors if isinstance(factor, Pixels)), None)


def patches_factor(factors: Iterable[Factor]) -> Patches | None:
    return next((factor for factor in factors if isinstance(factor, Patches)), None)
