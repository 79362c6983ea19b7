"""What batch normalisation computes for each map, which is a unit. Lanes whose `share` is zero do not count."""

import math

from ..ops.normalization import MEAN, MOMENTS, SAMPLES, VARIANCE
from .extents import Arguments, Extents, require, same
from .interpreter import SCHEDULE, TILES
from .jit import kernel
from .maps import moments
from .vectors import Floats, Ints, Vectors, lane_sum, splat, where


def _tables(units: int, a: Arguments, **rows: int) -> Extents:
    require(units == a.maps)
    return {name: count * units for name, count in rows.items()}


@kernel(lambda units, _: same(units, "out", "variance") | {"epsilon": 1})
def inverse_deviation(first: int, last: int, out: Floats, variance: Floats, epsilon: Floats) -> None:
    for i in range(first, last):
        out[i] = 1 / math.sqrt(variance[i] + epsilon[0])


@kernel(lambda units, a: _tables(units, a, out=MOMENTS, x=a.size) | {"share": 1})
def tile_moments(first: int, last: int, out: Floats, x: Vectors, share: Vectors, maps: int, size: int) -> None:
    """The second pass finds the variance about the first one's mean, so that a large mean costs no digits."""
    counts = share[0] > 0
    samples = lane_sum(where(counts, 1, 0))
    for unit in range(first, last):
        mean = lane_sum(where(counts, moments(x + unit * size, size, splat(0))[0], 0)) / samples
        rests, squares = moments(x + unit * size, size, splat(mean))
        rest, square = lane_sum(where(counts, rests, 0)) / samples, lane_sum(where(counts, squares, 0)) / samples
        out[SAMPLES * maps + unit] = samples
        out[MEAN * maps + unit] = mean + rest
        out[VARIANCE * maps + unit] = abs(square - rest * rest)


@kernel(lambda units, a: _tables(units, a, out=MOMENTS, partials=MOMENTS) | {"schedule": SCHEDULE})
def batch_moments(first: int, last: int, out: Floats, partials: Floats, stride: int, schedule: Ints, maps: int) -> None:
    """Joins the tiles' moments, which lie `stride` apart, strictly in their order."""
    for unit in range(first, last):
        samples, total, squares = 0.0, 0.0, 0.0
        for tile in range(schedule[TILES]):
            own = partials + (tile * stride + unit)
            samples += own[SAMPLES * maps]
            total += own[SAMPLES * maps] * (own[MEAN * maps] + 0.0)
        for tile in range(schedule[TILES]):
            own = partials + (tile * stride + unit)
            distance = own[MEAN * maps] - total / samples
            squares += own[SAMPLES * maps] * (own[VARIANCE * maps] + distance * distance)
        out[SAMPLES * maps + unit] = samples
        out[MEAN * maps + unit] = total / samples
        out[VARIANCE * maps + unit] = squares / samples


@kernel(lambda units, _: same(units, "out", "partials") | {"schedule": SCHEDULE})
def batch_total(first: int, last: int, out: Floats, partials: Floats, stride: int, schedule: Ints) -> None:
    """A unit is one number, which is added up over the tiles strictly in their order."""
    for unit in range(first, last):
        total = 0.0
        for tile in range(schedule[TILES]):
            total += partials[tile * stride + unit]
        out[unit] = total


@kernel(lambda units, a: _tables(units, a, out=2, dy=a.size, x=a.size, mean=1, inverse_deviation=1))
def tile_slopes(
    first: int,
    last: int,
    out: Floats,
    dy: Vectors,
    x: Vectors,
    mean: Floats,
    inverse_deviation: Floats,
    maps: int,
    size: int,
) -> None:
    """The two rows of out are the gradients of the bias and of the gain. In the spare lanes, dy is zero."""
    for unit in range(first, last):
        total, product, middle = splat(0), splat(0), mean[unit]
        for i in range(unit * size, (unit + 1) * size):
            total, product = total + dy[i], product + dy[i] * (x[i] - middle)
        out[unit], out[maps + unit] = lane_sum(total), lane_sum(product) * inverse_deviation[unit]


def _back_extents(units: int, a: Arguments) -> Extents:
    sizes = same(a.size, "dx", "dy", "x") | same(1, "mean", "inverse_deviation", "gain")
    return _tables(units, a, slopes=2, **sizes) | {"share": 1}


@kernel(_back_extents)
def batch_norm_back(
    first: int,
    last: int,
    dx: Vectors,
    dy: Vectors,
    x: Vectors,
    mean: Floats,
    inverse_deviation: Floats,
    gain: Floats,
    slopes: Floats,
    share: Vectors,
    maps: int,
    size: int,
) -> None:
    """`slopes` are the batch's totals of `tile_slopes`. They carry the derivative through the mean and the variance."""
    each = share[0] / size
    for unit in range(first, last):
        middle, scale = mean[unit], gain[unit] * inverse_deviation[unit]
        offset, tilt = each * slopes[unit], each * (slopes[maps + unit] * inverse_deviation[unit])
        for i in range(unit * size, (unit + 1) * size):
            dx[i] = (dy[i] - offset - tilt * (x[i] - middle)) * scale


@kernel(lambda units, a: _tables(units, a, out=1, running=1, table=MOMENTS) | {"momentum": 1})
def running_average(
    first: int,
    last: int,
    out: Floats,
    running: Floats,
    table: Floats,
    momentum: Floats,
    row: int,
    batch: int,
    maps: int,
    size: int,
) -> None:
    """Moves towards the mean or the unbiased variance. A short batch moves it less, by its degrees of freedom."""
    lost = int(row == VARIANCE)
    for unit in range(first, last):
        values = table[SAMPLES * maps + unit] * size
        change = values * table[row * maps + unit] - (values - lost) * running[unit]
        out[unit] = running[unit] + momentum[0] * change / (batch * size - lost)
