"""Paints polygons, and COCO's run lengths, into a mask."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from ..fields.masks import IGNORED
from ..pictures.collection import Box, RunLengths


def painted(objects: Sequence[Box], size: tuple[int, int], numbers: Mapping[str, int]) -> np.ndarray:
    """Returns class numbers, with 0 for the background. Smaller objects lie on top, and a bare box is ignored."""
    canvas = Image.new("L", size)
    for box in sorted(objects, key=lambda box: (box.outline is not None, -box.width * box.height)):
        number = numbers.get(box.label, IGNORED)
        if isinstance(box.outline, RunLengths):
            canvas.paste(number, mask=Image.fromarray(inside_of(box.outline, size)))
        elif box.outline is None:
            ImageDraw.Draw(canvas).rectangle((box.x, box.y, box.x + box.width, box.y + box.height), IGNORED)
        for polygon in () if isinstance(box.outline, RunLengths) else box.outline or ():
            _fill(canvas, np.reshape(polygon, (-1, 2)), number)
    return np.asarray(canvas)


def _fill(canvas: Image.Image, corners: np.ndarray, number: int) -> None:
    """Paints the pixels whose middles are inside. Pillow's own polygons are a pixel too wide, which doubles a crack."""
    (left, top), (right, bottom) = np.clip([np.floor(corners.min(0)), np.ceil(corners.max(0))], 0, canvas.size).astype(
        int
    )
    crossings = np.zeros((bottom - top, right - left + 1), np.uint8)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, 0), strict=True):
        rows = np.arange(*np.clip(np.ceil([min(y0, y1) - 0.5, max(y0, y1) - 0.5]), top, bottom).astype(int))
        columns = np.ceil(x0 + (rows + 0.5 - y0) * (x1 - x0) / ((y1 - y0) or 1) - 0.5).clip(left, right).astype(int)
        crossings[rows - top, columns - left] ^= 1
    if crossings[:, :-1].size:
        is_inside = np.bitwise_xor.accumulate(crossings[:, :-1], 1).astype(bool)
        canvas.paste(number, (left, top), Image.fromarray(is_inside))


def inside_of(runs: RunLengths, size: tuple[int, int]) -> np.ndarray:
    counts = _decompressed(runs.counts) if isinstance(runs.counts, str) else list(runs.counts)
    if (runs.columns, runs.rows) != size or min(counts, default=-1) < 0 or sum(counts) != runs.rows * runs.columns:
        raise ValueError("its run lengths do not fill the picture")
    return np.ascontiguousarray(np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size).T)


def _decompressed(text: str) -> list[int]:
    """Each letter has five bits of a signed number, and says whether more follow. Later ones are differences."""
    counts, number, shift = list[int](), 0, 0
    for letter in text:
        bits = ord(letter) - 48
        number, shift = number | (bits & 31) << shift, shift + 5
        if shift > 40:
            raise ValueError("its run lengths are damaged")
        if not bits & 32:
            number -= (bits & 16) << (shift - 4)
            counts.append(number + (counts[-2] if len(counts) > 2 else 0))
            number = shift = 0
    return counts
