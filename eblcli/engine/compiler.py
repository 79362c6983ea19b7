"""Turns an optimised graph into steps: it orders the tensors, and gives each one a buffer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from . import kernels, ops
from .chains import chained
from .graph import Tensor, ancestors, owner_of
from .lowering import LOWERINGS, Call, Given, View
from .memory import Arena, Layout, whole_lines
from .program import Program
from .steps import Address, Argument, Step

MAX_PREPARED = 4096  # vectors of a value that all tiles share; its buffer is never reused
MOVE_COST = 6  # in multiply-adds, of moving a vector through the cache


class Sizes(NamedTuple):
    """The floats that the steps need in each of three spaces."""

    prepared: int
    scratch: int
    partials: int  # a tile's parts of the sums over its batch, which the other tiles read


def floats_in(tensor: Tensor) -> int:
    """Returns the floats that a tile's values of the tensor take, in whole cache lines."""
    return whole_lines(tensor.size if tensor.unbatched else tensor.size * kernels.vectors.LANES)


def compile_graph(preparing: Program, program: Program, results: Mapping[Address, Tensor], layout: Layout) -> Sizes:
    """Adds the steps that leave each result at its address. Those that read only weights go to `preparing`."""
    compiler = _Compiler(preparing, program, layout)
    for address, result in results.items():
        owner = owner_of(result)
        is_computed = isinstance(LOWERINGS[owner.kind], Call) and owner.kind != "loop"
        can_write_there = is_computed and owner not in compiler.places and _elements(owner) == result.size
        compiler.places[owner if can_write_there else ops.copy(result)] = address
    tensors = ancestors(compiler.places, inputs_of=compiler.operands)
    for tensor in tensors:
        if isinstance(lowering := LOWERINGS[tensor.kind], Call) and lowering.joins_tiles:
            compiler.places[tensor.inputs[0]] = Address("partials", compiler.partials)
            compiler.partials += floats_in(tensor.inputs[0])
    compiler.write(tensors)
    return Sizes(compiler.prepared, compiler.arena.size, compiler.partials)


class _Compiler:
    def __init__(self, preparing: Program, program: Program, layout: Layout) -> None:
        self._preparing, self._program, self._layout = preparing, program, layout
        self.arena, self.prepared, self.partials = Arena(), 0, 0
        self.places: dict[Tensor, Address | np.ndarray] = {}
        self._loops: dict[Tensor, tuple[list[Tensor], list[Tensor]]] = {}

    def operands(self, tensor: Tensor) -> Sequence[Tensor]:
        """Returns the tensors that must be computed first. Other inputs matter only to derivatives."""
        if tensor.kind == "loop":
            return [tensor.inputs[0], *self._divide_loop(tensor)[1]]
        lowering = LOWERINGS.get(tensor.kind)
        if isinstance(lowering, View):
            return tensor.inputs[:1]
        if isinstance(lowering, Call) and lowering.operands:
            return [tensor.inputs[position] for position in lowering.operands]
        return tensor.inputs

    def _divide_loop(self, loop: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Returns a loop's body, which is all that depends on its state, and what the body reads from outside."""
        if loop not in self._loops:
            _, state, *results = loop.inputs
            inside = {state: None}
            for tensor in ancestors(results, after=state.serial, inputs_of=self.operands):
                if any(operand in inside for operand in self.operands(tensor)):
                    inside[tensor] = None
            read = [*results, *(operand for tensor in inside for operand in self.operands(tensor))]
            outside = dict.fromkeys(tensor for tensor in read if tensor not in inside)
            self._loops[loop] = list(inside)[1:], list(outside)
        return self._loops[loop]

    def write(self, tensors: list[Tensor]) -> None:
        """Adds the steps of tensors that are in order, and frees each buffer after its last reader among them."""
        chains = list(chained(tensors, self.operands))
        computed = (tensor for chain in chains for tensor in chain.tensors if isinstance(LOWERINGS[tensor.kind], Call))
        last_reader = {owner_of(operand): tensor for tensor in computed for operand in self.operands(tensor)}
        in_scratch: dict[Tensor, int] = {}
        for chain in chains:
            steps, dead = list[tuple[Step, int, Tensor]](), list[Tensor]()
            for tensor in chain.tensors:
                owners = dict.fromkeys(map(owner_of, self.operands(tensor)))
                dying = [owner for owner in owners if owner in in_scratch and last_reader[owner] is tensor]
                if step := self._step(tensor, dying, in_scratch):
                    steps.append((step, self._work(tensor), tensor))
                    dead += dying
            self._program.add_chain(steps, chain.pieces)
            if chain.tensors[0].kind == "loop":
                self._write_loop(chain.tensors[0])
            for owner in dead:  # only now, since a chain's first step still runs after its last one has begun
                if owner in in_scratch:
                    self.arena.free(in_scratch.pop(owner))

    def _step(self, tensor: Tensor, dying: list[Tensor], in_scratch: dict[Tensor, int]) -> Step | None:
        """Gives the tensor a place, perhaps that of a `dying` operand. Returns its step, if each tile needs one."""
        lowering = LOWERINGS[tensor.kind]
        if isinstance(lowering, Given):
            self.places[tensor] = lowering.place(tensor, self._layout)
        if not isinstance(lowering, Call):
            return None
        addresses: list[Argument] = [self._place(operand) for operand in self.operands(tensor)]
        if lowering.joins_tiles:
            addresses = self._of_all_tiles(*addresses)
        if self._prepare(tensor, lowering, addresses):
            return None
        if tensor not in self.places:
            floats = _buffer_floats(tensor)
            alike = (owner for owner in dying if owner.unbatched == tensor.unbatched)
            reusable = [owner for owner in alike if lowering.in_place and _buffer_floats(owner) == floats]
            in_scratch[tensor] = in_scratch.pop(reusable[0]) if reusable else self.arena.allocate(floats)
            self.places[tensor] = Address("scratch", in_scratch[tensor])
        return lowering.step(tensor, self._place(tensor), *addresses)

    def _of_all_tiles(self, own: Argument) -> list[Argument]:
        """Waits until every tile has left its part. Returns where the first tile's lies, and how far on the next."""
        assert isinstance(own, Address) and own.space == "partials", "a loop cannot wait for other tiles"
        self._program.add_barrier()
        return [Address("all partials", own.offset, own.capacity), self.partials]

    def _prepare(self, tensor: Tensor, lowering: Call, addresses: list[Argument]) -> bool:
        """Has the tensor computed once for a batch, if it reads only weights and constants, and says whether it is."""
        if not addresses or tensor.kind == "loop" or tensor in self.places or not all(map(_is_known_early, addresses)):
            return False
        if not tensor.unbatched and _elements(tensor) > MAX_PREPARED:
            return False
        place = Address("prepared", self.prepared, _capacity(tensor))
        step = lowering.step(tensor, place, *addresses)
        if not all(map(_is_known_early, step.arguments)):
            return False
        if any(isinstance(LOWERINGS[owner_of(operand).kind], Call) for operand in self.operands(tensor)):
            self._preparing.add_barrier()
        self.places[tensor] = place
        self.prepared += _buffer_floats(tensor)
        self._preparing.add(step, self._work(tensor) // (MOVE_COST if tensor.unbatched else 1), tensor)
        return True

    def _write_loop(self, loop: Tensor) -> None:
        """The state is overwritten last of all, so results that are parts of it are first put aside."""
        _, state, *results = loop.inputs
        self.places[state], first_row, offset = self.places[loop], len(self._program), 0
        aside = {result: ops.copy(result) for result in results if owner_of(result) is state}
        moves = [ops.copy(aside.get(result, result)) for result in results]
        for move in moves:
            self.places[move] = self._place(loop, offset)
            offset += move.size
        self.write([*self._divide_loop(loop)[0], *aside.values(), *moves])
        self._program.add_jump(first_row, self._place(loop, loop.size - 1))

    def _place(self, tensor: Tensor, offset: int = 0) -> Address | np.ndarray:
        while isinstance(view := LOWERINGS.get(tensor.kind), View):
            tensor, offset = tensor.inputs[0], offset + view.offset(tensor)
        place, skipped = self.places[tensor], offset * kernels.vectors.LANES
        if isinstance(place, Address):
            return Address(place.space, place.offset + skipped, _capacity(tensor) - skipped)
        return place.ravel()[skipped:]

    def _work(self, tensor: Tensor) -> int:
        """Estimates the time of a step, in multiply-adds."""
        return tensor.multiply_adds or MOVE_COST * (_elements(tensor) + sum(x.size for x in self.operands(tensor)))


def _is_known_early(argument: Argument) -> bool:
    return not isinstance(argument, Address) or argument.space in ("weights", "prepared")


def _elements(owner: Tensor) -> int:
    lowering = LOWERINGS.get(owner.kind)
    return lowering.size(owner) if isinstance(lowering, Call) else owner.size


def _capacity(owner: Tensor) -> int:
    """Returns the floats of its buffer that a step may touch."""
    return whole_lines(owner.size) if owner.unbatched else _elements(owner) * kernels.vectors.LANES


def _buffer_floats(owner: Tensor) -> int:
    return whole_lines(_capacity(owner))
