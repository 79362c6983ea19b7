"""How large a picture is for the net: small enough to show whole objects, and large enough to keep thin structures."""

import math
from collections.abc import Iterable

import numpy as np

from ..tiles import Size

ZOOM = "pixels.zoom"  # the model's fixed array, which holds 0 if each picture is scaled by its size
FITTED_SIDE = 2.3  # in tiles, of a square with the area of such a picture
THIN = 8  # pixels, that the thinnest class is to keep


def zoom_of(size: Size, tile: Size, zoom: float) -> float:
    return zoom or FITTED_SIDE * math.sqrt(math.prod(tile) / math.prod(size))


def suitable_zoom(masks: Iterable[np.ndarray], classes: int, tile: Size) -> float:
    """A class's thickness is twice its area over its perimeter, which for a line is its width."""
    areas, edges, fitted = np.zeros(256), np.zeros(256), []
    for mask in masks:
        fitted.append(zoom_of(mask.shape[::-1], tile, 0))
        for rows in np.array_split(mask, mask.size // 10**6 + 1):
            areas += np.bincount(rows.ravel(), minlength=256)
            for first, second in ((rows[1:], rows[:-1]), (rows[:, 1:], rows[:, :-1])):
                edges += np.bincount(np.r_[first[first != second], second[first != second]], minlength=256)
    thicknesses = (2 * areas / np.maximum(edges, 1))[:classes][areas[:classes] > 0]
    needed = min(1.0, THIN / thicknesses.min(initial=np.inf))
    return 0 if needed <= np.quantile(fitted, 0.1) <= 1 else float(f"{max(needed, min(1, np.median(fitted))):.2g}")
