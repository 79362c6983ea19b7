"""Which input maps of a convolution feed which output maps, and which kernel each such connection owns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Group(NamedTuple):
    """Input maps that all feed the same output maps."""

    sources: Sequence[int]
    targets: Sequence[int]


class Block(NamedTuple):
    """A group in which the kernel from source i to target j has the number source_kernels[i] + target_kernels[j]."""

    sources: np.ndarray
    targets: np.ndarray
    source_kernels: np.ndarray  # the first is 0
    target_kernels: np.ndarray


class Connectivity(ABC):
    inputs: int
    outputs: int

    @property
    @abstractmethod
    def kernel_count(self) -> int: ...

    @property
    @abstractmethod
    def is_matrix(self) -> bool:
        """Whether every input feeds every output, with the kernels in the order of a matrix's [output, input]."""

    @abstractmethod
    def transposed(self) -> Connectivity:
        """Returns the connections in the other direction. Each keeps its kernel."""

    @abstractmethod
    def pairs(self) -> np.ndarray:
        """Returns the input map and the output map of each kernel. Planning never needs this list."""

    @abstractmethod
    def fan_in(self) -> np.ndarray | int:
        """Returns how many inputs each kernel's output map reads, as one number or as [kernel, 1, 1]."""

    @abstractmethod
    def groupings(self, sources: range) -> list[list[Group]]:
        """Returns the ways worth trying to divide the connections from these input maps into groups."""

    @abstractmethod
    def blocks(self, group: Group) -> list[Block]:
        """Cuts one of those groups, or the part of it that has some of its targets, into blocks."""


@dataclass(frozen=True)
class Grouped(Connectivity):
    """The maps on both sides form equal groups, and every input feeds every output of its own group."""

    inputs: int
    outputs: int
    groups: int
    is_input_major: bool = False  # the kernels that read one input lie together, and not those that feed one output

    def __post_init__(self) -> None:
        assert self.inputs % self.groups == self.outputs % self.groups == 0

    @property
    def kernel_count(self) -> int:
        return self.inputs * self.outputs // self.groups

    @property
    def is_matrix(self) -> bool:
        return self.groups == 1 and (not self.is_input_major or 1 in (self.inputs, self.outputs))

    def transposed(self) -> Grouped:
        return replace(self, inputs=self.outputs, outputs=self.inputs, is_input_major=not self.is_input_major)

    def pairs(self) -> np.ndarray:
        if self.is_input_major:
            return self.transposed().pairs()[:, ::-1]
        targets, place_in_group = np.divmod(np.arange(self.kernel_count), self.fan_in())
        first_source = targets // (self.outputs // self.groups) * self.fan_in()
        return np.stack([first_source + place_in_group, targets], 1)

    def fan_in(self) -> int:
        return self.inputs // self.groups

    def groupings(self, sources: range) -> list[list[Group]]:
        fan_in, fan_out, groups = self.fan_in(), self.outputs // self.groups, []
        for group in range(sources[0] // fan_in, sources[-1] // fan_in + 1):
            members = range(max(sources.start, group * fan_in), min(sources.stop, (group + 1) * fan_in))
            groups.append(Group(members, range(group * fan_out, (group + 1) * fan_out)))
        return [groups]

    def blocks(self, group: Group) -> list[Block]:
        fan_in, fan_out = self.fan_in(), self.outputs // self.groups
        sources, targets = (np.arange(maps[0], maps[-1] + 1) for maps in group)
        first = sources[0]
        if self.is_input_major:
            return [Block(sources, targets, (sources - first) * fan_out, first * fan_out + targets % fan_out)]
        return [Block(sources, targets, sources - first, targets * fan_in + first % fan_in)]


@dataclass(frozen=True)
class Dense(Grouped):
    """Every input feeds every output."""

    groups: int = 1


class SparseTable(Connectivity):
    """Kernel k adds input map table[k, 0] into output map table[k, 1]. No pair is listed twice."""

    def __init__(self, table: np.ndarray) -> None:
        assert table.min() >= 0
        self._table = table.astype(np.int64)
        self.inputs, self.outputs = (self._table.max(0) + 1).tolist()

    @property
    def kernel_count(self) -> int:
        return len(self._table)

    @cached_property
    def is_matrix(self) -> bool:
        order = self._table[:, 1] * self.inputs + self._table[:, 0]
        return len(order) == self.inputs * self.outputs and np.array_equal(order, np.arange(len(order)))

    def transposed(self) -> SparseTable:
        return SparseTable(self._table[:, ::-1])

    def pairs(self) -> np.ndarray:
        return self._table

    def fan_in(self) -> np.ndarray:
        targets = self._table[:, 1]
        return np.bincount(targets)[targets, None, None]

    def groupings(self, sources: range) -> list[list[Group]]:
        """Either targets that read the same sources go together, or sources that feed the same targets."""
        table = self._table[np.isin(self._table[:, 0], sources)]
        by_targets = [Group(group.targets, group.sources) for group in _by_sources(table[:, ::-1])]
        return [_by_sources(table), by_targets]

    def blocks(self, group: Group) -> list[Block]:
        """Sources stay together where the table lists their targets equally far apart."""
        kernel_of, first_target, blocks = self._kernel_of, group.targets[0], []
        alike: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for source in group.sources:
            distances = tuple(kernel_of[source, target] - kernel_of[source, first_target] for target in group.targets)
            alike[distances].append(source)
        for distances, sources in alike.items():
            kernels = np.array([kernel_of[source, first_target] for source in sources])
            target_kernels = kernels[0] + np.array(distances)
            blocks.append(Block(np.array(sources), np.array(group.targets), kernels - kernels[0], target_kernels))
        return blocks

    @cached_property
    def _kernel_of(self) -> dict[tuple[int, int], int]:
        return {(source, target): kernel for kernel, (source, target) in enumerate(self._table.tolist())}


def _by_sources(table: np.ndarray) -> list[Group]:
    """Returns each set of sources, with the targets that read exactly that set."""
    sources_of: dict[int, list[int]] = defaultdict(list)
    for source, target in table.tolist():
        sources_of[target].append(source)
    targets_of: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for target, sources in sources_of.items():
        targets_of[tuple(sorted(sources))].append(target)
    return [Group(sources, tuple(targets)) for sources, targets in targets_of.items()]
