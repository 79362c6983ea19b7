"""Kernels whose unit is the values at one position."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from ..vectors import LANES
from .code import Code, Routine, Value, pitch_of
from .epilogue import exp


@dataclass(frozen=True)
class Rowwise(Routine):
    """`out` may be x."""

    positions: int
    maps: int

    @property
    def units(self) -> int:
        return self.positions

    @property
    def pitch(self) -> int:
        return pitch_of(self.maps)

    @property
    def work(self) -> int:
        return 8 * self.positions * self.pitch // LANES

    @property
    def buffers(self) -> dict[str, int]:
        return dict.fromkeys(["out", "x"], self.positions * self.pitch)

    def reduced(
        self, code: Code, term: Callable[[Value], Value], combine: Callable[[Value, Value], Value], neutral: float
    ) -> Value:
        """Combines `term(first map)` over the real maps, and returns the result in every lane."""
        whole, rest = divmod(self.maps, LANES)
        (result,) = code.fold(whole, [code.vector(neutral)], lambda i, state: [combine(state[0], term(i * LANES))])
        if rest:
            result = combine(result, term(code.integer(whole * LANES)).replaced(code.lanes_from(rest), neutral))
        return result.across_lanes(combine)


@dataclass(frozen=True)
class ScaleMaps(Rowwise):
    """Multiplies each map by its scale, and adds its shift."""

    @property
    def buffers(self) -> dict[str, int]:
        return super().buffers | dict.fromkeys(["scale", "shift"], self.pitch)

    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        x, out = at["x"] + unit * self.pitch, at["out"] + unit * self.pitch
        prepared = self.preparation(code, x)
        for first in code.range(0, self.pitch, LANES):
            out.store(first, prepared(x.load(first)) * at["scale"].load(first) + at["shift"].load(first))

    def preparation(self, code: Code, x: Value) -> Callable[[Value], Value]:
        """Returns what is done to the values of this position first."""
        return lambda values: values


@dataclass(frozen=True)
class Normalize(ScaleMaps):
    """Brings each position to mean 0 and variance 1 first."""

    epsilon: float

    def preparation(self, code: Code, x: Value) -> Callable[[Value], Value]:
        mean = self.reduced(code, x.load, operator.add, 0) * (1 / self.maps)

        def square(first: Value) -> Value:
            centered = x.load(first) - mean
            return centered * centered

        variance = self.reduced(code, square, operator.add, 0) * (1 / self.maps)
        factor = 1 / (variance + self.epsilon).function("sqrt")
        return lambda values: (values - mean) * factor


@dataclass(frozen=True)
class Softmax(Rowwise):
    scale: float  # of x, and positive

    @property
    def work(self) -> int:
        return 3 * super().work

    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        x, out = at["x"] + unit * self.pitch, at["out"] + unit * self.pitch
        highest = self.reduced(code, x.load, Value.at_least, float("-inf"))

        def weight(first: Value) -> Value:
            out.store(first, value := exp((x.load(first) - highest) * self.scale))
            return value

        factor = 1 / self.reduced(code, weight, operator.add, 0)
        for first in code.range(0, self.pitch, LANES):
            out.store(first, out.load(first) * factor)
