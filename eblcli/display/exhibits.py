"""Single samples, as the report shows them: the picture from its own file if that is there, and the file's name."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from eblcli.data.dataset import Split
from eblcli.data.fields import PictureField
from eblcli.data.pictures.collection import Frame
from eblcli.data.pictures.framing import WHOLE, frame_of
from eblcli.data.pictures.opening import Still, UnreadableImage

from .content import Figure
from .drawing import as_image, in_color
from .heat_maps import overlay, sample_in_color
from .predictions import name_with_frame
from .subject import Subject

WIDTH, MAX_HEIGHT, MAX_VALUES_SHOWN = 150, 300, 8


def exhibit(subject: Subject, split: Split, row: int, caption: str, heat: np.ndarray | None = None) -> Figure:
    """Returns a small picture of a sample, perhaps under a heat map, or its first values if it is no picture."""
    model, sample, file = subject.model, split.inputs[row], split.file(row)
    if not isinstance(model.fields.input, PictureField):
        return Figure(", ".join(f"{value:.3g}" for value in sample.ravel()[:MAX_VALUES_SHOWN]), caption)
    input, frame = model.net.input, (WHOLE, WHOLE)
    picture = as_image(sample, input.color) if heat is None else sample_in_color(sample, input)
    if file and input.color:
        with suppress(UnreadableImage):
            picture = in_color(input, file, max(MAX_HEIGHT, *input.sample_shape[1:]))
            frame = frame_of(input.loader(), picture.size)
    picture = _small(picture)
    return Figure(picture if heat is None else overlay(picture, heat, frame), caption, _name(subject, split, row))


def _small(picture: Image.Image) -> Image.Image:
    scale = min(WIDTH / picture.width, MAX_HEIGHT / picture.height)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    return picture.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.LANCZOS, reducing_gap=3)


def _name(subject: Subject, split: Split, row: int) -> str:
    if not (file := split.file(row)):
        return "" if subject.dataset.scenes or subject.recipe.data.patches else f"sample {row}"
    return name_in_data(subject, file)


def name_in_data(subject: Subject, file: str | Frame) -> str:
    """Returns the file's path within the data's folder, so that a page that is passed on does not say where that is."""
    still, source = Still.of(file), subject.recipe.data.path or Path()
    folder, path = source if source.is_dir() else source.parent, Path(os.path.abspath(still.name))  # noqa: PTH100
    inner = path.relative_to(folder) if path.is_relative_to(folder) else Path(*path.parts[-2:])
    return name_with_frame(inner.as_posix(), still.frame)
