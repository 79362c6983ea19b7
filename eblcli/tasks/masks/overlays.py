"""Shows masks on their picture."""

import numpy as np
from PIL import Image, ImageColor

from eblcli.data.fields.masks import IGNORED
from eblcli.data.fitting import Input
from eblcli.data.pictures.opening import ImageFile
from eblcli.display.drawing import BOX_COLORS, GAP, in_color

SIDE, OPACITY = 300, 0.5
TINTS = np.array([ImageColor.getrgb(color) for color in BOX_COLORS])


def comparison(input: Input, file: ImageFile, truth: np.ndarray, answer: np.ndarray) -> Image.Image:
    """Returns the picture three times: with the true mask, with the answer, and with their differences."""
    picture = in_color(input, file, SIDE)
    scale = SIDE / max(picture.size)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    pixels = np.asarray(picture.resize(size))
    truth, answer = (np.asarray(Image.fromarray(x).resize(size, Image.Resampling.NEAREST)) for x in (truth, answer))
    plain = np.bincount(truth.ravel()).argmax() if (truth > 0).mean() > 0.5 else 0  # the class that is not tinted
    panels = [_tinted(pixels, (x != plain) & (x != IGNORED), TINTS[x % len(TINTS)]) for x in (truth, answer)]
    panels.append(_tinted(pixels, (truth != answer) & (truth != IGNORED), np.array([255, 0, 0])))
    return Image.fromarray(np.hstack([np.pad(x, [(0, 0), (0, GAP), (0, 0)], constant_values=255) for x in panels]))


def _tinted(pixels: np.ndarray, where: np.ndarray, tints: np.ndarray) -> np.ndarray:
    return np.where(where[..., None], (1 - OPACITY) * pixels + OPACITY * tints, pixels).astype(np.uint8)
