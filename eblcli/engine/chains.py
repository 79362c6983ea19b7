"""Chains: runs of steps that treat each map alone, and can therefore take a few maps through all of them at a time.

Large maps then come from memory once for the chain, and not once for each step. No bit changes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from . import kernels
from .graph import Tensor, owner_of
from .lowering import LOWERINGS, Call

UNCACHED = 1 << 19  # bytes of a value that is worth a chain
PIECE = 1 << 17  # bytes of the largest value in a piece, unless one map is larger
MIN_PIECES = 8  # for threads to share

Operands = Callable[[Tensor], Sequence[Tensor]]


class Chain(NamedTuple):
    """A step that is in no chain has one to itself, in one piece."""

    tensors: list[Tensor]
    pieces: int = 1


def chained(tensors: list[Tensor], operands: Operands) -> Iterator[Chain]:
    """Groups tensors that are in order. Steps on weights or gradients make way: they go before a chain or after."""
    members, later, parts = list[Tensor](), list[Tensor](), 0
    for tensor in tensors:
        read, own = [owner_of(x) for x in operands(tensor)], _parts(tensor, operands)
        if not isinstance(LOWERINGS[tensor.kind], Call):
            yield Chain([tensor])
        elif members and all(x.unbatched for x in (tensor, *read)):
            if any(x in members or x in later for x in read):
                later.append(tensor)
            else:
                yield Chain([tensor])
        elif (
            math.gcd(parts, own) >= MIN_PIECES
            and own
            and not any(x in later or (x in members and x.unbatched) for x in read)
        ):
            members.append(tensor)
            parts = math.gcd(parts, own)
        else:
            yield from _finished(members, later, parts)
            members, later, parts = [tensor], [], own
            if own < MIN_PIECES:
                yield Chain(members)
                members, parts = [], 0
    yield from _finished(members, later, parts)


def _parts(tensor: Tensor, operands: Operands) -> int:
    """Counts the equal parts of the tensor that each follow from the same parts of its batched operands, or gives 0."""
    lowering, batched = LOWERINGS[tensor.kind], [x for x in operands(tensor) if not x.unbatched]
    if not isinstance(lowering, Call) or not lowering.parts or not batched:
        return 0
    return lowering.parts(tensor) if all(x.size == owner_of(x).size for x in batched) else 0


def _finished(members: list[Tensor], later: list[Tensor], parts: int) -> Iterator[Chain]:
    values = (x for tensor in members for x in (tensor, *tensor.inputs) if not x.unbatched)
    largest = max((x.size for x in values), default=0) * 4 * kernels.vectors.LANES
    if len(members) > 1 and largest >= UNCACHED:
        wanted = min(max(largest // PIECE, MIN_PIECES), parts)
        yield Chain(members, next(count for count in range(wanted, parts + 1) if parts % count == 0))
    else:
        later = members + later
    yield from (Chain([tensor]) for tensor in later)
