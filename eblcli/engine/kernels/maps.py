"""Sums, copies and scalings along one axis of a tensor."""

from .extents import Arguments, Extents, require, same
from .jit import inline, kernel
from .vectors import LANES, Floats, Ints, Vector, Vectors, lane_sum, load_run, magnitude, splat, square_root, where


@kernel(lambda units, a: same(units * a.size, "out", "x") | same(units, "gain", "bias"))
def scale_and_shift(first: int, last: int, out: Vectors, x: Vectors, gain: Floats, bias: Floats, size: int) -> None:
    """A unit is a map of `size` elements."""
    for unit in range(first, last):
        a, b = gain[unit], bias[unit]
        for i in range(unit * size, (unit + 1) * size):
            out[i] = x[i] * a + b


@kernel(lambda units, a: {"out": units, "x": units * a.size})
def total(first: int, last: int, out: Floats, x: Vectors, size: int) -> None:
    """The sum of each map over its elements and the lanes."""
    for unit in range(first, last):
        values, even, odd = x + unit * size, splat(0), splat(0)
        for i in range(0, size - 1, 2):
            even, odd = even + values[i], odd + values[i + 1]
        out[unit] = lane_sum(even + odd + values[size - 1] if size & 1 else even + odd)


@kernel(lambda units, a: {"out": units} | same(units * a.size, "a", "b"))
def dot(first: int, last: int, out: Floats, a: Vectors, b: Vectors, size: int) -> None:
    for unit in range(first, last):
        products = splat(0)
        for i in range(unit * size, (unit + 1) * size):
            products += a[i] * b[i]
        out[unit] = lane_sum(products)


@kernel(lambda units, a: same(units * a.size, "out", "weights") | {"scale": units})
def scale_kernels(first: int, last: int, out: Floats, weights: Floats, scale: Floats, size: int) -> None:
    """A unit is the `size` weights that feed one map."""
    for unit in range(first, last):
        factor = scale[unit]
        for i in range(unit * size, (unit + 1) * size):
            out[i] = weights[i] * factor


@kernel(lambda units, a: {"out": units} | same(units * a.size, "a", "b"))
def dot_of_kernels(first: int, last: int, out: Floats, a: Floats, b: Floats, size: int) -> None:
    for unit in range(first, last):
        products, rest = splat(0), unit * size + size // LANES * LANES
        for i in range(unit * size, rest, LANES):
            products += load_run(a + i) * load_run(b + i)
        result = lane_sum(products)
        for i in range(rest, (unit + 1) * size):
            result += a[i] * b[i]
        out[unit] = result


@inline
def moments(x: Vectors, size: int, middle: Vector) -> tuple[Vector, Vector]:
    """The means of x − middle and of its square. Short runs are added up first, which keeps rounding errors small."""
    first, second = splat(0), splat(0)
    for run in range((size + 31) // 32):
        plain, squared = splat(0), splat(0)
        for i in range(32 * run, min(32 * run + 32, size)):
            plain, squared = plain + (x[i] - middle), squared + (x[i] - middle) * (x[i] - middle)
        first, second = first + plain, second + squared
    return first / size, second / size


@kernel(lambda _, a: same(a.size, "out", "x") | {"epsilon": 1})
def standardize(first: int, last: int, out: Vectors, x: Vectors, size: int, epsilon: Floats) -> None:
    """There is one unit. The second pass finds the rounding error of the first, which a flat sample would magnify."""
    mean = moments(x, size, splat(0))[0]
    rest, square = moments(x, size, mean)
    gain = 1 / square_root(magnitude(square - rest * rest) + epsilon[0])
    for i in range(size):
        out[i] = (x[i] - mean - rest) * gain


@kernel(lambda units, _: same(units, "out", "values"))
def broadcast(first: int, last: int, out: Vectors, values: Floats) -> None:
    for i in range(first, last):
        out[i] = splat(values[i])


def _axis_extents(units: int, a: Arguments) -> Extents:
    require(units % a.inner == 0)
    return same(units, "sums", "values") | same(units * a.length, "x", "out")


@kernel(_axis_extents)
def sum_axis(first: int, last: int, sums: Vectors, x: Vectors, length: int, inner: int) -> None:
    """x is [outer, length, inner], and a unit is one of the [outer, inner] sums."""
    for outer in range(first // inner, (last + inner - 1) // inner):
        for unit in range(max(first, outer * inner), min(last, (outer + 1) * inner)):
            values, result = x + (unit + outer * (length - 1) * inner), splat(0)
            for k in range(length):
                result += values[k * inner]
            sums[unit] = result


@kernel(_axis_extents)
def repeat_axis(first: int, last: int, out: Vectors, values: Vectors, length: int, inner: int) -> None:
    """out is [outer, length, inner], and a unit is one of the [outer, inner] values."""
    for outer in range(first // inner, (last + inner - 1) // inner):
        low, high = max(first, outer * inner), min(last, (outer + 1) * inner)
        for k in range(length):
            line = out + (outer * (length - 1) + k) * inner
            for unit in range(low, high):
                line[unit] = values[unit]


def _remap_extents(units: int, a: Arguments) -> Extents:
    last_row = a.row_offsets[: a.rows].max()
    require(last_row < 0 or last_row + a.columns[: a.width].max() < a.x_size)
    maps = same(units * a.rows * a.width, "out", "dy") | same(units * a.x_size, "x", "dx")
    return maps | {"row_offsets": a.rows, "columns": a.width, "fill": 1}


@kernel(_remap_extents)
def remap(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    row_offsets: Ints,
    columns: Ints,
    rows: int,
    width: int,
    x_size: int,
    fill: Floats,
) -> None:
    """out[unit, r, c] = x[unit, row_offsets[r] + columns[c]], or `fill` where either is negative."""
    outside = splat(fill[0])
    for unit in range(first, last):
        for r in range(rows):
            line, source = out + (unit * rows + r) * width, x + (unit * x_size + row_offsets[r])
            inside = row_offsets[r] >= 0
            for c in range(width):
                line[c] = source[columns[c]] if inside and columns[c] >= 0 else outside


@kernel(_remap_extents)
def remap_back(
    first: int,
    last: int,
    dx: Vectors,
    dy: Vectors,
    row_offsets: Ints,
    columns: Ints,
    rows: int,
    width: int,
    x_size: int,
) -> None:
    for unit in range(first, last):
        for i in range(unit * x_size, (unit + 1) * x_size):
            dx[i] = splat(0)
        for r in range(rows):
            if row_offsets[r] >= 0:
                line, target = dy + (unit * rows + r) * width, dx + (unit * x_size + row_offsets[r])
                for c in range(width):
                    if columns[c] >= 0:
                        target[columns[c]] += line[c]


@kernel(lambda units, a: {"out": units, "a": a.a_size, "b": units - a.a_size})
def join(first: int, last: int, out: Vectors, a: Vectors, b: Vectors, a_size: int) -> None:
    for i in range(first, last):
        out[i] = a[i] if i < a_size else b[i - a_size]


def _paste_extents(units: int, a: Arguments) -> Extents:
    require(a.start + a.count <= a.size and a.copies <= 1)
    return same(units * a.size, "out", "whole") | {"band": units * a.count}


@kernel(_paste_extents)
def paste(
    first: int, last: int, out: Vectors, whole: Vectors, band: Vectors, size: int, start: int, count: int, copies: int
) -> None:
    """A unit is a map of `size` elements, of which `count` come from the band. Usually, out is the whole itself."""
    for unit in range(first, last):
        for i in range(unit * size, (unit + copies) * size):
            out[i] = whole[i]
        for i in range(count):
            out[unit * size + start + i] = band[unit * count + i]


@kernel(lambda units, a: {"out": units * a.length, "labels": a.length})
def one_hot(first: int, last: int, out: Vectors, labels: Vectors, length: int) -> None:
    for state in range(first, last):
        for site in range(length):
            out[state * length + site] = where(labels[site] == state, 1, 0)


@kernel(lambda units, a: same((a.classes - 1) * a.positions + units, "out", "x"))
def one_of_k_distances(first: int, last: int, out: Vectors, x: Vectors, classes: int, positions: int) -> None:
    """out[k] = ½‖x − t‖², where t is +1 at k and −1 elsewhere. A unit is a position in the maps."""
    for unit in range(first, last):
        after = splat(0)
        for k in range(classes - 1, -1, -1):  # sums from both ends, since subtracting a term would cancel digits
            i = k * positions + unit
            out[i] = after
            after += (x[i] + 1) * (x[i] + 1)
        before = splat(0)
        for k in range(classes):
            i = k * positions + unit
            out[i] = (before + out[i] + (x[i] - 1) * (x[i] - 1)) * 0.5
            before += (x[i] + 1) * (x[i] + 1)


def _delay_extents(units: int, a: Arguments) -> Extents:
    require(a.out_rows <= a.history + a.rows and a.left + a.columns <= a.width)
    return {
        "out": units * a.out_rows * a.columns,
        "x": units * a.rows * a.width,
        "saved": units * a.history * a.columns,
    }


@kernel(_delay_extents)
def delay(
    first: int,
    last: int,
    out: Vectors,
    x: Vectors,
    saved: Vectors,
    history: int,
    out_rows: int,
    rows: int,
    width: int,
    left: int,
    columns: int,
) -> None:
    """A unit is a map. Its `history` saved rows come before those of x, and the last rows of both are saved again."""
    for unit in range(first, last):
        old, new = saved + unit * history * columns, x + (unit * rows * width + left)
        for r in range(out_rows):
            line, source = (
                out + (unit * out_rows + r) * columns,
                old + r * columns if r < history else new + (r - history) * width,
            )
            for c in range(columns):
                line[c] = source[c]
        for r in range(rows, rows + history):
            line, source = old + (r - rows) * columns, old + r * columns if r < history else new + (r - history) * width
            for c in range(columns):
                line[c] = source[c]
