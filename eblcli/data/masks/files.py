"""Reads and writes a mask's values exactly, with none of the conversions that a picture gets."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from ..fields.masks import COLOUR, MasksField
from ..formats.picture_files import DeepPicture
from ..pictures.opening import ImageFile, Still, opened


class Values(NamedTuple):
    pixels: np.ndarray  # [row, column] of numbers, of colours, or of places in the palette
    palette: np.ndarray | None = None  # the value that each place stands for

    @property
    def without_palette(self) -> np.ndarray:
        return self.pixels if self.palette is None else self.palette[self.pixels]


def read_values(file: ImageFile) -> Values:
    still = Still.of(file)
    with opened(still) as source:
        picture = source.read(still.page)
        if isinstance(picture, DeepPicture):
            values = picture.values[..., 0]
            if not (np.isfinite(values).all() and 0 <= values.min() <= values.max() < COLOUR):
                raise ValueError("a mask's values must lie from 0 to 16 million")
            return Values(np.rint(values * 255).astype(np.uint8) if (values % 1).any() else values.astype(np.int32))
        if picture.mode == "P":
            colours = np.reshape(picture.getpalette() or [], (-1, 3))
            return Values(np.asarray(picture), as_values(np.pad(colours, [(0, 256 - len(colours)), (0, 0)])))
        if picture.mode in ("1", "L"):
            return Values(np.asarray(picture.convert("L")))
        pixels = np.asarray(picture.convert("RGBA"))
        colours, alpha = pixels[..., :3], pixels[..., 3]
        if alpha.min() < alpha.max() and (colours[alpha > 0] == colours[alpha > 0][0]).all():  # a layer of one paint
            return Values(alpha)
        return Values(as_values(colours * (alpha > 0)[..., None] if alpha.any() else colours))


def as_values(colours: np.ndarray) -> np.ndarray:
    """A grey is its own number, so that it does not matter whether a mask was saved in colour."""
    red, green, blue = np.moveaxis(colours.astype(np.int32), -1, 0)
    return np.where((red == green) & (green == blue), red, COLOUR + (red << 16) + (green << 8) + blue)


def as_colours(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.int32)[..., None]
    return np.where(values >= COLOUR, values >> np.array([16, 8, 0]) & 255, values)


def as_image(numbers: np.ndarray, coding: MasksField, classes: int) -> Image.Image:
    """Returns the mask of some class numbers, with the values that the training masks had."""
    values = np.array([coding.values[coding.numbers.index(number)] for number in range(classes)])
    if values.max() >= COLOUR:
        return Image.fromarray(as_colours(values).astype(np.uint8)[numbers])
    image = Image.fromarray(values.astype(np.uint8 if values.max() < 256 else np.uint16)[numbers])
    if coding.palette and coding.reading != "instances":
        image.putpalette(coding.palette)
    return image
