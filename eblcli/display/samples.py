"""The pictures of `ebl sample`."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from eblcli.data.fitting import Input
from eblcli.files import OutputFile

from .drawing import as_image, contact_sheet

FRAME_MILLISECONDS, LAST_MILLISECONDS = 120, 1500


def sheet(samples: np.ndarray, input: Input) -> Image.Image:
    """Returns the samples on a contact sheet that is as nearly square as it can be."""
    shape = input.sample_shape
    images = [as_image(sample.reshape(-1, *shape[1:]), input.color) for sample in samples]
    columns = math.ceil(math.sqrt(len(images)))
    return contact_sheet([("", images[start : start + columns]) for start in range(0, len(images), columns)])


def film_strips(frames: np.ndarray) -> Image.Image:
    """Returns a line of frames for each sample of [sample, frame, map, row, column]."""
    return contact_sheet([("", [as_image(frame, None) for frame in sequence]) for sequence in frames], cell=48)


def save_film(images: Sequence[Image.Image], output: OutputFile) -> None:
    """Writes a GIF that loops, and pauses on its last frame."""
    durations = [FRAME_MILLISECONDS] * (len(images) - 1) + [LAST_MILLISECONDS]
    output.write_picture(images[0], save_all=True, append_images=images[1:], duration=durations, loop=0)
