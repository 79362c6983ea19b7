"""The gradient reduction: the steps that add up a batch's gradients, and hand the sum to the optimiser.

Most gradients are formed by each tile, in a buffer of its own. That of a matrix is as large as its whole cost for one
sample, so the tiles hand over the two vectors of its outer product, and the threads form it once for all of them.
"""

import functools
from collections.abc import Callable, Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from . import kernels, ops
from .compiler import floats_in
from .graph import Part, Tensor
from .memory import LINE, Layout, whole_lines
from .program import Program
from .steps import Address, Argument, Step

UPDATE = 40  # the work of stepping a vector of weights
PIECE, MAX_PIECES = 1 << 14, 256  # floats of a matrix's gradient at a time; pieces of one matrix


class Sum(NamedTuple):
    """A run of the weights, and the first arguments of an update kernel, with which it finds their gradient."""

    span: range
    arguments: tuple[Argument, ...]
    is_slow: bool = False  # these weights have the second learning rate


class Update(NamedTuple):
    """An optimiser, as the reduction needs it."""

    step: Callable[[Sum, bool], Step]  # also takes whether to write the weights past the caches
    state: str  # a space that it reads beside the weights
    slow: Container[str] = ()  # the parameters that have the second learning rate


class Reduction(NamedTuple):
    """How the reduction after each round of tiles is run."""

    threads: int
    tiles: int  # at most
    ends_batch: bool  # a batch takes only one round

    @property
    def skips_caches(self) -> bool:
        """On AMD's cores, taking a line back from another's cache costs 2 to 14 times as much as a trip to memory."""
        return self.threads > 1 and kernels.processor.IS_AMD


class _Product(NamedTuple):
    rows: int
    columns: int
    places: list[int]  # of a and b in a tile's operands, for each term
    a_is_sparse: bool  # most of a is zero, so those rows are skipped
    samples: int  # lanes that count
    packing: int  # samples in each of those


class Gradients:
    def __init__(self, layout: Layout, gradients: Mapping[str, Tensor]) -> None:
        self._layout, self._sources = layout, dict[str, int]()
        self._products: dict[str, _Product] = {}
        self.results: dict[Address, Tensor] = {}  # what each tile must leave
        self.operands = self.buffered = 0  # floats for each tile
        for name, gradient in gradients.items():
            terms = [*_terms(gradient)]
            plain = [term for term in terms if term.kind != "outer"]
            products = [term for term in terms if term.kind == "outer"]
            self._sources[name] = 0
            if plain:
                self._sources[name] |= kernels.update.TILED
                self.results[Address("gradient", layout.offsets[name])] = functools.reduce(ops.add, plain)
                self.buffered += gradient.size
            if products:
                self._sources[name] |= kernels.update.PRODUCTS
                places = [self._hand_over(x) for product in products for x in product.inputs]
                (packing,) = {product.attrs.packing for product in products}
                rows, is_sparse = products[0].inputs[0].size * packing, any(y.attrs.a_is_sparse for y in products)
                samples = max(product.attrs.samples or kernels.vectors.LANES for product in products) // packing
                self._products[name] = _Product(rows, gradient.size // rows, places, is_sparse, samples, packing)

    def _hand_over(self, operand: Tensor) -> int:
        start, self.operands = self.operands, self.operands + floats_in(operand)
        self.results[Address("operands", start)] = operand
        return start

    def write(self, program: Program, reduction: Reduction, update: Update | None, exchange: Step | None) -> None:
        """Adds the steps to the program. Without `update`, or before an `exchange`, the sum is left in "total"."""
        leaves_total = bool(exchange or not update)
        only_products = [name for name, kind in self._sources.items() if kind == kernels.update.PRODUCTS]
        in_pieces = only_products if reduction.ends_batch and not leaves_total else []
        others = [name for name in self._sources if name not in in_pieces]
        for name in (name for name in self._products if name not in in_pieces):
            program.add(
                *self._multiplication(reduction, name, range(self._products[name].rows), self._layout.offsets[name])
            )
            program.add_barrier()
        for sources, (span, sums, _) in self._sums(others, ()):
            if leaves_total or (sources & kernels.update.TILED and not reduction.ends_batch):
                units = len(span) // kernels.vectors.LANES
                program.add(Step(kernels.update.carry, units, *sums, leaves_total), UPDATE * units)
        if exchange:
            program.add_barrier()
            program.add(exchange, 0)
            program.add_barrier()
        if update:
            for _, total in self._sums(others, update.slow, kernels.update.TOTAL if exchange else 0):
                program.add(step := update.step(total, reduction.skips_caches), UPDATE * step.units)
            loads = [0] * reduction.threads
            for name in in_pieces:
                self._update_in_pieces(program, reduction, name, update, loads)

    def _update_in_pieces(
        self, program: Program, reduction: Reduction, name: str, update: Update, loads: list[int]
    ) -> None:
        """The least loaded thread forms a piece of the gradient, always in one place, and uses it from its cache."""
        (rows, columns, *_), start = self._products[name], self._layout.offsets[name]
        each = LINE if rows < 2 * LINE * reduction.threads else 2 * LINE  # rows
        max_rows = max(PIECE // columns, rows // MAX_PIECES)
        height, places = each * max(1, min(max_rows, rows // reduction.threads) // each), dict[int, int]()
        for top in range(0, rows, height):
            piece, thread = range(top, min(top + height, rows)), loads.index(min(loads))
            span = range(start + top * columns, start + whole_lines(piece.stop * columns))
            is_padded = len(span) > len(piece) * columns  # then it needs its own place, where the padding is zero
            place = span.start if is_padded else places.setdefault(thread, span.start)
            wanted = Address("weights", span.start), Address(update.state, span.start)
            program.add(*self._multiplication(reduction, name, piece, place, wanted), thread)
            total = Sum(span, self._arguments(span.start, place, kernels.update.PRODUCTS), name in update.slow)
            program.add(step := update.step(total, reduction.skips_caches), UPDATE * step.units, None, thread)
            loads[thread] += len(span)

    def _multiplication(
        self, reduction: Reduction, name: str, piece: range, out: int, wanted: tuple[Address, ...] = ()
    ) -> tuple[Step, int, Tensor]:
        """The `wanted` arrays, which are as long as the piece, are brought into the cache meanwhile."""
        (_, columns, places, is_sparse, samples, packing), lanes = self._products[name], kernels.vectors.LANES
        if is_sparse:
            kernel, routines = kernels.sparse.sparse_outer_products, kernels.sparse.row_routines(columns, False)
        else:
            kernel, routines = kernels.dense.outer_products, kernels.dense.outer_routines(len(piece), columns, packing)
        terms = len(places) // 2
        pairs = np.add.outer(np.arange(reduction.tiles) * self.operands, places).astype(np.int64).ravel()
        arrays = (
            Address("products", out),
            Address("all operands", piece.start * lanes // packing),
            Address("all operands"),
            pairs,
        )
        sizes = terms, reduction.tiles, samples, Address("schedule"), len(piece), columns
        rest: tuple[Argument, ...] = () if is_sparse else (*(wanted or (arrays[0], arrays[0])), lanes // packing)
        step = Step(kernel, -(-len(piece) // lanes), *arrays, *sizes, np.array(routines, np.int64), *rest)
        made = Tensor((terms, len(piece), columns), "outer", part=Part(name.rpartition(".")[0], is_derivative=True))
        return step, made.multiply_adds * reduction.tiles * samples // lanes, made

    def _sums(self, names: list[str], slow: Container[str], instead: int = 0) -> Iterator[tuple[int, Sum]]:
        kinds = {name: (self._sources[name], name in slow) for name in names}
        for sources, is_slow in sorted(set(kinds.values())):
            for span in self._layout.spans([name for name in names if kinds[name] == (sources, is_slow)]):
                yield sources, Sum(span, self._arguments(span.start, span.start, instead or sources), is_slow)

    def _arguments(self, start: int, products: int, sources: int) -> tuple[Argument, ...]:
        arrays = Address("gradient", start), Address("total", start), Address("products", products)
        return *arrays, self._layout.size // kernels.vectors.LANES, sources, Address("schedule")


def _terms(gradient: Tensor) -> Iterator[Tensor]:
    """Yields the tensors whose sum is the gradient, in order."""
    waiting = [gradient]
    while waiting:
        tensor = waiting.pop()
        if tensor.kind == "add_unbatched":
            waiting += reversed(tensor.inputs)
        elif tensor.is_view:
            waiting.append(tensor.inputs[0])
        else:
            yield tensor
