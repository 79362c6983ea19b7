"""The one image loader: any common file becomes upright planes of a stated colour and size."""

import io
import logging
import math
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from eblcli.errors import InputError

from .dataset import Color, Fit
from .formats.jpeg import small_jpeg
from .pictures import Frame

log = logging.getLogger(__name__)

ImageFile = Path | str | bytes
Decoded = Image.Image

# Named, because some of Pillow's other formats, such as EPS, are programs.
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP")
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".pgm", ".ppm", ".pbm", ".pnm", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
SUFFIXES |= {".heic", ".heif", ".avif", ".dng"}  # not readable, but worth naming when they are left out
MOST_PIXELS = 250_000_000
MODES = {"grey": "L", "rgb": "RGB", "yuv": "YCbCr"}
CHANNELS = {"grey": 1, "rgb": 3, "yuv": 3}
COLORS: dict[int, Color] = {1: "grey", 3: "rgb"}
ORIENTATION = 0x0112

Image.MAX_IMAGE_PIXELS = MOST_PIXELS // 2  # Pillow refuses at twice this
warnings.filterwarnings("ignore", module=r"PIL\.")


class UnreadableImage(InputError):
    pass


@dataclass(frozen=True)
class Loader:
    color: Color
    size: tuple[int, int] | None = None  # rows and columns; None keeps the image's own
    fit: Fit = "resize"
    backdrop: float = 1  # the grey behind transparent pixels
    white: float | None = None  # the value of white in files of more than 8 bits

    def load(self, file: ImageFile | Frame) -> np.ndarray:
        """[channel, row, column]: bytes, or floats from 0 to 1 if the file has more than 8 bits."""
        return self.planes(self.open(file))

    def open(self, file: ImageFile | Frame) -> Image.Image:
        """Decoded and upright, in the mode L, RGB or F. A JPEG far larger than `size` is decoded at a fraction."""
        file, frame = file if isinstance(file, Frame) else (file, 0)
        try:
            is_grey = self.color == "grey"
            if self.size and not isinstance(file, bytes) and (small := small_jpeg(file, self.size, is_grey)):
                return small
            with Image.open(io.BytesIO(file) if isinstance(file, bytes) else file, formats=FORMATS) as image:
                if frame:
                    image.seek(frame)
                if self.size:
                    image.draft("L" if is_grey else None, (2 * max(self.size),) * 2)
                image.load()
                ImageOps.exif_transpose(image, in_place=True)
                return self._plain(image)
        except UnidentifiedImageError:
            reason = "it is empty, damaged, or not JPEG, PNG, TIFF, WebP, BMP, GIF or Netpbm"
        except Image.DecompressionBombError:
            reason = f"it has more than {MOST_PIXELS // 10**6} megapixels"
        except (OSError, SyntaxError, ValueError, EOFError) as error:
            reason = getattr(error, "strerror", None) or str(error)
        raise UnreadableImage(f"Cannot read {'the image on stdin' if isinstance(file, bytes) else file}: {reason}.")

    def planes(self, image: Image.Image) -> np.ndarray:
        if self.color == "grey" and image.mode == "RGB":
            image = image.convert("L")
        if self.size:
            image = fitted(image, self.size, self.fit)
        if image.mode == "F":
            return recolor(np.asarray(image)[None], "grey", self.color)
        pixels = np.asarray(image if image.mode == MODES[self.color] else image.convert(MODES[self.color]))
        return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)

    def _plain(self, image: Image.Image) -> Image.Image:
        if image.mode.startswith(("I", "F")):
            raw = np.asarray(image)
            values = raw.astype(np.float32) / np.float32(self.white or (1 if image.mode == "F" else 65535))
            if not np.isfinite(values).all():
                raise ValueError("it holds NaN or infinity")
            if image.mode != "F" and values.max() > 1:
                raise ValueError(f"it holds values up to {raw.max()}. Set `white` to the value of white")
            if not self.white and 2 < raw.max() <= 255:
                _warn_of_bytes(image.mode == "F")
            if "transparency" in image.info:
                values[raw == image.info["transparency"]] = self.backdrop
            return Image.fromarray(values)
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        if image.has_transparency_data:
            backdrop = Image.new("RGBA", image.size, (*[round(255 * self.backdrop)] * 3, 255))
            image = Image.alpha_composite(backdrop, image.convert("RGBA"))
        return image if image.mode == mode else image.convert(mode)


@cache  # so that it is said once
def _warn_of_bytes(are_floats: bool) -> None:
    kind, white = ("floats", 1) if are_floats else ("more than 8 bits", 65535)
    log.warning(
        f"An image of {kind} has values only up to 255, and white is taken to be {white}. "
        "If white is 255, save it with 8 bits, or train with input.white=255."
    )


def probe(path: str) -> tuple[int, int, bool] | None:
    """The upright width and height, and whether there is colour, without decoding. None if it cannot be read."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            is_turned = "exif" in image.info and image.getexif().get(ORIENTATION) in (5, 6, 7, 8)
            width, height = image.size[::-1] if is_turned else image.size
            return width, height, Image.getmodebase(image.mode) != "L"
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError):
        return None


def cut(image: Image.Image, region: tuple[float, float, float, float], size: tuple[int, int]) -> Image.Image:
    """The region (x, y, width, height), scaled to `size`. Where it overhangs, the image's edge is repeated."""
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


def fitted(image: Image.Image, size: tuple[int, int], fit: Fit) -> Image.Image:
    """`resize` stretches. `crop` scales to cover and keeps the middle. `pad` only shrinks, and centres on black."""
    (rows, columns), (width, height) = size, image.size
    if (height, width) == size:
        return image
    if fit == "pad":
        scale = min(1, rows / height, columns / width)
        inner = fitted(image, (max(1, round(height * scale)), max(1, round(width * scale))), "resize")
        canvas = Image.new(image.mode, (columns, rows))
        canvas.paste(inner, ((columns - inner.width) // 2, (rows - inner.height) // 2))
        return canvas
    box = None
    if fit == "crop":
        scale = max(rows / height, columns / width)
        left, top = max(0, width - columns / scale) / 2, max(0, height - rows / scale) / 2
        box = (left, top, width - left, height - top)
    return image.resize((columns, rows), Image.Resampling.BILINEAR, box, reducing_gap=3)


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


def is_image_data(start: bytes) -> bool:
    """Whether a stream that begins so is an image, and not a list of paths."""
    signatures = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
    is_netpbm = start[:1] == b"P" and start[1:2].isdigit() and start[2:3].isspace()
    return start.startswith(signatures) or is_netpbm or (start.startswith((b"BM", b"RIFF")) and b"\0" in start)
