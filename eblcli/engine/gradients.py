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
from .memory import Layout
from .tape import Tape, floats_in


class Sum(NamedTuple):
    """A run of the weights, and the first arguments of an update kernel, with which it finds their gradient."""

    span: range
    arguments: tuple[Argument, ...]


Update = Callable[[Sum], Step]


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

    def write(self, tape: Tape, tiles: int, update: Update | None, exchange: Step | None) -> None:
        """The steps of a meeting. Without `update`, or before an `exchange`, the whole sum is left in "total"."""
        for name, (rows, places) in self._products.items():
            size = math.prod(self._layout.shapes[name])
            operands = Address("operands"), self.operands, np.array(places, np.int64), len(places) // 2
            arguments = Address("products", self._layout.offsets[name]), *operands, Address("schedule")
            routines = kernels.dense.sparse_routines(size // rows, kernels.vectors.LANES, kernels.vectors.LANES**2)
            units = -(-rows // kernels.dense.OUTER_ROWS)
            step = Step(kernels.dense.outer_products, units, *arguments, rows, size // rows, *routines)
            work = size * len(places) // 2
            tape.add(
                step,
                work * tiles,
                Tensor((rows, size // rows), multiply_adds=work, part=(name.rpartition(".")[0], True)),
            )
        if self._products:
            tape.add_barrier()

        leaves_total = bool(exchange or not update)
        for sources, (span, sums) in self._sums():
            if leaves_total or sources & kernels.update.TILED:
                units = len(span) // kernels.vectors.LANES
                tape.add(Step(kernels.update.carry, units, *sums, leaves_total), 40 * units)
        if exchange:
            tape.add_barrier()
            tape.add(exchange, 0)
            tape.add_barrier()
        if update:
            for _, total in self._sums(kernels.update.TOTAL if exchange else 0):
                tape.add(step := update(total), 40 * step.units)

    def _sums(self, instead: int = 0) -> Iterator[tuple[int, Sum]]:
        for sources in sorted(set(self._sources.values())):
            for span in self._layout.spans([name for name, own in self._sources.items() if own == sources]):
                arrays = (Address(space, span.start) for space in ("gradient", "total", "products"))
                stride = self._layout.size // kernels.vectors.LANES
                yield sources, Sum(span, (*arrays, stride, instead or sources, Address("schedule")))


def _terms(gradient: Tensor) -> Iterator[Tensor]:
    if gradient.is_sum or gradient.is_view:
        for term in gradient.inputs[: 1 + gradient.is_sum]:
            yield from _terms(term)
    else:
        yield gradient
