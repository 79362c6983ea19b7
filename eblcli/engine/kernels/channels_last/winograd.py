"""Winograd's method for 3×3 kernels, along both axes: a square of outputs from one product at each of some points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...graph import Pair
from ...plans import polynomials
from ..mixing import times
from ..vectors import LANES
from .code import Code, Routine, Value
from .epilogue import Epilogue

GAP = 16  # floats between the points' matrices, which would otherwise compete for the same places in the cache


def along_both_axes(stages: polynomials.Stages, rows: Sequence[Sequence[Value]]) -> list[Value]:
    """Returns M·X·Mᵀ, column by column, where M is the product of the stages."""
    one, matrices = rows[0][0], [matrix.tolist() for matrix in stages]
    columns = zip(*(times(one.builder, matrices, [x.ir for x in row]) for row in rows), strict=True)
    return [one.made(value) for column in columns for value in times(one.builder, matrices, column)]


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
            for point, value in enumerate(along_both_axes(polynomials.of_inputs(len(span)), inputs)):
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
        stages = polynomials.transposed(polynomials.of_outputs(len(span), self.side))
        for first_map in code.range(0, self.pitch, LANES):
            x, bias = at["x"] + (unit * self.pitch + first_map), at["bias"].load(first_map)
            products = [[x.load((j * len(span) + i) * self.point_step) for j in span] for i in span]
            corner = (top * width + left) * self.pitch + first_map
            for index, total in enumerate(along_both_axes(stages, products)):
                j, i = divmod(index, self.side)
                with code.when((top < height - i) & (left < width - j)):
                    self.epilogue.finish(total + bias, at, corner + (i * width + j) * self.pitch)
