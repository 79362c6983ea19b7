import numpy as np
from pydantic import Field

from eblcli.config.options import Count, Index, NonNegative

from ..dataset import Description
from ..fields import Fields, RowField, ValuesField
from .base import ArrayGenerator


class Ring(ArrayGenerator):
    """A problem with two right answers: x is uniform in ±0.9, and y is ±√(1 − x²), plus noise."""

    name = "ring"

    train: Count = Field(2000, description="samples, including those that `data.validation` holds out")
    test: Index = 1000
    noise: NonNegative = Field(0.05, description="its standard deviation")

    def description(self) -> Description:
        return Description(Fields(input=RowField(shape=(1, 1, 1)), label=ValuesField(count=1)))

    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        x = random.uniform(-0.9, 0.9, (len(numbers), 1))
        y = random.choice([-1, 1], x.shape) * np.sqrt(1 - x**2) + self.noise * random.normal(size=x.shape)
        return x[:, :, None, None].astype(np.float32), y.astype(np.float32)
