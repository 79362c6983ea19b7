"""The compiler: from a graph to a memory plan and a tape, a table of integers with one kernel call in each row."""

from collections.abc import Mapping

import numpy as np

from . import kernels, ops
from .graph import Address, Argument, Step, Tensor, ancestors
from .memory import Arena, Layout, whole_lines

WORK_FOR_A_THREAD = 40_000  # vector operations, about 10 µs: less is not worth a meeting of threads


class Tape:
    """Steps as the player reads them. Each argument is a number plus the address of one of `spaces`."""

    def __init__(self, spaces: list[str]) -> None:
        self.spaces = spaces  # shared by the tapes of one machine, and extended by them
        self.work = 0
        self.widest = 1  # the most threads that any step can use
        self._rows: list[list[int]] = []
        self._constants: list[np.ndarray] = []  # kept alive, because the rows hold their addresses

    def add(self, step: Step, work: int) -> None:
        assert len(step.arguments) == step.kernel.argument_count <= kernels.player.ARGUMENTS
        parts = max(1, min(step.units, work // WORK_FOR_A_THREAD))
        self.work, self.widest = self.work + work, max(self.widest, parts)
        row = [step.kernel.address, step.units, parts]
        for argument in step.arguments:
            row += self._encode(argument)
        self._rows.append(row + [0] * (kernels.player.ROW - len(row)))

    def table(self) -> np.ndarray:
        return np.array(self._rows, np.int64).reshape(-1, kernels.player.ROW)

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
    return whole_lines(tensor.size if tensor.shared else tensor.size * kernels.vectors.LANES)


def write(tape: Tape, results: Mapping[Address, Tensor], layout: Layout) -> int:
    """Add the steps that leave each result at its address. Returns the floats of "scratch" space that they need."""
    places: dict[Tensor, Address | np.ndarray] = {}
    for address, result in results.items():
        owner = _owner(result)
        places[owner if owner.step and owner not in places else ops.copy(result)] = address

    tensors = ancestors(places)
    last_reader = {_owner(source): tensor for tensor in tensors if tensor.step for source in tensor.inputs}
    arena = Arena()
    in_scratch: dict[Tensor, int] = {}
    for tensor in tensors:
        if tensor.parameter:
            places[tensor] = Address("weights", layout.offsets[tensor.parameter])
        elif tensor.place is not None:
            places[tensor] = tensor.place
        elif tensor.step:
            sources = [_owner(source) for source in tensor.inputs]
            dying = [s for s in dict.fromkeys(sources) if s in in_scratch and last_reader[s] is tensor]
            if tensor not in places:
                spare = [s for s in dying if tensor.in_place and floats_in(s) == floats_in(tensor)]
                in_scratch[tensor] = in_scratch.pop(spare[0]) if spare else arena.allocate(floats_in(tensor))
                places[tensor] = Address("scratch", in_scratch[tensor])
            tape.add(tensor.step(places[tensor], *(places[source] for source in sources)), _work(tensor))
            for source in dying:
                if source in in_scratch:
                    arena.free(in_scratch.pop(source))
    return arena.size


def _owner(tensor: Tensor) -> Tensor:
    while tensor.is_view:
        tensor = tensor.inputs[0]
    return tensor


def _work(tensor: Tensor) -> int:
    """Roughly, in multiply-adds. Moving a vector through the cache costs about six."""
    return tensor.multiply_adds or 6 * sum(part.size for part in (tensor, *tensor.inputs))
