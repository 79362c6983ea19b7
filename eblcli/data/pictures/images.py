"""The one image loader: any common file becomes upright planes of a stated colour and size."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from ..formats.picture_files import DeepPicture
from ..preparation import Color, Fit, Interpolation
from .depth import Levels, SampleType, Scale, are_bytes, evident_white, type_of
from .opening import ImageFile, Still, UnreadableImage, opened

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".apng", ".gif", ".bmp", ".tif", ".tiff", ".btf", ".webp", ".avif"}
SUFFIXES |= {".pgm", ".ppm", ".pbm", ".pnm", ".pfm"}
SUFFIXES |= {".heic", ".heif", ".dng"}  # not readable, but worth naming when they are left out
MODES = {"grey": "L", "rgb": "RGB", "yuv": "YCbCr"}
CHANNELS = {"grey": 1, "rgb": 3, "yuv": 3}
COLORS: dict[int, Color] = {1: "grey", 3: "rgb"}
MAX_SCALED = 1 << 22  # pixels. Of a strip that would have more, only the part that is kept is scaled

Assumption = Literal["grey", "opaque", "bytes", "one frame"]


class WrongAssumption(Exception):
    """A picture is not as its loader took all to be, so the whole set must be surveyed first."""


@dataclass(frozen=True)
class FloatImage:
    """A grey or RGB picture of floats, where 1 is white. Pillow holds only one such channel in an image."""

    channels: tuple[Image.Image, ...]

    @property
    def size(self) -> tuple[int, int]:
        return self.channels[0].size

    @property
    def width(self) -> int:
        return self.size[0]

    @property
    def height(self) -> int:
        return self.size[1]

    def crop(self, box: tuple[int, int, int, int]) -> "FloatImage":
        return self.each(Image.Image.crop, box)

    def each(self, change: Callable[..., Image.Image], *arguments: Any) -> "FloatImage":
        return FloatImage(tuple(change(channel, *arguments) for channel in self.channels))


Decoded = Image.Image | FloatImage


class Resampling(NamedTuple):
    """How a picture is scaled. Either filter is widened for shrinking, so that nothing aliases."""

    interpolation: Interpolation = "bilinear"
    crop_share: float | None = None  # if stated, the pixels are exactly those that timm gives a pretrained net

    @property
    def filter(self) -> Image.Resampling:
        return Image.Resampling[self.interpolation.upper()]


PLAIN = Resampling()


@dataclass(frozen=True)
class Loader:
    color: Color
    size: tuple[int, int] | None = None  # rows and columns; None keeps the image's own
    fit: Fit = "resize"
    backdrop: float = 1  # the grey behind transparent pixels
    white: float | None = None  # with `sample_type`, the `Scale` of deep pictures that do not state their white
    sample_type: SampleType | None = None
    set_whites: Mapping[SampleType, float] = field(default_factory=dict)  # decided for a whole set, for each type
    assumed: tuple[Assumption, ...] = ()
    resampling: Resampling = PLAIN

    def load(self, file: ImageFile) -> np.ndarray:
        """Returns [channel, row, column]: bytes, or floats from 0 to 1 if bytes cannot hold the picture."""
        return self.planes(self.open(file))

    def open(self, file: ImageFile) -> Decoded:
        """Decodes a picture, upright and opaque. A JPEG far larger than `size` is decoded at a fraction."""
        still = Still.of(file)
        with opened(still) as source:
            self._check("one frame", source.frames == 1)
            self._check("grey", not source.has_color)
            self._check("bytes", not source.is_deep)
            if self.size and not self.resampling.crop_share:
                source.reduce(2 * max(self.size), self.color == "grey")
            picture = source.read_with_pillow(still.page) if self.sample_type == "format_1" else source.read(still.page)
            return self._scaled(picture, still) if isinstance(picture, DeepPicture) else self._opaque(picture)

    def planes(self, image: Decoded) -> np.ndarray:
        if isinstance(image, FloatImage):
            image = image.each(fitted, self.size, self.fit, self.resampling) if self.size else image
            planes = np.stack([np.asarray(channel) for channel in image.channels])
            return recolor(planes, COLORS[len(planes)], self.color)
        if self.color == "grey" and image.mode == "RGB":
            image = image.convert("L")
        if self.size:
            image = fitted(image, self.size, self.fit, self.resampling)
        pixels = np.asarray(image if image.mode == MODES[self.color] else image.convert(MODES[self.color]))
        return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)

    def _check(self, assumption: Assumption, holds: bool) -> None:
        if not holds and assumption in self.assumed:
            raise WrongAssumption

    def _opaque(self, image: Image.Image) -> Image.Image:
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        if image.has_transparency_data:
            image = image.convert("RGBA")
            self._check("opaque", image.getchannel("A").getextrema()[0] == 255)
            backdrop = Image.new("RGBA", image.size, (*[round(255 * self.backdrop)] * 3, 255))
            image = Image.alpha_composite(backdrop, image)
        return image if image.mode == mode else image.convert(mode)

    def _scaled(self, picture: DeepPicture, still: Still) -> Decoded:
        if not np.isfinite(picture.values).all():
            raise ValueError("it holds NaN or infinity")
        white = self._white_of(picture, still)
        values = picture.values.astype(np.float32) / np.float32(white)
        values = 1 - values if picture.is_inverted else values
        if picture.alpha is not None:
            alpha = opacity(picture.alpha, white)[..., None]
            values = (values if picture.is_premultiplied else values * alpha) + np.float32(self.backdrop) * (1 - alpha)
        if self.sample_type != "format_1" and are_bytes(values, 1):  # then it is resized exactly as its 8-bit twin
            pixels = np.rint(values * 255).astype(np.uint8)
            return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        return FloatImage(tuple(Image.fromarray(channel) for channel in values.transpose(2, 0, 1)))

    def _white_of(self, picture: DeepPicture, still: Still) -> float:
        if self.sample_type != "format_1" and (known := known_white(picture)):
            return known
        if decided := self.set_whites.get(type_of(picture.values)):
            return decided
        levels = Levels.of(picture.values).joined(still.company)
        return Scale(self.sample_type, self.white).white_for(levels)


def known_white(picture: DeepPicture) -> float | None:
    """Returns the white that a picture's file states, or that its values leave in no doubt."""
    return picture.white or evident_white(picture.values)


def opacity(alpha: np.ndarray, white: float) -> np.ndarray:
    """Returns alpha from 0 to 1. It has the scale of the colours, or else the usual one of its type."""
    levels = Levels.of(alpha)
    opaque = white if levels.peak <= white and not (alpha.dtype.kind == "f" and levels.peak <= 1) else None
    return alpha.astype(np.float32) / np.float32(opaque or Scale().white_for(levels))


def probe(path: str) -> tuple[int, int, bool] | None:
    """Returns the upright width and height, and whether there is colour, without decoding. None if it is unreadable."""
    try:
        with opened(Still(path)) as source:
            return *source.size, source.has_color
    except UnreadableImage:
        return None


def cut(image: Decoded, region: tuple[float, float, float, float], size: tuple[int, int]) -> Decoded:
    """Returns the region (x, y, width, height), scaled to `size`. Where it overhangs, the image's edge is repeated."""
    return image.each(_cut, region, size) if isinstance(image, FloatImage) else _cut(image, region, size)


def _cut(image: Image.Image, region: tuple[float, float, float, float], size: tuple[int, int]) -> Image.Image:
    x, y, width, height = region
    if min(x, y) < 0 or x + width > image.width + 1e-6 or y + height > image.height + 1e-6:
        x, y = min(max(x, 1 - width), image.width - 1), min(max(y, 1 - height), image.height - 1)  # touches the image
        left, top, right, bottom = math.floor(x), math.floor(y), math.ceil(x + width), math.ceil(y + height)
        inner = (max(left, 0), max(top, 0), min(right, image.width), min(bottom, image.height))
        pixels = np.asarray(image.crop(inner))
        overhang = [(inner[1] - top, bottom - inner[3]), (inner[0] - left, right - inner[2]), (0, 0)]
        image, x, y = Image.fromarray(np.pad(pixels, overhang[: pixels.ndim], "edge")), x - left, y - top
    box = (x, y, min(x + width, image.width), min(y + height, image.height))
    return image.resize(size[::-1], Image.Resampling.BILINEAR, box, reducing_gap=3)


def fitted(image: Image.Image, size: tuple[int, int], fit: Fit, resampling: Resampling = PLAIN) -> Image.Image:
    """`resize` stretches. `crop` scales to cover and keeps the middle. `pad` only shrinks, and centres on black."""
    (rows, columns), (width, height) = size, image.size
    if (height, width) == size:
        return image
    if resampling.crop_share and fit != "pad":
        return _middle(image, size, fit, resampling.crop_share, resampling.filter)
    if fit == "pad":
        scale = min(1, rows / height, columns / width)
        inner = fitted(image, (max(1, round(height * scale)), max(1, round(width * scale))), "resize", resampling)
        canvas = Image.new(image.mode, (columns, rows))
        canvas.paste(inner, ((columns - inner.width) // 2, (rows - inner.height) // 2))
        return canvas
    box = None
    if fit == "crop":
        scale = max(rows / height, columns / width)
        left, top = max(0, width - columns / scale) / 2, max(0, height - rows / scale) / 2
        box = (left, top, width - left, height - top)
    return image.resize((columns, rows), resampling.filter, box, reducing_gap=3)


def _middle(image: Image.Image, size: tuple[int, int], fit: Fit, share: float, filter: Image.Resampling) -> Image.Image:
    """Fits the picture to a larger size, of which `size` is that share, and cuts out the middle at whole pixels."""
    (rows, columns), (width, height) = size, image.size
    tall, wide = math.floor(rows / share), math.floor(columns / share)
    if fit == "crop":
        whole = math.floor if tall == wide else round  # as timm, which scales for oblong sizes with other code
        tall, wide = max(tall, whole(height * wide / width)), max(wide, whole(width * tall / height))
    top, left = round((tall - rows) / 2), round((wide - columns) / 2)
    if tall * wide <= MAX_SCALED:
        return image.resize((wide, tall), filter).crop((left, top, left + columns, top + rows))
    across, down = width / wide, height / tall
    box = (left * across, top * down, min(width, (left + columns) * across), min(height, (top + rows) * down))
    return image.resize((columns, rows), filter, box)


# JPEG's full-range YCbCr, with U and V centred on 128/255.
_RGB_TO_YUV = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_TO_YUV = {"grey": np.array([[1.0], [0], [0]]), "rgb": _RGB_TO_YUV, "yuv": np.eye(3)}
_CENTER = np.array([0, 128 / 255, 128 / 255])[:, None, None]


def recolor(planes: np.ndarray, source: Color, target: Color) -> np.ndarray:
    """For [..., channel, row, column] bytes or floats."""
    if source == target:
        return planes
    white = 255 if planes.dtype == np.uint8 else 1
    matrix = np.linalg.pinv(_TO_YUV[target]) @ _TO_YUV[source]
    result = np.einsum("ts,...shw->...thw", matrix, planes - _CENTER * white if source == "yuv" else planes)
    if target == "yuv":
        result += _CENTER * white
    return np.rint(result).clip(0, 255).astype(np.uint8) if white == 255 else result.astype(np.float32)
