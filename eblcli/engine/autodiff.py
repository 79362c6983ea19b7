"""Reverse-mode differentiation, done once while compiling: derivatives are more tensors of the same graph."""

from collections.abc import Collection

from . import ops
from .graph import Order, Tensor, ancestors


def derivatives(output: Tensor, seed: Tensor, wanted: Collection[Tensor], order: Order = 1) -> dict[Tensor, Tensor]:
    """Carry `seed`, a derivative at `output`, back to those `wanted` tensors that the output depends on."""
    tensors = ancestors([output])
    relevant = set(wanted)
    for tensor in tensors:
        if relevant.intersection(tensor.inputs):
            relevant.add(tensor)

    found = {output: seed}
    for tensor in reversed(tensors):
        if tensor not in found or tensor.backward is None:
            continue
        for source, share in zip(tensor.inputs, tensor.backward(found[tensor], order), strict=True):
            if share is not None and source in relevant:
                found[source] = ops.add(found[source], share) if source in found else share
    return {tensor: found[tensor] for tensor in wanted if tensor in found}
