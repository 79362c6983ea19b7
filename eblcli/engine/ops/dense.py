"""The product of a weight matrix and all the elements of a sample."""

import numpy as np

from .. import kernels
from ..graph import Argument, Order, Step, Tensor, constant
from ..memory import whole_lines
from .maps import total_of_maps
from .pointwise import raised


def dense(x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    inputs, outputs = x.size, weights.size // x.size
    assert weights.size == inputs * outputs
    sizes, work = (outputs, inputs), weights.size

    def step(*places: Argument) -> Step:
        return Step(kernels.dense.forward, -(-outputs // kernels.blocks.MOST_ROWS), *places, *sizes)

    def input_step(*places: Argument) -> Step:
        return Step(kernels.dense.backward, -(-inputs // kernels.blocks.MOST_ROWS), *places, *sizes)

    def turn_step(*places: Argument) -> Step:
        return Step(kernels.dense.turn, -(-inputs // kernels.vectors.LANES), *places, inputs)

    def weight_step(*places: Argument) -> Step:
        return Step(kernels.dense.weight_gradient, -(-outputs // kernels.blocks.OUTER_ROWS), *places, *sizes)

    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        dx = Tensor(x.shape, (dy, raised(weights, order)), input_step, multiply_adds=work)
        turned = Tensor((whole_lines(inputs),), (raised(x, order),), turn_step)
        d_weights = Tensor(weights.shape, (dy, turned), weight_step, shared=True, multiply_adds=work)
        return [dx, d_weights, total_of_maps(dy, (outputs,))]

    return Tensor(
        (outputs, 1, 1), (x, weights, bias or constant(np.zeros(outputs))), step, backward, multiply_adds=work
    )
