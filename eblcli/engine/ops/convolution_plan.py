"""Cuts a convolution into jobs that fill the registers.

The input is first arranged by phase (the remainder of a row or column after dividing by the stride), so that every
job has stride 1. The table is cut into groups in which every source map feeds every target map. A job takes a few
targets of one group, and lists its taps: the offsets of the inputs that it multiplies by a weight.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import kernels
from ..graph import Pair

BAND = 96  # positions of the output gradient, in each of a job's maps, that the first-level cache can hold
TAPS_IN_A_JOB = 192  # of the weight gradient, whose jobs are what threads share


@dataclass(frozen=True)
class Geometry:
    table: np.ndarray
    inputs: int
    kernel: Pair
    stride: Pair
    rows: int
    columns: int

    @cached_property
    def outputs(self) -> int:
        return int(self.table[:, 1].max()) + 1

    @property
    def is_full(self) -> bool:
        """All pairs, in the order in which the kernels are also the rows of a matrix."""
        order = self.table[:, 1] * self.inputs + self.table[:, 0]
        return len(order) == self.inputs * self.outputs and np.array_equal(order, np.arange(len(order)))

    @property
    def band(self) -> int:
        bands = -(-self.rows // max(1, BAND // self.columns))
        return -(-self.rows // bands)

    def phases(self, axis: int) -> int:
        return min(self.stride[axis], self.kernel[axis])

    def span(self, axis: int) -> int:
        """The rows (axis 0) or columns (axis 1) of one phase."""
        return (self.rows, self.columns)[axis] + (self.kernel[axis] - 1) // self.stride[axis]

    def arrangement(self, axis: int) -> np.ndarray:
        return (np.arange(self.phases(axis))[:, None] + np.arange(self.span(axis)) * self.stride[axis]).ravel()

    @cached_property
    def tap_offsets(self) -> np.ndarray:
        """[map, u, v]: where, in the arranged input, each element of a kernel reads for the first output."""
        u, v = (np.arange(self.kernel[axis]) for axis in (0, 1))
        row = u % self.stride[0] * self.span(0) + u // self.stride[0]
        column = v % self.stride[1] * self.span(1) + v // self.stride[1]
        height, width = len(self.arrangement(0)), len(self.arrangement(1))
        return (np.arange(self.inputs)[:, None, None] * height + row[:, None]) * width + column

    def weight_indices(self, links: np.ndarray) -> np.ndarray:
        """For an array of the table's row numbers, [..., u, v]: where their weights are."""
        size = self.kernel[0] * self.kernel[1]
        return links[..., None, None] * size + np.arange(size).reshape(self.kernel)


@dataclass(frozen=True)
class Plan:
    arguments: tuple[np.ndarray, int, np.ndarray]  # the jobs, their count, and the offsets that they point into
    order: np.ndarray  # packs weights for the jobs, or unpacks their gradients
    size: int  # floats in the packed array


class _Jobs:
    def __init__(self) -> None:
        self._records: list[list[int]] = []
        self._offsets: list[np.ndarray] = []
        self._length = 0

    def add(self, targets: np.ndarray, taps: np.ndarray, packed: int, span: int) -> None:
        """`taps` is [kernel row, tap]. `span` is the longer side of the register block."""
        places = self._length, self._length + len(targets)
        self._records.append([len(targets), *places, taps.shape[1], len(taps), packed, span, 0])
        self._offsets += [targets, taps.ravel()]
        self._length += len(targets) + taps.size

    def plan(self, order: np.ndarray, size: int) -> Plan:
        jobs, offsets = np.array(self._records, np.int64), np.concatenate(self._offsets).astype(np.int64)
        return Plan((jobs, len(jobs), offsets), order.astype(np.int32), size)


def plan_forward(geometry: Geometry) -> Plan:
    jobs, order, packed = _Jobs(), [], 0
    for sources, targets, links in _groups(geometry.table, geometry.kernel[0] * geometry.kernel[1]):
        span = _even(geometry.columns, kernels.blocks.most_positions(len(targets)))
        jobs.add(targets * geometry.rows * geometry.columns, geometry.tap_offsets[sources].reshape(1, -1), packed, span)
        order.append(geometry.weight_indices(links).transpose(0, 2, 3, 1).ravel())
        packed += len(order[-1])
    return jobs.plan(np.concatenate(order), packed)


def plan_input_gradient(geometry: Geometry) -> Plan:
    """Each column of the kernel is a job of its own that adds whole rows of dy, shifted, so no zero is multiplied."""
    jobs, order, packed = _Jobs(), [], 0
    down = geometry.stride[0]
    for sources, targets, links in _groups(geometry.table[:, ::-1], -(-geometry.kernel[0] // down)):
        span = _even(geometry.columns, kernels.blocks.most_positions(len(targets)))
        indices = geometry.weight_indices(links)
        for phase, column in np.ndindex(geometry.phases(0), geometry.kernel[1]):
            weights = indices[:, :, phase::down, column].transpose(2, 0, 1)
            taps = (sources * geometry.rows - np.arange(len(weights))[:, None]) * geometry.columns
            jobs.add(geometry.tap_offsets[targets, phase, column], taps, packed, span)
            order.append(weights.ravel())
            packed += weights.size
    return jobs.plan(np.concatenate(order), packed)


def plan_weight_gradient(geometry: Geometry) -> Plan:
    jobs, lanes, vectors = _Jobs(), kernels.vectors.LANES, 0
    order = np.zeros(len(geometry.table) * geometry.kernel[0] * geometry.kernel[1], np.int64)
    for sources, targets, links in _groups(geometry.table, geometry.kernel[0] * geometry.kernel[1]):
        taps = geometry.tap_offsets[sources].ravel()
        indices = geometry.weight_indices(links).swapaxes(0, 1).reshape(len(targets), -1)
        for part in _even_parts(len(taps), TAPS_IN_A_JOB):
            span = _even(len(part), kernels.blocks.MOST_TAPS)
            jobs.add(targets * geometry.rows * geometry.columns, taps[None, part], vectors, span)
            for start in range(0, len(part), span):
                block = indices[:, part[start : start + span]].ravel()
                order[block] = vectors * lanes + np.arange(len(block))
                vectors += -(-len(block) // lanes)
    return jobs.plan(order, vectors * lanes)


def _even(count: int, most: int) -> int:
    """The size of the fewest, most equal pieces of at most `most`."""
    return -(-count // -(-count // most))


def _even_parts(count: int, most: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // most))


def _groups(pairs: np.ndarray, taps_per_source: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Sources, a block of targets that they all feed, and the table's row for each [source, target]."""
    most = kernels.blocks.MOST_MAPS
    row_of = {(source, target): row for row, (source, target) in enumerate(pairs.tolist())}

    def cycles(groups: list[tuple[tuple[int, ...], tuple[int, ...]]]) -> float:
        """For each position: multiply-adds, loads of the input for each block, and adding the block to memory."""
        return sum(
            len(sources) * taps_per_source * (0.5 * len(targets) + 0.35 * -(-len(targets) // most)) + 6 * len(targets)
            for sources, targets in groups
        )

    by_target = _twins(pairs)
    by_source = [(sources, targets) for targets, sources in _twins(pairs[:, ::-1])]
    for sources, targets in min(by_target, by_source, key=cycles):
        for part in _even_parts(len(targets), most):
            block = [targets[i] for i in part]
            yield np.array(sources), np.array(block), np.array([[row_of[s, t] for t in block] for s in sources])


def _twins(pairs: np.ndarray) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Each set of sources, with the targets that read exactly that set."""
    sources_of: dict[int, list[int]] = defaultdict(list)
    for source, target in pairs.tolist():
        sources_of[target].append(source)
    targets_of: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for target, sources in sources_of.items():
        targets_of[tuple(sorted(sources))].append(target)
    return [(sources, tuple(targets)) for sources, targets in targets_of.items()]
