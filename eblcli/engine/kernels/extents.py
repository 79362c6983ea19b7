"""What kernels state their extents with. A kernel checks no bounds, so each step is checked as a program is written.

A kernel's rule takes the number of units, and the kernel's arguments by name. For each pointer, it returns how many
elements the kernel may touch. Three kinds of index are known only as the program runs: rows of samples and counts of
tiles, which the executor checks, and the places that `warp` reads, which it clamps.
"""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

Arguments = SimpleNamespace
Extents = dict[str, int]
Rule = Callable[[int, Arguments], Extents]


class BoundsError(AssertionError):
    """A step would reach outside its buffers. That is a bug in ebl, or in a layer from another package."""


def require(holds: object) -> None:
    if not holds:
        raise BoundsError("A step's sizes or offsets do not fit each other.")


def same(count: int, *names: str) -> Extents:
    """Gives several pointers the same extent."""
    return dict.fromkeys(names, count)


def extent_of(indices: np.ndarray) -> int:
    """Returns the length of the shortest array that these can index. None may be negative."""
    require(indices.min(initial=0) >= 0)
    return int(indices.max(initial=-1)) + 1


def widest(parts: list[Extents]) -> Extents:
    """Returns the extents that cover those of all the parts of a step."""
    return {name: max(extents[name] for extents in parts) for name in parts[0]}
