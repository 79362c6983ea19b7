"""Lays a map of heat over the picture that it is about."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

from eblcli.data.fitting import Input
from eblcli.data.pictures.framing import WHOLE, Span, frame_of, resampled
from eblcli.data.pictures.opening import Still
from eblcli.data.queries import Query

from .drawing import as_image, in_color
from .picture_folder import PictureFolders, stem_of, suffix_for

# A heat from 0 to 1 has these colours and opacities at even steps: from clear, through red, to yellow.
RAMP = np.array([[120, 0, 160, 0], [200, 0, 120, 50], [255, 30, 0, 120], [255, 140, 0, 165], [255, 240, 0, 190]])
SATURATION = 0.3  # of the picture, whose own reds and yellows must not pass for heat
SMOOTH_SIDE = 256  # pixels at which heat is coloured, before it is scaled to a larger picture


def overlay(picture: Image.Image, heat: np.ndarray, frame: tuple[Span, Span] = (WHOLE, WHOLE)) -> Image.Image:
    """`heat` runs from 0 to 1, and covers the frame. Where that leaves some of the picture out, a line shows it."""
    (top, bottom), (left, right) = (
        (max(0, int(span.start * side + 0.5)), min(side, int((span.start + span.length) * side + 0.5)))
        for span, side in zip(frame, picture.size[::-1], strict=True)
    )
    result = ImageEnhance.Color(picture).enhance(SATURATION)
    if bottom <= top or right <= left:
        return result
    seen = Span(top / picture.height, (bottom - top) / picture.height).centres(min(bottom - top, SMOOTH_SIDE))
    across = Span(left / picture.width, (right - left) / picture.width).centres(min(right - left, SMOOTH_SIDE))
    values = resampled(heat, tuple(map(Span.centres, frame, heat.shape)), (seen, across))
    channels = [np.interp(values, np.linspace(0, 1, len(RAMP)), channel) for channel in RAMP.T]
    layer = Image.fromarray(np.stack(channels, 2).round().astype(np.uint8))
    layer = layer.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
    result.paste(layer, (left, top), layer)
    if layer.size != picture.size:
        ImageDraw.Draw(result).rectangle((left - 1, top - 1, right, bottom), outline="gray")
    return result


class HeatMapWriter:
    """Writes the overlays of `ebl predict`, each under a name of its own."""

    def __init__(self, input: Input, folder: Path, folders: PictureFolders) -> None:
        self._input, self._folder, self._folders = input, folder, folders

    def write(self, query: Query, row: int, heat: np.ndarray) -> str:
        """Returns the path. An array's row, or a picture that cannot be read twice, is drawn as the net saw it."""
        still = query.stills[row] if query.stills else Still(query.names[0])
        name = f"{stem_of(still)}-heat" if query.stills else f"{stem_of(still)}-{row}-heat"
        if query.stills and (isinstance(still.file, bytes) or Path(still.file).is_file()):
            picture = in_color(self._input, still)
            image = overlay(picture, heat, frame_of(self._input.loader(), picture.size))
        else:
            image = overlay(sample_in_color(query.samples[row], self._input), heat)
        return str(self._folders.save(image, self._folder / f"{name}{suffix_for(still)}", still))


def sample_in_color(sample: np.ndarray, input: Input) -> Image.Image:
    """Returns a sample in its own shape. Maps that are no colours are averaged."""
    planes = sample.reshape(input.sample_shape)
    if input.color and not input.channels:
        return as_image(planes, input.color)
    return as_image(planes.mean(0, keepdims=True).astype(planes.dtype), "grey")
