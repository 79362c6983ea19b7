"""Winograd's method for 3×3 kernels, along both axes: a square of outputs from one product at each of some points."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from ...graph import Pair
from ..vectors import LANES
from .code import Code, Routine, Value
from .epilogue import Epilogue

Matrix = Sequence[Sequence[float]]
# By the side of the square of outputs. The points are 0, ±1, for the larger one ±2, and infinity.
OF_INPUTS: dict[int, Matrix] = {
    2: [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, -1, 0, 1]],
    4: [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
}
OF_WEIGHTS: dict[int, Matrix] = {
    2: [[1, 0, 0], [1 / 2, 1 / 2, 1 / 2], [1 / 2, -1 / 2, 1 / 2], [0, 0, 1]],
    4: [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ],
}
OF_OUTPUTS: dict[int, Matrix] = {
    2: [[1, 1, 1, 0], [0, 1, -1, 1]],
    4: [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
}
GAP = 16  # floats between the points' matrices, which would otherwise compete for the same places in the cache


def times(matrix: Matrix, values: Sequence[Value]) -> list[Value]:
    terms = ([value * factor for factor, value in zip(row, values, strict=True) if factor] for row in matrix)
    return [functools.reduce(operator.add, row) for row in terms]


def along_both_axes(matrix: Matrix, rows: Sequence[Sequence[Value]]) -> list[Value]:
    """Returns M·X·Mᵀ, column by column."""
    return [
        value for column in zip(*(times(matrix, row) for row in rows), strict=True) for value in times(matrix, column)
    ]


@dataclass(frozen=True)
class Transform:
    """The sizes of a transform. The values at the points lie as [point, square, map], and a unit is a square."""

    side: int
    out_size: Pair  # of the convolution
    pitch: int

    @property
    def squares(self) -> Pair:
        return -(-self.out_size[0] // self.side), -(-self.out_size[1] // self.side)

    @property
    def units(self) -> int:
        return math.prod(self.squares)

    @property
    def points(self) -> int:
        return (self.side + 2) ** 2

    @property
    def point_step(self) -> int:
        return self.units * self.pitch + GAP

    @property
    def work(self) -> int:
        return 10 * self.points * self.units * self.pitch // LANES

    def corner(self, unit: Value) -> tuple[Value, Value]:
        return unit // self.squares[1] * self.side, unit % self.squares[1] * self.side


@dataclass(frozen=True)
class InputTransform(Transform, Routine):
    size: Pair  # of x
    padding: Pair

    @property
    def buffers(self) -> dict[str, int]:
        return {"out": self.points * self.point_step, "x": math.prod(self.size) * self.pitch, "zeros": self.pitch}

    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        (top, left), (height, width), span = self.corner(unit), self.size, range(self.side + 2)

        def source(row: Value, column: Value) -> Value:
            is_inside = (row > -1) & (row < height) & (column > -1) & (column < width)
            return at["zeros"].replaced(is_inside, at["x"] + (row * width + column) * self.pitch)

        sources = [[source(top + (i - self.padding[0]), left + (j - self.padding[1])) for j in span] for i in span]
        for first_map in code.range(0, self.pitch, LANES):
            out, inputs = at["out"] + (unit * self.pitch + first_map), [[x.load(first_map) for x in r] for r in sources]
            for point, value in enumerate(along_both_axes(OF_INPUTS[self.side], inputs)):
                out.store(point * self.point_step, value)


@dataclass(frozen=True)
class OutputTransform(Transform, Routine):
    epilogue: Epilogue

    @property
    def buffers(self) -> dict[str, int]:
        out = math.prod(self.out_size) * self.pitch
        return {"out": out, "x": self.points * self.point_step} | self.epilogue.buffers(self.pitch, out)

    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        (top, left), (height, width), span = self.corner(unit), self.out_size, range(self.side + 2)
        for first_map in code.range(0, self.pitch, LANES):
            x, bias = at["x"] + (unit * self.pitch + first_map), at["bias"].load(first_map)
            products = [[x.load((j * len(span) + i) * self.point_step) for j in span] for i in span]
            corner = (top * width + left) * self.pitch + first_map
            for index, total in enumerate(along_both_axes(OF_OUTPUTS[self.side], products)):
                j, i = divmod(index, self.side)
                with code.when((top < height - i) & (left < width - j)):
                    self.epilogue.finish(total + bias, at, corner + (i * width + j) * self.pitch)
