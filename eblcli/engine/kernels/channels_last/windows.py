"""Depthwise convolution and pooling, in which each map's windows are reduced alone."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

from ...graph import Pair
from ..vectors import LANES
from .code import Code, Routine, Value
from .epilogue import NO_EPILOGUE, Epilogue

BLOCK = 7  # outputs along a row that are computed together


@dataclass(frozen=True)
class Windows(Routine):
    """A unit is a row of the output. What lies outside x takes no part, so padding needs no copy."""

    reduction: Literal["weighted", "sum", "max"]
    size: Pair  # of x
    out_size: Pair
    pitch: int
    window: Pair
    stride: Pair
    padding: Pair  # above and to the left
    epilogue: Epilogue = NO_EPILOGUE

    @property
    def units(self) -> int:
        return self.out_size[0]

    @property
    def work(self) -> int:
        return 2 * math.prod(self.out_size + self.window) * self.pitch // LANES  # each also needs a load

    @property
    def buffers(self) -> dict[str, int]:
        out = math.prod(self.out_size) * self.pitch
        weights = {"weights": math.prod(self.window) * self.pitch} if self.reduction == "weighted" else {}
        return {"out": out, "x": math.prod(self.size) * self.pitch} | weights | self.epilogue.buffers(self.pitch, out)

    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        """Neighbouring blocks that meet the edges alike share their code."""
        for (count, inside), alike in itertools.groupby(range(0, self.out_size[1], BLOCK), self._block_at):
            columns = list(alike)
            for column in code.range(columns[0], columns[-1] + 1, BLOCK):
                for first_map in code.range(0, self.pitch, LANES):
                    self._block(code, at, unit, column, first_map, count, inside)

    def _block_at(self, column: int) -> tuple[int, range]:
        """Returns how many outputs a block has, and which of the columns under it lie inside x."""
        count, left = min(BLOCK, self.out_size[1] - column), column * self.stride[1] - self.padding[1]
        return count, range(max(0, -left), min((count - 1) * self.stride[1] + self.window[1], self.size[1] - left))

    def _block(
        self, code: Code, at: dict[str, Value], row: Value, column: Value, first_map: Value, count: int, inside: range
    ) -> None:
        (height, width), (tall, wide), stride = self.size, self.window, self.stride[1]
        top, left = row * self.stride[0] - self.padding[0], column * stride - self.padding[1]
        first, last = (0 - top).at_least(0), (height - top).at_most(tall)

        def add_row(index: Value, results: list[Value]) -> list[Value]:
            x = at["x"] + (((top + first + index) * width + left) * self.pitch + first_map)
            weights = []
            if self.reduction == "weighted":
                kernel_row = at["weights"] + (first_map * (tall * wide) + (first + index) * (wide * LANES))
                weights = [kernel_row.load(tap * LANES) for tap in range(wide)]
            for place in inside:
                value = x.load(place * self.pitch)
                for output in range(count):
                    if 0 <= (tap := place - output * stride) < wide:
                        results[output] = self._with(results[output], value * weights[tap] if weights else value)
                code.keep_order()
            return results

        neutral = code.vector(-math.inf if self.reduction == "max" else 0)
        start = at["bias"].load(first_map) if self.epilogue.has_bias else neutral
        place = (row * self.out_size[1] + column) * self.pitch + first_map
        for output, result in enumerate(code.fold(last - first, [start] * count, add_row)):
            self.epilogue.finish(result, at, place + output * self.pitch)

    def _with(self, result: Value, value: Value) -> Value:
        return result.at_least(value).replaced(value.is_nan(), value) if self.reduction == "max" else result + value
