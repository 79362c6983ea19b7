"""The kinds of stochastic unit. Given its `sums`, a layer has the state s with chance ∝ exp(sums·s − its energy)."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from eblcli.engine import ops
from eblcli.engine.graph import Pair, Shape, Tensor, detach, reshape

MIN_CHANCE = 1e-3  # that a base rate gives to any state


class Units(ABC):
    """A layer of stochastic units of one kind. Its `sums` are the units' inputs, biases included."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.size = shape, math.prod(shape)

    @abstractmethod
    def mean(self, sums: Tensor) -> Tensor: ...

    @abstractmethod
    def draw(self, sums: Tensor, name: str, iteration: Tensor | None = None) -> Tensor:
        """Draws a state, which passes no derivative. `name` and `iteration` are those of `ops.noise`."""

    @abstractmethod
    def log_partition(self, sums: Tensor) -> Tensor: ...

    def sums_for(self, means: np.ndarray) -> np.ndarray:
        return means

    def output(self, sums: Tensor) -> Tensor:
        """Returns what the next layer reads."""
        return self.mean(sums)

    def observed(self, values: Tensor, name: str) -> Tensor:
        """Returns a state for data that may give only its probabilities."""
        return values

    def energy(self, sums: Tensor, state: Tensor) -> Tensor:
        return ops.affine(ops.dot(sums, state), -1)

    def negative_log_probability(self, sums: Tensor, state: Tensor) -> Tensor:
        """Returns −log p(state), given the units' sums."""
        return ops.add(self.log_partition(sums), self.energy(sums, state))


class Binary(Units):
    def mean(self, sums: Tensor) -> Tensor:
        return ops.sigmoid(sums)

    def draw(self, sums: Tensor, name: str, iteration: Tensor | None = None) -> Tensor:
        return ops.above(self.mean(sums), ops.noise(name, self.shape, iteration))

    def log_partition(self, sums: Tensor) -> Tensor:
        return ops.total(ops.softplus(sums))

    def sums_for(self, means: np.ndarray) -> np.ndarray:
        means = means.clip(MIN_CHANCE, 1 - MIN_CHANCE)
        return np.log(means / (1 - means))

    def observed(self, values: Tensor, name: str) -> Tensor:
        return ops.above(values, ops.noise(name, self.shape))


class Gaussian(Units):
    """Of variance 1."""

    def mean(self, sums: Tensor) -> Tensor:
        return sums

    def draw(self, sums: Tensor, name: str, iteration: Tensor | None = None) -> Tensor:
        return ops.add(detach(sums), ops.noise(name, self.shape, iteration, normal=True))

    def log_partition(self, sums: Tensor) -> Tensor:
        return ops.affine(ops.total(ops.half_square(sums)), 1, self.size * math.log(2 * math.pi) / 2)

    def energy(self, sums: Tensor, state: Tensor) -> Tensor:
        return ops.subtract(ops.total(ops.half_square(state)), ops.dot(sums, state))


class Softmax(Units):
    """At each position, exactly one map is on."""

    def _maximum(self, values: Tensor, beta: float | None = None) -> Tensor:
        maximum = ops.affine(ops.min_over(ops.affine(reshape(values, self.shape), -1), beta), -1)
        return reshape(maximum, (1, *self.shape[1:]))

    def mean(self, sums: Tensor) -> Tensor:
        return ops.exp(ops.subtract(sums, ops.repeat(self._maximum(sums, 1), self.shape)))

    def draw(self, sums: Tensor, name: str, iteration: Tensor | None = None) -> Tensor:
        waits = ops.affine(ops.log(ops.noise(name, self.shape, iteration)), -1)
        scores = ops.subtract(sums, ops.log(waits))  # Gumbel's trick
        return ops.affine(ops.above(reshape(ops.repeat(self._maximum(scores), self.shape), sums.shape), scores), -1, 1)

    def log_partition(self, sums: Tensor) -> Tensor:
        return ops.total(self._maximum(sums, 1))

    def sums_for(self, means: np.ndarray) -> np.ndarray:
        return np.log(means.clip(MIN_CHANCE / self.shape[0]))

    def observed(self, values: Tensor, name: str) -> Tensor:
        return self.draw(ops.log(values), name)


class Pooled(Units):
    """Probabilistic max pooling: in each block at most one unit is on, and the output is the chance that one is."""

    def __init__(self, shape: Shape, block: Pair) -> None:
        super().__init__(shape)
        self.block, self._blocks = block, (shape[0], shape[1] // block[0], shape[2] // block[1])
        members = np.arange(self.size).reshape(shape[0], self._blocks[1], block[0], self._blocks[2], block[1])
        members = members.transpose(2, 4, 0, 1, 3).reshape(math.prod(block), -1)
        self._order = np.r_[members, np.full_like(members[:1], -1)]  # a last state, of sum 0, in which all are off
        self._back, self._choice = np.argsort(members.ravel()).reshape(shape), Softmax(self._order.shape)

    def mean(self, sums: Tensor) -> Tensor:
        return ops.take(self._choice.mean(ops.take(sums, self._order)), self._back)

    def draw(self, sums: Tensor, name: str, iteration: Tensor | None = None) -> Tensor:
        return ops.take(self._choice.draw(ops.take(sums, self._order), name, iteration), self._back)

    def log_partition(self, sums: Tensor) -> Tensor:
        return self._choice.log_partition(ops.take(sums, self._order))

    def output(self, sums: Tensor) -> Tensor:
        return ops.sum_pool(self.mean(sums), self.block, self.block)

    def unpooled(self, pools: Tensor) -> Tensor:
        """Returns the units' mean state, given that of the pools."""
        rows, columns = (np.arange(self.shape[1 + i]) // self.block[i] for i in (0, 1))
        return ops.affine(ops.remap(reshape(pools, self._blocks), rows, columns), 1 / math.prod(self.block))


class Mixed(Units):
    """Layers laid end to end, such as features and a label."""

    def __init__(self, parts: Sequence[Units]) -> None:
        self.parts, self._starts = parts, [0, *itertools.accumulate(part.size for part in parts)]
        super().__init__(parts[0].shape if len(parts) == 1 else (self._starts[-1], 1, 1))

    def split(self, values: Tensor) -> list[tuple[Units, Tensor]]:
        if len(self.parts) == 1:
            return [(self.parts[0], reshape(values, self.shape))]
        return [(part, ops.part(values, at, part.shape)) for part, at in zip(self.parts, self._starts, strict=False)]

    def joined(self, values: Sequence[Tensor]) -> Tensor:
        return reshape(ops.concatenate(values), self.shape)

    def mean(self, sums: Tensor) -> Tensor:
        return self.joined([part.mean(piece) for part, piece in self.split(sums)])

    def draw(self, sums: Tensor, name: str, iteration: Tensor | None = None) -> Tensor:
        return self.joined(
            [part.draw(piece, f"{name} {k}", iteration) for k, (part, piece) in enumerate(self.split(sums))]
        )

    def log_partition(self, sums: Tensor) -> Tensor:
        return ops.total(ops.concatenate([part.log_partition(piece) for part, piece in self.split(sums)]))

    def sums_for(self, means: np.ndarray) -> np.ndarray:
        pieces = np.split(means.ravel(), self._starts[1:-1])
        return np.concatenate([part.sums_for(piece) for part, piece in zip(self.parts, pieces, strict=True)])

    def observed(self, values: Tensor, name: str) -> Tensor:
        return self.joined([part.observed(piece, f"{name} {k}") for k, (part, piece) in enumerate(self.split(values))])

    def energy(self, sums: Tensor, state: Tensor) -> Tensor:
        pairs = zip(self.split(sums), self.split(state), strict=True)
        return ops.total(ops.concatenate([part.energy(piece, value) for (part, piece), (_, value) in pairs]))

    def mask(self, kind: type[Units]) -> np.ndarray:
        return np.repeat([isinstance(part, kind) for part in self.parts], np.diff(self._starts))
