"""Opens the picture that a path, some bytes or a frame stands for, and names it when that fails."""

import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, UnidentifiedImageError

from eblcli.errors import InputError

from ..formats.picture_files import DAMAGE_OR_SIZE, MAX_PIXELS, PictureFile
from ..formats.piped import TIFF_SIGNATURES
from ..formats.video import Moment
from .collection import Frame
from .depth import Levels

if TYPE_CHECKING:
    from ..formats.tiff import TiffFile

STDIN = "-"

warnings.filterwarnings("ignore", module=r"PIL\.")


class UnreadableImage(InputError):
    pass


@dataclass(frozen=True)
class Still:
    """One picture of a file, or of the bytes of one that came through a pipe."""

    file: Path | str | bytes
    page: int = 0  # its place in the file
    frame: int | None = None  # its number for the user, if its file or its pipe holds several
    company: tuple[Levels, ...] = ()  # of the deep pictures that came with it, and are scaled alike
    moment: Moment | None = None  # a video's frame, which is decoded already
    failure: str | None = None  # why a video cannot be read from here on

    @classmethod
    def of(cls, file: "ImageFile") -> "Still":
        if isinstance(file, Frame):
            return cls(file.path, file.number, file.number)
        return file if isinstance(file, Still) else cls(file)

    @property
    def name(self) -> str:
        return STDIN if isinstance(self.file, bytes) else str(self.file)


ImageFile = Path | str | bytes | Frame | Still


class _Decoded:
    """Stands in for the file of a picture that is in memory."""

    frames, has_color, is_deep, has_alpha = 1, True, False, False

    def __init__(self, image: Image.Image) -> None:
        self._image, self.size = image, image.size

    def read(self, _: int) -> Image.Image:
        return self._image.copy()

    read_with_pillow = read

    def reduce(self, side: int, to_grey: bool) -> None:
        pass


class _LastOpened(threading.local):
    """Keeps a file of several frames open for the next, since most formats reach a frame only through all before it."""

    key: object = None
    picture_file: "PictureFile | TiffFile"

    def __init__(self) -> None:
        self.files = ExitStack()

    def close(self) -> None:
        self.key = None
        self.files.close()


_last_opened = _LastOpened()


@contextmanager
def opened(still: Still) -> Iterator["PictureFile | TiffFile | _Decoded"]:
    """Yields the still's file. Any failure to decode it within the block becomes `UnreadableImage`."""
    try:
        if still.failure:
            raise ValueError(still.failure)
        if still.moment:
            yield _Decoded(still.moment.image)
            return
        if still.frame is None:
            with ExitStack() as files:
                yield _open(still.file, files)
            return
        version = None if isinstance(still.file, bytes) else Path(still.file).stat().st_mtime_ns
        key = still.file, version, os.getpid()  # a forked process must not share the place in the file
        if _last_opened.key != key:
            _last_opened.close()
            _last_opened.picture_file, _last_opened.key = _open(still.file, _last_opened.files), key
        yield _last_opened.picture_file
        if still.page == _last_opened.picture_file.frames - 1:
            _last_opened.close()
    except DAMAGE_OR_SIZE as error:
        _last_opened.close()
        name = "the image on stdin" if isinstance(still.file, bytes) else still.name
        place = name if still.frame is None else f"frame {still.frame} of {name}"
        raise UnreadableImage(f"Cannot read {place}: {_reason(error)}.") from None


def _open(file: Path | str | bytes, files: ExitStack) -> "PictureFile | TiffFile":
    stream = io.BytesIO(file) if isinstance(file, bytes) else files.enter_context(open(file, "rb"))  # noqa: PTH123, SIM115
    if not stream.seekable():  # as the shell's <(command) is
        stream = io.BytesIO(stream.read())
    is_tiff = stream.read(4) in TIFF_SIGNATURES
    stream.seek(0)
    if is_tiff:
        from ..formats.tiff import TiffFile

        return TiffFile(stream)
    return PictureFile(stream)


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "it is empty, damaged, or not JPEG, PNG, TIFF, WebP, AVIF, BMP, GIF or Netpbm"
    if isinstance(error, Image.DecompressionBombError):
        return f"it has more than {MAX_PIXELS // 10**6} megapixels"
    if isinstance(error, TypeError | LookupError | ArithmeticError):  # their words mean nothing to a user
        return "it is damaged"
    return getattr(error, "strerror", None) or str(error).rstrip(".")
