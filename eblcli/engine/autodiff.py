"""Reverse-mode differentiation. Derivatives are more tensors of the same graph.

`derivatives` only records the request. `backpropagate` fills it in when a program is written, after the forward graph
has been optimised, so that an optimisation of a layer also serves its derivatives.
"""

from collections.abc import Collection

from eblcli.errors import InputError

from . import ops
from .graph import OPERATIONS, Operation, Order, Tensor, ancestors, apply, belonging_to, reshape, same_shape


class MissingDerivativeError(InputError):
    """A derivative would have to pass through an operation that has none."""


def derivatives(output: Tensor, seed: Tensor, wanted: Collection[Tensor], order: Order = 1) -> dict[Tensor, Tensor]:
    """Returns the derivatives at those `wanted` tensors that the output depends on, given `seed` at the output."""
    on_a_path = _paths(output, wanted)
    reached = [tensor for tensor in wanted if tensor in on_a_path]
    backward = apply("backward", output, seed, *reached, order=order)
    return {tensor: apply("derivative", tensor, backward) for tensor in reached}


def backpropagate(backward: Tensor) -> list[Tensor]:
    """Builds the derivatives that a "backward" record asks for. The graph under it has no composite operations."""
    output, seed, *wanted = backward.inputs
    on_a_path, found = _paths(output, wanted), {output: seed}
    for tensor, needed_inputs in reversed(on_a_path.items()):
        if not needed_inputs:
            continue
        rule = tensor.operation.derivative
        assert rule
        with belonging_to(tensor.part.name, is_derivative=True):
            for x, dx in zip(tensor.inputs, rule(tensor, found[tensor], backward.attrs.order), strict=True):
                if dx and x in needed_inputs:
                    dx = dx if dx.shape == x.shape else reshape(dx, x.shape)
                    found[x] = ops.add(found[x], dx) if x in found else dx
    return [found[tensor] for tensor in wanted]


def _paths(output: Tensor, wanted: Collection[Tensor]) -> dict[Tensor, list[Tensor]]:
    """Returns each tensor on a differentiable path from a wanted one to the output, with its inputs on such paths."""
    targets, on_a_path = set(wanted), dict[Tensor, list[Tensor]]()
    first = min((tensor.serial for tensor in targets), default=0)
    for tensor in ancestors([output], after=first - 1, inputs_of=_variable_inputs):
        needed_inputs = [x for x in _variable_inputs(tensor) if x in on_a_path]
        if needed_inputs and not (tensor.operation.derivative or tensor.operation.expansion):
            place = f" in {tensor.part.name}" if tensor.part.name else ""
            raise MissingDerivativeError(
                f"The operation '{tensor.kind}'{place} has no derivative, so what comes before it cannot be learnt or "
                "inferred. Move it in front of the layers that learn, or freeze those."
            )
        if needed_inputs or tensor in targets:
            on_a_path[tensor] = needed_inputs
    return on_a_path


def _variable_inputs(tensor: Tensor) -> Collection[Tensor]:
    constant_inputs = tensor.operation.constant_inputs
    if not constant_inputs:
        return tensor.inputs
    return [x for position, x in enumerate(tensor.inputs) if position not in constant_inputs]


OPERATIONS["backward"] = Operation(same_shape)  # its inputs are the output, the seed, and the wanted tensors
OPERATIONS["derivative"] = Operation(same_shape)  # its inputs are one wanted tensor, and the "backward" record
