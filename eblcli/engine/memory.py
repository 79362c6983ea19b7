"""Aligned arrays, the flat block that holds all parameters, and the allocator behind the memory plan."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from .graph import Shape

LINE = 16  # floats in a cache line, and in the widest vector
HUGE_PAGE = 1 << 19  # floats. NumPy asks for such pages for large arrays, and they fill a cache without conflicts


def whole_lines(floats: int) -> int:
    return -(-floats // LINE) * LINE


def aligned_zeros(*shape: int) -> np.ndarray:
    size = math.prod(shape)

    step = HUGE_PAGE if size >= HUGE_PAGE // 4 else LINE
    raw = np.zeros(-(-size // step) * step + step, np.float32)
    start = -raw.ctypes.data % (4 * step) // 4
    return raw[start : start + size].reshape(shape)


class Layout:
    """Where each named array lies in one flat block. Weights, gradients and optimiser state all share it."""

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self.shapes = dict(shapes)
        self.offsets: dict[str, int] = {}
        self.size = 0
        for name, shape in shapes.items():
            self.offsets[name] = self.size
            self.size += whole_lines(math.prod(shape))

    def spans(self, names: Collection[str]) -> list[range]:
        """The fewest runs of the block that hold these arrays."""
        runs: list[range] = []
        for name in (name for name in self.shapes if name in names):
            start, stop = self.offsets[name], self.offsets[name] + whole_lines(math.prod(self.shapes[name]))
            runs.append(range(runs.pop().start if runs and runs[-1].stop == start else start, stop))
        return runs

    def views(self, block: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: block[self.offsets[name] :][: math.prod(shape)].reshape(shape) for name, shape in self.shapes.items()
        }

    def pack(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        block = aligned_zeros(self.size)
        for name, view in self.views(block).items():
            view[...] = arrays[name]
        return block


class Arena:
    """First-fit allocation of offsets. Reusing dead buffers keeps a tile's working set in the cache."""

    def __init__(self) -> None:
        self.size = 0
        self._used: dict[int, int] = {}

    def allocate(self, floats: int) -> int:
        floats, start = whole_lines(floats), 0
        for offset in sorted(self._used):
            if offset - start >= floats:
                break
            start = offset + self._used[offset]
        self._used[start] = floats
        self.size = max(self.size, start + floats)
        return start

    def free(self, offset: int) -> None:
        del self._used[offset]
