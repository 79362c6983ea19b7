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
SMALLER = 16  # times that a piece may be smaller, where the parts cannot be divided otherwise
MIN_PIECES = 8  # for threads to share
MAX_LINKS = 12  # since a chain frees no buffer before its end

Operands = Callable[[Tensor], Sequence[Tensor]]


class Run(NamedTuple):
    """The tensors of a chain, or one that is in none."""

    tensors: list[Tensor]
    pieces: int = 1


def chained(tensors: list[Tensor], operands: Operands) -> Iterator[Run]:
    """Groups tensors that are in order. Steps on weights or gradients make way: they go before a chain or after."""
    members, later, parts = list[Tensor](), list[Tensor](), 0
    for tensor in tensors:
        read, own = [owner_of(x) for x in operands(tensor)], _parts(tensor, operands)
        is_step = isinstance(LOWERINGS[tensor.kind], Call)
        makes_way = members and all(x.unbatched for x in (tensor, *read))
        needs_all_pieces = any(x in later or (x in members and x.unbatched) for x in read)
        if is_step and makes_way and needs_all_pieces:
            later.append(tensor)
        elif not is_step or makes_way:
            yield Run([tensor])
        elif own and math.gcd(parts, own) >= MIN_PIECES and not needs_all_pieces and len(members) < MAX_LINKS:
            members.append(tensor)
            parts = math.gcd(parts, own)
        else:
            yield from _finished(members, later, parts)
            members, later, parts = ([tensor], [], own) if own >= MIN_PIECES else ([], [], 0)
            if not members:
                yield Run([tensor])
    yield from _finished(members, later, parts)


def _parts(tensor: Tensor, operands: Operands) -> int:
    """Counts the equal parts of the tensor that each follow from the same parts of its batched operands, or gives 0."""
    lowering, batched = LOWERINGS[tensor.kind], [x for x in operands(tensor) if not x.unbatched]
    if not isinstance(lowering, Call) or not lowering.parts or not batched:
        return 0
    return lowering.parts(tensor) if all(x.size == owner_of(x).size for x in batched) else 0


def _finished(members: list[Tensor], later: list[Tensor], parts: int) -> Iterator[Run]:
    values = (x for tensor in members for x in (tensor, *tensor.inputs) if not x.unbatched)
    largest = max((x.size for x in values), default=0) * 4 * kernels.vectors.LANES
    wanted = max(largest // PIECE, MIN_PIECES)
    counts = [count for count in range(MIN_PIECES, min(parts, SMALLER * wanted) + 1) if parts % count == 0]
    if len(members) > 1 and largest >= UNCACHED and counts:
        yield Run(members, next((count for count in counts if count >= wanted), counts[-1]))
    else:
        later = members + later
    yield from (Run([tensor]) for tensor in later)
