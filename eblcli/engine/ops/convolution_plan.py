"""Cuts a convolution into jobs that fill the registers.

The input is first arranged by phase (the remainder of a row or column after dividing by the stride), so that every
job has stride 1. A job takes one block of the table, and lists its taps: the offsets of the inputs at which a run of
neighbouring weights begins.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import kernels
from ..graph import Pair
from .table_blocks import Work, blocks_of, correlated_blocks, even_parts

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

    @cached_property
    def runs(self) -> dict[int, np.ndarray]:
        """By their length, [run, k]: columns of the kernel that read neighbours in the arranged input."""
        phases = [np.arange(phase, self.kernel[1], self.stride[1]) for phase in range(self.phases(1))]
        longest = 7 if kernels.vectors.LANES == 16 else 5
        runs = [columns[part] for columns in phases for part in even_parts(len(columns), longest)]
        return {n: np.array([run for run in runs if len(run) == n]) for n in sorted({len(run) for run in runs})}

    def weight_indices(self, links: np.ndarray) -> np.ndarray:
        """For an array of the table's row numbers, [..., u, v]: where their weights are."""
        size = self.kernel[0] * self.kernel[1]
        return links[..., None, None] * size + np.arange(size).reshape(self.kernel)


@dataclass(frozen=True)
class Plan:
    arguments: tuple[np.ndarray, int, np.ndarray]  # the jobs, their count, and the offsets that they point into
    order: np.ndarray  # packs weights for the jobs, or unpacks their gradients
    size: int  # floats in the packed array
    starts: bool = False  # the jobs themselves start each output from its bias


class _Jobs:
    def __init__(self) -> None:
        self._records: list[list[int]] = []
        self._offsets: list[np.ndarray] = []
        self._length = 0

    def add(self, routine: int, targets: np.ndarray, taps: np.ndarray, *rest: int) -> None:
        """`taps` is [kernel row, tap]. `kernels.convolution` names the fields of the record."""
        self._records.append([routine, self._length, self._length + len(targets), *taps.shape[::-1], *rest])
        self._offsets += [targets, taps.ravel()]
        self._length += len(targets) + taps.size

    def plan(self, order: np.ndarray, size: int, starts: bool = False) -> Plan:
        jobs, offsets = np.array(self._records, np.int64), np.concatenate(self._offsets).astype(np.int64)
        return Plan((jobs, len(jobs), offsets), order.astype(np.int32), size, starts)


def plan_forward(geometry: Geometry) -> Plan:
    runs, jobs, order, packed = geometry.runs, _Jobs(), [], 0
    plane = len(geometry.arrangement(0)) * len(geometry.arrangement(1))
    work = Work(geometry.columns, max(runs), geometry.kernel[0] * sum(map(len, runs.values())), False, plane)
    blocks = blocks_of(geometry.table, work)
    first_block = {target: k for k, block in reversed([*enumerate(blocks)]) for target in block.targets.tolist()}
    are_new = [[first_block[target] == k for target in block.targets.tolist()] for k, block in enumerate(blocks)]
    starts = all(len(set(flags)) == 1 for flags in are_new)
    for (sources, targets, links), (is_new, *_) in zip(blocks, are_new, strict=True):
        places = np.r_[targets * geometry.rows * geometry.columns, targets]
        for number, (length, columns) in enumerate(runs.items()):
            taps = geometry.tap_offsets[sources][:, :, columns[:, 0]].reshape(1, -1)
            for column, positions, count in work.stretches(len(targets)):
                sizes = len(targets), positions, length, False, starts and is_new and not number
                jobs.add(kernels.blocks.convolve(*sizes), places, taps, packed, len(targets) * length, column, count)
            order.append(np.moveaxis(geometry.weight_indices(links)[..., columns], 1, -1).ravel())
            packed += len(order[-1])
    return jobs.plan(np.concatenate(order), packed, starts)


def plan_input_gradient(geometry: Geometry) -> Plan:
    """Rows of dy are scattered along each run of the kernel, so no zero is multiplied."""
    jobs, order, packed, down = _Jobs(), [], 0, geometry.stride[0]
    work = Work(
        geometry.columns, max(geometry.runs), -(-geometry.kernel[0] // down), True, geometry.rows * geometry.columns
    )
    runs = [run for columns in geometry.runs.values() for run in columns]
    for sources, targets, links in blocks_of(geometry.table[:, ::-1], work):
        for phase, run in itertools.product(range(geometry.phases(0)), runs):
            weights = geometry.weight_indices(links)[:, :, phase::down][..., run].transpose(2, 0, 3, 1)
            taps = (sources * geometry.rows - np.arange(len(weights))[:, None]) * geometry.columns
            for column, positions, count in work.stretches(len(targets)):
                routine = kernels.blocks.convolve(len(targets), positions, len(run), True, False)
                places = geometry.tap_offsets[targets, phase, run[0]]
                jobs.add(routine, places, taps, packed, len(targets) * len(run), column, count)
            order.append(weights.ravel())
            packed += weights.size
    return jobs.plan(np.concatenate(order), packed)


def plan_weight_gradient(geometry: Geometry) -> Plan:
    jobs, lanes, vectors = _Jobs(), kernels.vectors.LANES, 0
    order = np.zeros(len(geometry.table) * geometry.kernel[0] * geometry.kernel[1], np.int64)
    for sources, targets, links in correlated_blocks(geometry.table):
        taps = geometry.tap_offsets[sources].ravel()
        indices = geometry.weight_indices(links).swapaxes(0, 1).reshape(len(targets), -1)
        for part in even_parts(len(taps), TAPS_IN_A_JOB):
            span = len(even_parts(len(part), kernels.blocks.MOST_TAPS)[0])
            usual, last = (kernels.blocks.correlate(len(targets), n) for n in (span, len(part) % span or span))
            places = targets * geometry.rows * geometry.columns
            jobs.add(usual, places, taps[None, part], vectors, len(targets), span, last)
            for start in range(0, len(part), span):
                block = indices[:, part[start : start + span]].ravel()
                order[block] = vectors * lanes + np.arange(len(block))
                vectors += -(-len(block) // lanes)
    return jobs.plan(order, vectors * lanes)
