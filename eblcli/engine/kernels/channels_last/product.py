"""The matrix product behind dense and grouped convolutions, Winograd's method and attention.

A block of rows × vectors of sums stays in registers. Its weights are a *panel*: those vectors for every term, in order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..processor import REGISTERS
from ..vectors import LANES
from .code import Code, Routine, Value
from .epilogue import NO_EPILOGUE, Epilogue

PANEL = REGISTERS // 8  # vectors in all panels but the last
MAX_ROWS = 8  # of a block, each of which may need a register for its address
UNROLLED, MAX_UNROLLED = 4, 9  # terms in one turn of the inner loop, and in a run that needs no loop
LINE = 16  # floats
CHUNK, SMALL_CHUNK = 48 << 10, 4 << 10  # floats of input that stay in the second-level cache, and in the first
FEW_WEIGHTS = 32 << 10  # floats that stay in the second-level cache beside all else


def last_panel(vectors: int, panel: int = PANEL) -> int:
    """Returns the width of the last panel. A single vector would need a load for each product, so it joins one."""
    rest = vectors % panel
    return min(vectors, rest if rest > 1 else panel + rest)


class Loop(NamedTuple):
    turns: int
    step: int  # in floats


ONCE = Loop(1, 0)


@dataclass(frozen=True)
class Product(Routine):
    """Multiplies rows of x by packed weights, for each of some groups. A unit is a chunk of rows and one panel."""

    rows: tuple[Loop, Loop]  # where each row of x begins: down and across a map
    taps: tuple[Loop, Loop]  # where each run of a row's terms begins
    run: int  # consecutive terms
    vectors: int  # of output, in a row of one group
    out_step: int  # from one row of the output to the next
    groups: Loop = ONCE  # where each group begins in x
    out_group_step: int = 0
    epilogue: Epilogue = NO_EPILOGUE

    @classmethod
    def of_matrices(
        cls, rows: Loop, terms: int, vectors: int, out_step: int, groups: Loop, out_group_step: int
    ) -> "Product":
        """Describes a product in which each row is one run of terms."""
        return cls((ONCE, rows), (ONCE, ONCE), terms, vectors, out_step, groups, out_group_step)

    @property
    def row_count(self) -> int:
        return self.rows[0].turns * self.rows[1].turns

    @property
    def terms(self) -> int:
        return self.taps[0].turns * self.taps[1].turns * self.run

    @property
    def weight_count(self) -> int:
        """Counts those of one group."""
        return self.terms * self.vectors * LANES

    @property
    def work(self) -> int:
        return self.groups.turns * self.row_count * self.terms * self.vectors

    @property
    def panels(self) -> int:
        return (self.vectors - last_panel(self.vectors)) // PANEL + 1

    @cached_property
    def chunks(self) -> int:
        """Cuts the rows so that each chunk stays in a cache while all panels pass over it."""
        capacity = SMALL_CHUNK if self.weight_count <= FEW_WEIGHTS else CHUNK
        each = min(self.terms, max(self.run, self.rows[1].step))  # windows overlap
        return max(1, min(round(self.row_count * each / capacity), self.row_count // (4 * MAX_ROWS)))

    @property
    def units(self) -> int:
        return self.groups.turns * self.chunks * self.panels

    @property
    def buffers(self) -> dict[str, int]:
        width, last_group = self.vectors * LANES, self.groups.turns - 1
        out = last_group * self.out_group_step + (self.row_count - 1) * self.out_step + width
        x = sum((loop.turns - 1) * loop.step for loop in (*self.rows, *self.taps, self.groups)) + self.run
        own = {"out": out, "x": x, "weights": self.groups.turns * self.weight_count}
        return own | self.epilogue.buffers(self.groups.turns * width, out)

    def emit(self, code: Code, unit: Value, at: dict[str, Value]) -> None:
        panel, chunk, group = unit % self.panels, unit // self.panels % self.chunks, unit // (self.panels * self.chunks)
        first = panel * (PANEL * LANES)  # of the group's outputs
        moves = dict.fromkeys(["out", "residual"], group * self.out_group_step + first)
        moves |= {"x": group * self.groups.step, "weights": group * self.weight_count + first * self.terms}
        moves |= {"bias": group * (self.vectors * LANES) + first}
        at = {name: pointer + moves[name] for name, pointer in at.items()}
        if (last := last_panel(self.vectors)) == PANEL or self.panels == 1:
            self._panel(code, at, chunk, last)
            return
        with code.when(panel < self.panels - 1):
            self._panel(code, at, chunk, PANEL)
        with code.when(panel.equals(self.panels - 1)):
            self._panel(code, at, chunk, last)

    def _panel(self, code: Code, at: dict[str, Value], chunk: Value, width: int) -> None:
        height = min(MAX_ROWS, (REGISTERS - width - 1) // width)
        blocks, tail = _blocks(self.row_count, height)
        # Each block fetches its share of the next panel, which comes from far away if there are many weights.
        share = -(-width * LANES // max(1, (blocks + len(tail)) // self.chunks))
        share = share if self.groups.turns * self.weight_count > FEW_WEIGHTS else 0
        following, start = at["weights"] + self.terms * width * LANES, chunk * blocks // self.chunks

        def block(number: Value, row: Value, rows: int) -> None:
            self._block(code, at, row, rows, width, following + (number - start) * (share * self.terms), share)

        for number in code.range(start, (chunk + 1) * blocks // self.chunks) if blocks else ():
            block(number, number * height, height)
        with code.when(chunk.equals(self.chunks - 1)):
            for index, rows in enumerate(tail):
                block(code.integer(blocks + index), code.integer(blocks * height + sum(tail[:index])), rows)

    def _block(
        self, code: Code, at: dict[str, Value], row: Value, rows: int, width: int, ahead: Value, share: int
    ) -> None:
        starts = [*self._row_starts(at["x"], row, rows)]

        def add_terms(sums: list[Value], offset: Value, term: Value, count: int) -> list[Value]:
            weights, inputs, sums = at["weights"] + term * (width * LANES), [x + offset for x in starts], list(sums)
            for line in range(0, share * count, LINE):
                (ahead + term * share + line).prefetch()
            for k in range(count):
                panel = [weights.load((k * width + v) * LANES) for v in range(width)]
                for r, x in enumerate(inputs):
                    value = x[k].splat()
                    for v, weight in enumerate(panel):
                        sums[r * width + v] += value * weight
                code.keep_order()
            return sums

        def add_run(tap: Value, sums: list[Value]) -> list[Value]:
            (_, down), (columns, across) = self.taps
            offset, term = tap // columns * down + tap % columns * across, tap * self.run
            turns = self.run // UNROLLED if self.run > MAX_UNROLLED else 0
            sums = code.fold(
                turns, sums, lambda i, s: add_terms(s, offset + i * UNROLLED, term + i * UNROLLED, UNROLLED)
            )
            done = turns * UNROLLED
            return add_terms(sums, offset + done, term + done, self.run - done)

        first = [at["bias"].load(v * LANES) if self.epilogue.has_bias else code.vector(0) for v in range(width)]
        sums = code.fold(self.taps[0].turns * self.taps[1].turns, first * rows, add_run)
        place = row * self.out_step
        for index, total in enumerate(sums):
            self.epilogue.finish(total, at, place + (index // width * self.out_step + index % width * LANES))

    def _row_starts(self, x: Value, first: Value, count: int) -> Iterator[Value]:
        (down, down_step), (columns, across) = self.rows
        if down == 1 or down_step == columns * across:
            start = x + first * across
            yield from (start + r * across for r in range(count))
        else:
            yield from (x + ((first + r) // columns * down_step + (first + r) % columns * across) for r in range(count))


def _blocks(rows: int, height: int) -> tuple[int, list[int]]:
    """Returns the number of whole blocks, and the heights of the rest. A very low one would wait on its own sums."""
    blocks, rest = divmod(rows, height)
    if blocks and 0 < rest < height // 2:
        return blocks - 1, [(height + rest + 1) // 2, (height + rest) // 2]
    return blocks, [rest] if rest else []
