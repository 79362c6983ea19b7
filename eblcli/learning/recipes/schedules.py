"""How the learning rate changes, as a factor that depends on the epochs done so far."""

from abc import abstractmethod
from typing import Annotated

import numpy as np
from pydantic import Field

from eblcli.config.options import Kind, NonNegative, Positive, one_of

Factor = Annotated[float, Field(gt=0, le=1)]


class Schedule(Kind):
    """A schedule scales the learning rate by how many epochs are done."""

    @abstractmethod
    def at(self, done: np.ndarray, epochs: int) -> np.ndarray: ...


class Constant(Schedule):
    """The rate stays."""

    name = "constant"

    def at(self, done: np.ndarray, epochs: int) -> np.ndarray:
        return np.ones_like(done)


class Cosine(Schedule):
    """Falls to zero at the last epoch, along half a cosine."""

    name = "cosine"

    def at(self, done: np.ndarray, epochs: int) -> np.ndarray:
        return (1 + np.cos(np.pi * done / epochs)) / 2


class Linear(Schedule):
    """Falls to zero at the last epoch, along a line."""

    name = "linear"

    def at(self, done: np.ndarray, epochs: int) -> np.ndarray:
        return 1 - done / epochs


class Stepwise(Schedule):
    """Multiplied by `factor` after `every` so many epochs."""

    name = "step"

    every: Positive = 10
    factor: Factor = 0.1

    def at(self, done: np.ndarray, epochs: int) -> np.ndarray:
        return self.factor ** (done // self.every)


class Exponential(Schedule):
    """Falls smoothly, by `factor` in each epoch."""

    name = "exponential"
    shorthand = "factor"

    factor: Factor = 0.9

    def at(self, done: np.ndarray, epochs: int) -> np.ndarray:
        return self.factor**done


class InverseTime(Schedule):
    """Divided by 1 + `decay` × the epochs done."""

    name = "inverse_time"
    shorthand = "decay"

    decay: NonNegative = 1

    def at(self, done: np.ndarray, epochs: int) -> np.ndarray:
        return 1 / (1 + self.decay * done)


_SCHEDULES: list[type[Schedule]] = [Constant, Cosine, Linear, Stepwise, Exponential, InverseTime]
SCHEDULES = {kind.name: kind for kind in _SCHEDULES}
AnySchedule = Annotated[Schedule, one_of("schedule", SCHEDULES)]
