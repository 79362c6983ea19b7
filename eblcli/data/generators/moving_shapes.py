import numpy as np
from pydantic import Field

from eblcli.config.options import Positive

from ..dataset import Description
from ..fields import Fields, PictureField
from . import figures
from .base import ArrayGenerator


class MovingShapes(ArrayGenerator):
    """A white figure that glides over black and bounces off the walls. A sample's maps are consecutive frames."""

    name = "moving_shapes"

    size: int = Field(16, ge=8, le=256)
    frames: int = Field(3, ge=2, le=100)
    speed: Positive = Field(1.5, le=256, description="pixels in a frame")

    def description(self) -> Description:
        return Description(Fields(input=PictureField(shape=(self.frames, self.size, self.size))))

    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        count, radius = len(numbers), self.size / 5
        kinds, span = numbers % len(figures.FIGURES), self.size - 2 * radius
        maps, start = figures.random_maps(kinds, True, random) * radius, random.uniform(0, 2 * span, (count, 2))
        heading = random.uniform(0, 2 * np.pi, count)
        velocity, frames = self.speed * np.stack([np.cos(heading), np.sin(heading)], 1), []
        for time in range(self.frames):
            centers = radius + np.abs((start + time * velocity) % (2 * span) - span)
            frames.append(figures.coverage(kinds, maps, centers, (self.size, self.size)))
        return np.rint(255 * np.stack(frames, 1)).astype(np.uint8), np.zeros((count, 0), np.float32)
