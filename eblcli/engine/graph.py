"""A computation as a graph of records, and the table that says what each kind of record means.

Building a graph computes nothing. The modules of `ops` fill the table.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from eblcli.errors import InputError

Shape = tuple[int, ...]
Pair = tuple[int, int]
Order = Literal[1, 2]  # 1: the gradient (bprop). 2: the diagonal Gauss-Newton second derivative (bbprop).
Attributes = SimpleNamespace


class Part(NamedTuple):
    """The layer that a tensor was made for, and whether the tensor belongs to a derivative of that layer."""

    name: str = ""
    is_derivative: bool = False


_NO_PART = Part()
_current_part = ContextVar("part", default=_NO_PART)


@contextmanager
def belonging_to(name: str, is_derivative: bool = False) -> Iterator[None]:
    """Marks the tensors that are made meanwhile as belonging to this part, for profiles and error messages."""
    token = _current_part.set(Part(name, is_derivative))
    try:
        yield
    finally:
        _current_part.reset(token)


@dataclass(eq=False, repr=False, slots=True)
class Tensor:
    """The result of one operation on `inputs`. It never changes, and `Tensor(shape)` alone is a placeholder."""

    shape: Shape  # of one sample
    kind: str = "placeholder"  # a key of `OPERATIONS`
    inputs: tuple[Tensor, ...] = ()
    attrs: Attributes = field(default_factory=Attributes)
    unbatched: bool = False  # it has one value for all samples, as a weight has
    is_learnt: bool = False  # it is a parameter, or depends on one
    part: Part = field(default_factory=_current_part.get)
    serial: int = field(default_factory=itertools.count().__next__)  # greater than those of its inputs

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.kind]

    @property
    def parameter(self) -> str | None:
        """The name of the learnt array, if the tensor is one."""
        return self.attrs.name if self.kind == "parameter" else None

    @property
    def is_view(self) -> bool:
        return self.operation.is_view

    @property
    def multiply_adds(self) -> int:
        return self.operation.multiply_adds(self)

    def copy(self, inputs: tuple[Tensor, ...]) -> Tensor:
        """Returns the same operation on other inputs, which have the shapes of the present ones."""
        return Tensor(self.shape, self.kind, inputs, self.attrs, self.unbatched, self.is_learnt, self.part)


@dataclass(frozen=True)
class Operation:
    """What one kind of tensor means. `lowering` says how it is computed.

    `shape(attrs, *inputs)` gives the result's shape. `derivative(y, dy, order)` takes a derivative at the result y to
    one for each input. A second derivative follows the gradient's rule with every local slope squared.

    `expansion(y)` restates a composite operation in simpler ones. If the composite has no derivative of its own, it is
    differentiated through those. An operation with neither cannot be differentiated, and trying to is an error.
    """

    shape: Callable[..., Shape]
    derivative: Callable[[Tensor, Tensor, Order], Sequence[Tensor | None]] | None = None
    constant_inputs: Container[int] = ()  # the positions of inputs whose derivative is zero by definition
    expansion: Callable[[Tensor], Tensor] | None = None
    unbatched: bool | None = None  # by default, as the first input is
    is_view: bool = False  # its values are some consecutive elements of the first input
    multiply_adds: Callable[[Tensor], int] = lambda _: 0  # in the weighted sums of one sample


OPERATIONS: dict[str, Operation] = {}
ALL_INPUTS = range(sys.maxsize)


def apply(kind: str, /, *inputs: Tensor, **attributes: Any) -> Tensor:
    """Adds one operation to the graph, and returns its result."""
    operation, attrs = OPERATIONS[kind], Attributes(**attributes)
    unbatched = inputs[0].unbatched if operation.unbatched is None else operation.unbatched
    is_learnt = kind == "parameter" or any(x.is_learnt for x in inputs)
    return Tensor(operation.shape(attrs, *inputs), kind, inputs, attrs, unbatched, is_learnt)


def require_batched(*inputs: Tensor) -> None:
    """Refuses weights where an operation's kernel would read them as the values of a tile's samples."""
    if any(x.unbatched for x in inputs):
        raise InputError(
            f"{_current_part.get().name or 'A layer'} applies an operation on samples to weights. "
            "Apply weights with scale_and_shift or dense."
        )


def same_shape(_: Attributes, first: Tensor, *others: Tensor) -> Shape:
    """The shape rule of operations that keep the shape of their first input."""
    return first.shape


def stated_shape(attrs: Attributes, *inputs: Tensor) -> Shape:
    """The shape rule of operations whose attributes state the shape."""
    return attrs.shape


def ancestors(
    tensors: Iterable[Tensor],
    after: int = -1,
    known: Container[Tensor] = (),
    inputs_of: Callable[[Tensor], Iterable[Tensor]] = lambda tensor: tensor.inputs,
) -> list[Tensor]:
    """Returns the tensors and all that they depend on, in an order in which they can be computed.

    The search stops at tensors that are `known`, or whose serial number is not `after` the given one.
    """
    found: set[Tensor] = set()
    waiting = list(tensors)
    while waiting:
        tensor = waiting.pop()
        if tensor not in found and tensor not in known and tensor.serial > after:
            found.add(tensor)
            waiting += inputs_of(tensor)
    return sorted(found, key=lambda tensor: tensor.serial)


def owner_of(tensor: Tensor) -> Tensor:
    """Returns the tensor in whose buffer this one lies."""
    while tensor.is_view:
        tensor = tensor.inputs[0]
    return tensor


def parameter(name: str, shape: Shape) -> Tensor:
    return apply("parameter", name=name, shape=shape)


def constant(values: np.ndarray) -> Tensor:
    return apply("constant", values=np.ascontiguousarray(values, np.float32), shape=values.shape)


def reshape(x: Tensor, shape: Shape) -> Tensor:
    assert math.prod(shape) == x.size
    return apply("reshape", x, shape=shape)


def detach(x: Tensor) -> Tensor:
    """Returns x as a value that derivatives treat as a constant."""
    return apply("detach", x)


def with_derivative_of(value: Tensor, surrogate: Tensor) -> Tensor:
    """Returns `value`, to be differentiated as if it were `surrogate`. The surrogate's own value is not computed."""
    assert value.size == surrogate.size
    return apply("with_derivative_of", value, surrogate)


OPERATIONS |= {
    "placeholder": Operation(stated_shape, unbatched=False),
    "parameter": Operation(stated_shape, unbatched=True),
    "constant": Operation(stated_shape, unbatched=True),
    "reshape": Operation(stated_shape, lambda y, dy, _: [reshape(dy, y.inputs[0].shape)], is_view=True),
    "detach": Operation(same_shape, constant_inputs=ALL_INPUTS, is_view=True),
    "with_derivative_of": Operation(same_shape, lambda y, dy, _: [None, dy], constant_inputs=[0], is_view=True),
}
