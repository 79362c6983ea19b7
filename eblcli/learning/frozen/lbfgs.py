"""Minimises a smooth function by limited-memory BFGS."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

HISTORY, MAX_STEPS, MAX_HALVINGS = 10, 500, 20
SUFFICIENT_DECREASE = 1e-4
TOLERANCE = 1e-6  # the gain that is still expected, as a share of the value. Sums of float32 resolve little less


class Slope(NamedTuple):
    """A function at one point."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray  # a positive estimate of the Hessian's diagonal, which preconditions the steps


def minimize(function: Callable[[np.ndarray], Slope], start: np.ndarray) -> np.ndarray:
    """Returns the point at which a function that is never negative is least."""
    point, here = start, function(start)
    history = deque[tuple[np.ndarray, np.ndarray]](maxlen=HISTORY)  # steps, and the changes of the gradient
    for _ in range(MAX_STEPS):
        step = _direction(here, history)
        expected = -np.vdot(step, here.gradient)
        if expected <= TOLERANCE * here.value:
            break
        for _ in range(MAX_HALVINGS):
            if (there := function(point + step)).value < here.value - SUFFICIENT_DECREASE * expected:
                break
            step, expected = step / 2, expected / 2
        else:
            break  # what is left to gain is below the rounding error
        if np.vdot(step, change := there.gradient - here.gradient) > 0:
            history.append((step, change))
        point, here = point + step, there
    return point


def _direction(here: Slope, history: deque[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Returns the quasi-Newton step, by Nocedal's two loops."""
    direction, shares = -here.gradient, []
    for step, change in reversed(history):
        shares.append(np.vdot(step, direction) / np.vdot(step, change))
        direction -= shares[-1] * change
    direction /= here.curvature
    if history:
        step, change = history[-1]
        direction *= np.vdot(step, change) / np.vdot(change, change / here.curvature)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        direction += (share - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction
