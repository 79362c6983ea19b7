"""A program: a table of integers with one kernel call in each row. Each call is proved to stay inside its buffers."""

from typing import TYPE_CHECKING

import numpy as np

from . import kernels
from .graph import Tensor
from .kernels.extents import BoundsError
from .steps import Address, Argument, Step

if TYPE_CHECKING:
    from .kernels.channels_last import Routine
    from .kernels.jit import Kernel

WORK_FOR_A_THREAD = 1000  # vector operations in a step. A share of even a small one keeps its maps in one cache
LONG_STEP = 1 << 20  # from which an even finish matters more than which cache has the maps
TYPICAL_ITERATIONS = 10  # of a loop


class Program:
    """Steps as the interpreter reads them. Each argument is a number plus the address of one of `spaces`."""

    def __init__(self, spaces: list[str]) -> None:
        self.spaces = spaces  # shared by the programs of one executor, and extended by them
        self.work = 0
        self.made: dict[int, tuple[Kernel | Routine, Tensor | None]] = {}  # what each row calls, and for what
        self.extents: dict[str, int] = {}  # the bytes of each space that the steps touch
        self.gathers: set[tuple[str, str, int]] = set()  # a space of samples, that of their rows, and the bytes of each
        self._rows: list[list[int]] = []
        self._constants: list[np.ndarray] = []  # kept alive, because the rows hold their addresses

    def add(self, step: Step, work: int, tensor: Tensor | None = None, thread: int | None = None) -> None:
        """Appends a step. In a gradient reduction, it may be given whole to one `thread`."""
        self._check(step)
        parts = max(1, min(step.units, work // WORK_FOR_A_THREAD)) if thread is None else ~thread
        self.work += work
        self.made[len(self)] = step.kernel, tensor
        self._add_row([0, step.units, parts], *step.arguments)

    def add_chain(self, steps: list[tuple[Step, int, Tensor]], pieces: int) -> None:
        """Appends steps that each do a piece of their units in turn. A long step is a chain by itself."""
        assert all(step.units % pieces == 0 for step, _, _ in steps)
        if len(steps) > 1:
            self._add_row([kernels.interpreter.CHAIN, pieces, pieces], len(steps), pieces)
        elif steps and steps[0][1] >= LONG_STEP and (units := steps[0][0].units) > 1:
            self._add_row([kernels.interpreter.CHAIN, units, units], 1, 0)
        for step in steps:
            self.add(*step)

    def _check(self, step: Step) -> None:
        """Proves that the step stays inside its buffers, and notes what it needs of the spaces that come later."""
        assert len(step.arguments) <= kernels.interpreter.ARGUMENTS
        named = dict(zip(step.kernel.element_sizes, step.arguments, strict=True))
        for name, extent in step.kernel.extents(step.units, step.arguments).items():
            pointer = named[name]
            if isinstance(pointer, Address):
                capacity = extent if pointer.capacity is None else 4 * pointer.capacity
                self.extents[pointer.space] = max(self.extents.get(pointer.space, 0), 4 * pointer.offset + extent)
                if isinstance(rows := named.get("rows"), Address) and name in ("source", "target"):
                    self.gathers.add((pointer.space, rows.space, extent))
            else:
                capacity = 4 if isinstance(pointer, float) else getattr(pointer, "nbytes", 0)
            if extent > capacity:
                raise BoundsError(f"{step.kernel.name} would reach {extent} bytes into {name}, which has {capacity}.")

    def __len__(self) -> int:
        return len(self._rows)

    def add_jump(self, row: int, condition: Argument) -> None:
        """Appends a jump back to `row`, which is taken while any lane of the condition is positive."""
        self._add_row([kernels.interpreter.CONTROL, row, 2], condition)
        self.work *= TYPICAL_ITERATIONS if self.work < 1 << 40 else 1

    def add_barrier(self) -> None:
        """Makes all threads wait for each other. In a tile's program, all tiles of the round come this far first."""
        self._add_row([kernels.interpreter.CONTROL, 0, 0])

    def _add_row(self, row: list[int], *arguments: Argument) -> None:
        row += [word for argument in arguments for word in self._encode(argument)]
        self._rows.append(row + [0] * (kernels.interpreter.ROW - len(row)))

    def table(self) -> np.ndarray:
        table = np.array(self._rows, np.int64).reshape(-1, kernels.interpreter.ROW)
        table[list(self.made), 0] = [kernel.address for kernel, _ in self.made.values()]
        return table

    def _encode(self, argument: Argument) -> tuple[int, int]:
        if isinstance(argument, Address):
            if argument.space not in self.spaces:
                self.spaces.append(argument.space)
            return 1 + self.spaces.index(argument.space), 4 * argument.offset
        if isinstance(argument, float):
            argument = np.array([argument], np.float32)
        if isinstance(argument, np.ndarray):
            self._constants.append(np.ascontiguousarray(argument))
            return 0, self._constants[-1].ctypes.data
        return 0, int(argument)
