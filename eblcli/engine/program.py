"""The compiler: from a graph to a memory plan and a program, a table of integers with one kernel call in each row."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from . import bounds, kernels, ops
from .graph import Address, Argument, Loop, Step, Tensor, ancestors
from .memory import Arena, Layout, whole_lines

if TYPE_CHECKING:
    from .kernels.jit import Kernel

WORK_FOR_A_THREAD = 1000  # vector operations in a step. A share of even a small one keeps its maps in one cache
MAX_PREPARED = 4096  # vectors of a value that all tiles share; its room is never reused
TYPICAL_TURNS = 10  # of a loop


class Program:
    """Steps as the player reads them. Each argument is a number plus the address of one of `spaces`."""

    def __init__(self, spaces: list[str]) -> None:
        self.spaces = spaces  # shared by the programs of one executor, and extended by them
        self.work = 0
        self.made: dict[int, tuple[Kernel, Tensor | None]] = {}  # what each row calls, and for what
        self.reach: dict[str, int] = {}  # bytes of each space
        self.gathers: set[tuple[str, str, int]] = set()  # a space of samples, that of their rows, and the bytes of each
        self._rows: list[list[int]] = []
        self._constants: list[np.ndarray] = []  # kept alive, because the rows hold their addresses

    def add(self, step: Step, work: int, tensor: Tensor | None = None, thread: int | None = None) -> None:
        """In a meeting, a step may be given whole to one `thread`."""
        self._check(step)
        parts = max(1, min(step.units, work // WORK_FOR_A_THREAD)) if thread is None else ~thread
        self.work += work
        self.made[len(self)] = step.kernel, tensor
        self._add_row([0, step.units, parts], *step.arguments)

    def _check(self, step: Step) -> None:
        """Proves that the step stays inside its buffers, and notes what it needs of the spaces that come later."""
        assert len(step.arguments) <= kernels.player.ARGUMENTS
        named = dict(zip(step.kernel.element_sizes, step.arguments, strict=True))
        for (name, argument), reach in zip(named.items(), bounds.reaches(step), strict=True):
            room = 4 if isinstance(argument, float) else getattr(argument, "nbytes", 0)
            if isinstance(argument, Address) and reach is not None:
                room = reach if argument.room is None else 4 * argument.room
                self.reach[argument.space] = max(self.reach.get(argument.space, 0), 4 * argument.offset + reach)
                if isinstance(rows := named.get("rows"), Address) and name in ("source", "target"):
                    self.gathers.add((argument.space, rows.space, reach))
            if reach is not None and reach > room:
                raise bounds.BoundsError(f"{step.kernel.name} would reach {reach} bytes into {name}, which has {room}.")

    def __len__(self) -> int:
        return len(self._rows)

    def add_jump(self, row: int, condition: Argument) -> None:
        """Back to `row`, while any lane of the condition is positive."""
        self._add_row([kernels.player.CONTROL, row, 2], condition)
        self.work *= TYPICAL_TURNS if self.work < 1 << 40 else 1

    def add_barrier(self) -> None:
        """Among the steps of a meeting: the threads wait for each other."""
        self._add_row([kernels.player.CONTROL, 0, 0])

    def _add_row(self, row: list[int], *arguments: Argument) -> None:
        row += [word for argument in arguments for word in self._encode(argument)]
        self._rows.append(row + [0] * (kernels.player.ROW - len(row)))

    def table(self) -> np.ndarray:
        table = np.array(self._rows, np.int64).reshape(-1, kernels.player.ROW)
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


def floats_in(tensor: Tensor) -> int:
    return whole_lines(tensor.size if tensor.unbatched else tensor.size * kernels.vectors.LANES)


def write(preparing: Program, program: Program, results: Mapping[Address, Tensor], layout: Layout) -> tuple[int, int]:
    """Add the steps that leave each result at its address. Those that read only weights are done once for a batch.

    Returns the floats that they need in the spaces "prepared" and "scratch".
    """
    writer = _Writer(preparing, program, layout)
    for address, result in results.items():
        owner = _owner(result)
        is_free = owner.step and not owner.loop and owner not in writer.places and owner.size == result.size
        writer.places[owner if is_free else ops.copy(result)] = address
    writer.write(ancestors(writer.places))
    return writer.prepared, writer.arena.size


class _Writer:
    def __init__(self, preparing: Program, program: Program, layout: Layout) -> None:
        self._preparing, self._program, self._layout, self.arena, self.prepared = preparing, program, layout, Arena(), 0
        self.places: dict[Tensor, Address | np.ndarray] = {}

    def _can_be_prepared(self, tensor: Tensor) -> bool:
        """It reads only weights and constants."""
        if not tensor.step or not tensor.inputs or tensor.loop or tensor in self.places:
            return False
        sources = [self._place(source) for source in tensor.inputs]
        if not all(map(_is_known_early, sources)) or (not tensor.unbatched and tensor.size > MAX_PREPARED):
            return False
        return all(map(_is_known_early, tensor.step(Address("prepared"), *sources).arguments))

    def write(self, tensors: list[Tensor]) -> None:
        places, arena = self.places, self.arena
        last_reader = {_owner(source): tensor for tensor in tensors if tensor.step for source in tensor.inputs}
        in_scratch: dict[Tensor, int] = {}
        for tensor in tensors:
            if tensor.parameter:
                places[tensor] = Address("weights", self._layout.offsets[tensor.parameter])
            elif tensor.place is not None:
                places[tensor] = tensor.place
            elif tensor.step and self._can_be_prepared(tensor):
                if any(_owner(source).step for source in tensor.inputs):
                    self._preparing.add_barrier()
                places[tensor], self.prepared = Address("prepared", self.prepared), self.prepared + floats_in(tensor)
                self._preparing.add(
                    tensor.step(*map(self._place, (tensor, *tensor.inputs))),
                    _work(tensor) // (6 if tensor.unbatched else 1),
                    tensor,
                )
            elif tensor.step:
                sources = dict.fromkeys(map(_owner, tensor.inputs))
                dying = [s for s in sources if s in in_scratch and last_reader[s] is tensor]
                if tensor not in places:
                    spare = [s for s in dying if tensor.in_place and floats_in(s) == floats_in(tensor)]
                    in_scratch[tensor] = in_scratch.pop(spare[0]) if spare else arena.allocate(floats_in(tensor))
                    places[tensor] = Address("scratch", in_scratch[tensor])
                self._program.add(tensor.step(*map(self._place, (tensor, *tensor.inputs))), _work(tensor), tensor)
                if tensor.loop:
                    self._write_loop(tensor.loop, tensor)
                for source in dying:
                    if source in in_scratch:
                        arena.free(in_scratch.pop(source))

    def _write_loop(self, loop: Loop, whole: Tensor) -> None:
        """The state is overwritten last of all, so results that are parts of it are first put aside."""
        self.places[loop.state], first_row, offset = self.places[whole], len(self._program), 0
        aside = {result: ops.copy(result) for result in loop.results if _owner(result) is loop.state}
        moves = [ops.copy(aside.get(result, result)) for result in loop.results]
        for move in moves:
            self.places[move], offset = self._place(whole, offset), offset + move.size
        self.write([*loop.body, *aside.values(), *moves])
        self._program.add_jump(first_row, self._place(whole, whole.size - 1))

    def _place(self, tensor: Tensor, offset: int = 0) -> Address | np.ndarray:
        while tensor.is_view:
            tensor, offset = tensor.inputs[0], offset + tensor.offset
        place, skipped = self.places[tensor], offset * kernels.vectors.LANES
        if isinstance(place, Address):
            room = floats_in(tensor) if tensor.unbatched else tensor.size * kernels.vectors.LANES
            return Address(place.space, place.offset, room).moved(skipped)
        return place.ravel()[skipped:]


def _is_known_early(argument: Argument) -> bool:
    return not isinstance(argument, Address) or argument.space in ("weights", "prepared")


def _owner(tensor: Tensor) -> Tensor:
    while tensor.is_view:
        tensor = tensor.inputs[0]
    return tensor


def _work(tensor: Tensor) -> int:
    """Roughly, in multiply-adds. Moving a vector through the cache costs about six."""
    return tensor.multiply_adds or 6 * sum(part.size for part in (tensor, *tensor.inputs))
