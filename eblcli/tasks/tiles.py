"""Scales a picture to a level, and cuts tiles from that. Nets of boxes and of masks both see pictures so."""

import math

import numpy as np
from PIL import Image

from eblcli.errors import InputError

Size = tuple[int, int]  # width and height

PADDING = 0.5  # the grey beyond a picture's edge
MAX_LEVEL_PIXELS = 1 << 29


def zoomed(size: Size, zoom: float) -> Size:
    return max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))


def require_room(level: Size, remedy: str = "Cut the picture up.") -> None:
    if math.prod(level) > MAX_LEVEL_PIXELS:
        raise InputError(f"The net would see over 500 megapixels. {remedy}")


def resized(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Scales [row, column, map] by Pillow's bilinear filter, which is widened for shrinking."""
    if pixels.shape[1::-1] == size:
        return pixels
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))
    planes = (Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in np.moveaxis(pixels, 2, 0))
    return np.stack(list(map(np.asarray, planes)), 2)


def padding_for(dtype: np.dtype) -> float:
    return round(255 * PADDING) / (1 if dtype == np.uint8 else 255)


def cut_tile(pixels: np.ndarray, corner: tuple[int, int], tile: Size) -> np.ndarray:
    """Returns [map, row, column] from a level's [row, column, map]."""
    part = pixels[corner[1] : corner[1] + tile[1], corner[0] : corner[0] + tile[0]]
    result = np.full((pixels.shape[2], *tile[::-1]), padding_for(pixels.dtype), pixels.dtype)
    result[:, : part.shape[0], : part.shape[1]] = np.moveaxis(part, 2, 0)
    return result
