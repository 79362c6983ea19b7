"""TIFF files. tifffile reads their pages, since Pillow knows few of the types that instruments write."""

import logging
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image

from .picture_files import MAX_PIXELS, ORIENTATION, TURNS, DeepPicture, PictureFile, orientation_of

WHITE_IS_ZERO, RGB = 0, 2  # photometric interpretations
PREMULTIPLIED_ALPHA, ALPHA = 1, 2  # kinds of extra sample
MAX_SAMPLE_VALUE = 281

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what matters is raised, with the file's name


class TiffFile:
    """Offers what a `PictureFile` does. Thumbnails, the levels of a pyramid and masks are no frames."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        tiff = tifffile.TiffFile(stream, is_lsm=False, is_ndpi=False, is_scanimage=False)
        pages = list(enumerate(tiff.pages))
        stream.seek(tiff.pages.next_page_offset)
        if not pages or any(stream.read(tiff.tiff.offsetsize)):
            raise ValueError("it is cut short")
        self._pages = [(number, page) for number, page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        if any(page.imagewidth * page.imagelength > MAX_PIXELS for _, page in self._pages):
            raise Image.DecompressionBombError
        self.frames = len(self._pages)
        self.has_color = any(page.photometric > RGB or page.samplesperpixel > 2 for _, page in self._pages)
        self.is_deep = any(page.bitspersample > 8 for _, page in self._pages)
        self.has_alpha = any(_has_alpha(page) for _, page in self._pages)

    @property
    def size(self) -> tuple[int, int]:
        _, page = self._pages[0]
        size = page.imagewidth, page.imagelength
        return size[::-1] if _orientation(page) >= 5 else size

    def read(self, frame: int) -> Image.Image | DeepPicture:
        _, page = self._pages[frame]
        if page.bitspersample < 8 or page.photometric > RGB:  # faxes, palettes, CMYK and the like
            return self.read_with_pillow(frame)
        channels = page.samplesperpixel - _has_alpha(page)
        if (channels not in (1, 3) and not (channels == 4 and page.photometric == RGB)) or page.imagedepth > 1:
            raise ValueError(f"it has {channels * page.imagedepth} channels, and is not grey or RGB. Save it as .npy")
        if page.dtype is None or page.dtype.kind not in "iuf":
            raise ValueError("its pixels are not real numbers")
        # tifffile's full shape is [separate channel, depth, row, column, interleaved channel].
        separate = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        values = np.moveaxis(separate, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        picture = DeepPicture(
            values[..., : min(channels, 3)],
            _stated_white(page, values),
            values[..., -1] if _has_alpha(page) else None,
            is_inverted=page.photometric == WHITE_IS_ZERO,
            is_premultiplied=PREMULTIPLIED_ALPHA in page.extrasamples,
        )
        if values.dtype != np.uint8:
            return picture.upright(_orientation(page))
        image, turn = _image_of_bytes(picture), TURNS.get(_orientation(page))
        return image if turn is None else image.transpose(turn)

    def read_with_pillow(self, frame: int) -> Image.Image | DeepPicture:
        return self._in_pillow.read_with_pillow(self._pages[frame][0])

    def reduce(self, side: int, to_grey: bool) -> None:
        """Does nothing: a TIFF is always decoded whole."""

    @cached_property
    def _in_pillow(self) -> PictureFile:
        self._stream.seek(0)
        return PictureFile(self._stream)


def _orientation(page: Any) -> int:
    return orientation_of(page.tags.valueof(ORIENTATION))


def _has_alpha(page: Any) -> bool:
    if page.photometric == RGB and page.samplesperpixel == 4 and not page.extrasamples:  # as OpenCV writes it
        return True
    return bool(page.extrasamples) and page.extrasamples[-1] in (PREMULTIPLIED_ALPHA, ALPHA)


def _stated_white(page: Any, values: np.ndarray) -> float | None:
    if values.dtype.kind != "u":
        return None
    # Some programs store the brightest pixel as the maximum, so only a whole number of bits is believed.
    maximum = np.max(page.tags.valueof(MAX_SAMPLE_VALUE, 0))
    if maximum in (255, 1023, 4095, 16383) and values[..., :3].max() <= maximum:
        return int(maximum)
    is_packed = page.bitspersample < 8 * values.itemsize
    return 2**page.bitspersample - 1 if is_packed or page.photometric == WHITE_IS_ZERO else None


def _image_of_bytes(picture: DeepPicture) -> Image.Image:
    values = 255 - picture.values if picture.is_inverted else picture.values
    if picture.alpha is None:
        return Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
    mode = "L" if values.shape[2] == 1 else "RGB"
    stored_mode = mode + ("a" if picture.is_premultiplied else "A")
    image = Image.frombytes(stored_mode, picture.alpha.shape[::-1], np.dstack([values, picture.alpha]).tobytes())
    return image.convert(mode + "A")
