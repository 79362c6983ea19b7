"""Cuts a convolution into jobs that fill the registers.

The input is first arranged by phase (the remainder of a row or column after dividing by the stride), so that every
job has stride 1. A job takes one block of the connections, and lists its taps: the offsets of the inputs at which
a run of neighbouring weights begins.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..connectivity import Block, Connectivity
from ..graph import Pair, Shape
from ..memory import LINE
from ..steps import Argument
from .blocks import MAX_TARGETS, Work, blocks_of, correlated_blocks, even_parts

BAND = 384  # vectors of the output gradient that the first-level cache can hold
LINES_IN_A_JOB = 64  # of the weight gradient, whose jobs are what threads share
MAX_STRETCH = 8
MAX_CACHED_PLANS = 128  # of each pass. Layers of the same sizes share theirs


@dataclass(frozen=True)
class Geometry:
    """The sizes of a convolution: its input maps, and the rows and columns of its output."""

    connectivity: Connectivity
    inputs: int
    kernel: Pair
    stride: Pair
    rows: int
    columns: int
    copies: int = 1  # see `kernels.convolution`

    @property
    def outputs(self) -> int:
        return self.connectivity.outputs

    @property
    def is_matrix(self) -> bool:
        """Whether the kernels, as they lie, are the rows of a matrix over all the input maps."""
        return self.connectivity.is_matrix and self.connectivity.inputs == self.inputs

    @property
    def arranged_shape(self) -> Shape:
        """The shape of one copy's input once it is arranged."""
        return self.inputs, self.phases(0) * self.span(0), self.phases(1) * self.span(1)

    @property
    def input_shape(self) -> Shape:
        return self._of_all_copies(self.arranged_shape)

    @property
    def output_shape(self) -> Shape:
        return self._of_all_copies((self.outputs, self.rows, self.columns))

    @property
    def weights_of_a_copy(self) -> int:
        return self.connectivity.kernel_count * self.kernel[0] * self.kernel[1]

    @property
    def weights(self) -> int:
        """The floats that they take, with the gaps between copies."""
        return self.copies * _spaced(self.weights_of_a_copy) if self.copies > 1 else self.weights_of_a_copy

    @property
    def copy_steps(self) -> tuple[int, int, int]:
        """From one copy to the next, in the output, the input and the weights."""
        out, x, weights = math.prod(self.output_shape), math.prod(self.input_shape), self.weights
        return out // self.copies, x // self.copies, weights // self.copies

    def _of_all_copies(self, shape: Shape) -> Shape:
        if self.copies == 1:
            return shape
        return self.copies, 1, _spaced(math.prod(shape) * kernels.vectors.LANES) // kernels.vectors.LANES

    @property
    def multiply_adds(self) -> int:
        return self.copies * self.weights_of_a_copy * self.rows * self.columns

    def phases(self, axis: int) -> int:
        return min(self.stride[axis], self.kernel[axis])

    def span(self, axis: int) -> int:
        """Counts the rows (axis 0) or columns (axis 1) of one phase."""
        return (self.rows, self.columns)[axis] + (self.kernel[axis] - 1) // self.stride[axis]

    def arrangement(self, axis: int) -> np.ndarray:
        return (np.arange(self.phases(axis))[:, None] + np.arange(self.span(axis)) * self.stride[axis]).ravel()

    @cached_property
    def tap_offsets(self) -> np.ndarray:
        """For each [map, u, v], where, in the arranged input, each element of a kernel reads for the first output."""
        u, v = (np.arange(self.kernel[axis]) for axis in (0, 1))
        row = u % self.stride[0] * self.span(0) + u // self.stride[0]
        column = v % self.stride[1] * self.span(1) + v // self.stride[1]
        _, height, width = self.arranged_shape
        return (np.arange(self.inputs)[:, None, None] * height + row[:, None]) * width + column

    @cached_property
    def runs(self) -> dict[int, np.ndarray]:
        """For each length, the [run, k] columns of the kernel that read neighbours in the arranged input."""
        phases = [np.arange(phase, self.kernel[1], self.stride[1]) for phase in range(self.phases(1))]
        longest = 7 if kernels.vectors.LANES == 16 else 5
        runs = [columns[part] for columns in phases for part in even_parts(len(columns), longest)]
        return {n: np.array([run for run in runs if len(run) == n]) for n in sorted({len(run) for run in runs})}

    def taps(self, block: Block) -> np.ndarray:
        """Returns how far each [source, u, v] of a target's weights lies from its first."""
        size = self.kernel[0] * self.kernel[1]
        return block.source_kernels[:, None, None] * size + np.arange(size).reshape(self.kernel)

    def kernels_of(self, block: Block) -> np.ndarray:
        """Returns, for each target, the place to which its `taps` are added."""
        return block.target_kernels * self.kernel[0] * self.kernel[1]

    def sizes(self, is_transposed: bool = False) -> np.ndarray:
        """Returns the sizes in the order in which `kernels.convolution` reads them."""
        out_step, x_step, weight_step = self.copy_steps
        out, x = (self.rows, self.columns, out_step), (self.span(0), self.arranged_shape[2], x_step)
        out, x = (x, out) if is_transposed else (out, x)
        return np.array([*out[:2], *x[:2], self.copies, out[2], x[2], weight_step], np.int64)


def _spaced(floats: int) -> int:
    """Adds a few cache lines, so that the same places of all copies fall into different sets of a cache."""
    lines = -(-floats // LINE)
    return LINE * (lines + (9 - lines) % 16)


class Plan(NamedTuple):
    units: int
    jobs: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return self.jobs, len(self.jobs), self.offsets, self.sizes


class _Taps(NamedTuple):
    """Where a list of taps lies among the offsets, and its sizes, as the record of a job has them."""

    place: int
    in_a_row: int
    kernel_rows: int


class _Jobs:
    """Collects the records of jobs, and the lists of offsets that they refer to. Equal lists are stored once."""

    def __init__(self) -> None:
        self._records: list[list[int]] = []
        self._places: dict[bytes, int] = {}
        self._length = 0

    def add(self, routine: int, targets: int, taps: _Taps, *rest: int) -> None:
        """`kernels.convolution` names the fields of the record."""
        self._records.append([routine, targets, *taps, *rest])

    def store(self, *fields: np.ndarray) -> int:
        """Stores a list whose entries have these fields, and returns its place."""
        values = np.array([field.ravel() for field in fields], np.int64).T
        place = self._places.setdefault(values.tobytes(), self._length)
        self._length = max(self._length, place + values.size)
        return place

    def store_taps(self, inputs: np.ndarray, weights: np.ndarray) -> _Taps:
        """Both arrays are [kernel row, tap]."""
        kernel_rows, in_a_row = inputs.shape
        return _Taps(self.store(inputs, weights), in_a_row, kernel_rows)

    def fill(self, rows: np.ndarray, biases: np.ndarray, width: int, group: int) -> None:
        """Starts these rows from their biases."""
        for part in even_parts(len(rows), MAX_TARGETS):
            routine, nothing = kernels.blocks.convolve(len(part), 1, 1, 1, False, True), np.zeros((1, 0))
            targets = self.store(rows[part], np.zeros(len(part)), biases[part])
            self.add(routine, targets, self.store_taps(nothing, nothing), 0, width, group)

    def __len__(self) -> int:
        return len(self._records)

    def plan(self, units: int, sizes: np.ndarray) -> Plan:
        jobs, offsets = np.array(self._records, np.int64), np.frombuffer(b"".join(self._places), np.int64)
        return Plan(units, jobs, offsets.copy(), sizes)


def _sources_key(block: Block) -> bytes:
    """Blocks with the same key have the same taps, which are therefore worked out only once."""
    return block.sources.tobytes() + block.source_kernels.tobytes()


def _groups(blocks: list[Block], maps: int) -> np.ndarray:
    """Numbers the group of each output map. No block lies in two groups, so threads can take different ones."""
    begins = np.ones(maps, bool)
    for block in blocks:
        begins[block.targets.min() + 1 : block.targets.max() + 1] = False
    return np.cumsum(begins) - 1


@lru_cache(MAX_CACHED_PLANS)
def plan_forward(geometry: Geometry) -> Plan:
    runs, jobs, rows, width = geometry.runs, _Jobs(), geometry.rows, geometry.columns
    plane = math.prod(geometry.arranged_shape[1:])
    work = Work(width, max(runs), geometry.kernel[0] * sum(map(len, runs.values())), False, plane)
    blocks = blocks_of(geometry.connectivity, work)
    groups, is_new = _groups(blocks, geometry.outputs), np.ones(geometry.outputs, bool)
    taps: dict[bytes, list[_Taps]] = {}  # for each length of run
    for block in blocks:
        targets, group, starts = block.targets, groups[block.targets[0]], is_new[block.targets].all()
        if not starts and len(new := targets[is_new[targets]]):
            jobs.fill(new * rows * width, new, width, group)
        is_new[targets] = False
        places = jobs.store(targets * rows * width, geometry.kernels_of(block), targets)
        if (key := _sources_key(block)) not in taps:
            inputs, weights = geometry.tap_offsets[block.sources], geometry.taps(block)
            taps[key] = [
                jobs.store_taps(inputs[..., run[:, 0]].reshape(1, -1), weights[..., run[:, 0]].reshape(1, -1))
                for run in runs.values()
            ]
        for number, length in enumerate(runs):
            for column, positions, count in work.stretches(len(targets)):
                sizes = len(targets), positions, length, geometry.stride[1], False, bool(starts) and not number
                jobs.add(kernels.blocks.convolve(*sizes), places, taps[key][number], column, count, group)
    return jobs.plan((groups[-1] + 1) * geometry.copies * geometry.rows, geometry.sizes())


@lru_cache(MAX_CACHED_PLANS)
def plan_input_gradient(geometry: Geometry) -> Plan:
    """Rows of dy are scattered along each run of the kernel, so no zero is multiplied."""
    jobs, (down, across), rows, width = _Jobs(), geometry.stride, geometry.rows, geometry.columns
    work = Work(width, max(geometry.runs), -(-geometry.kernel[0] // down), True, rows * width)
    runs = [run for columns in geometry.runs.values() for run in columns]
    blocks = blocks_of(geometry.connectivity.transposed(), work)
    groups, is_new = _groups(blocks, geometry.inputs), np.ones(geometry.inputs, bool)

    def clear(maps: np.ndarray) -> None:
        if len(new := maps[is_new[maps]]):
            starts = geometry.tap_offsets[new, : geometry.phases(0), 0].ravel()
            jobs.fill(starts, 0 * starts, geometry.arranged_shape[2], groups[new[0]])
            is_new[new] = False

    taps: dict[tuple[bytes, int, int], _Taps] = {}
    for block in blocks:
        clear(targets := block.targets)
        for phase, run in itertools.product(range(geometry.phases(0)), runs):
            places = jobs.store(geometry.tap_offsets[targets, phase, run[0]], geometry.kernels_of(block), 0 * targets)
            if (key := (_sources_key(block), phase, run[0])) not in taps:
                weights = geometry.taps(block)[:, phase::down, run[0]].T
                taps[key] = jobs.store_taps((block.sources * rows - np.arange(len(weights))[:, None]) * width, weights)
            for column, positions, count in work.stretches(len(targets)):
                routine = kernels.blocks.convolve(len(targets), positions, len(run), across, True, False)
                jobs.add(routine, places, taps[key], column, count, groups[targets[0]])
    for unread in np.argwhere(is_new):
        clear(unread)
    return jobs.plan((groups[-1] + 1) * geometry.copies * geometry.span(0), geometry.sizes(is_transposed=True))


@lru_cache(MAX_CACHED_PLANS)
def plan_weight_gradient(geometry: Geometry) -> Plan:
    """A call takes some lines, each a run of one row of one source's kernels, for a few targets."""
    jobs, rows, width = _Jobs(), geometry.rows, geometry.columns
    runs, span, blocks = correlated_blocks(geometry.connectivity, geometry.kernel)
    stretch = min(range(min(MAX_STRETCH, width), min(4, width) - 1, -1), key=lambda size: width % size)

    def divide_lines(block: Block, run: np.ndarray) -> list[_Taps]:
        """Returns the lines of each job. All but the last job have a whole number of calls."""
        inputs, weights = geometry.tap_offsets[block.sources][..., run[0]], geometry.taps(block)[..., run[0]]
        inputs, weights = inputs.reshape(1, -1), weights.reshape(1, -1)
        whole, job_lines = inputs.size // span * span, LINES_IN_A_JOB // span * span
        cuts = itertools.pairwise(sorted({*range(0, whole, job_lines), whole, inputs.size}))
        return [jobs.store_taps(inputs[:, start:stop], weights[:, start:stop]) for start, stop in cuts]

    taps: dict[tuple[bytes, int], list[_Taps]] = {}
    for block, run in itertools.product(blocks, runs):
        reads = tuple((geometry.tap_offsets[0, 0, run] - geometry.tap_offsets[0, 0, run[0]]).tolist())
        maps, places = len(block.targets), jobs.store(block.targets * rows * width, geometry.kernels_of(block))
        band = len(even_parts(geometry.rows, max(1, BAND // (maps * width)))[0])
        if (key := (_sources_key(block), run[0])) not in taps:
            taps[key] = divide_lines(block, run)
        is_joined = len(runs) == 1 and bool((np.diff(block.source_kernels) == 1).all())
        for lines in taps[key]:
            count = min(span, lines.in_a_row)
            routine = kernels.blocks.correlate(maps, count, stretch, width % stretch, reads, is_joined)
            jobs.add(routine, places, lines, width // stretch, lines.in_a_row // count, band)
    return jobs.plan(len(jobs) * geometry.copies, geometry.sizes())
