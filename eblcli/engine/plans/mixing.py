"""Linear maps between the rows of two tensors, the same for every map and column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..steps import Argument

ELEMENTS_AT_ONCE = 128  # of small maps, which then share a call


class Mixture(NamedTuple):
    """Rows of the output are a matrix times rows of the input. A row is named by its offset in a map."""

    outputs: np.ndarray
    matrix: np.ndarray
    inputs: np.ndarray


class Columns(NamedTuple):
    """A stretch of a row of the output, and the columns of the input that it comes from."""

    outputs: range
    inputs: range


class Mixer(NamedTuple):
    """Overlapping outputs add up. Those that nothing feeds are zero, and only batched values may have such."""

    mixtures: Sequence[Mixture]
    columns: Sequence[Columns]
    maps: int
    out_step: int  # from one map to the next
    x_step: int

    @property
    def transposed(self) -> "Mixer":
        mixtures = [Mixture(inputs, matrix.T, outputs) for outputs, matrix, inputs in self.mixtures]
        return Mixer(mixtures, [Columns(*pair[::-1]) for pair in self.columns], self.maps, self.x_step, self.out_step)


def selection(start: int, count: int) -> Mixer:
    """Picks a run out of unbatched values."""
    mixture = Mixture(np.array([0]), np.eye(1), np.array([start]))
    return Mixer([mixture], [Columns(range(count), range(count))], 1, count, start + count)


def as_sizes(matrix: np.ndarray) -> tuple[tuple[float, ...], ...]:
    """Returns the matrix in the form that a routine is written for."""
    return tuple(map(tuple, matrix.astype(np.float32).tolist()))


def plan_mixing(mixer: Mixer, unbatched: bool) -> tuple[Argument, ...]:
    """Returns the arguments of `kernels.mixing.mix_rows` that follow its output and input."""
    lanes = kernels.vectors.LANES
    floats, jobs, offsets = 1 if unbatched else lanes, [], list[int]()
    is_written = np.zeros(max(mixer.out_step, *(mixture.outputs.max() + 1 for mixture in mixer.mixtures)), bool)
    for outputs, matrix, inputs in mixer.mixtures:
        code = as_sizes(matrix), tuple(is_written[outputs].tolist())
        is_written[outputs] = True
        for out, x in mixer.columns:
            # The neighbours in a row of unbatched values go into the lanes.
            for start in range(0, len(out), lanes) if unbatched else [0]:
                width, count = (min(lanes, len(out) - start), 1) if unbatched else (lanes, len(out))
                jobs.append([kernels.mixing.mix(*code, width), len(offsets), count, floats * out.step, floats * x.step])
                offsets += (floats * np.r_[outputs + out[start], inputs + x[start]]).tolist()
    blanks = np.zeros(0, np.int32)
    if not unbatched:
        written = np.flatnonzero(is_written)[:, None] + np.concatenate([out for out, _ in mixer.columns])
        blanks = (lanes * np.flatnonzero(np.bincount(written.ravel(), minlength=mixer.out_step) == 0)).astype(np.int32)
    sizes = floats * mixer.out_step, floats * mixer.x_step, -(-ELEMENTS_AT_ONCE * lanes // (floats * mixer.x_step))
    return np.array(jobs, np.int64), len(jobs), np.array(offsets, np.int64), blanks, len(blanks), *sizes
