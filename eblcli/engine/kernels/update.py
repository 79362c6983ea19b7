"""The gradient reduction: adding up the tiles' gradients, and stepping the weights.

A unit is a vector of weights. `step_sizes` holds the numbers that change with each batch, and `settings` the others.
A weight is loaded before its state is stored: their addresses agree in the low bits, so a later load would wait.
"""

import math

from .extents import Arguments, Extents, extent_of, same
from .interpreter import CARRIES, ENDS, SCHEDULE, TILES
from .jit import inline, kernel
from .vectors import Floats, Indices, Ints, Vector, Vectors, splat, square_root, store_past_caches, where

TILED, PRODUCTS, TOTAL = 1, 2, 4  # the sources of a gradient: the tiles' buffers, outer products, or a finished sum


@inline
def summed(
    i: int, gradients: Vectors, total: Vectors, products: Vectors, stride: int, sources: int, tiles: int, carries: int
) -> Vector:
    """Strictly in the order of the tiles, however they fell into rounds."""
    if sources == PRODUCTS:
        return products[i]
    result = total[i] if sources == TOTAL or (carries and sources & TILED) else splat(0)
    for tile in range(tiles if sources & TILED else 0):
        result += gradients[tile * stride + i]
    return result + products[i] if sources & PRODUCTS else result


@inline
def decayed(gradient: Vector, weight: Vector, l1: float, l2: float) -> Vector:
    gradient += weight * l2
    return gradient + where(weight > 0, l1, where(weight < 0, -l1, 0)) if l1 else gradient


@inline
def put(place: Vectors, weight: Vector, skips_caches: int) -> None:
    if skips_caches:
        store_past_caches(place, weight)
    else:
        place[0] = weight


def _sum_extents(units: int, a: Arguments) -> Extents:
    return same(units, "gradients", "total", "products") | {"schedule": SCHEDULE}


@kernel(_sum_extents)
def carry(
    first: int,
    last: int,
    gradients: Vectors,
    total: Vectors,
    products: Vectors,
    stride: int,
    sources: int,
    schedule: Ints,
    at_the_end_too: int,
) -> None:
    tiles, carries, sources = schedule[TILES], schedule[CARRIES], sources if schedule[ENDS] else sources & TILED
    if at_the_end_too or not schedule[ENDS]:
        for i in range(first, last):
            total[i] = summed(i, gradients, total, products, stride, sources, tiles, carries)


def _sgd_extents(units: int, a: Arguments) -> Extents:
    state = same(units, "weights", "velocity") | {"scales": units if a.has_scales else 0}
    return _sum_extents(units, a) | state | {"step_sizes": 1, "settings": 3}


@kernel(_sgd_extents)
def sgd(
    first: int,
    last: int,
    gradients: Vectors,
    total: Vectors,
    products: Vectors,
    stride: int,
    sources: int,
    schedule: Ints,
    skips_caches: int,
    weights: Vectors,
    step_sizes: Floats,
    settings: Floats,
    velocity: Vectors,
    scales: Vectors,
    has_scales: int,
) -> None:
    """With `scales`, each weight has a rate of its own."""
    tiles, carries, rate = schedule[TILES], schedule[CARRIES], step_sizes[0]
    l1, l2, momentum = settings[0], settings[1], settings[2]
    if schedule[ENDS]:
        for i in range(first, last):
            weight = weights[i]
            gradient = decayed(summed(i, gradients, total, products, stride, sources, tiles, carries), weight, l1, l2)
            move = velocity[i] * momentum + gradient
            velocity[i] = move
            put(weights + i, weight - (move * scales[i] if has_scales else move) * rate, skips_caches)


def _adam_extents(units: int, a: Arguments) -> Extents:
    return _sum_extents(units, a) | same(units, "weights", "mean", "mean_square") | {"step_sizes": 2, "settings": 4}


@kernel(_adam_extents)
def adam(
    first: int,
    last: int,
    gradients: Vectors,
    total: Vectors,
    products: Vectors,
    stride: int,
    sources: int,
    schedule: Ints,
    skips_caches: int,
    weights: Vectors,
    step_sizes: Floats,
    settings: Floats,
    mean: Vectors,
    mean_square: Vectors,
) -> None:
    """`step_sizes` has the rate and epsilon, both with the bias corrections folded in."""
    tiles, carries, rate, epsilon = schedule[TILES], schedule[CARRIES], step_sizes[0], step_sizes[1]
    l1, l2, forget_mean, forget_square = settings[0], settings[1], settings[2], settings[3]
    if schedule[ENDS]:
        for i in range(first, last):
            weight = weights[i]
            gradient = decayed(summed(i, gradients, total, products, stride, sources, tiles, carries), weight, l1, l2)
            average = mean[i] + (gradient - mean[i]) * forget_mean
            square = mean_square[i] + (gradient * gradient - mean_square[i]) * forget_square
            mean[i], mean_square[i] = average, square
            put(weights + i, weight - average * rate / (square_root(square) + epsilon), skips_caches)


def _unit_norm_extents(units: int, a: Arguments) -> Extents:
    members, weights = extent_of(a.starts) - 1, extent_of(a.members)
    return {"schedule": SCHEDULE, "starts": units + 1, "members": members, "weights": weights}


@kernel(_unit_norm_extents)
def unit_norm(first: int, last: int, schedule: Ints, weights: Floats, members: Indices, starts: Indices) -> None:
    """A unit is a group of weights, listed in `members` from its start, which is brought to length 1."""
    if schedule[ENDS]:
        for group in range(first, last):
            square = 1e-30
            for i in range(starts[group], starts[group + 1]):
                square += weights[members[i]] * weights[members[i]]
            factor = 1 / math.sqrt(square)
            for i in range(starts[group], starts[group + 1]):
                weights[members[i]] *= factor
