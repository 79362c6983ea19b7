"""The product of a weight matrix and all the elements of a sample."""

from collections.abc import Sequence

import numpy as np

from .. import kernels
from ..graph import Argument, Order, Pair, Shape, Step, Tensor, constant
from ..memory import whole_lines
from .maps import total_of_maps
from .pointwise import raised


def dense(x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    inputs, outputs = x.size, weights.size // x.size
    assert weights.size == inputs * outputs
    work = weights.size

    def step(*places: Argument) -> Step:
        return _product(places, outputs, inputs, (inputs, 1), kernels.dense.DEPTH)

    def input_step(*places: Argument) -> Step:  # few rows of weights at a time, so that each is read in order
        return _product((*places, np.zeros(inputs, np.float32)), inputs, outputs, (1, inputs), 32)

    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        dx = Tensor(x.shape, (dy, raised(weights, order)), input_step, multiply_adds=work)
        return [dx, outer(dy, raised(x, order), weights.shape), total_of_maps(dy, (outputs,))]

    return Tensor(
        (outputs, 1, 1), (x, weights, bias or constant(np.zeros(outputs))), step, backward, multiply_adds=work
    )


def _product(places: Sequence[Argument], outputs: int, inputs: int, strides: Pair, depth: int) -> Step:
    rows = 8 if strides[0] % 512 == 0 else 16 if kernels.vectors.LANES == 16 else 12  # such rows share a cache set
    routines = kernels.dense.matrix_routines(outputs, rows, *strides)
    return Step(kernels.dense.product, -(-outputs // rows), *places, outputs, inputs, *strides, depth, *routines)


def sparse_dense(x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    """For [input, output] weights. Its time is in proportion to the values of x that are not zero."""
    inputs, outputs = weights.shape
    assert inputs == x.size

    def step(*places: Argument) -> Step:
        routines = kernels.dense.sparse_routines(outputs, kernels.vectors.LANES**2, kernels.vectors.LANES)
        return Step(
            kernels.dense.sparse_forward, -(-outputs // kernels.dense.SPAN), *places, outputs, inputs, *routines
        )

    def backward(dy: Tensor, order: Order) -> list[Tensor | None]:
        dx = dense(dy, raised(weights, order), None)
        return [None, dx, outer(raised(x, order), dy, weights.shape), total_of_maps(dy, (outputs,))]

    sources = (x, weights, bias or constant(np.zeros(outputs)))
    padded = Tensor((whole_lines(outputs),), sources, step, multiply_adds=weights.size)
    return Tensor((outputs, 1, 1), (padded, *sources), backward=backward)


def transposed_matrix(weights: Tensor) -> Tensor:
    """No derivative passes through it."""
    rows, columns = weights.shape

    def step(*places: Argument) -> Step:
        return Step(kernels.dense.transposed_matrix, -(-rows // kernels.vectors.LANES), *places, rows, columns)

    return Tensor((columns, rows), (weights,), step, shared=True)


def outer(a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    """The sum of a·bᵀ over the samples. It may only be added to a gradient, since the machine forms it for a batch."""

    def step(*places: Argument) -> Step:
        return Step(kernels.dense.turn, -(-b.size // kernels.vectors.LANES), *places, b.size)

    return Tensor(shape, shared=True, outer=(a, Tensor((whole_lines(b.size),), (b,), step)))
