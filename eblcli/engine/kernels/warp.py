"""Resamples each lane's picture through a map of its own."""

from .extents import Arguments, Extents, require, same
from .jit import inline, kernel
from .pointwise import exp_of
from .vectors import Floats, Vector, Vectors, cosine, floor, gather, sine, where


@inline
def within(position: Vector, last: int) -> Vector:
    """NaN becomes 0 here, since the result is used as an index."""
    return where(position > 0, where(position < last, position, last), 0)


@inline
def blend(a: Vector, b: Vector, share: Vector) -> Vector:
    return a + (b - a) * share


def _extents(units: int, a: Arguments) -> Extents:
    require(units <= a.rows and min(a.knot_rows, a.knot_columns) >= 2)
    pictures = same(a.maps * a.rows * a.columns, "out", "x")
    return pictures | {"draws": 8, "knots": 2 * a.knot_rows * a.knot_columns, "amounts": 7}


@kernel(_extents)
def warp(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    draws: Vectors,
    knots: Vectors,
    amounts: Floats,
    maps: int,
    rows: int,
    columns: int,
    knot_rows: int,
    knot_columns: int,
) -> None:
    """A unit is a row. `draws` are in [−1, 1), and `knots` displace a coarse grid, along x and then along y."""
    zoom, stretch, angle = exp_of(draws[2] * amounts[1]), exp_of(draws[3] * amounts[2] / 2), draws[4] * amounts[3]
    wide = where(draws[6] * amounts[5] < 0, -1, 1) * zoom * stretch
    tall = where(draws[7] * amounts[6] < 0, -1, 1) * zoom / stretch
    cos, sin, shear = cosine(angle), sine(angle), draws[5] * amounts[4]
    xx, xy, yx, yy = wide * cos, wide * (shear * cos - sin), tall * sin, tall * (shear * sin + cos)
    middle_x, middle_y = (columns - 1) / 2, (rows - 1) / 2
    plane, knot_plane = rows * columns, knot_rows * knot_columns
    knot_step_x, knot_step_y = (knot_columns - 1) / max(columns - 1, 1), (knot_rows - 1) / max(rows - 1, 1)

    for row in range(first, last):
        start_x = draws[0] * amounts[0] + middle_x + xy * (row - middle_y)
        start_y = draws[1] * amounts[0] + middle_y + yy * (row - middle_y)
        i = min(int(row * knot_step_y), knot_rows - 2)
        down = row * knot_step_y - i
        for column in range(columns):
            j = min(int(column * knot_step_x), knot_columns - 2)
            across, a = column * knot_step_x - j, knots + (i * knot_columns + j)
            b, c, d = a + knot_columns, a + knot_plane, a + (knot_plane + knot_columns)
            bend_x = blend(blend(a[0], a[1], across), blend(b[0], b[1], across), down)
            bend_y = blend(blend(c[0], c[1], across), blend(d[0], d[1], across), down)
            at_x = within(start_x + xx * (column - middle_x) + bend_x, columns - 1)
            at_y = within(start_y + yx * (column - middle_x) + bend_y, rows - 1)
            left, top = within(floor(at_x), max(columns - 2, 0)), within(floor(at_y), max(rows - 2, 0))
            corner, right, below = top * columns + left, min(columns - 1, 1), min(rows - 1, 1) * columns
            for unit in range(maps):
                source = x + unit * plane
                upper = blend(gather(source, corner), gather(source + right, corner), at_x - left)
                lower = blend(gather(source + below, corner), gather(source + (below + right), corner), at_x - left)
                out[unit * plane + row * columns + column] = blend(upper, lower, at_y - top)
