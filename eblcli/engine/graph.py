"""A computation as a graph of tensors. Building one computes nothing."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from .kernels.jit import Kernel

Shape = tuple[int, ...]
Pair = tuple[int, int]
Order = Literal[1, 2]  # 1: the gradient (bprop). 2: the diagonal Gauss-Newton second derivative (bbprop).


_part = ContextVar("part", default=("", False))


@contextmanager
def belonging_to(name: str, is_derivative: bool = False) -> Iterator[None]:
    """Tensors that are made meanwhile count towards this part's time."""
    token = _part.set((name, is_derivative))
    try:
        yield
    finally:
        _part.reset(token)


@dataclass(frozen=True)
class Address:
    """A place in one of the named arrays that an executor is given when it runs."""

    space: str
    offset: int = 0  # in floats
    room: int | None = field(default=None, compare=False)  # floats from there to the end of its buffer, if it has one

    def moved(self, floats: int) -> Address:
        return Address(self.space, self.offset + floats, self.room and self.room - floats)


Argument = int | float | Address | np.ndarray  # floats and arrays reach the kernel as pointers to constants


class Step:
    """One call of a kernel. Its `units` are independent, so threads may share them without changing any sum."""

    def __init__(self, kernel: Kernel, units: int, *arguments: Argument) -> None:
        self.kernel, self.units, self.arguments = kernel, units, arguments


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """A value, and how it follows from `inputs`.

    It has a `step` that computes it, or a fixed `place`, or neither: then it is a view of its first input.
    """

    shape: Shape
    inputs: tuple[Tensor, ...] = ()
    step: Callable[..., Step] | None = None  # called with the addresses of the output, then of the inputs
    backward: Callable[[Tensor, Order], Sequence[Tensor | None]] | None = None  # a derivative for each input
    place: Address | np.ndarray | None = None
    parameter: str | None = None  # its place is that of this learnt array
    unbatched: bool = False  # one float an element, like a weight, and not one for each sample
    in_place: bool = False  # the step may write over an input of the same size
    multiply_adds: int = 0
    offset: int = 0  # the element of its input at which a view begins
    loop: Loop | None = None  # rewrites the result of the step, again and again
    outer: Outer | None = None  # what it is, in place of a step
    fused: Mapping[str, Callable[..., Tensor]] = field(default_factory=dict)  # quicker ways to apply these operations
    rows_together: int = 1  # so many rows at a time share their inputs' rounding errors
    is_sum: bool = False  # of two shared inputs
    part: tuple[str, bool] = field(default_factory=_part.get)
    serial: int = field(default_factory=itertools.count().__next__)
    is_learnt: bool = field(init=False)  # it is a parameter, or depends on one

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_learnt", bool(self.parameter) or any(x.is_learnt for x in self.inputs))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_view(self) -> bool:
        return self.step is None and bool(self.inputs)


@dataclass(frozen=True)
class Loop:
    """`results`, laid end to end, become the next `state`, until the last value is positive in no lane."""

    state: Tensor
    body: list[Tensor]  # all that depends on the state
    results: list[Tensor]


@dataclass(frozen=True)
class Outer:
    """The sum of a·bᵀ over the samples. It may only be added to a gradient, since the executor forms it for a batch."""

    a: Tensor
    turned_b: Tensor
    is_sparse: bool  # a is
    few: int = 0  # if a is zero beyond so many lanes


def ancestors(tensors: Iterable[Tensor], after: int = -1, known: Container[Tensor] = ()) -> list[Tensor]:
    """The tensors and all that they depend on, in an order in which they can be computed, from a serial number on.

    The search stops at those that are `known`, and leaves them out.
    """
    found: set[Tensor] = set()
    waiting = list(tensors)
    while waiting:
        tensor = waiting.pop()
        if tensor not in found and tensor not in known and tensor.serial > after:
            found.add(tensor)
            waiting += tensor.inputs
    return sorted(found, key=lambda tensor: tensor.serial)


def parameter(name: str, shape: Shape) -> Tensor:
    return Tensor(shape, parameter=name, unbatched=True)


def constant(values: np.ndarray) -> Tensor:
    return Tensor(values.shape, place=np.ascontiguousarray(values, np.float32), unbatched=True)


def reshape(x: Tensor, shape: Shape) -> Tensor:
    assert math.prod(shape) == x.size
    return Tensor(shape, (x,), backward=lambda dy, _: [reshape(dy, x.shape)], unbatched=x.unbatched)


def detach(x: Tensor) -> Tensor:
    """`x`, treated as a constant by derivatives."""
    return Tensor(x.shape, (x,), unbatched=x.unbatched)
