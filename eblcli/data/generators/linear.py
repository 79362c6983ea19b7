import numpy as np
from pydantic import Field

from eblcli.config.options import NonNegative

from ..dataset import Description
from ..fields import Fields, RowField, ValuesField
from .base import ArrayGenerator


class Linear(ArrayGenerator):
    """For regression: Gaussian inputs, and targets that are a fixed linear function of them, plus noise."""

    name = "linear"

    inputs: int = Field(10, ge=1, le=10_000)
    outputs: int = Field(1, ge=1, le=1000)
    noise: NonNegative = Field(0.1, description="its standard deviation")

    def description(self) -> Description:
        return Description(Fields(input=RowField(shape=(self.inputs, 1, 1)), label=ValuesField(count=self.outputs)))

    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        weights = np.random.default_rng([self.seed, 3]).normal(size=(self.inputs + 1, self.outputs))
        x = random.standard_normal((len(numbers), self.inputs), np.float32)
        y = x @ weights[1:] + weights[0] + self.noise * random.normal(size=(len(numbers), self.outputs))
        return x[:, :, None, None], y.astype(np.float32)
