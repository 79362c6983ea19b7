"""The inner loops of convolutions and matrix products, which hold a block of sums in registers.

A block of m × n sums takes m + n loads for m·n multiply-adds. Each function holds a loop for every block size and
picks one as it runs, so a net of new sizes compiles nothing.
"""

from collections.abc import Callable, Iterator

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .vectors import INT32, INT64, INTEGERS, LANES, REGISTER, broadcast, call, operation

SUMS = 24 if LANES == 16 else 12  # the other registers hold operands
MOST_MAPS = 4 if LANES == 16 else 3
MOST_TAPS = SUMS // MOST_MAPS
MOST_ROWS = MOST_RUNS = 8


def most_positions(maps: int) -> int:
    return min(10, SUMS // maps)


def _at(builder: ir.IRBuilder, pointer: ir.Value, *offsets: ir.Value | int) -> ir.Value:
    for offset in offsets:
        pointer = builder.gep(pointer, [INT64(offset) if isinstance(offset, int) else offset])
    return pointer


def _sizes(builder: ir.IRBuilder, size: ir.Value, most: int) -> Iterator[int]:
    """A switch on `size`: the caller's loop body emits the case for each value from 1 to `most`."""
    after = builder.append_basic_block()
    switch = builder.switch(size, after)
    for value in range(1, most + 1):
        case = builder.append_basic_block()
        switch.add_case(INT64(value), case)
        builder.position_at_end(case)
        yield value
        builder.branch(after)
    builder.position_at_end(after)


class _Block:
    def __init__(self, builder: ir.IRBuilder, m: int, n: int) -> None:
        self.builder, self.m, self.n = builder, m, n
        self.sums = {(i, j): cgutils.alloca_once_value(builder, REGISTER(None)) for i in range(m) for j in range(n)}

    def multiply_add(self, left: Callable[[int], ir.Value], right: Callable[[int], ir.Value]) -> None:
        """sums[i, j] += left(i) · right(j). The shorter side waits in registers while the other streams past."""
        builder, flipped = self.builder, self.m > self.n
        held = [right(j) for j in range(self.n)] if flipped else [left(i) for i in range(self.m)]
        for b in range(max(self.m, self.n)):
            passing = left(b) if flipped else right(b)
            for a, value in enumerate(held):
                total = self.sums[(b, a) if flipped else (a, b)]
                name = f"llvm.fmuladd.v{LANES}f32"
                builder.store(call(builder, name, REGISTER, value, passing, builder.load(total)), total)

    def results(self) -> Iterator[tuple[int, int, ir.Value]]:
        return ((i, j, self.builder.load(total)) for (i, j), total in self.sums.items())


@operation(types.void)
def convolve_block(builder: ir.IRBuilder, maps: ir.Value, positions: ir.Value, *arguments: ir.Value) -> None:
    """out[targets[i] + j] += Σₜ weights[t·maps + i] · x[taps[t] + j], for i < maps, j < positions, t < count."""
    out, targets, x, taps, weights, count = arguments

    def emit(m: int, n: int) -> None:
        block = _Block(builder, m, n)
        with cgutils.for_range(builder, count) as loop:
            row = _at(builder, x, builder.load(_at(builder, taps, loop.index)))
            column = _at(builder, weights, builder.mul(loop.index, INT64(m)))
            block.multiply_add(
                lambda i: broadcast(builder, builder.load(_at(builder, column, i))),
                lambda j: builder.load(_at(builder, row, j)),
            )
        rows = [_at(builder, out, builder.load(_at(builder, targets, i))) for i in range(m)]
        for i, j, total in block.results():
            place = _at(builder, rows[i], j)
            builder.store(builder.fadd(builder.load(place), total), place)

    for m in _sizes(builder, maps, MOST_MAPS):
        for n in _sizes(builder, positions, most_positions(m)):
            emit(m, n)


@operation(types.void)
def correlate_block(builder: ir.IRBuilder, maps: ir.Value, count: ir.Value, *arguments: ir.Value) -> None:
    """out[i·count + j] = Σ over rows r and columns c of dy[targets[i] + r·width + c] · x[taps[j] + r·x_width + c]."""
    out, dy, targets, x, taps, rows, width, x_width = arguments

    def emit(m: int, n: int) -> None:
        block = _Block(builder, m, n)
        lefts = [_at(builder, dy, builder.load(_at(builder, targets, i))) for i in range(m)]
        rights = [_at(builder, x, builder.load(_at(builder, taps, j))) for j in range(n)]
        with cgutils.for_range(builder, rows) as row, cgutils.for_range(builder, width) as column:
            here = builder.add(builder.mul(row.index, width), column.index)
            there = builder.add(builder.mul(row.index, x_width), column.index)
            block.multiply_add(
                lambda i: builder.load(_at(builder, lefts[i], here)),
                lambda j: builder.load(_at(builder, rights[j], there)),
            )
        for i, j, total in block.results():
            builder.store(total, _at(builder, out, i * n + j))

    for m in _sizes(builder, maps, MOST_MAPS):
        for n in _sizes(builder, count, MOST_TAPS):
            emit(m, n)


@operation(types.void)
def matrix_block(builder: ir.IRBuilder, rows: ir.Value, *arguments: ir.Value) -> None:
    """out[i] += Σₖ weights[i·row_stride + k·column_stride] · x[k], for i < rows, k < count."""
    out, weights, row_stride, column_stride, x, count = arguments

    def emit(m: int) -> None:
        block = _Block(builder, m, 1)
        starts = [_at(builder, weights, builder.mul(row_stride, INT64(i))) for i in range(m)]
        with cgutils.for_range(builder, count) as loop:
            column = builder.mul(loop.index, column_stride)
            block.multiply_add(
                lambda i: broadcast(builder, builder.load(_at(builder, starts[i], column))),
                lambda _: builder.load(_at(builder, x, loop.index)),
            )
        for i, _, total in block.results():
            place = _at(builder, out, i)
            builder.store(builder.fadd(builder.load(place), total), place)

    for m in _sizes(builder, rows, MOST_ROWS):
        emit(m)


@operation(types.void)
def sparse_block(builder: ir.IRBuilder, columns: ir.Value, *arguments: ir.Value) -> None:
    """Adds Σₖ values[k] · (the row at matrix + offsets[k]) to the row at out, or without `adds` writes it.

    A row has `columns` floats, at most MOST_RUNS vectors, and these lie `out_step` or `step` floats apart.
    """
    out, out_step, adds, matrix, step, offsets, values, count = arguments
    numbers = INTEGERS([INT32(lane) for lane in range(LANES)])

    def emit(n: int, is_whole: bool) -> None:
        left = builder.trunc(builder.sub(columns, INT64((n - 1) * LANES)), INT32)
        block, inside = _Block(builder, 1, n), builder.icmp_signed("<", numbers, broadcast(builder, left))

        def place(row: ir.Value, apart: ir.Value, j: int) -> ir.Value:
            return builder.bitcast(_at(builder, row, builder.mul(apart, INT64(j))), REGISTER.as_pointer())

        def load(row: ir.Value, apart: ir.Value, j: int) -> ir.Value:
            if is_whole or j < n - 1:
                return builder.load(place(row, apart, j), align=4)
            name = f"llvm.masked.load.v{LANES}f32.p0"
            return call(builder, name, REGISTER, place(row, apart, j), INT32(4), inside, REGISTER(None))

        with builder.if_then(builder.icmp_signed("!=", adds, adds.type(0))):
            for (_, j), total in block.sums.items():
                builder.store(load(out, out_step, j), total)
        with cgutils.for_range(builder, count) as loop:
            row = _at(builder, matrix, builder.load(_at(builder, offsets, loop.index)))
            value = broadcast(builder, builder.load(_at(builder, values, loop.index)))
            block.multiply_add(lambda _: value, lambda j: load(row, step, j))
        for _, j, total in block.results():
            if is_whole or j < n - 1:
                builder.store(total, place(out, out_step, j), align=4)
            else:
                name = f"llvm.masked.store.v{LANES}f32.p0"
                call(builder, name, ir.VoidType(), total, place(out, out_step, j), INT32(4), inside)

    with builder.if_else(builder.icmp_signed("==", columns, INT64(MOST_RUNS * LANES))) as (whole, ragged):
        with whole:
            emit(MOST_RUNS, True)
        with ragged:
            for n in _sizes(builder, builder.sdiv(builder.add(columns, INT64(LANES - 1)), INT64(LANES)), MOST_RUNS):
                emit(n, False)


@operation(types.void)
def spin_block(builder: ir.IRBuilder, out: ir.Value, turns: ir.Value) -> None:
    """SUMS multiply-adds in each turn, which touch no memory."""
    block, operand = _Block(builder, 1, SUMS), builder.load(out)
    for (_, j), total in block.sums.items():
        builder.store(builder.load(_at(builder, out, j)), total)
    with cgutils.for_range(builder, turns):
        block.multiply_add(lambda _: operand, lambda _: operand)
    for _, j, total in block.results():
        builder.store(total, _at(builder, out, j))
