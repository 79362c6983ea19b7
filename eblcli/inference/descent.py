"""Inference of continuous variables, as loops in the graph. Each sample finds a step size of its own."""

from collections.abc import Callable

import numpy as np

from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.graph import Tensor, detach

from .coordinates import Curvature

Energy = Callable[[Tensor], Tensor]
ROUNDING = 1e-6  # of an energy in float32
TINY = 1e-30


def descend(smooth: Energy, start: Tensor, l1: np.ndarray, momentum: bool, steps: int, tolerance: float) -> Tensor:
    """Finds the z of least smooth(z) + Σ l1·|z|, by proximal gradient steps. With momentum, that is FISTA.

    A step is taken only if a parabola of the present curvature lies above the energy there. The curvature rises when
    it does not and sinks otherwise, quickly until the first refusal. Momentum restarts when it points uphill.
    """
    one, zero = ops.fixed(1), ops.fixed(0)

    def advance(
        _: Tensor, z: Tensor, last_move: Tensor, streak: Tensor, curvature: Tensor, sinking: Tensor, going: Tensor
    ) -> list[Tensor]:
        y = ops.add(z, ops.scaled(last_move, ops.divide(streak, ops.affine(streak, 1, 3)))) if momentum else z
        height, slope = _with_slope(smooth, y)
        size = ops.divide(one, curvature)
        tried = ops.subtract(y, ops.scaled(slope, size))
        if l1.any():
            tried = ops.shrink(tried, ops.scaled(ops.fixed(l1), size))
        step, move = ops.subtract(tried, y), ops.subtract(tried, z)
        gain = ops.multiply(ops.dot(step, step), ops.affine(curvature, 0.5))
        parabola = ops.add(ops.add(height, ops.dot(slope, step)), gain)
        scale = ops.affine(ops.absolute(height), 1, TINY / ROUNDING)
        is_taken = ops.multiply(going, ops.above(ops.add(parabola, scale, ROUNDING), smooth(tried)))
        is_settled = ops.multiply(is_taken, ops.above(ops.affine(scale, tolerance), gain))
        next_streak = ops.multiply(ops.affine(streak, 1, 1), ops.above(ops.dot(step, move), zero))
        return [
            ops.choose(is_taken, tried, z),
            ops.choose(is_taken, move, last_move),
            ops.choose(is_taken, next_streak, streak),
            ops.multiply(curvature, ops.choose(is_taken, sinking, ops.affine(going, 1, 1))),
            ops.choose(is_taken, sinking, ops.fixed(0.9)),
            ops.subtract(going, is_settled),
        ]

    first = [start, ops.fixed(np.zeros(start.shape)), zero, one, ops.fixed(0.5), one]
    return ops.loop(first, advance, steps, stops_early=True)[0]


def descend_coordinates(
    smooth: Energy, start: Tensor, l1: np.ndarray, curvature: Curvature, steps: int, tolerance: float
) -> Tensor:
    """Does the same for a quadratic energy. A sweep costs a third of a step of FISTA or less, and gains far more."""
    height, slope = _with_slope(smooth, start)
    return ops.lasso(start, height, slope, *curvature, l1, steps, tolerance)


def langevin(energy: Energy, start: Tensor, beta: float, steps: int) -> Tensor:
    """Draws from exp(−β·energy), by Langevin steps with a Metropolis test. The first half also tunes their size."""

    def advance(iteration: Tensor, z: Tensor, height: Tensor, slope: Tensor, size: Tensor) -> list[Tensor]:
        kick = ops.noise("langevin", z.shape, iteration, normal=True)
        tried = ops.add(ops.add(z, ops.scaled(slope, size), -beta), ops.scaled(kick, ops.sqrt(ops.affine(size, 2))))
        new_height, new_slope = _with_slope(energy, tried)
        back = ops.add(ops.subtract(z, tried), ops.scaled(new_slope, size), beta)
        balance = ops.add(ops.affine(ops.dot(kick, kick), 0.5), ops.divide(ops.dot(back, back), size), -0.25)
        odds = ops.exp(ops.add(balance, ops.subtract(height, new_height), beta))
        is_taken = ops.above(odds, ops.noise("metropolis", (1, 1, 1), iteration))
        tuned = ops.multiply(size, ops.affine(is_taken, 0.6, 0.7))  # steady where 57% are taken, which is best
        pairs = [(tried, z), (new_height, height), (new_slope, slope)]
        is_tuning = ops.affine(iteration, -1, steps / 2)
        return [*(ops.choose(is_taken, *pair) for pair in pairs), ops.choose(is_tuning, tuned, size)]

    return ops.loop([start, *_with_slope(energy, start), ops.fixed(0.1 / beta)], advance, steps)[0]


def _with_slope(energy: Energy, z: Tensor) -> tuple[Tensor, Tensor]:
    height = energy(z := detach(z))
    return height, derivatives(height, ops.fixed(1), [z]).get(z) or ops.fixed(np.zeros(z.shape))
