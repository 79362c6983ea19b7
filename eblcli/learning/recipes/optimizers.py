"""Optimisers: each names the arrays that it keeps, and the kernel that steps the weights."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from eblcli.config.options import Count, Fraction, Kind, Positive, one_of
from eblcli.engine import kernels
from eblcli.engine.executor import lanes
from eblcli.engine.gradients import Sum
from eblcli.engine.steps import Address, Step


class Optimizer(Kind):
    """An optimiser turns the summed gradient into a change of the weights."""

    default_rate: ClassVar[float]
    default_momentum: ClassVar[float] = 0
    state: ClassVar[tuple[str, ...]]  # arrays with a number for each weight
    sizes_in_a_step: ClassVar[int] = 1  # the columns of `step_sizes`. Those of the slow weights follow them

    @abstractmethod
    def step(self, gradient: Sum, skips_caches: bool, l1: float, l2: float, momentum: float) -> Step:
        """Returns the kernel step that updates one span of the weights."""

    def step_sizes(self, rates: np.ndarray, steps: np.ndarray, momentum: float) -> np.ndarray:
        """Returns the numbers that the kernel needs for each of the `steps`, which count from 1."""
        return rates[:, None]

    def _step(self, kernel: str, gradient: Sum, skips_caches: bool, settings: list[float], *more: int) -> Step:
        weights, *state = (Address(name, gradient.span.start) for name in ("weights", *self.state))
        step_sizes = Address("step_sizes", self.sizes_in_a_step * gradient.is_slow)
        common = (*gradient.arguments, skips_caches, weights, step_sizes, np.array(settings, np.float32))
        return Step(getattr(kernels.update, kernel), len(gradient.span) // lanes(), *common, *state, *more)


class Sgd(Optimizer):
    """v = momentum·v + g, then w −= rate·v. The rate defaults to 0.01, and the momentum to 0."""

    name = "sgd"
    default_rate = 0.01
    state = ("velocity",)

    def step(self, gradient: Sum, skips_caches: bool, l1: float, l2: float, momentum: float) -> Step:
        return self._step("sgd", gradient, skips_caches, [l1, l2, momentum], 0, False)


class Adam(Optimizer):
    """Kingma and Ba's method, with `momentum` as β₁. The rate defaults to 0.001, and the momentum to 0.9."""

    name = "adam"
    default_rate = 0.001
    default_momentum = 0.9
    state = ("mean", "mean_square")
    sizes_in_a_step = 2

    beta2: Fraction = 0.999
    epsilon: Positive = 1e-8

    def step(self, gradient: Sum, skips_caches: bool, l1: float, l2: float, momentum: float) -> Step:
        return self._step("adam", gradient, skips_caches, [l1, l2, 1 - momentum, 1 - self.beta2])

    def step_sizes(self, rates: np.ndarray, steps: np.ndarray, momentum: float) -> np.ndarray:
        correction = np.sqrt(1 - self.beta2**steps)
        return np.stack([rates * correction / (1 - momentum**steps), self.epsilon * correction], 1)


class LevenbergMarquardt(Optimizer):
    """SGD in which each weight's rate is divided by μ + h, its curvature from bbprop. The rate defaults to 0.0001."""

    name = "levenberg_marquardt"
    default_rate = 1e-4
    state = ("velocity", "scales")

    mu: Positive = 0.02
    samples: Count = Field(100, description="h is the mean over this many")
    period: Count = Field(4000, description="h is renewed after this many samples, and at the start of each epoch")

    def step(self, gradient: Sum, skips_caches: bool, l1: float, l2: float, momentum: float) -> Step:
        return self._step("sgd", gradient, skips_caches, [l1, l2, momentum], True)


_OPTIMIZERS: list[type[Optimizer]] = [Sgd, Adam, LevenbergMarquardt]
OPTIMIZERS = {kind.name: kind for kind in _OPTIMIZERS}
AnyOptimizer = Annotated[Optimizer, one_of("optimizer", OPTIMIZERS | {"lm": LevenbergMarquardt})]
