"""One call of a kernel, and the addresses that it is given."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .kernels.channels_last import Routine
    from .kernels.jit import Kernel


@dataclass(frozen=True)
class Address:
    """A place in one of the named arrays, or spaces, that an executor is given when it runs."""

    space: str
    offset: int = 0  # in floats
    capacity: int | None = field(default=None, compare=False)  # floats from there to the end of its buffer, if known

    def moved(self, floats: int) -> Address:
        return Address(self.space, self.offset + floats, self.capacity and self.capacity - floats)


Argument = int | float | Address | np.ndarray  # floats and arrays reach the kernel as pointers to constants


class Step:
    """One call of a kernel. Its `units` are independent, so threads may share them without changing any sum."""

    def __init__(self, kernel: Kernel | Routine, units: int, *arguments: Argument) -> None:
        self.kernel, self.units, self.arguments = kernel, units, arguments
