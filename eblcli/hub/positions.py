"""The two ways in which libraries bring a ViT's position embeddings to another grid of patches."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from eblcli.engine.graph import Shape

Resize = Callable[[np.ndarray, Shape], np.ndarray]  # of [map, row, column], to so many rows and columns


def antialiased_bicubic(maps: np.ndarray, size: Shape) -> np.ndarray:
    """This is timm's way, and the same as Pillow's."""
    resized = (Image.fromarray(each).resize((size[1], size[0]), Image.Resampling.BICUBIC) for each in maps)
    return np.stack([np.asarray(each) for each in resized])


def plain_bicubic(maps: np.ndarray, size: Shape) -> np.ndarray:
    """This is transformers' way: four neighbours along each axis, weighted by Keys' kernel with a = −0.75."""
    down, across = map(_weights, maps.shape[1:], size)
    return down @ maps @ across.T


def _weights(old: int, new: int) -> np.ndarray:
    centers = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    neighbours = np.floor(centers).astype(int) + np.arange(-1, 3)
    d = abs(centers - neighbours)
    kernel = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    weights = np.zeros((new, old))
    np.add.at(weights, (np.arange(new)[:, None], neighbours.clip(0, old - 1)), kernel)
    return weights
