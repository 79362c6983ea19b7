"""Reverse-mode differentiation, done once while compiling: derivatives are more tensors of the same graph."""

from collections.abc import Callable, Collection

from . import ops
from .graph import Order, Shape, Tensor, ancestors, belonging_to, detach, reshape


def derivatives(output: Tensor, seed: Tensor, wanted: Collection[Tensor], order: Order = 1) -> dict[Tensor, Tensor]:
    """Carry `seed`, a derivative at `output`, back to those `wanted` tensors that the output depends on."""
    tensors = ancestors([output], after=min((tensor.serial for tensor in wanted), default=0) - 1)
    relevant = set(wanted)
    for tensor in tensors:
        if relevant.intersection(tensor.inputs):
            relevant.add(tensor)

    found = {output: seed}
    for tensor in reversed(tensors):
        if tensor not in found or tensor.backward is None or relevant.isdisjoint(tensor.inputs):
            continue
        with belonging_to(tensor.part[0], is_derivative=True):
            for source, share in zip(tensor.inputs, tensor.backward(found[tensor], order), strict=True):
                if share is not None and source in relevant:
                    share = share if share.shape == source.shape else reshape(share, source.shape)
                    found[source] = ops.add(found[source], share) if source in found else share
    return {tensor: found[tensor] for tensor in wanted if tensor in found}


def transposed(product: Callable[[Tensor, Tensor], Tensor], shape: Shape, x: Tensor, weights: Tensor) -> Tensor:
    """Applies to x the transpose of `product(input, weights)`, which is linear in both, for inputs of `shape`."""

    def back(seed: Tensor, input: Tensor, weights: Tensor, wanted: Tensor) -> Tensor:
        output = product(input, weights)
        return derivatives(output, reshape(seed, output.shape), [wanted])[wanted]

    def backward(dy: Tensor, order: Order) -> list[Tensor | None]:
        dx = reshape(product(reshape(dy, shape), ops.raised(weights, order)), x.shape)
        own = detach(weights)  # so that nothing is carried back through dy
        return [None, dx, back(ops.raised(x, order), reshape(dy, shape), own, own)]

    unused = Tensor(shape)
    return Tensor(shape, (back(x, unused, weights, unused), x, weights), backward=backward)
