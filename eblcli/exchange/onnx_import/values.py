"""A value of the ONNX graph that depends on the sample. It acts like a NumPy array, and records steps.

It is a strided view of a step's result, so transposing, reshaping, slicing and broadcasting cost nothing. Elements are
moved only when an operation needs them in another order than they have.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eblcli.engine.graph import Shape
from eblcli.modules.steps import HUGE, require, require_small

from .patterns import affine, emit, reshape
from .steps import Step, weights

MAX_LEARNT = 1e4  # larger constants are masks or limits


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def _view(places: np.ndarray, shape: Sequence[int]) -> np.ndarray | None:
    """Reshapes an array, unless that needs a copy."""
    reshaped = places.reshape(shape)
    return reshaped if np.may_share_memory(reshaped, places) else None


def maps_of(lengths: Sequence[int]) -> Shape:
    """Groups the axes of an array into maps, rows and columns."""
    first, *others = [length for length in lengths if length > 1] or [1]
    return first, math.prod(others[:-1]), math.prod(others[-1:])


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    step: Step
    places: np.ndarray  # a view of bytes that are never read, one for each element of the step. NumPy keeps the strides
    origin: int  # the address of the first of those bytes

    __array_ufunc__ = None  # so that an array leaves `array + value` to the value

    @classmethod
    def of(cls, step: Step, shape: Sequence[int], order: Sequence[int] | None = None) -> Value:
        """Views a step whose elements run along the axes in this order, with the last changing fastest."""
        order = range(len(shape)) if order is None else order
        places = np.empty(step.size, np.uint8).reshape([shape[axis] for axis in order])
        return cls(step, places.transpose([list(order).index(axis) for axis in range(len(shape))]), _address(places))

    def _viewed(self, places: np.ndarray) -> Value:
        return Value(self.step, places, self.origin)

    @property
    def shape(self) -> Shape:
        return self.places.shape

    @property
    def ndim(self) -> int:
        return self.places.ndim

    @property
    def size(self) -> int:
        return self.places.size

    # Moving elements.

    def transpose(self, order: Sequence[int]) -> Value:
        return self._viewed(self.places.transpose(order))

    def swapaxes(self, first: int, second: int) -> Value:
        return self._viewed(self.places.swapaxes(first, second))

    def __getitem__(self, slices: tuple[slice, ...]) -> Value:
        return self._viewed(self.places[slices])

    def expanded(self, shape: Sequence[int]) -> Value:
        require_small(tuple(shape))
        return self._viewed(np.broadcast_to(self.places, shape))

    def reshape(self, shape: Sequence[int]) -> Value:
        if (places := _view(self.places, shape)) is not None:
            return self._viewed(places)
        shape = self.places.reshape(shape).shape
        return Value.of(self.arranged(maps_of(shape)), shape)

    @property
    def order(self) -> list[int]:
        """The axes as they lie in the step, from the slowest to the fastest."""
        return sorted(range(self.ndim), key=lambda axis: -abs(self.places.strides[axis]))

    @property
    def maps_shape(self) -> Shape:
        """The maps, rows and columns that suit the elements, when they are in their `order`."""
        return self.step.shape if self.size == self.step.size else maps_of([self.shape[axis] for axis in self.order])

    def arranged(self, shape: Shape, order: Sequence[int] | None = None) -> Step:
        """Returns a step of these maps, rows and columns, which holds the elements with their axes in this order."""
        require(self.size, "a value has no elements")
        places = self.places if order is None else self.places.transpose(order)
        start = _address(places) - self.origin
        if places.flags.c_contiguous:
            is_whole = self.size == self.step.size
            return reshape(self.step, shape) if is_whole else emit("part", self.step, start=start, shape=shape)
        if (maps := _view(places, shape)) is not None:
            if any(stride == 0 and length > 1 for stride, length in zip(maps.strides, shape, strict=True)):
                once = self._viewed(maps[tuple(slice(None if stride else 1) for stride in maps.strides)])
                return emit("repeat", once.arranged(once.shape), shape=shape)
            if selection := _selection(self.step, maps, start):
                return selection
        axes = [axis for axis in range(places.ndim) if places.shape[axis] > 1]
        lengths, strides = ([numbers[axis] for axis in axes] for numbers in (places.shape, places.strides))
        return emit("gather", self.step, start=start, lengths=lengths, strides=strides, shape=shape)

    def around(self, axis: int) -> Shape:
        """Returns how many elements lie before, along and after an axis, in their `order`."""
        lengths, place = [self.shape[other] for other in self.order], self.order.index(axis)
        return math.prod(lengths[:place]), lengths[place], math.prod(lengths[place + 1 :])

    def maps_axes(self, axes: Sequence[int]) -> list[int] | None:
        """Returns the axes of `maps_shape` that consist of exactly these, if there are such."""
        others = np.empty([1 if axis in axes else self.shape[axis] for axis in self.order], np.uint8)
        maps = _view(np.broadcast_to(others, [self.shape[axis] for axis in self.order]), self.maps_shape)
        return None if maps is None else [axis for axis in range(3) if maps.shape[axis] > 1 and not maps.strides[axis]]

    # Arithmetic.

    def apply(self, op: str, **options: Any) -> Value:
        """Applies an operation that keeps the shape of the maps."""
        return Value.of(emit(op, self.arranged(self.maps_shape, self.order), **options), self.shape, self.order)

    def __add__(self, other: Any) -> Value:
        return combine("add", self, other)

    def __sub__(self, other: Any) -> Value:
        return combine("subtract", self, other) if isinstance(other, Value) else self + -other

    def __mul__(self, other: Any) -> Value:
        return combine("multiply", self, other)

    def __truediv__(self, other: Any) -> Value:
        if isinstance(other, Value):
            return combine("divide", self, other)
        return self * (1 / np.asarray(other, np.float64))

    def __neg__(self) -> Value:
        return self * -1

    def __rsub__(self, other: Any) -> Value:
        return -self + other

    def __rtruediv__(self, other: Any) -> Value:
        return combine("divide", other, self)

    __radd__, __rmul__ = __add__, __mul__


Operand = Value | np.ndarray


def _selection(step: Step, wanted: np.ndarray, start: int) -> Step | None:
    """Returns the view as some rows and columns of every map of the step, if it is that."""
    maps, height, width = step.shape
    (_, down, across), (top, left) = wanted.strides, divmod(start, width)
    if wanted.shape[0] != maps or (maps > 1 and wanted.strides[0] != height * width):
        return None
    rows = [top + row * down // width for row in range(wanted.shape[1])]
    columns = [left + column * across for column in range(wanted.shape[2])]
    is_inside = min(rows + columns) >= 0 and max(rows) < height and max(columns) < width
    return emit("remap", step, rows=rows, columns=columns) if is_inside and not (rows[1:] and down % width) else None


def fixed(array: np.ndarray) -> Value:
    """Returns a value that is the same for all samples, and that training leaves alone."""
    return Value.of(emit("broadcast", _constant(array.reshape(maps_of(array.shape)), False)), array.shape)


def _constant(maps: np.ndarray, may_be_learnt: bool) -> Step:
    if may_be_learnt and maps.size > 1 and not np.abs(maps).max() >= MAX_LEARNT:
        return weights(maps, maps.shape)
    require(not np.isnan(maps).any(), "a constant is NaN")
    return emit("constant", shape=maps.shape, values=np.clip(maps.astype(np.float64), -HUGE, HUGE).ravel().tolist())


def _compact(array: np.ndarray, shape: Shape, order: Sequence[int], maps_shape: Shape) -> np.ndarray:
    """Lays a constant out as maps, which have length 1 where broadcasting would only repeat it."""
    numbers = np.broadcast_to(np.arange(array.size).reshape(array.shape), shape).transpose(order).reshape(maps_shape)
    for axis in (2, 1, 0):
        if (numbers == (first := numbers.take([0], axis))).all():
            numbers = first
    return array.ravel()[numbers]


def laid_out(x: Operand, shape: Shape, order: Sequence[int], maps_shape: Shape, may_be_learnt: bool = True) -> Step:
    """Returns a value or a constant, broadcast to `shape`, as a step of `maps_shape` with its axes in this order."""
    if isinstance(x, Value):
        return x.expanded(shape).arranged(maps_shape, order)
    constant = _constant(_compact(x, shape, order, maps_shape), may_be_learnt)
    return emit("repeat", emit("broadcast", constant), shape=maps_shape)


def combine(op: str, first: Any, second: Any) -> Value:
    """Applies an operation to each pair of elements, in the order that the larger value has them in."""
    a, b = (x if isinstance(x, Value) else np.asarray(x) for x in (first, second))
    shape = np.broadcast_shapes(a.shape, b.shape)
    leader = max((x for x in (a, b) if isinstance(x, Value)), key=lambda x: (x.size, x.step.reads_input))
    leader = leader.expanded(shape)
    order, maps_shape = leader.order, leader.maps_shape
    # Constants before the first weights prepare the input, and are not learnt.
    may_be_learnt = leader.step.tensor.is_learnt
    x = laid_out(a, shape, order, maps_shape, may_be_learnt)
    if isinstance(b, np.ndarray) and op in ("add", "multiply"):
        maps = _compact(b, shape, order, maps_shape)
        if maps.size == 1:
            number = float(np.clip(float(maps.item()), -HUGE, HUGE))
            return Value.of(affine(x, 1, number) if op == "add" else affine(x, number), shape, order)
        if maps.shape[1:] == (1, 1):
            step = emit("shift" if op == "add" else "scale", x, _constant(maps, may_be_learnt))
            return Value.of(step, shape, order)
    return Value.of(emit(op, x, laid_out(b, shape, order, maps_shape, may_be_learnt)), shape, order)
