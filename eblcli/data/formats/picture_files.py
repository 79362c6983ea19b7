"""Opens a picture file, and decodes each of its frames upright and at its full depth."""

import re
import struct
import zlib
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
from PIL import Image

# Named, because some of Pillow's other formats, such as EPS, are programs.
FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "AVIF")
MAX_PIXELS = 250_000_000
ORIENTATION = 0x0112
# For each EXIF orientation, what makes the picture upright.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# What the decoders raise on a damaged file.
DAMAGE = (OSError, SyntaxError, ValueError, EOFError, TypeError, LookupError, ArithmeticError, RuntimeError)
DAMAGE_OR_SIZE = (*DAMAGE, struct.error, zlib.error, Image.DecompressionBombError)

Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this


@dataclass(frozen=True)
class DeepPicture:
    """The values of a picture of more than 8 bits, as its file holds them."""

    values: np.ndarray  # [row, column, channel], grey or RGB
    white: float | None = None  # if the file states it
    alpha: np.ndarray | None = None  # [row, column], in the type of the values
    is_inverted: bool = False  # zero is white
    is_premultiplied: bool = False  # by alpha

    def upright(self, orientation: int) -> "DeepPicture":
        def turned(array: np.ndarray) -> np.ndarray:
            array = array.swapaxes(0, 1) if orientation >= 5 else array
            array = array[::-1] if orientation in (3, 4, 7, 8) else array
            return array[:, ::-1] if orientation in (2, 3, 6, 7) else array

        return replace(self, values=turned(self.values), alpha=None if self.alpha is None else turned(self.alpha))


class PictureFile:
    """A file that Pillow opens. Only its header is read until a frame is asked for.

    Pillow is given a stream and not a path, because it scrambles a turned TIFF that it can map into memory.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._start = stream, stream.read(32)
        self._image = Image.open(stream, formats=FORMATS)
        # The other pictures in a JPEG are its thumbnail, its gain map or its depth map.
        self.frames: int = 1 if self._image.format == "MPO" else getattr(self._image, "n_frames", 1)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the first frame, when it is upright."""
        is_turned = "exif" in self._image.info and self._orientation() >= 5
        return self._image.size[::-1] if is_turned else self._image.size

    @property
    def has_color(self) -> bool:
        is_deep_grey_with_alpha = self._is_deep_png and self._start[25] == 4  # which Pillow opens as RGBA
        return Image.getmodebase(self._image.mode) != "L" and not is_deep_grey_with_alpha

    @property
    def is_deep(self) -> bool:
        return self._image.mode.startswith(("I", "F")) or self._is_deep_png or self._maxval > 255

    @property
    def has_alpha(self) -> bool:
        return self._image.has_transparency_data

    def read(self, frame: int) -> Image.Image | DeepPicture:
        if self._is_deep_png and self.frames == 1:
            return self._deep_png().upright(self._orientation())
        if self._maxval > 255:
            return self._deep_netpbm()
        return self.read_with_pillow(frame)

    def read_with_pillow(self, frame: int) -> Image.Image | DeepPicture:
        """Decodes colour at 8 bits, and ignores what the file says of its white."""
        if frame != self._image.tell():
            self._image.seek(frame)
        self._image.load()
        turn = TURNS.get(self._orientation())
        image = self._image if turn is None else self._image.transpose(turn)
        if not image.mode.startswith(("I", "F")):
            return image.copy() if self.frames > 1 else image  # the next frame is drawn over this one
        values, hidden = np.asarray(image), image.info.get("transparency")
        alpha = None if hidden is None else np.where(values == hidden, 0, 65535).astype(np.uint16)
        return DeepPicture(values[..., None], alpha=alpha)

    def reduce(self, side: int, to_grey: bool) -> None:
        """Lets a large JPEG be decoded at a fraction of its size, which leaves at least `side` pixels each way."""
        self._image.draft("L" if to_grey else None, (side, side))

    def _orientation(self) -> int:
        try:
            return orientation_of(self._image.getexif().get(ORIENTATION))
        except (*DAMAGE, struct.error):  # damaged EXIF leaves the pixels sound
            return 1

    @property
    def _is_deep_png(self) -> bool:
        return self._image.format == "PNG" and self._start[24] == 16

    @property
    def _maxval(self) -> int:
        """A Netpbm file's white. It is 255 for any other format."""
        if self._image.format != "PPM" or self._image.mode in ("1", "F") or not self._image.tile:
            return 255
        arguments = self._image.tile[0].args
        return int(arguments[-1]) if isinstance(arguments, tuple) else 65535 if arguments == "I;16B" else 255

    def _deep_png(self) -> DeepPicture:
        from imagecodecs import png_decode

        self._stream.seek(0)
        content = self._stream.read()
        values = np.atleast_3d(png_decode(content))
        values, alpha = (values[..., :-1], values[..., -1]) if values.shape[2] in (2, 4) else (values, None)
        stated = re.search(rb"\0\0\0[\1-\4]sBIT([\1-\x0f])", content[: content.find(b"IDAT")])
        if not stated:
            return DeepPicture(values, alpha=alpha)
        # The standard has the significant bits at the top, but some cameras leave them at the bottom.
        spare_bits = 16 - stated[1][0]
        white, shifted = 65535 >> spare_bits, values >> spare_bits
        is_at_bottom = values.max() <= white and not (
            (values == shifted << spare_bits).all() or (np.abs(values - shifted * (65535 / white)) <= 1).all()
        )
        return DeepPicture(values, white if is_at_bottom else 65535, alpha)

    def _deep_netpbm(self) -> DeepPicture:
        shape = (self._image.height, self._image.width, len(self._image.getbands()))
        count = shape[0] * shape[1] * shape[2]
        self._stream.seek(self._image.tile[0].offset)
        if self._start.startswith((b"P2", b"P3")):
            values = np.array(re.sub(rb"#.*", b"", self._stream.read()).split()[:count], np.uint16)
        else:
            values = np.frombuffer(self._stream.read(2 * count), ">u2").astype(np.uint16)
        if len(values) < count:
            raise ValueError("it is cut short")
        # Most programs write 65535 for any 16-bit array, so that maximum says nothing.
        return DeepPicture(values.reshape(shape), self._maxval if self._maxval < 65535 else None)


def orientation_of(tag: object) -> int:
    """Returns the EXIF orientation, from 1 to 8, also where the tag was written as a byte, as text or as a list."""
    value = tag[0] if isinstance(tag, bytes | tuple) and tag else tag
    return next((number for number in TURNS if value in (number, str(number))), 1)
