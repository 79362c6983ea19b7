"""Cuts a convolution's connections into blocks in which every source map feeds every target map, as cheaply as it can.

A block has few enough targets for their sums to stay in registers. Costs are counted in instructions.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np

from .. import kernels
from ..connectivity import Block, Connectivity, Group
from ..graph import Pair

L1_BYTES = 18 << 10  # of inputs, or of outputs, that can be counted on to stay in the first-level cache
WAY_BYTES = 4096  # after which addresses share a set of that cache
MISS_COST = 2  # of a load from beyond that cache
CALL_COST = 30
MAX_TARGETS = 8
MIN_SUMS = 8  # that are added to in turn, so that none waits for its last result


@dataclass(frozen=True)
class Work:
    """What one connection does for one row."""

    width: int
    run: int  # neighbouring weights
    taps: int  # runs
    scatters: bool
    plane: int  # vectors from one source to the next

    def stretches(self, maps: int) -> list[tuple[int, int, int]]:
        """Cuts the row evenly. A stretch is its first column, the positions in a block, and the number of blocks."""
        count = -(-self.width // kernels.blocks.max_positions(maps, self.run, self.scatters))
        positions, longer = divmod(self.width, count)
        stretches = [(0, positions + 1, longer)] if longer else []
        return [*stretches, (longer * (positions + 1), positions, count - longer)]


def blocks_of(connectivity: Connectivity, work: Work) -> list[Block]:
    """Takes all sources at once, or so few at a time that their rows stay in the cache while their targets use them."""
    cached_vectors, way_vectors = (size // (4 * kernels.vectors.LANES) for size in (L1_BYTES, WAY_BYTES))
    window = work.taps * (work.width if work.scatters else work.width + work.run - 1)
    usable_share = min(1, window / math.gcd(work.plane, way_vectors))  # some strides use only some of the cache's sets
    cached_sources = max(1, int(cached_vectors * usable_share) // window)
    out_load = 1 if connectivity.outputs * work.width <= cached_vectors else MISS_COST

    def grouped(chunks: list[range]) -> tuple[float, list[tuple[Group, int]]]:
        """Returns the cost, and the groups with the most targets that a block of each should have."""
        load, groups = 1 if len(chunks[0]) <= cached_sources else MISS_COST, list[Group]()

        def best_split(group: Group) -> tuple[float, int]:
            return _best_split(work, len(group.sources), len(group.targets), load, out_load)

        def cost(grouping: list[Group]) -> float:
            return sum(best_split(group)[0] for group in grouping)

        for chunk in chunks:
            groups += min(connectivity.groupings(chunk), key=cost)
        return cost(groups), [(group, best_split(group)[1]) for group in groups]

    chunk_sizes = sorted({min(cached_sources, connectivity.inputs), connectivity.inputs})
    _, groups = min((grouped(even_parts(connectivity.inputs, size)) for size in chunk_sizes), key=lambda way: way[0])
    parts = (part for group, max_targets in groups for part in _split(group, max_targets))
    return [block for part in parts for block in connectivity.blocks(part)]


def correlated_blocks(connectivity: Connectivity, kernel: Pair) -> tuple[list[np.ndarray], int, list[Block]]:
    """Plans the weights' gradient. Returns the runs of a kernel's row, how many lines a call takes, and the blocks."""

    def cut(groups: list[Group], runs: list[np.ndarray], span: int) -> tuple[float, list[Group]]:
        max_targets = min(MAX_TARGETS, kernels.blocks.max_correlated_maps(span * len(runs[0])))
        parts, cost = [part for group in groups for part in _split(group, max_targets)], 0.0
        sizes = Counter((len(part.sources) * kernel[0], len(part.targets)) for part in parts)
        for (lines, maps), count in sizes.items():
            for run, (taken, calls) in itertools.product(runs, [(span, lines // span), (1, lines % span)]):
                call = max(maps * taken * len(run), MIN_SUMS) + maps + taken * (MISS_COST + len(run) / 6) + 1
                cost += count * calls * call
        return cost, parts

    longest, ways = kernels.processor.REGISTERS // 4, []
    for groups, extra in itertools.product(connectivity.groupings(range(connectivity.inputs)), (0, 1)):
        runs = np.array_split(np.arange(kernel[1]), min(kernel[1], -(-kernel[1] // longest) + extra))
        ways += [(*cut(groups, runs, span), runs, span) for span in range(1, longest // len(runs[0]) + 1)]
    _, parts, runs, span = min(ways, key=lambda way: way[0])
    parts.sort(key=lambda part: min(part.targets))
    return runs, span, [block for part in parts for block in connectivity.blocks(part)]


@cache
def _best_split(work: Work, sources: int, targets: int, load: int, out_load: int) -> tuple[float, int]:
    """Returns the least cost of a group, and the most targets that a block then has."""

    def cost(maps: int) -> float:
        total = 0.0
        for _, positions, count in work.stretches(maps):
            wider = positions + work.run - 1
            sums, inputs = (wider, positions) if work.scatters else (positions, wider)
            tap = work.run * (max(maps * positions, MIN_SUMS) + maps) + inputs * load + 4
            total += CALL_COST + count * (maps * sums * (out_load + 1) + sources * work.taps * tap + CALL_COST / 2)
        return total

    sizes = range(1, min(MAX_TARGETS, targets) + 1)
    costs = {maps: cost(maps) for maps in sizes if kernels.blocks.max_positions(maps, work.run, work.scatters) > 0}
    return min((sum(costs[len(part)] for part in even_parts(targets, limit)), limit) for limit in costs)


def even_parts(count: int, limit: int) -> list[range]:
    """Cuts the numbers below `count` into the fewest, most equal ranges of at most `limit`, the longer ones first."""
    parts = -(-count // limit)
    size, longer = divmod(count, parts)
    starts = [number * size + min(number, longer) for number in range(parts + 1)]
    return [range(start, stop) for start, stop in itertools.pairwise(starts)]


def _split(group: Group, max_targets: int) -> list[Group]:
    parts = even_parts(len(group.targets), max_targets)
    return [Group(group.sources, group.targets[part.start : part.stop]) for part in parts]
