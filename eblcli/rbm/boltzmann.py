"""The tensors of one restricted Boltzmann machine, whose energy is −(v − μ)ᵀW(h − λ) − b·v − c·h.

The offsets μ and λ are the units' means if it is centred, and otherwise zero. Gaussian units add ½‖v‖².
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from eblcli.engine import ops
from eblcli.engine.connectivity import Connectivity
from eblcli.engine.graph import Pair, Shape, Tensor, detach, reshape
from eblcli.engine.transposition import transposed_convolve
from eblcli.modules.base import Scope

from .units import Mixed, Units


class Link(ABC):
    """A link multiplies by the weights, upwards to the hidden units or downwards to the visible ones."""

    @abstractmethod
    def up(self, v: Tensor, weight: Tensor) -> Tensor: ...

    @abstractmethod
    def down(self, h: Tensor, weight: Tensor, is_drawn: bool) -> Tensor:
        """Returns Wh. A state that `is_drawn` has many zeros, and needs no derivative."""

    def centered(self, product: Callable[[Tensor], Tensor], offset: Tensor) -> Callable[[Tensor], Tensor]:
        """Returns the function x ↦ product(x − offset)."""
        return lambda x: product(ops.subtract(x, offset))


class FullLink(Link):
    """Connects every visible unit to every hidden one."""

    def __init__(self) -> None:
        self._transposed: dict[Tensor, Tensor] = {}

    def up(self, v: Tensor, weight: Tensor) -> Tensor:
        return ops.sparse_dense(v, weight, None)

    def down(self, h: Tensor, weight: Tensor, is_drawn: bool) -> Tensor:
        if not is_drawn:
            return ops.dense(h, weight, None)
        return ops.sparse_dense(h, self._transposed.setdefault(weight, ops.transposed_matrix(weight)), None)

    def centered(self, product: Callable[[Tensor], Tensor], offset: Tensor) -> Callable[[Tensor], Tensor]:
        shift = ops.once(product, offset)  # so that x keeps its zeros
        return lambda x: ops.subtract(product(x), shift)


class ConvolutionLink(Link):
    """Connects the units by a convolution."""

    def __init__(self, visible_shape: Shape, connectivity: Connectivity, stride: Pair, padding: Pair) -> None:
        self._shape, self._options = visible_shape, (connectivity, stride, padding)

    def up(self, v: Tensor, weight: Tensor) -> Tensor:
        return ops.convolve(reshape(v, self._shape), weight, None, *self._options)

    def down(self, h: Tensor, weight: Tensor, is_drawn: bool) -> Tensor:
        return transposed_convolve(h, weight, self._shape, *self._options)


class Boltzmann:
    """One RBM in a graph. `parts` are the tensors that it reads, and `data` their values on the visible units."""

    def __init__(
        self,
        scope: Scope,
        link: Link,
        weight: Tensor,
        layers: tuple[Mixed, Units],
        parts: Sequence[Tensor],
        data: Tensor,
        centered: bool,
        draws_data: bool,
    ) -> None:
        self.name, self.parts, self.data, self.draws_data = scope.name, parts, data, draws_data
        self._scope, self._link, self.weight, self._centered = scope, link, weight, centered
        self.visible, self.hidden = layers
        self.past: Tensor | None = None  # the earlier frames, for a temporal one
        self.visible_bias = self._for_each("visible_bias", self.visible, 0)
        self.hidden_bias = self._for_each("bias", self.hidden, 0)
        self.visible_mean = self._for_each("visible_mean", self.visible, 0)
        self.hidden_mean = self._for_each("hidden_mean", self.hidden, 0.5 / np.prod(getattr(self.hidden, "block", 1)))
        scope.store.tracked |= {f"{self.name}.visible_mean", f"{self.name}.hidden_mean"}
        self._products: dict[Tensor, Tensor] = {}

    def _for_each(self, name: str, units: Units, initial: float) -> Tensor:
        """Declares a learnt number for each unit, or in a convolution for each map."""
        maps = units.size if isinstance(self._link, FullLink) else units.shape[0]
        values = ops.broadcast(self._scope.parameter(name, (maps,), initial), (maps, 1))
        return reshape(ops.repeat(values, (maps, units.size // maps)), units.shape)

    def statistics(self) -> tuple[Tensor, Tensor]:
        """Declares and returns the hidden units' running log deviations, and their correlations as 1×1 kernels."""
        maps = self.hidden.shape[0]
        self._scope.store.tracked |= {f"{self.name}.hidden_log_deviation", f"{self.name}.hidden_correlation"}
        correlation = self._scope.parameter("hidden_correlation", (maps * maps, 1, 1), 0)
        return self._for_each("hidden_log_deviation", self.hidden, -1.5), correlation

    def _centring(self, product: Callable[[Tensor], Tensor], mean: Tensor) -> Callable[[Tensor], Tensor]:
        return self._link.centered(product, detach(mean)) if self._centered else product

    @cached_property
    def _up(self) -> Callable[[Tensor], Tensor]:
        return self._centring(lambda v: self._link.up(v, self.weight), self.visible_mean)

    @cached_property
    def _down(self) -> Callable[[Tensor], Tensor]:
        return self._centring(lambda h: self._link.down(h, self.weight, False), self.hidden_mean)

    @cached_property
    def _drawn_down(self) -> Callable[[Tensor], Tensor]:
        return self._centring(lambda h: self._link.down(h, self.weight, True), self.hidden_mean)

    def _product(self, v: Tensor) -> Tensor:
        if v not in self._products:
            self._products[v] = self._up(v)
        return self._products[v]

    def up(self, v: Tensor) -> Tensor:
        """Returns the sums of the hidden units."""
        return ops.add(self.hidden_bias, self._product(v))

    def down(self, h: Tensor, is_drawn: bool = True) -> Tensor:
        """Returns the sums of the visible units."""
        return ops.add(self.visible_bias, (self._drawn_down if is_drawn else self._down)(h))

    def state(self) -> Tensor:
        """Returns the data as a state of the visible units."""
        return self.visible.observed(self.data, f"{self.name} data")

    def free_energy(self, v: Tensor, beta: Tensor | None = None, base: Tensor | None = None) -> Tensor:
        """Returns −log Σₕ exp(−E). As `beta` falls from 1 to 0, the RBM turns into independent units of sums `base`."""
        energy = self.visible.energy(_blended(self.visible_bias, beta, base), v)
        if self._centered:
            energy = ops.add(energy, _blended(ops.dot(self._product(v), detach(self.hidden_mean)), beta))
        return ops.subtract(energy, self.hidden.log_partition(_blended(self.up(v), beta)))

    def free_energy_of_hidden(self, h: Tensor) -> Tensor:
        product = self._down(h)
        energy = self.hidden.energy(self.hidden_bias, h)
        energy = ops.add(energy, ops.dot(product, detach(self.visible_mean))) if self._centered else energy
        return ops.subtract(energy, self.visible.log_partition(ops.add(self.visible_bias, product)))

    def gibbs_sums(
        self, v: Tensor, iteration: Tensor | None, beta: Tensor | None = None, base: Tensor | None = None
    ) -> Tensor:
        """Draws the hidden units, and returns the visible units' sums. Drawing from those ends a Gibbs step."""
        h = self.hidden.draw(_blended(self.up(v), beta), f"{self.name} bounce", iteration)
        return _blended(self.down(h), beta, base)

    def rebuilt(self, v: Tensor) -> Tensor:
        """Returns the visible units' sums for the means of the hidden ones."""
        return self.down(self.hidden.mean(self.up(v)), is_drawn=False)

    def last_frame(self) -> Tensor:
        assert self.past
        return ops.part(self.past, self.past.size - self.visible.size, self.visible.shape)

    def next_frame(self) -> Tensor:
        """Predicts the next frame by mean field, starting from the last frame."""
        return ops.loop([self.last_frame()], lambda _, v: [self.visible.mean(self.rebuilt(v))], 10)[0]

    def untied(self, h: Tensor) -> Tensor:
        """Does as `down`, through the generative weights that up-down learning gives to a belief net's lower layers."""
        weight = self._scope.parameter("generative_weight", self.weight.shape, 0)
        bias = ops.broadcast(self._scope.parameter("generative_bias", (self.visible.size,), 0), self.visible.shape)
        return ops.add(bias, self._link.down(h, weight, False))


def _blended(values: Tensor, beta: Tensor | None, base: Tensor | None = None) -> Tensor:
    if not beta:
        return values
    return ops.add(base, ops.scaled(ops.subtract(values, base), beta)) if base else ops.scaled(values, beta)
