"""A short cut for thumbnails, on which Pillow spends longer reading the header, in Python, than decoding."""

import struct
from pathlib import Path

from PIL import Image

MOST_BYTES = 1 << 15
FRAMES = (0xFFC0, 0xFFC2)  # baseline and progressive
PLAIN = (0xFFE0, 0xFFDB, 0xFFC4, 0xFFDD, 0xFFFE)  # JFIF, tables and comments: nothing that turns or recolours


def small_jpeg(path: str | Path, size: tuple[int, int], grey: bool) -> Image.Image | None:
    """None unless the file is whole, has no metadata, and is too near `size` to be decoded at a fraction."""
    if not str(path).lower().endswith((".jpg", ".jpeg")):
        return None
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        data = file.read(MOST_BYTES)
    if not (data.startswith(b"\xff\xd8") and data.endswith(b"\xff\xd9")):
        return None
    try:
        place, frame = 2, None
        while (marker := struct.unpack_from(">HH", data, place))[0] in (*PLAIN, *FRAMES):
            frame = struct.unpack_from(">BHHB", data, place + 4) if marker[0] in FRAMES else frame
            place += 2 + marker[1]
        if marker[0] != 0xFFDA or not frame:
            return None
        bits, height, width, channels = frame
        if bits != 8 or channels not in (1, 3) or not 0 < min(width, height) <= max(width, height) < 4 * max(size):
            return None
        mode = "L" if grey or channels == 1 else "RGB"
        return Image.frombytes(mode, (width, height), data, "jpeg", mode, "")
    except (struct.error, ValueError):
        return None
