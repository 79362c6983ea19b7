"""Splits a stream of pictures that follow one another, as `cat` and ffmpeg write them, into their files."""

import io
import re
from collections.abc import Iterator

from PIL import Image

from .picture_files import DAMAGE_OR_SIZE

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF's
JPEG, PNG = b"\xff\xd8\xff", b"\x89PNG"
NEXT_PICTURE = re.compile(rb"\xff\xd8\xff[\xdb\xe0-\xef\xfe]|\x89PNG\r\n")
JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # not the restart markers, which lie within a scan
NETPBM_HEADER = re.compile(rb"P([56])" + rb"(?:\s|#[^\n]*\n)+(\d{1,9})" * 3 + rb"\s")
PICTURE_COUNT = 0xB001  # the tag in a JPEG's multi-picture index
CHUNK_BYTES, MAX_HEADER_BYTES, MAX_ATTACHMENTS = 1 << 16, 1024, 100


def is_picture_data(start: bytes) -> bool:
    """Says whether a stream that begins so is a picture, and not a list of paths."""
    is_netpbm = re.match(rb"P[1-6f]\s", start) is not None
    is_container = (start.startswith((b"BM", b"RIFF")) or start[4:8] == b"ftyp") and b"\0" in start
    return start.startswith((JPEG, PNG, b"GIF87a", b"GIF89a", *TIFF_SIGNATURES)) or is_netpbm or is_container


class Pipe:
    """Yields the bytes of each file. A format whose end cannot be found takes the rest of the stream."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self._buffer = stream, bytearray()

    def __iter__(self) -> Iterator[bytes]:
        while self._fill(16) or self._buffer:
            if self._buffer.startswith(JPEG):
                yield (jpeg := self._take(self._jpeg_length()))
                self._skip_attachments(jpeg)
            elif self._buffer.startswith(PNG):
                yield self._take(self._png_length())
                self._skip_to_picture()
            elif length := self._netpbm_length():
                yield self._take(length)
                self._skip_to_picture()
            else:
                self._buffer += self._stream.read()
                yield self._take(len(self._buffer))

    def _fill(self, length: int) -> bool:
        """Reads until the buffer has this length. Returns False if the stream ends before."""
        while len(self._buffer) < length and (chunk := self._stream.read1(CHUNK_BYTES)):
            self._buffer += chunk
        return len(self._buffer) >= length

    def _take(self, length: int) -> bytes:
        self._fill(length)
        taken = bytes(self._buffer[:length])
        del self._buffer[:length]
        return taken

    def _find(self, pattern: re.Pattern[bytes], start: int) -> int | None:
        """Returns where a pattern of up to 8 bytes next matches, and reads as far as that takes."""
        while not (match := pattern.search(self._buffer, start)):
            start = max(start, len(self._buffer) - 8)
            if not self._fill(len(self._buffer) + 1):
                return None
        return match.start()

    def _number(self, start: int, size: int) -> int:
        self._fill(start + size)
        return int.from_bytes(self._buffer[start : start + size])

    def _jpeg_length(self) -> int:
        """Steps over the segments, since one of them may hold a whole thumbnail."""
        place = 2
        while (marker := self._find(JPEG_MARKER, place)) is not None:
            if self._buffer[marker + 1] == 0xD9:
                return marker + 2
            if self._buffer[marker + 1] == 0xD8:  # this file is cut short, and the next begins
                return marker
            place = marker + 2 + self._number(marker + 2, 2)
        return len(self._buffer)

    def _png_length(self) -> int:
        place = 8
        while self._fill(place + 12) and self._buffer[place + 4 : place + 8] != b"IEND":
            place += 12 + self._number(place, 4)
        return place + 12

    def _netpbm_length(self) -> int | None:
        while not (header := NETPBM_HEADER.match(self._buffer[:MAX_HEADER_BYTES])):
            if len(self._buffer) >= MAX_HEADER_BYTES or not self._fill(len(self._buffer) + 1):
                return None
        kind, width, height, maxval = map(int, header.groups())
        return header.end() + width * height * (3 if kind == 6 else 1) * (2 if maxval > 255 else 1)

    def _skip_to_picture(self) -> int:
        """Drops whatever comes before the next picture, such as a phone's trailer. Returns how many bytes that is."""
        self._fill(16)
        if is_picture_data(bytes(self._buffer[:16])):
            return 0
        start = self._find(NEXT_PICTURE, 0)
        return len(self._take(len(self._buffer) if start is None else start))

    def _skip_attachments(self, jpeg: bytes) -> None:
        """Drops the previews, gain maps and videos that a phone puts after a photograph."""
        for _ in range(_pictures_in(jpeg) - 1):
            self._skip_to_picture()
            if self._buffer.startswith(JPEG):
                self._take(self._jpeg_length())
        has_trailer = self._skip_to_picture() > 0
        # A video's bytes may look like the start of a JPEG, but hardly like a whole header.
        while has_trailer and self._buffer.startswith(JPEG):
            if _pictures_in(bytes(self._buffer[: self._jpeg_length()])):
                return
            self._take(len(JPEG))
            self._skip_to_picture()


def _pictures_in(jpeg: bytes) -> int:
    """Returns how many pictures a JPEG's index lists, itself included, or 0 if its header is damaged."""
    try:
        index = Image.Exif()
        index.load(Image.open(io.BytesIO(jpeg), formats=["JPEG"]).info.get("mp", b""))
        return min(int(index.get(PICTURE_COUNT, 1)), MAX_ATTACHMENTS)
    except DAMAGE_OR_SIZE:
        return 0
