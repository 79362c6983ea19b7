"""Operations that cut a tensor into pieces and put it together again. Only rewrites use them."""

from typing import NamedTuple

import numpy as np

from ..graph import OPERATIONS, Operation, Order, Shape, Tensor, apply, same_shape, stated_shape
from .indexing import remap


class Places(NamedTuple):
    """The offsets of some floats of the first sample in a tile's buffer, and the distance to those of the next."""

    floats: np.ndarray
    step: int


def blank(shape: Shape) -> Tensor:
    """Returns a buffer for values that are yet to be pasted."""
    return apply("blank", shape=shape)


def paste(whole: Tensor, band: Tensor, top: int) -> Tensor:
    """Replaces the rows from `top` on. They must still be blank, since the derivative of `whole` ignores the change."""
    (maps, rows, columns), height = whole.shape, band.shape[1]
    assert band.shape == (maps, height, columns) and 0 <= top <= rows - height
    return apply("paste", whole, band, top=top)


def move(x: Tensor, shape: Shape, targets: Places, sources: Places, samples: int, fills: bool = False) -> Tensor:
    """Moves single floats between lanes, for the first `samples` of a tile. Floats that nothing reaches are zero.

    With `fills`, every element is a target, and the spare lanes repeat the last sample.
    """
    return apply("move", x, shape=shape, targets=targets, sources=sources, samples=samples, fills=fills)


def _paste_derivative(y: Tensor, dy: Tensor, _: Order) -> list[Tensor]:
    height, columns = y.inputs[1].shape[1:]
    return [dy, remap(dy, y.attrs.top + np.arange(height), np.arange(columns))]


def _move_derivative(y: Tensor, dy: Tensor, _: Order) -> list[Tensor]:
    return [move(dy, y.inputs[0].shape, y.attrs.sources, y.attrs.targets, y.attrs.samples)]


OPERATIONS |= {
    "blank": Operation(stated_shape, unbatched=False),
    "paste": Operation(same_shape, _paste_derivative),
    "move": Operation(stated_shape, _move_derivative),
}
