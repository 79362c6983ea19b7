from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydantic import Field

from eblcli.config.options import NonNegative

from ..dataset import Description
from ..fields import MAX_STRING_LENGTH, ClassField, Fields, PictureField, StringField
from ..preparation import Preparation
from .base import ArrayGenerator

CELL = 16
ANGLES, HEIGHTS, SHIFT = (-14, -7, 0, 7, 14), (13, 15, 17), 2


class DigitStrings(ArrayGenerator):
    """Noisy strips of digits, each in a cell of 16×16 pixels. The answer is the whole string."""

    name = "digit_strings"

    length: int = Field(5, ge=1, le=MAX_STRING_LENGTH, description="a single digit is a class")
    correlation: float = Field(0.8, ge=0, le=1, description="the chance that a digit is the one before it plus 1")
    noise: NonNegative = Field(0.35, description="its standard deviation, where white is 1")

    def description(self) -> Description:
        digits = list("0123456789")
        label = StringField(classes=digits, length=self.length) if self.length > 1 else ClassField(classes=digits)
        fields = Fields(input=PictureField(shape=(1, CELL, CELL * self.length)), label=label)
        return Description(fields, Preparation(color="grey"))

    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        shape, glyphs = (len(numbers), self.length), _glyphs()
        steps = np.where(random.random(shape) < self.correlation, 1, random.integers(0, 10, shape))
        digits = (random.integers(0, 10, (len(numbers), 1)) + steps.cumsum(1)) % 10
        windows = np.lib.stride_tricks.sliding_window_view(glyphs, (CELL, CELL), (2, 3))
        cells = windows[digits, *(random.integers(0, count, shape) for count in windows.shape[1:4])]
        strips = cells.transpose(0, 2, 1, 3).reshape(len(numbers), 1, CELL, -1)
        noisy = strips + 255 * self.noise * random.standard_normal(strips.shape, np.float32)
        return np.rint(noisy).clip(0, 255).astype(np.uint8), digits.astype(np.int32) if self.length > 1 else digits[
            :, 0
        ].astype(np.int32)


@cache
def _glyphs() -> np.ndarray:
    """[digit, style, row, column], with room to shift."""
    side, zoom, glyphs = CELL + 2 * SHIFT, 4, []
    for digit, height, angle in np.ndindex(10, len(HEIGHTS), len(ANGLES)):
        image, font = Image.new("L", (zoom * side,) * 2), ImageFont.load_default(zoom * HEIGHTS[height])
        ImageDraw.Draw(image).text((zoom * side / 2,) * 2, str(digit), 255, font, anchor="mm", stroke_width=1)
        glyphs.append(np.asarray(image.rotate(ANGLES[angle], Image.Resampling.BILINEAR).reduce(zoom)))
    return np.array(glyphs).reshape(10, -1, side, side)
