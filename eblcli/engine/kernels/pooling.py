"""Sums and maxima over windows. A unit is a map, and `sizes` has the fields of `geometry`."""

from .jit import Kernel, inline
from .vectors import Floats, Ints, Vector, Vectors, splat, where


@inline
def geometry(sizes: Ints) -> tuple[int, ...]:
    """Rows and columns of the input, the output, the window and the stride."""
    return sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], sizes[6], sizes[7]


@inline
def clear_unless_tiled(dx: Vectors, sizes: Ints) -> bool:
    """Where the windows cover the map exactly once, gradients are written and need not be added up from zero."""
    height, width, rows, columns, tall, wide, down, across = geometry(sizes)
    tiled = tall == down and wide == across and rows * tall == height and columns * wide == width
    if not tiled:
        for i in range(height * width):
            dx[i] = splat(0)
    return tiled


@inline
def row_sum(x: Vectors, wide: int) -> Vector:
    """The usual widths take no loop."""
    result = x[0] + x[1] if wide > 1 else x[0]
    if wide > 2:
        result += x[2] + x[3] if wide > 3 else x[2]
        for v in range(4, wide):
            result += x[v]
    return result


@Kernel
def total(first: int, last: int, out: Vectors, x: Vectors, sizes: Ints, scale: Floats) -> None:
    factor = scale[0]
    height, width, rows, columns, tall, wide, down, across = geometry(sizes)
    for unit in range(first, last):
        for r in range(rows):
            line, top = out + (unit * rows + r) * columns, x + (unit * height + r * down) * width
            for c in range(columns):
                result = splat(0)
                for u in range(tall):
                    result += row_sum(top + (u * width + c * across), wide)
                line[c] = result * factor


@Kernel
def total_back(first: int, last: int, dx: Vectors, dy: Vectors, sizes: Ints, scale: Floats) -> None:
    height, width, rows, columns, tall, wide, down, across = geometry(sizes)
    for unit in range(first, last):
        tiled = clear_unless_tiled(dx + unit * height * width, sizes)
        for r in range(rows):
            line, top = dy + (unit * rows + r) * columns, dx + (unit * height + r * down) * width
            for u in range(tall):
                for v in range(wide):
                    target, factor = top + (u * width + v), scale[0]
                    for c in range(columns):
                        share = line[c] * factor
                        target[c * across] = share if tiled else target[c * across] + share


@inline
def largest(x: Vectors, width: int, tall: int, wide: int) -> Vector:
    best = x[0]
    for u in range(tall):
        for v in range(wide):
            best = where(best > x[u * width + v], best, x[u * width + v])
    return best


@Kernel
def maximum(first: int, last: int, out: Vectors, x: Vectors, sizes: Ints) -> None:
    height, width, rows, columns, tall, wide, down, across = geometry(sizes)
    for unit in range(first, last):
        for r in range(rows):
            line, top = out + (unit * rows + r) * columns, x + (unit * height + r * down) * width
            if tall == wide == 2:  # the usual case, unrolled
                for c in range(columns):
                    line[c] = largest(top + c * across, width, 2, 2)
            else:
                for c in range(columns):
                    line[c] = largest(top + c * across, width, tall, wide)


@inline
def winner_of(x: Vectors, best: Vector, width: int, tall: int, wide: int) -> Vector:
    """The place in its window of the first element that equals the maximum."""
    winner = splat(0)
    for u in range(tall - 1, -1, -1):
        for v in range(wide - 1, -1, -1):
            winner = where(x[u * width + v] == best, u * wide + v, winner)
    return winner


@Kernel
def winners(first: int, last: int, out: Vectors, x: Vectors, y: Vectors, sizes: Ints) -> None:
    height, width, rows, columns, tall, wide, down, across = geometry(sizes)
    for unit in range(first, last):
        for r in range(rows):
            at, top = (unit * rows + r) * columns, x + (unit * height + r * down) * width
            if tall == wide == 2:
                for c in range(columns):
                    out[at + c] = winner_of(top + c * across, y[at + c], width, 2, 2)
            else:
                for c in range(columns):
                    out[at + c] = winner_of(top + c * across, y[at + c], width, tall, wide)


@inline
def credit(dx: Vectors, winner: Vector, dy: Vector, width: int, tall: int, wide: int, adds: bool) -> None:
    for u in range(tall):
        for v in range(wide):
            share = where(winner == u * wide + v, dy, 0)
            dx[u * width + v] = dx[u * width + v] + share if adds else share


@Kernel
def maximum_back(first: int, last: int, dx: Vectors, dy: Vectors, winner: Vectors, sizes: Ints) -> None:
    height, width, rows, columns, tall, wide, down, across = geometry(sizes)
    for unit in range(first, last):
        tiled = clear_unless_tiled(dx + unit * height * width, sizes)
        for r in range(rows):
            at, top = (unit * rows + r) * columns, dx + (unit * height + r * down) * width
            if tall == wide == down == across == 2:
                for c in range(columns):
                    credit(top + 2 * c, winner[at + c], dy[at + c], width, 2, 2, False)
            else:
                for c in range(columns):
                    credit(top + c * across, winner[at + c], dy[at + c], width, tall, wide, not tiled)
