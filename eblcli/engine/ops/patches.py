"""Where a tile has few samples, each takes several lanes, with one patch of itself in each.

An array of `elements` is [..., patch]. It says which element of the sample each place of a patch holds, or is negative.
"""

import numpy as np

from .. import kernels
from ..graph import Argument, Order, Shape, Step, Tensor


def to_patches(x: Tensor, elements: np.ndarray, few: int) -> Tensor:
    """Places that hold no element are zero."""
    in_patch, in_sample = _places(elements)
    return _moved(x, elements.shape[:-1], in_patch, in_sample, (elements.shape[-1], 1), few)


def from_patches(x: Tensor, elements: np.ndarray, shape: Shape, few: int) -> Tensor:
    """Every element is in exactly one place."""
    in_patch, in_sample = _places(elements)
    return _moved(x, shape, in_sample, in_patch, (1, elements.shape[-1]), few, fills=True)


def _places(elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat, lanes = elements.reshape(-1, elements.shape[-1]), kernels.vectors.LANES
    place, patch = np.nonzero(flat >= 0)
    return (place * lanes + patch).astype(np.int32), (flat[place, patch] * lanes).astype(np.int32)


def _moved(
    x: Tensor, shape: Shape, targets: np.ndarray, sources: np.ndarray, steps: Shape, few: int, fills: bool = False
) -> Tensor:
    def step(*places: Argument) -> Step:
        return Step(kernels.samples.move, 1, *places, targets, sources, len(targets), y.size, *steps, few, fills)

    def backward(dy: Tensor, _: Order) -> list[Tensor]:
        return [_moved(dy, x.shape, sources, targets, steps[::-1], few)]

    y: Tensor = Tensor(shape, (x,), step, backward)
    return y
