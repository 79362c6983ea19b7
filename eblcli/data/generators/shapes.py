from typing import Literal

import numpy as np
from pydantic import Field

from eblcli.config.options import Names, Size

from ..dataset import Description
from ..fields import ClassField, Fields, PictureField
from ..preparation import Preparation
from . import figures
from .base import ArrayGenerator

MIN_CONTRAST = 0.3


class Shapes(ArrayGenerator):
    """One grey figure on a grey ground, wholly inside the picture, at any place, size and angle."""

    name = "shapes"

    size: Size = (32, 32)
    level: Literal["easy", "hard"] = Field(
        "hard",
        description="`easy`: squares, circles, equilateral triangles. `hard`: any rectangle, ellipse or triangle",
    )
    classes: Names | None = Field(None, description="draw only these")

    @property
    def _names(self) -> tuple[str, ...]:
        return figures.REGULAR if self.level == "easy" else figures.FIGURES

    def resolve(self) -> None:
        if not set(self.classes or ()) <= set(self._names):
            raise self.error(f"choose from: {', '.join(self._names)}.", "classes")
        if not 8 <= min(self.size) <= max(self.size) <= 2048:
            raise self.error("each side must be from 8 to 2048 pixels.", "size")

    def description(self) -> Description:
        label = ClassField(classes=list(dict.fromkeys(self.classes or self._names)))
        return Description(Fields(input=PictureField(shape=(1, *self.size)), label=label), Preparation(color="grey"))

    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        classes = self.description().fields.classes
        count, labels = len(numbers), (numbers % len(classes)).astype(np.int32)
        kinds = np.array([self._names.index(name) for name in classes])[labels]
        radii = random.uniform(0.25, 0.45, (count, 1, 1)) * min(self.size)
        maps = figures.random_maps(kinds, self.level == "easy", random) * radii
        low, high = figures.extents(kinds, maps)
        centers = random.uniform(-low, np.array(self.size[::-1]) - high)

        contrast = random.uniform(MIN_CONTRAST, 1, count)
        dark, is_light = random.uniform(0, 1 - contrast), random.random(count) < 0.5
        ground, change = np.where(is_light, dark, dark + contrast), np.where(is_light, contrast, -contrast)
        ground, change = (255 * values[:, None, None].astype(np.float32) for values in (ground, change))
        pictures = ground + change * figures.coverage(kinds, maps, centers, self.size)
        return np.rint(pictures).astype(np.uint8)[:, None], labels
