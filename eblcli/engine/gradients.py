"""Adds up a batch's gradients when the threads meet.

Most gradients are formed by each tile, in a buffer of its own. That of a matrix is as large as its whole cost for one
sample, so the tiles hand over the two vectors of its outer product, and the threads form it together for all of them.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from . import kernels, ops
from .graph import Address, Argument, Step, Tensor
from .memory import LINE, Layout, whole_lines
from .tape import Tape, floats_in

UPDATE = 40  # the work of stepping a vector of weights
PIECE, MOST_PIECES = 1 << 14, 256  # floats of a matrix's gradient for each thread; pieces of one matrix


class Sum(NamedTuple):
    """A run of the weights, and the first arguments of an update kernel, with which it finds their gradient."""

    span: range
    arguments: tuple[Argument, ...]


Update = Callable[[Sum], Step]


class Meeting(NamedTuple):
    threads: int
    tiles: int  # at most
    samples: int  # in a tile, at most
    ends_batch: bool  # always


class Gradients:
    def __init__(self, layout: Layout, gradients: Mapping[str, Tensor]) -> None:
        self._layout, self._sources = layout, dict[str, int]()
        self._products: dict[str, tuple[int, list[int]]] = {}  # rows, and the places of the operands
        self.results: dict[Address, Tensor] = {}  # what each tile must leave
        self.operands = self.buffered = 0  # floats for each tile
        for name, gradient in gradients.items():
            terms = [*_terms(gradient)]
            plain, pairs = [t for t in terms if not t.outer], [t.outer for t in terms if t.outer]
            self._sources[name] = kernels.update.TILED * bool(plain) | kernels.update.PRODUCTS * bool(pairs)
            if plain:
                self.results[Address("gradient", layout.offsets[name])] = functools.reduce(ops.add, plain)
                self.buffered += gradient.size
            if pairs:
                self._products[name] = pairs[0][0].size, [self._hand_over(x) for pair in pairs for x in pair]

    def _hand_over(self, operand: Tensor) -> int:
        start, self.operands = self.operands, self.operands + floats_in(operand)
        self.results[Address("operands", start)] = operand
        return start

    def write(self, tape: Tape, meeting: Meeting, update: Update | None, exchange: Step | None) -> None:
        """The steps of a meeting. Without `update`, or before an `exchange`, the whole sum is left in "total"."""
        leaves_total, lanes = bool(exchange or not update), kernels.vectors.LANES
        only_products = [name for name, own in self._sources.items() if own == kernels.update.PRODUCTS]
        at_once = only_products if meeting.ends_batch and not leaves_total else []
        others = [name for name in self._sources if name not in at_once]
        for name in (name for name in self._products if name not in at_once):
            self._multiply(tape, meeting, name, range(self._products[name][0]), self._layout.offsets[name])
            tape.add_barrier()
        for sources, (span, sums) in self._sums(others):
            if leaves_total or (sources & kernels.update.TILED and not meeting.ends_batch):
                tape.add(
                    Step(kernels.update.carry, len(span) // lanes, *sums, leaves_total), UPDATE * len(span) // lanes
                )
        if exchange:
            tape.add_barrier()
            tape.add(exchange, 0)
            tape.add_barrier()
        if update:
            for _, total in self._sums(others, kernels.update.TOTAL if exchange else 0):
                tape.add(step := update(total), UPDATE * step.units)
            for name in at_once:
                self._update_in_pieces(tape, meeting, name, update)

    def _update_in_pieces(self, tape: Tape, meeting: Meeting, name: str, update: Update) -> None:
        """Each piece of the gradient is formed in the same place, and used while it is in the cache."""
        rows, start = self._products[name][0], self._layout.offsets[name]
        columns, each = math.prod(self._layout.shapes[name]) // rows, 2 * LINE * meeting.threads
        height = max(1, PIECE // (2 * LINE * columns), rows // (each * MOST_PIECES)) * each
        for top in range(0, rows, height):
            piece = range(top, min(top + height, rows))
            span = range(start + top * columns, start + whole_lines(piece.stop * columns))
            own = start + (top * columns if len(span) > len(piece) * columns else 0)  # the padding's must stay zero
            if top and own == start:
                tape.add_barrier()
            self._multiply(tape, meeting, name, piece, own)
            tape.add_barrier()
            total = Sum(span, self._arguments(span.start, own, kernels.update.PRODUCTS))
            tape.add(step := update(total), UPDATE * step.units)

    def _multiply(self, tape: Tape, meeting: Meeting, name: str, piece: range, out: int) -> None:
        (rows, places), lanes = self._products[name], kernels.vectors.LANES
        columns, terms = math.prod(self._layout.shapes[name]) // rows, len(places) // 2
        pairs = np.add.outer(np.arange(meeting.tiles) * self.operands, places).astype(np.int64).ravel()
        routines = [kernels.blocks.outer(*sizes) for sizes in kernels.dense.outer_sizes(len(piece), columns)]
        arrays = Address("products", out), Address("all operands", piece.start * lanes), Address("all operands"), pairs
        sizes = terms, meeting.tiles, meeting.samples, Address("schedule"), len(piece), columns
        step = Step(
            kernels.dense.outer_products, -(-len(piece) // lanes), *arrays, *sizes, np.array(routines, np.int64)
        )
        work = len(piece) * columns * terms
        made = Tensor((len(piece), columns), multiply_adds=work, part=(name.rpartition(".")[0], True))
        tape.add(step, work * meeting.tiles * meeting.samples // lanes, made)

    def _sums(self, names: list[str], instead: int = 0) -> Iterator[tuple[int, Sum]]:
        for sources in sorted({self._sources[name] for name in names}):
            for span in self._layout.spans([name for name in names if self._sources[name] == sources]):
                yield sources, Sum(span, self._arguments(span.start, span.start, instead or sources))

    def _arguments(self, start: int, products: int, sources: int) -> tuple[Argument, ...]:
        arrays = Address("gradient", start), Address("total", start), Address("products", products)
        return *arrays, self._layout.size // kernels.vectors.LANES, sources, Address("schedule")


def _terms(gradient: Tensor) -> Iterator[Tensor]:
    if gradient.is_sum or gradient.is_view:
        for term in gradient.inputs[: 1 + gradient.is_sum]:
            yield from _terms(term)
    else:
        yield gradient
