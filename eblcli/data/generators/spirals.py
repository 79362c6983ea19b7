import numpy as np
from pydantic import Field

from eblcli.config.options import NonNegative, Positive

from ..dataset import Description
from ..fields import ClassField, Fields, RowField
from .base import ArrayGenerator


class Spirals(ArrayGenerator):
    """Points in the plane along interleaved arms, each of which is a class. `ebl show` can draw their energy."""

    name = "spirals"

    arms: int = Field(2, ge=1, le=100)
    turns: Positive = 1
    noise: NonNegative = Field(0.04, description="its standard deviation, where the arms end 1 from the centre")

    def description(self) -> Description:
        label = ClassField(classes=[str(arm) for arm in range(self.arms)])
        return Description(Fields(input=RowField(shape=(2, 1, 1)), label=label))

    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        arms, radii = (numbers % self.arms).astype(np.int32), np.sqrt(random.uniform(0.02, 1, len(numbers)))
        angles = 2 * np.pi * (self.turns * radii + arms / self.arms)
        points = radii * np.stack([np.cos(angles), np.sin(angles)]) + random.normal(0, self.noise, (2, len(numbers)))
        return points.T.astype(np.float32)[..., None, None], arms
