"""Lets a kernel be written as ordinary arithmetic and loops, which emit LLVM IR when they run.

A loop over Python's `range` is unrolled, and one over `Code.range` is a loop of the compiled code.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from llvmlite import ir

from ..routines import as_run, prefetch, repeated, routine
from ..vectors import FLOAT, INT64, LANES, REGISTER, broadcast, call, keep_order, shuffle

ELEMENT_TYPES = {1: ir.IntType(8), 4: FLOAT, 8: INT64}  # by their bytes


def vectors_for(floats: int) -> int:
    return -(-floats // LANES)


def pitch_of(maps: int) -> int:
    """Returns the floats from one position to the next."""
    return vectors_for(maps) * LANES


class Value:
    """An integer, a pointer, a float or a vector of the compiled code. A plain number takes the other side's type."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value

    def made(self, value: ir.Value) -> Value:
        return Value(self.builder, value)

    def like(self, other: Value | float) -> ir.Value:
        if isinstance(other, Value):
            return other.ir
        if self.ir.type == REGISTER:
            return REGISTER([FLOAT(float(other))] * LANES)
        return FLOAT(float(other)) if self.ir.type == FLOAT else INT64(int(other))

    def _apply(self, instruction: str, a: ir.Value, b: ir.Value) -> Value:
        if self.ir.type == INT64:
            return self.made(getattr(self.builder, instruction)(a, b))
        return self.made(getattr(self.builder, f"f{instruction}")(a, b, flags=["contract"]))

    def __add__(self, other: Value | float) -> Value:
        if other == 0:
            return self
        if self.ir.type.is_pointer:
            return self.made(self.builder.gep(self.ir, [self.like(other)]))
        return self._apply("add", self.ir, self.like(other))

    def __mul__(self, other: Value | float) -> Value:
        return self if other == 1 else self._apply("mul", self.ir, self.like(other))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Value | float) -> Value:
        return self._apply("sub", self.ir, self.like(other))

    def __rsub__(self, other: float) -> Value:
        return self._apply("sub", self.like(other), self.ir)

    def __truediv__(self, other: Value | float) -> Value:
        return self._apply("div", self.ir, self.like(other))

    def __rtruediv__(self, other: float) -> Value:
        return self._apply("div", self.like(other), self.ir)

    def __floordiv__(self, divisor: int) -> Value:
        """The number may not be negative."""
        return self._apply("udiv", self.ir, INT64(divisor))

    def __mod__(self, divisor: int) -> Value:
        return self._apply("urem", self.ir, INT64(divisor))

    def __and__(self, other: Value) -> Value:
        return self.made(self.builder.and_(self.ir, other.ir))

    def __or__(self, other: Value) -> Value:
        return self.made(self.builder.or_(self.ir, other.ir))

    def _compare(self, sign: str, other: Value | float) -> Value:
        compare = self.builder.icmp_signed if self.ir.type == INT64 else self.builder.fcmp_ordered
        return self.made(compare(sign, self.ir, self.like(other)))

    def __lt__(self, other: Value | float) -> Value:
        return self._compare("<", other)

    def __gt__(self, other: Value | float) -> Value:
        return self._compare(">", other)

    def equals(self, other: Value | float) -> Value:
        return self._compare("==", other)

    def is_nan(self) -> Value:
        return self.made(self.builder.fcmp_unordered("uno", self.ir, self.ir))

    def replaced(self, condition: Value, other: Value | float) -> Value:
        """Returns `other` where the condition holds, and elsewhere this value."""
        return self.made(self.builder.select(condition.ir, self.like(other), self.ir))

    def at_least(self, limit: Value | float) -> Value:
        """A NaN stays one."""
        return self.replaced(self < limit, limit)

    def at_most(self, limit: Value | float) -> Value:
        return self.replaced(self > limit, limit)

    def function(self, name: str) -> Value:
        """Applies one of LLVM's functions to a vector."""
        return self.made(call(self.builder, f"llvm.{name}.v{LANES}f32", REGISTER, self.ir))

    def splat(self) -> Value:
        return self.made(broadcast(self.builder, self.ir))

    def across_lanes(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Combines all lanes, and leaves the result in each."""
        x = self
        for bit in range(LANES.bit_length() - 1):
            x = combine(x, self.made(shuffle(self.builder, x.ir, x.ir, [lane ^ 1 << bit for lane in range(LANES)])))
        return x

    # Pointers.

    def __getitem__(self, index: Value | int) -> Value:
        """Loads one element. A byte becomes a float from 0 to 1."""
        value = self.builder.load((self + index).ir)
        if value.type == ELEMENT_TYPES[1]:
            return self.made(self.builder.uitofp(value, FLOAT)) * (1 / 255)
        return self.made(value)

    def __setitem__(self, index: Value | int, value: Value) -> None:
        self.builder.store(value.ir, (self + index).ir)

    def load(self, offset: Value | int = 0) -> Value:
        """Loads a vector, from so many floats further on."""
        return self.made(self.builder.load(as_run(self.builder, (self + offset).ir, LANES), align=4))

    def store(self, offset: Value | int, vector: Value) -> None:
        self.builder.store(vector.ir, as_run(self.builder, (self + offset).ir, LANES), align=4)

    def prefetch(self) -> None:
        prefetch(self.builder, self.ir)


class Code:
    """The function that is being written."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def integer(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else Value(self.builder, INT64(number))

    def number(self, number: float) -> Value:
        return Value(self.builder, FLOAT(float(number)))

    def vector(self, number: float) -> Value:
        return Value(self.builder, REGISTER([FLOAT(float(number))] * LANES))

    def vector_of(self, floats: Sequence[Value]) -> Value:
        vector = REGISTER(None)
        for lane, value in enumerate(floats):
            vector = self.builder.insert_element(vector, value.ir, INT64(lane))
        return Value(self.builder, vector)

    def table(self, numbers: Sequence[int]) -> Value:
        """Returns a pointer to constant integers."""
        module, kind = self.builder.module, ir.ArrayType(INT64, len(numbers))
        table = ir.GlobalVariable(module, kind, module.get_unique_name("table"))
        table.initializer, table.global_constant, table.linkage = kind([*map(INT64, numbers)]), True, "private"
        return Value(self.builder, self.builder.gep(table, [INT64(0), INT64(0)]))

    def lanes_from(self, first: int) -> Value:
        """Returns a condition that holds in the lanes from this one on."""
        bit = ir.IntType(1)
        return Value(self.builder, ir.VectorType(bit, LANES)([bit(int(lane >= first)) for lane in range(LANES)]))

    def range(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """Compiles the body of a `for` statement as a loop."""
        builder, first, before = self.builder, self.integer(start), self.builder.block
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch((first < stop).ir, body, after)
        builder.position_at_end(body)
        index = first.made(builder.phi(INT64))
        yield index
        following = index + step
        index.ir.add_incoming(first.ir, before)
        index.ir.add_incoming(following.ir, builder.block)
        builder.cbranch((following < stop).ir, body, after)
        builder.position_at_end(after)

    def when(self, condition: Value) -> Any:
        """Compiles the body of a `with` statement so that it runs only if the condition holds."""
        return self.builder.if_then(condition.ir)

    def fold(
        self, count: Value | int, state: Sequence[Value], step: Callable[[Value, list[Value]], Sequence[Value]]
    ) -> list[Value]:
        """Compiles a loop that keeps its state in registers: `state = step(index, state)`."""
        if isinstance(count, int) and count < 2:
            return list(step(self.integer(0), list(state)) if count else state)

        def body(*values: ir.Value) -> list[ir.Value]:
            index, *current = (Value(self.builder, value) for value in values)
            changed = step(index, current)
            return [value.ir for value in (index + 1, *changed)]

        start = [INT64(0), *(value.ir for value in state)]
        last = repeated(self.builder, self.integer(count).ir, start, body, may_be_none=isinstance(count, Value))
        return [Value(self.builder, value) for value in last[1:]]

    def keep_order(self) -> None:
        keep_order(self.builder)


@dataclass(frozen=True)
class Routine(ABC):
    """A kernel that is compiled for the sizes in its fields. Programs call it as they call a `jit.Kernel`."""

    module: ClassVar[str] = "channels_last"

    @property
    @abstractmethod
    def units(self) -> int:
        """Counts the independent pieces of its work."""

    @property
    @abstractmethod
    def work(self) -> int:
        """Estimates its time, in multiply-adds of vectors."""

    @property
    @abstractmethod
    def buffers(self) -> dict[str, int]:
        """Names its pointers in order, each with the number of elements that it may touch. The first is `out`."""

    @abstractmethod
    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        """Writes the work of one unit, given the pointers."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def element_sizes(self) -> dict[str, int]:
        return dict.fromkeys(self.buffers, 4)

    def extents(self, units: int, arguments: Sequence[Any]) -> dict[str, int]:
        assert units == self.units
        return {name: count * self.element_sizes[name] for name, count in self.buffers.items()}

    @property
    def address(self) -> int:
        return _compiled(self)


@functools.cache
def _compiled(kernel: Routine) -> int:
    def emit(builder: ir.IRBuilder, arguments: Sequence[ir.Value], _: str) -> None:
        first, last, *pointers = (Value(builder, argument) for argument in arguments)
        code = Code(builder)
        for unit in code.range(first, last):
            kernel.emit(code, unit, dict(zip(kernel.buffers, pointers, strict=True)))

    emit.__name__ = kernel.name
    pointers = [ELEMENT_TYPES[size].as_pointer() for size in kernel.element_sizes.values()]
    return routine(INT64, INT64, *pointers)(emit)(repr(kernel))
