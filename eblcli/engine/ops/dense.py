"""The product of a weight matrix and all the elements of a sample."""

from collections.abc import Sequence

import numpy as np

from .. import kernels
from ..graph import Argument, Order, Outer, Pair, Shape, Step, Tensor, constant, reshape
from ..memory import whole_lines
from .maps import total_of_maps
from .pointwise import raised


def dense(x: Tensor, weights: Tensor, bias: Tensor | None, few: int = 0) -> Tensor:
    """`few` promises that no tile has more samples than that. The weights then go into the lanes."""
    inputs, outputs = x.size, weights.size // x.size
    assert weights.size == inputs * outputs
    bias, work, turned = bias or constant(np.zeros(outputs)), weights.size, _turned(x)

    def step(*places: Argument) -> Step:
        if few:
            return Step(kernels.dense.product_for_few, outputs, *places, inputs, few)
        return _product(places, outputs, inputs, (inputs, 1), kernels.dense.DEPTH)

    def input_step(*places: Argument) -> Step:  # few rows of weights at a time, so that each is read in order
        return _product((*places, np.zeros(inputs, np.float32)), inputs, outputs, (1, inputs), 32)

    def backward(dy: Tensor, order: Order) -> list[Tensor | None]:
        slopes = raised(weights, order)
        if few:
            dx = sparse_dense(dy, reshape(slopes, (outputs, inputs)), None, few)
        else:
            dx = Tensor(x.shape, (dy, slopes), input_step, multiply_adds=work)
        operands = Outer(dy, turned if order == 1 else _turned(raised(x, order)), is_sparse=False, few=few)
        return [None, dx, Tensor(weights.shape, unbatched=True, outer=operands), total_of_maps(dy, (outputs,))]

    y = Tensor((outputs, 1, 1), (turned if few else x, weights, bias), step, multiply_adds=_spread_out(work, few))
    return Tensor(y.shape, (y, x, weights, bias), backward=backward)


def _spread_out(work: int, few: int) -> int:
    return work * few // kernels.vectors.LANES if few else work


def _product(places: Sequence[Argument], outputs: int, inputs: int, strides: Pair, depth: int) -> Step:
    rows = 8 if strides[0] % 512 == 0 else 16 if kernels.vectors.LANES == 16 else 12  # such rows share a cache set
    routines = kernels.dense.matrix_routines(outputs, rows, *strides)
    return Step(kernels.dense.product, -(-outputs // rows), *places, outputs, inputs, *strides, depth, *routines)


def sparse_dense(x: Tensor, weights: Tensor, bias: Tensor | None, few: int = 0) -> Tensor:
    """For [input, output] weights. Its time is in proportion to the values of x that are not zero."""
    inputs, outputs = weights.shape
    assert inputs == x.size

    def step(*places: Argument) -> Step:
        sizes = outputs, inputs, few or kernels.vectors.LANES, *kernels.dense.sparse_routines(outputs, True)
        return Step(kernels.dense.sparse_forward, -(-outputs // kernels.dense.SPAN), *places, *sizes)

    def backward(dy: Tensor, order: Order) -> list[Tensor | None]:
        dx = dense(dy, raised(weights, order), None)
        return [None, dx, outer(raised(x, order), dy, weights.shape), total_of_maps(dy, (outputs,))]

    sources = (x, weights, bias or constant(np.zeros(outputs)))
    padded = Tensor((whole_lines(outputs),), sources, step, multiply_adds=_spread_out(weights.size, few))
    return Tensor((outputs, 1, 1), (padded, *sources), backward=backward)


def transposed_matrix(weights: Tensor) -> Tensor:
    """No derivative passes through it."""
    rows, columns = weights.shape

    def step(*places: Argument) -> Step:
        return Step(kernels.dense.transposed_matrix, -(-rows // kernels.vectors.LANES), *places, rows, columns)

    return Tensor((columns, rows), (weights,), step, unbatched=True)


def outer(a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    """An `Outer`, in which zeros of `a` cost nothing."""
    return Tensor(shape, unbatched=True, outer=Outer(a, _turned(b), is_sparse=True))


def _turned(x: Tensor) -> Tensor:
    def step(*places: Argument) -> Step:
        return Step(kernels.dense.turn, -(-x.size // kernels.vectors.LANES), *places, x.size)

    return Tensor((whole_lines(x.size),), (x,), step)
