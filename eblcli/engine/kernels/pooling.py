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


@Kernel
def total(first: int, last: int, out: Vectors, x: Vectors, sizes: Ints, scale: Floats) -> None:
    height, width, rows, columns, tall, wide, down, across = geometry(sizes)
    for unit in range(first, last):
        for r in range(rows):
            line, top = out + (unit * rows + r) * columns, x + (unit * height + r * down) * width
            for c in range(columns):
                line[c] = splat(0)
            for u in range(tall):  # the long loop is the inner one
                for v in range(wide):
                    source, factor = top + (u * width + v), scale[0]
                    for c in range(columns):
                        line[c] += source[c * across] * factor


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
def credit_winner(
    dx: Vectors, x: Vectors, best: Vector, dy: Vector, width: int, tall: int, wide: int, adds: bool
) -> None:
    """The first element of a window that equals its maximum takes all of the gradient."""
    for u in range(tall):
        for v in range(wide):
            wins = x[u * width + v] == best
            share, dy = where(wins, dy, 0), where(wins, 0, dy)
            dx[u * width + v] = dx[u * width + v] + share if adds else share


@Kernel
def maximum_back(first: int, last: int, dx: Vectors, dy: Vectors, x: Vectors, y: Vectors, sizes: Ints) -> None:
    height, width, rows, columns, tall, wide, down, across = geometry(sizes)
    for unit in range(first, last):
        tiled = clear_unless_tiled(dx + unit * height * width, sizes)
        for r in range(rows):
            for c in range(columns):
                at, corner = (unit * rows + r) * columns + c, (unit * height + r * down) * width + c * across
                if tall == wide == down == across == 2:  # the usual case, unrolled
                    credit_winner(dx + corner, x + corner, y[at], dy[at], width, 2, 2, False)
                else:
                    credit_winner(dx + corner, x + corner, y[at], dy[at], width, tall, wide, not tiled)
