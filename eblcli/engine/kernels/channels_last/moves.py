"""Brings samples into the channels-last layout and out of it, and packs weights into panels."""

import math
from dataclasses import dataclass
from typing import Literal

from ...graph import Pair, Shape
from ...plans import polynomials
from ..extents import require
from ..vectors import LANES
from .code import Code, Routine, Value, pitch_of, vectors_for
from .product import ONCE, PANEL, Loop, last_panel
from .winograd import along_both_axes

Source = Literal["lanes", "bytes", "floats"]


@dataclass(frozen=True)
class Enter(Routine):
    """Copies [map, row, column] to [row, column, map] within a margin of zeros. A unit is a row of the result.

    The source is the first lane of a tile, or the tile's first row of an array of bytes or floats. On the way, each
    map is scaled and shifted a number of times.
    """

    source: Source
    shape: Shape
    pitch: int
    margin: Pair = (0, 0)
    scalings: int = 0
    is_repeated: bool = False  # the source has one map, which stands for all

    @property
    def size(self) -> Pair:
        return self.shape[1] + 2 * self.margin[0], self.shape[2] + 2 * self.margin[1]

    @property
    def units(self) -> int:
        return self.size[0]

    @property
    def work(self) -> int:
        return 4 * math.prod(self.shape)

    @property
    def buffers(self) -> dict[str, int]:
        values = math.prod(self.shape[self.is_repeated :])
        source = {"x": values * LANES} if self.source == "lanes" else {"source": values, "rows": 1}
        scalings = {f"{name}{i}": self.shape[0] for i in range(self.scalings) for name in ("scale", "shift")}
        return {"out": math.prod(self.size) * self.pitch} | source | scalings

    @property
    def element_sizes(self) -> dict[str, int]:
        own = {"source": 1 if self.source == "bytes" else 4, "rows": 8}
        return {name: own.get(name, 4) for name in self.buffers}

    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        (maps, height, width), floats = self.shape, self.size[1] * self.pitch
        out, row = at["out"] + unit * floats, unit - self.margin[0]
        for offset in code.range(0, floats - floats % LANES, LANES):
            out.store(offset, code.vector(0))
        for rest in range(floats - floats % LANES, floats):
            out[rest] = code.number(0)
        step, map_step = LANES if self.source == "lanes" else 1, 0 if self.is_repeated else height
        x = at["x"] if self.source == "lanes" else at["source"] + at["rows"][0] * self.buffers["source"]
        with code.when((row > -1) & (row < height)):
            for map_ in code.range(0, maps):
                scalings = [(at[f"scale{i}"][map_], at[f"shift{i}"][map_]) for i in range(self.scalings)]
                for column in code.range(0, width):
                    value = x[((map_ * map_step + row) * width + column) * step]
                    for scale, shift in scalings:
                        value = value * scale + shift
                    out[(column + self.margin[1]) * self.pitch + map_] = value


@dataclass(frozen=True)
class Leave(Routine):
    """Copies back to [map, position], into every lane of a tile or as plain floats. A unit is a map."""

    maps: int
    positions: int
    fills_lanes: bool

    @property
    def units(self) -> int:
        return self.maps

    @property
    def work(self) -> int:
        return 4 * self.maps * self.positions

    @property
    def buffers(self) -> dict[str, int]:
        out = self.maps * self.positions * (LANES if self.fills_lanes else 1)
        return {"out": out, "x": self.positions * pitch_of(self.maps)}

    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        for position in code.range(0, self.positions):
            value, place = at["x"][position * pitch_of(self.maps) + unit], unit * self.positions + position
            if self.fills_lanes:
                at["out"].store(place * LANES, value.splat())
            else:
                at["out"][place] = value


@dataclass(frozen=True)
class Pack(Routine):
    """Arranges weights as [group, panel, tap, input, output in the panel]. A unit is a vector of one group's outputs.

    Spare lanes repeat the last output. Under Winograd's method, the points take the place of the groups.
    """

    outputs: Loop  # where each begins in x
    inputs: Loop
    taps: int = 1  # which are consecutive
    groups: Loop = ONCE
    start: int = 0  # of the first group in x
    panel: int = PANEL
    is_scaled: bool = False  # by a number for each output
    side: int = 0  # of Winograd's squares, if they are used
    bundle: int = 1  # a group is made of so many smaller ones, between which the weights are zero

    @property
    def vectors(self) -> int:
        return vectors_for(self.outputs.turns)

    @property
    def units(self) -> int:
        return self.groups.turns * self.vectors

    @property
    def terms(self) -> int:
        return self.bundle * self.inputs.turns * (1 if self.side else self.taps)

    @property
    def work(self) -> int:
        return 2 * self.buffers["out"]

    @property
    def buffers(self) -> dict[str, int]:
        matrices = (self.side + 2) ** 2 if self.side else self.groups.turns
        x = self.start + sum((loop.turns - 1) * loop.step for loop in (self.outputs, self.inputs, self.groups))
        scale = {"scale": self.groups.turns * self.outputs.turns} if self.is_scaled else {}
        return {"out": matrices * self.terms * self.vectors * LANES, "x": x + self.taps} | scale

    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        group, vector, matrix = unit // self.vectors, unit % self.vectors, self.terms * self.vectors * LANES
        last = last_panel(self.vectors, self.panel)
        first = (vector // self.panel * self.panel).at_most(self.vectors - last)  # of its panel
        term_step = code.integer(self.panel * LANES).replaced(first.equals(self.vectors - last), last * LANES)
        out = at["out"] + (group * matrix + (first * self.terms + vector - first) * LANES)
        outputs = [(vector * LANES + lane).at_most(self.outputs.turns - 1) for lane in range(LANES)]
        sources = [at["x"] + (group * self.groups.step + output * self.outputs.step + self.start) for output in outputs]
        scales = [at["scale"][group * self.outputs.turns + output] for output in outputs] if self.is_scaled else []
        scale = code.vector_of(scales) if scales else 1

        def weights(input_: Value, tap: Value | int) -> Value:
            offset = input_ % self.inputs.turns * self.inputs.step + tap
            if self.outputs.step == 1 and self.outputs.turns % LANES == 0 and self.bundle == 1:
                return sources[0].load(offset) * scale
            floats = [source[offset] for source in sources]
            for lane in range(LANES) if self.bundle > 1 else ():
                is_own = (input_ // self.inputs.turns).equals(lane * self.bundle // LANES)
                floats[lane] = code.number(0).replaced(is_own, floats[lane])
            return code.vector_of(floats) * scale

        for input_ in code.range(0, inputs := self.bundle * self.inputs.turns):
            if self.side:
                kernel = [[weights(input_, 3 * i + j) for j in range(3)] for i in range(3)]
                for point, value in enumerate(along_both_axes(polynomials.of_weights(self.side + 2, 3), kernel)):
                    out.store(input_ * term_step + point * matrix, value)
                continue
            for tap in code.range(0, self.taps):
                out.store((tap * inputs + input_) * term_step, weights(input_, tap))


@dataclass(frozen=True)
class Remap(Routine):
    """Copies the listed rows and columns of x. Those that are listed as −1 hold `fill`. A unit is a row."""

    size: Pair  # of x
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    pitch: int
    fill: float

    @property
    def units(self) -> int:
        return len(self.rows)

    @property
    def work(self) -> int:
        return 6 * self.buffers["out"] // LANES

    @property
    def buffers(self) -> dict[str, int]:
        require(max(self.rows) < self.size[0] and max(self.columns) < self.size[1])
        return {"out": len(self.rows) * len(self.columns) * self.pitch, "x": math.prod(self.size) * self.pitch}

    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        row, columns = code.table(self.rows)[unit], code.table(self.columns)
        for place in code.range(0, len(self.columns)):
            out, column = at["out"] + (unit * len(self.columns) + place) * self.pitch, columns[place]
            with code.when((row > -1) & (column > -1)):
                for first in code.range(0, self.pitch, LANES):
                    out.store(first, at["x"].load((row * self.size[1] + column) * self.pitch + first))
            with code.when((row < 0) | (column < 0)):
                for first in code.range(0, self.pitch, LANES):
                    out.store(first, code.vector(self.fill))
