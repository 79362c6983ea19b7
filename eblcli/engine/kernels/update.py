"""What happens when the threads meet: adding up the tiles' gradients, and stepping the weights.

A unit is a vector of weights. `pace` holds the numbers that change with each batch, and `settings` the others.
"""

from .jit import Kernel, inline
from .player import CARRIES, TILES, UPDATES
from .vectors import Floats, Ints, Vector, Vectors, splat, square_root, where


@inline
def summed(i: int, gradients: Vectors, stride: int, total: Vectors, tiles: int, carries: int) -> Vector:
    """Strictly in the order of the tiles, however they fell into rounds."""
    result = total[i] if carries else splat(0)
    for tile in range(tiles):
        result += gradients[tile * stride + i]
    return result


@inline
def decayed(gradient: Vector, weight: Vector, l1: float, l2: float) -> Vector:
    return gradient + weight * l2 + where(weight > 0, l1, where(weight < 0, -l1, 0))


@Kernel
def carry(first: int, last: int, gradients: Vectors, stride: int, total: Vectors, schedule: Ints) -> None:
    tiles, carries = schedule[TILES], schedule[CARRIES]
    if not schedule[UPDATES]:
        for i in range(first, last):
            total[i] = summed(i, gradients, stride, total, tiles, carries)


@Kernel
def sgd(
    first: int,
    last: int,
    gradients: Vectors,
    stride: int,
    total: Vectors,
    schedule: Ints,
    weights: Vectors,
    pace: Floats,
    settings: Floats,
    velocity: Vectors,
    scales: Vectors,
    has_scales: int,
) -> None:
    """With `scales`, each weight has a rate of its own."""
    tiles, carries, rate = schedule[TILES], schedule[CARRIES], pace[0]
    l1, l2, momentum = settings[0], settings[1], settings[2]
    if schedule[UPDATES]:
        for i in range(first, last):
            gradient = decayed(summed(i, gradients, stride, total, tiles, carries), weights[i], l1, l2)
            move = velocity[i] * momentum + gradient
            velocity[i] = move
            weights[i] -= (move * scales[i] if has_scales else move) * rate


@Kernel
def adam(
    first: int,
    last: int,
    gradients: Vectors,
    stride: int,
    total: Vectors,
    schedule: Ints,
    weights: Vectors,
    pace: Floats,
    settings: Floats,
    mean: Vectors,
    mean_square: Vectors,
) -> None:
    """`pace` has the rate and epsilon, both with the bias corrections folded in."""
    tiles, carries, rate, epsilon = schedule[TILES], schedule[CARRIES], pace[0], pace[1]
    l1, l2, forget_mean, forget_square = settings[0], settings[1], settings[2], settings[3]
    if schedule[UPDATES]:
        for i in range(first, last):
            gradient = decayed(summed(i, gradients, stride, total, tiles, carries), weights[i], l1, l2)
            average = mean[i] + (gradient - mean[i]) * forget_mean
            square = mean_square[i] + (gradient * gradient - mean_square[i]) * forget_square
            mean[i], mean_square[i] = average, square
            weights[i] -= average * rate / (square_root(square) + epsilon)
