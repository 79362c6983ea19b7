"""Where a tile has few samples, each takes several lanes, with one patch of itself in each.

An array of `elements` is [..., patch]. It says which element of the sample each place of a patch holds, or is negative.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..graph import Argument, Shape, Step, Tensor


class _Places(NamedTuple):
    """Of some floats of the first sample in a tensor, and how far on those of the next are."""

    floats: np.ndarray
    step: int


def to_patches(x: Tensor, elements: np.ndarray, few: int) -> Tensor:
    """Places that hold no element are zero."""
    places, held = _places(elements)
    if straight_on := x.fused.get("to_patches"):
        return straight_on(elements.shape[:-1], places, held)
    return _moved(x, elements.shape[:-1], places, _in_a_sample(held), few)


def from_patches(x: Tensor, elements: np.ndarray, shape: Shape, few: int) -> Tensor:
    """Every element is in exactly one place."""
    places, held = _places(elements)

    def straight_on(other: Shape, targets: _Places, wanted: np.ndarray) -> Tensor:
        return _moved(x, other, targets, _Places(places.floats[np.argsort(held)[wanted]], places.step), few)

    return replace(_moved(x, shape, _in_a_sample(held), places, few, fills=True), fused={"to_patches": straight_on})


def _places(elements: np.ndarray) -> tuple[_Places, np.ndarray]:
    """Those that hold an element, and the elements."""
    flat = elements.reshape(-1, elements.shape[-1])
    place, patch = np.nonzero(flat >= 0)
    return _Places(place * kernels.vectors.LANES + patch, elements.shape[-1]), flat[place, patch]


def _in_a_sample(elements: np.ndarray) -> _Places:
    return _Places(elements * kernels.vectors.LANES, 1)


def _moved(x: Tensor, shape: Shape, targets: _Places, sources: _Places, few: int, fills: bool = False) -> Tensor:
    def step(*buffers: Argument) -> Step:
        lists = targets.floats.astype(np.int32), sources.floats.astype(np.int32), len(targets.floats)
        return Step(kernels.samples.move, 1, *buffers, *lists, math.prod(shape), targets.step, sources.step, few, fills)

    return Tensor(shape, (x,), step, lambda dy, _: [_moved(dy, x.shape, sources, targets, few)])
