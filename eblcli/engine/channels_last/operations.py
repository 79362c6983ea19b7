"""The records of the channels-last layout. Each computed one holds the routine that computes it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import kernels
from ..graph import OPERATIONS, Operation, Pair, Shape, Tensor, apply, constant, reshape, stated_shape

if TYPE_CHECKING:
    from ..kernels.channels_last.code import Routine
    from ..kernels.channels_last.moves import Pack, Source

MAX_SCALINGS = 4  # that `enter` applies on the way


def vectors_for(floats: int) -> int:
    return -(-floats // kernels.vectors.LANES)


def pitch_of(x: Tensor) -> int:
    """Returns the floats from one position of a channels-last tensor to the next."""
    return x.shape[2] * kernels.vectors.LANES


def computed(routine: Routine, operands: Sequence[Tensor], shape: Shape | None = None) -> Tensor:
    """Returns the routine's result. Without a shape, it is a flat run of vectors."""
    return apply("channels_last", *operands, routine=routine, shape=shape or (vectors_for(routine.buffers["out"]),))


def packed(routine: Pack, weights: Tensor, scale: Tensor | None = None) -> Tensor:
    """Returns rearranged weights, which are computed once for all samples."""
    return apply("packed_weights", weights, *filter(None, [scale]), routine=routine, shape=(routine.buffers["out"],))


def by_position(values: Tensor, shape: Shape) -> Tensor:
    """Returns unbatched [map, row, column] values as a channels-last tensor."""
    fast, maps, positions = kernels.channels_last, shape[0], math.prod(shape[1:])
    routine = fast.Pack(fast.Loop(maps, positions), fast.Loop(positions, 1), panel=vectors_for(maps))
    return apply("as_vectors", packed(routine, values), shape=(*shape[1:], vectors_for(maps)))


def per_map(values: Tensor) -> Tensor:
    """Returns an unbatched number for each map, in whole vectors."""
    return by_position(values, (values.size, 1, 1))


def zeros(floats: int) -> Tensor:
    return constant(np.zeros(floats))


def leave(x: Tensor, shape: Shape) -> Tensor:
    """Returns a channels-last tensor as an ordinary one, with the sample in every lane."""
    routine = kernels.channels_last.Leave(shape[0], math.prod(shape[1:]), fills_lanes=True)
    return apply("from_channels_last", x, routine=routine, shape=shape)


def is_inside(x: Tensor) -> bool:
    """Says whether an ordinary tensor has a channels-last form already."""
    return x.kind == "from_channels_last"


def inside(x: Tensor) -> Tensor:
    """Returns the channels-last form of an ordinary tensor."""
    if is_inside(x):
        return x.inputs[0]
    if x.kind == "broadcast":
        return by_position(x.inputs[0], x.shape)
    vectors = vectors_for(x.shape[0])
    return reshape(enter(x, vectors * kernels.vectors.LANES), (*x.shape[1:], vectors))


def enter(x: Tensor, pitch: int, margin: Pair = (0, 0)) -> Tensor:
    """Copies the tile's first sample, in one step with the loading and scaling that would cost a tile's time."""
    shape, scalings = x.shape, list[Tensor]()
    while x.kind == "scale_and_shift" and len(scalings) < 2 * MAX_SCALINGS:
        x, *scalings = *x.inputs, *scalings
    if is_repeated := x.kind == "repeat_axis" and x.attrs.axis == 0:
        x = x.inputs[0]
    while x.kind in ("reshape", "detach"):
        x = x.inputs[0]
    source: Source = "lanes" if x.kind != "samples" else "bytes" if x.attrs.dtype == np.uint8 else "floats"
    routine = kernels.channels_last.Enter(source, shape, pitch, margin, len(scalings) // 2, is_repeated)
    if source == "lanes":
        return computed(routine, [x, *scalings])
    vectors = vectors_for(routine.buffers["out"])
    return apply("first_sample", *scalings, routine=routine, shape=(vectors,), source=x.attrs.source, rows=x.attrs.rows)


def remapped(x: Tensor, rows: Iterable[int], columns: Iterable[int], fill: float = 0) -> Tensor:
    """Does to a channels-last tensor what `ops.remap` does to an ordinary one."""
    height, width, vectors = x.shape
    down, across = (tuple(int(i) if 0 <= i < n else -1 for i in each) for each, n in ((rows, height), (columns, width)))
    if (down, across) == (tuple(range(height)), tuple(range(width))):
        return x
    routine = kernels.channels_last.Remap((height, width), down, across, pitch_of(x), fill)
    return computed(routine, [x], (len(down), len(across), vectors))


def plain_floats(x: Tensor) -> Tensor:
    """Returns the values of the tile's first sample, one after the other."""
    while x.kind in ("reshape", "detach"):
        x = x.inputs[0]
    if is_inside(x):
        return computed(kernels.channels_last.Leave(x.shape[0], x.size // x.shape[0], fills_lanes=False), x.inputs)
    return computed(kernels.channels_last.Enter("lanes", (1, 1, x.size), pitch=1), [x])


def _routine(unbatched: bool) -> Operation:
    return Operation(stated_shape, unbatched=unbatched, multiply_adds=lambda y: y.attrs.routine.work)


OPERATIONS |= {
    **dict.fromkeys(["channels_last", "first_sample", "from_channels_last"], _routine(unbatched=False)),
    "packed_weights": _routine(unbatched=True),
    "as_vectors": Operation(stated_shape, unbatched=False, is_view=True),
}
