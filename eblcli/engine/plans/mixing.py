"""Linear maps between the elements of two tensors, the same for every map."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..steps import Argument
from .polynomials import Stages, transposed

ELEMENTS_AT_ONCE = 128  # of small maps, which then share a call
# In floats. Copies that outgrow the cache are too many streams for the processor to foresee, and are prefetched.
CACHED, AHEAD = 1 << 17, 32
MAX_UNITS, MIN_KERNELS = 64, 128  # where kernels go into the lanes: the parts for threads, and the kernels in each


class Mixture(NamedTuple):
    """A grid of the output comes from a grid of the input, by matrices along each of its axes. Grids hold offsets.

    For each of the `repeats`, the grids move on by their steps.
    """

    outputs: np.ndarray
    inputs: np.ndarray
    down: Stages
    across: Stages
    repeats: int
    out_step: int
    x_step: int

    @property
    def transposed(self) -> "Mixture":
        stages = transposed(self.down), transposed(self.across)
        return Mixture(self.inputs, self.outputs, *stages, self.repeats, self.x_step, self.out_step)


class Copies(NamedTuple):
    """All the maps lie so many times, one copy a `step` after the other."""

    number: int = 1
    step: int = 0

    @property
    def size(self) -> int:
        return self.number * self.step


class Mixer(NamedTuple):
    """Overlapping outputs add up. Those that nothing feeds are zero, and only batched values may have either."""

    mixtures: Sequence[Mixture]
    maps: int
    out_step: int  # from one map to the next
    x_step: int
    out_copies: Copies = Copies()
    x_copies: Copies = Copies()

    @property
    def transposed(self) -> "Mixer":
        mixtures = [mixture.transposed for mixture in self.mixtures]
        return Mixer(mixtures, self.maps, self.x_step, self.out_step, self.x_copies, self.out_copies)


def selection(start: int, count: int) -> Mixer:
    """Picks a run out of unbatched values."""
    return Mixer([Mixture(np.array([[0]]), np.array([[start]]), (), (), count, 1, 1)], 1, count, start + count)


def sum_of_parts(parts: int, size: int) -> Mixer:
    """Adds up unbatched arrays that lie end to end."""
    starts = np.arange(parts)[:, None] * size
    return Mixer([Mixture(np.array([[0]]), starts, (np.ones((1, parts)),), (), size, 1, 1)], 1, size, parts * size)


def as_sizes(stages: Stages) -> tuple[tuple[tuple[float, ...], ...], ...]:
    """Returns the matrices in the form that a routine is written for."""
    return tuple(tuple(map(tuple, matrix.astype(np.float32).tolist())) for matrix in stages)


def plan_mixing(mixer: Mixer, unbatched: bool) -> tuple[int, tuple[Argument, ...]]:
    """Returns the units of `kernels.mixing.mix_rows`, and the arguments that follow its output and input."""
    lanes, jobs, offsets = kernels.vectors.LANES, [], list[int]()
    if unbatched:
        mixer, floats, blanks = _with_kernels_in_lanes(mixer), 1, np.zeros(0)
        adds = [(False,) * mixture.outputs.size for mixture in mixer.mixtures]
    else:
        floats, (adds, blanks) = lanes, _overlaps(mixer)
    are_far = [copies.size * floats > CACHED for copies in (mixer.out_copies, mixer.x_copies)]
    for (outputs, inputs, down, across, count, *steps), added in zip(mixer.mixtures, adds, strict=True):
        # Neighbours among unbatched values go into the lanes.
        runs = (
            [(0, count // lanes, lanes), (count // lanes * lanes, 1, count % lanes)]
            if unbatched
            else [(0, count, lanes)]
        )
        for start, times, width in (run for run in runs if run[1] and run[2]):
            apart = tuple(steps) if unbatched else (1, 1)
            ahead = tuple(AHEAD * gap * is_far for gap, is_far in zip(apart, are_far, strict=True))
            code = kernels.mixing.mix(inputs.shape, as_sizes(down), as_sizes(across), added, width, apart, ahead)
            jobs.append([code, len(offsets), times, lanes * steps[0], lanes * steps[1]])
            offsets += (floats * np.r_[outputs.ravel() + start * steps[0], inputs.ravel() + start * steps[1]]).tolist()
    tables = np.array(jobs, np.int64), len(jobs), np.array(offsets, np.int64), (lanes * blanks).astype(np.int64)
    at_once = -(-ELEMENTS_AT_ONCE * lanes // (floats * mixer.x_step * mixer.x_copies.number))
    return mixer.maps, (*tables, len(blanks), floats * mixer.out_step, floats * mixer.x_step, at_once)


def _with_kernels_in_lanes(mixer: Mixer) -> Mixer:
    """Where nothing is repeated along a row, the maps, which are kernels, are the neighbours that fill the lanes."""
    if any(mixture.repeats > 1 for mixture in mixer.mixtures):
        return mixer
    units = max(n for n in range(1, max(1, min(MAX_UNITS, mixer.maps // MIN_KERNELS)) + 1) if mixer.maps % n == 0)
    count = mixer.maps // units
    mixtures = [one._replace(repeats=count, out_step=mixer.out_step, x_step=mixer.x_step) for one in mixer.mixtures]
    return mixer._replace(mixtures=mixtures, maps=units, out_step=count * mixer.out_step, x_step=count * mixer.x_step)


def _overlaps(mixer: Mixer) -> tuple[list[tuple[bool, ...]], np.ndarray]:
    """Says which outputs of each mixture are added to, and which elements of a map must therefore start from zero."""
    copy, adds = mixer.out_copies.step or mixer.out_step, []
    is_written = np.zeros(mixer.out_copies.number * mixer.out_step, bool)
    is_blank = ~is_written
    for mixture in mixer.mixtures:
        starts = mixture.outputs.ravel() // copy * mixer.out_step + mixture.outputs.ravel() % copy
        places = starts[:, None] + np.arange(mixture.repeats) * mixture.out_step
        is_first = np.zeros(places.size, bool)  # the kernel writes a grid at a time
        is_first[np.unique(places.T, return_index=True)[1]] = True
        stores = (is_first.reshape(mixture.repeats, -1).T & ~is_written[places]).all(1)
        is_blank[places[stores]], is_written[places] = False, True
        adds.append(tuple((~stores).tolist()))
    blanks = np.flatnonzero(is_blank)
    return adds, blanks // mixer.out_step * copy + blanks % mixer.out_step
