"""Cuts a connection table into blocks in which every source map feeds every target map, as cheaply as it can."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..graph import Pair

NEAR = 18 << 10  # bytes of inputs, or of outputs, that can be counted on to stay in the first-level cache
WAY = 4096  # bytes after which addresses share a set of that cache
FAR = 2  # a load from beyond that, in instructions
CALL = 30
MAX_TARGETS = 8

Group = tuple[tuple[int, ...], tuple[int, ...]]  # sources and targets


class Block(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray  # few enough for the registers
    links: np.ndarray  # the table's row for each [source, target]: a number for the source plus one for the target


@dataclass(frozen=True)
class Work:
    """What one connection does for one row."""

    width: int
    run: int  # neighbouring weights
    taps: int  # runs
    scatters: bool
    plane: int  # vectors from one source to the next

    def stretches(self, maps: int) -> list[tuple[int, int, int]]:
        """The first column, the positions in a block, and the number of blocks."""
        count = -(-self.width // kernels.blocks.most_positions(maps, self.run, self.scatters))
        short, longer = divmod(self.width, count)
        return [(0, short + 1, longer)] * bool(longer) + [(longer * (short + 1), short, count - longer)]


def blocks_of(pairs: np.ndarray, work: Work) -> list[Block]:
    """Either all sources at once, or so few at a time that their rows stay near while all their targets use them."""
    near = NEAR // (4 * kernels.vectors.LANES)
    window = work.taps * (work.width + (work.run - 1) * (not work.scatters))
    way = WAY // (4 * kernels.vectors.LANES)
    few = max(1, int(near * min(1, window / math.gcd(work.plane, way))) // window)  # some strides use only a few sets
    sources, targets = pairs.max(0) + 1
    out_load = 1 if targets * work.width <= near else FAR

    def cut(chunks: list[np.ndarray]) -> tuple[float, list[Group]]:
        load, groups = 1 if len(chunks[0]) <= few else FAR, list[Group]()

        def cost(group: Group) -> float:
            return _best_split(work, len(group[0]), len(group[1]), load, out_load)[0]

        for chunk in chunks:
            groups += min(_groupings(pairs[np.isin(pairs[:, 0], chunk)]), key=lambda way: sum(map(cost, way)))
        most = (_best_split(work, len(one), len(other), load, out_load)[1] for one, other in groups)
        return sum(map(cost, groups)), [
            part for group, n in zip(groups, most, strict=True) for part in _split(group, n)
        ]

    ways = [cut(even_parts(sources, most)) for most in {min(few, sources), sources}]
    return _with_links(pairs, min(ways)[1])


def correlated_blocks(pairs: np.ndarray, kernel: Pair) -> tuple[list[np.ndarray], int, list[Block]]:
    """For the gradient of the weights: the runs of a kernel's row, how many lines of these a call takes, and blocks."""

    def cut(groups: list[Group], runs: list[np.ndarray], span: int) -> tuple[float, list[Group]]:
        most = min(MAX_TARGETS, kernels.blocks.most_correlated(span * len(runs[0])))
        parts, cost = [part for group in groups for part in _split(group, most)], 0.0
        for (lines, maps), count in Counter((len(one) * kernel[0], len(other)) for one, other in parts).items():
            for run, (own, calls) in itertools.product(runs, [(span, lines // span), (1, lines % span)]):
                cost += count * calls * (max(maps * own * len(run), 8) + maps + own * (FAR + len(run) / 6) + 1)
        return cost, parts

    longest, ways = kernels.blocks.REGISTERS // 4, []
    for groups, extra in itertools.product(_groupings(pairs), (0, 1)):
        runs = np.array_split(np.arange(kernel[1]), min(kernel[1], -(-kernel[1] // longest) + extra))
        ways += [(*cut(groups, runs, span), runs, span) for span in range(1, longest // len(runs[0]) + 1)]
    _, parts, runs, span = min(ways, key=lambda way: way[0])
    return runs, span, _with_links(pairs, sorted(parts, key=lambda part: min(part[1])))


@cache
def _best_split(work: Work, sources: int, targets: int, load: int, out_load: int) -> tuple[float, int]:
    """The instructions that a group takes, and the most targets in a block."""

    def cost(maps: int) -> float:
        total = 0.0
        for _, positions, count in work.stretches(maps):
            sums, inputs = positions + (work.run - 1) * work.scatters, positions + (work.run - 1) * (not work.scatters)
            tap = work.run * (max(maps * positions, 8) + maps) + inputs * load + 4  # fewer than 8 sums wait for results
            total += CALL + count * (maps * sums * (out_load + 1) + sources * work.taps * tap + CALL / 2)
        return total

    sizes = (n for n in range(1, MAX_TARGETS + 1) if kernels.blocks.most_positions(n, work.run, work.scatters) > 0)
    return min((sum(cost(len(part)) for part in even_parts(targets, most)), most) for most in sizes if most <= targets)


def even_parts(count: int, most: int) -> list[np.ndarray]:
    """The numbers below `count`, in the fewest, most equal pieces of at most `most`."""
    return np.array_split(np.arange(count), -(-count // most))


def _split(group: Group, most: int) -> list[Group]:
    sources, targets = group
    return [(sources, targets[part[0] : part[-1] + 1]) for part in even_parts(len(targets), most)]


def _with_links(pairs: np.ndarray, groups: Iterable[Group]) -> list[Block]:
    """Sources stay together where the table lists their targets equally far apart, as a full table does."""
    row_of, blocks = {(source, target): row for row, (source, target) in enumerate(pairs.tolist())}, []
    for sources, targets in groups:
        alike: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for source in sources:
            alike[tuple(row_of[source, target] - row_of[source, targets[0]] for target in targets)].append(source)
        for steps, own in alike.items():
            links = np.add.outer([row_of[source, targets[0]] for source in own], steps)
            blocks.append(Block(np.array(own), np.array(targets), links))
    return blocks


def _groupings(pairs: np.ndarray) -> tuple[list[Group], list[Group]]:
    """Targets that read the same sources go together, or sources that feed the same targets."""
    return _twins(pairs), [(sources, targets) for targets, sources in _twins(pairs[:, ::-1])]


def _twins(pairs: np.ndarray) -> list[Group]:
    """Each set of sources, with the targets that read exactly that set."""
    sources_of: dict[int, list[int]] = defaultdict(list)
    for source, target in pairs.tolist():
        sources_of[target].append(source)
    targets_of: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for target, sources in sources_of.items():
        targets_of[tuple(sorted(sources))].append(target)
    return [(sources, tuple(targets)) for sources, targets in targets_of.items()]
