"""Finds the last tensor of a net that still has a value for each place in the picture, and where those places lie."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eblcli.engine.graph import Tensor, ancestors

MIN_SIDE = 4  # coarser maps say too little of where something is
MAX_LEADING_TOKENS = 16
MOVING = ("reshape", "remap", "take")  # the tensor before has the same values, in their usual order and unpadded
ATTENTION = ("attention", "sample_product")

Centres = tuple[np.ndarray, np.ndarray]  # of the rows and of the columns, where the picture runs from 0 to 1


class Places(NamedTuple):
    """Maps, or a transformer's row of tokens, whose patches come after those that have no place."""

    tensor: Tensor
    centres: Centres
    are_tokens: bool = False
    attended: Tensor | None = None  # what attention reads of these tokens, if the answer takes nothing else from them

    @property
    def grid(self) -> tuple[int, int]:
        return _grid(self.centres)


def last_places(picture: Tensor, output: Tensor, has_dense_tokens: bool = False) -> Places | None:
    """All that the output takes from the picture passes through them. None if it takes nothing.

    If only the class token is read, nothing has trained the last tokens of the patches, and those before the last
    attention are returned. A net `has_dense_tokens` if they mean something all the same.
    """
    rows, columns = ((np.arange(side) + 0.5) / side for side in picture.shape[1:])
    centres = {picture: (rows, columns)}
    for tensor in _between(picture, output)[1:]:
        sources = (x for x in tensor.inputs if x in centres)
        source = max(sources, key=lambda x: (_grid(centres[x]) == tensor.shape[1:], centres[x][0].size))
        centres[tensor] = _moved(centres[source], source, tensor)
    if output not in centres:
        return None

    found = [Places(picture, centres[picture])]
    for cut in cuts_between(picture, output):
        grid = _grid(centres[cut])
        if cut.kind in MOVING or min(grid) < MIN_SIDE:
            continue
        if cut.shape[1:] == grid or (not cut.is_learnt and cut.size == picture.size):
            found.append(Places(cut, centres[cut]))
        elif len(cut.shape) == 3 and cut.shape[1] == 1 and 0 <= cut.shape[2] - grid[0] * grid[1] <= MAX_LEADING_TOKENS:
            found.append(Places(cut, centres[cut], are_tokens=True))
    last = found[-1] if has_dense_tokens else _before_class_token(found, list(centres))
    # Padded strides put the receptive fields up to half a place off centre, and trained nets make up for that.
    rows, columns = (middles + (1 - middles[0] - middles[-1]) / 2 for middles in last.centres)
    return last._replace(centres=(rows, columns))


def _before_class_token(found: list[Places], tensors: list[Tensor]) -> Places:
    last = found[-1]
    readers = [tensor for tensor in tensors if last.tensor in tensor.inputs]
    takes_one = all(tensor.kind in MOVING and tensor.size == last.tensor.shape[0] for tensor in readers)
    attention = [tensor for tensor in tensors if tensor.kind in ATTENTION]
    if not (last.are_tokens and takes_one and attention):
        return last
    before = next(places for places in reversed(found) if places.tensor.serial < attention[-1].serial)
    projections = (tensor for tensor in _between(before.tensor, attention[-1])[1:] if tensor.kind == "convolve")
    attended = next((tensor.inputs[0] for tensor in projections), before.tensor)
    return before._replace(attended=attended) if attended.shape == before.tensor.shape else last


def _grid(centres: Centres) -> tuple[int, int]:
    return len(centres[0]), len(centres[1])


def _between(first: Tensor, last: Tensor) -> list[Tensor]:
    found = {first: None}
    for tensor in ancestors([last], after=first.serial):
        if any(x in found for x in tensor.inputs):
            found[tensor] = None
    return list(found)


def cuts_between(first: Tensor, last: Tensor) -> Iterator[Tensor]:
    """Yields the tensors that no path from the first to the last goes round."""
    tensors = _between(first, last)
    last_reader = {x: tensor.serial for tensor in tensors for x in tensor.inputs}
    needed_until = -1
    for tensor in tensors:
        if tensor.serial >= needed_until:
            yield tensor
        needed_until = max(needed_until, last_reader.get(tensor, -1))


def _moved(centres: Centres, x: Tensor, y: Tensor) -> Centres:
    """Returns the centres of y's receptive fields, given those of its input x."""
    if y.kind == "dense":
        return np.full(1, 0.5), np.full(1, 0.5)
    if x.shape[1:] != _grid(centres):
        return centres
    if y.kind == "remap":
        middles = [y.attrs.rows, y.attrs.columns]
    elif y.kind == "convolve":
        middles = [*map(_middles, y.shape[1:], y.inputs[1].shape[1:], y.attrs.geometry.stride, y.attrs.padding)]
    elif y.kind in ("max_pool", "sum_pool"):
        middles = [*map(_middles, y.shape[1:], y.attrs.window, y.attrs.stride, (0, 0))]
    else:
        return centres
    rows, columns = (np.interp(at, np.arange(len(known)), known) for at, known in zip(middles, centres, strict=True))
    return rows, columns


def _middles(count: int, window: int, stride: int, padding: int) -> np.ndarray:
    return np.arange(count) * stride + (window - 1) / 2 - padding
