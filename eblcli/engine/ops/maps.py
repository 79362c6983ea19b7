"""Operations along the axes of a tensor: sums, repeats, padding, and one gain and bias for each map."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .. import kernels
from ..graph import Address, Argument, Order, Pair, Shape, Step, Tensor, constant, reshape
from ..memory import LINE, aligned_zeros
from .pointwise import add, affine, multiply, raised


def scale_and_shift(x: Tensor, gain: Tensor | None, bias: Tensor | None) -> Tensor:
    maps = x.shape[0]
    size = x.size // maps
    scale, shift = gain or constant(np.ones(maps)), bias or constant(np.zeros(maps))

    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        d_gain = Tensor(
            (maps,), (dy, raised(x, order)), lambda *at: Step(kernels.maps.dot, maps, *at, size), unbatched=True
        )
        d_bias = total_of_maps(dy, (maps,))
        return [scale_and_shift(dy, raised(gain, order), None) if gain else dy, d_gain, d_bias]

    def step(*places: Argument) -> Step:
        return Step(kernels.maps.scale_and_shift, maps, *places, size)

    return Tensor(x.shape, (x, scale, shift), step, backward, in_place=True)


def standardized_input(x: Tensor, epsilon: float) -> Tensor:
    """To mean 0 and variance 1, in one step. No derivative passes through it."""
    return Tensor(x.shape, (x,), lambda *at: Step(kernels.maps.standardize, 1, *at, x.size, epsilon), in_place=True)


def total_of_maps(x: Tensor, shape: Shape) -> Tensor:
    """Sums x over the samples, and over all but its leading `shape`: the gradient of a bias."""
    maps = math.prod(shape)

    def backward(dy: Tensor, _: Order) -> list[Tensor]:
        return [repeat(broadcast(dy, (maps, 1)), (maps, x.size // maps))]

    return Tensor(
        shape, (x,), lambda *at: Step(kernels.maps.total, maps, *at, x.size // maps), backward, unbatched=True
    )


def once(product: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A linear function of an x that all samples share. All lanes but one get zeros, which some kernels skip."""
    first_lane = aligned_zeros(LINE)
    first_lane[0] = 1
    y = product(scaled(x, Tensor((1, 1, 1), place=first_lane)))
    return broadcast(total_of_maps(y, y.shape), y.shape)


def dot(a: Tensor, b: Tensor) -> Tensor:
    return total(multiply(a, b))


def broadcast(values: Tensor, shape: Shape) -> Tensor:
    """Gives every sample a copy of shared values."""
    assert math.prod(shape) == values.size

    def step(*places: Argument) -> Step:
        return Step(kernels.maps.spread, values.size, *places)

    return Tensor(shape, (values,), step, lambda dy, _: [total_of_maps(dy, values.shape)])


def _along(kernel: str, x: Tensor, axis: int, length: int, result: int) -> Tensor:
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])

    def backward(dy: Tensor, _: Order) -> list[Tensor]:
        return [repeat(dy, x.shape) if result == 1 else sum_over(dy, axis)]

    def step(*places: Argument) -> Step:
        return Step(getattr(kernels.maps, kernel), outer, *places, length, inner)

    return Tensor((*x.shape[:axis], result, *x.shape[axis + 1 :]), (x,), step, backward)


def sum_over(x: Tensor, *axes: int) -> Tensor:
    """The axes stay, with length 1. One at a time, which keeps rounding errors small."""
    for axis in sorted(axes, reverse=True):
        if x.shape[axis] > 1:
            x = _along("sum_axis", x, axis, x.shape[axis], 1)
    return x


def mean_over(x: Tensor, *axes: int) -> Tensor:
    summed = sum_over(x, *axes)
    return x if summed is x else affine(summed, summed.size / x.size)


def repeat(x: Tensor, shape: Shape) -> Tensor:
    """Stretches the axes of length 1 to `shape`."""
    for axis, length in enumerate(shape):
        if x.shape[axis] != length:
            assert x.shape[axis] == 1
            x = _along("repeat_axis", x, axis, length, length)
    return x


def remap(x: Tensor, rows: np.ndarray, columns: np.ndarray, fill: float = 0) -> Tensor:
    """The listed rows and columns of every map. Those that lie outside x hold `fill`."""
    if not (sizes := _remapping(x.shape, rows, columns)):
        return x
    shape, (maps, height, width) = (x.shape[0], len(rows), len(columns)), x.shape

    def backward(dy: Tensor, _: Order) -> list[Tensor]:
        return [remap_back(dy, x.shape, rows, columns)]

    def step(*places: Argument) -> Step:
        return Step(kernels.maps.remap, maps, *places, *sizes, float(fill))

    is_one_run = maps == 1 and _counts(columns, 0, width) and _counts(rows, max(rows[0], 0), min(rows[-1] + 1, height))
    if is_one_run and not x.unbatched:
        return Tensor(shape, (x,), backward=backward, offset=int(rows[0]) * width)
    return Tensor(shape, (x,), step, backward)


def remap_back(dy: Tensor, shape: Shape, rows: np.ndarray, columns: np.ndarray) -> Tensor:
    """The transpose, for an x of this shape."""
    sizes = _remapping(shape, rows, columns)
    return Tensor(shape, (dy,), lambda *at: Step(kernels.maps.remap_back, shape[0], *at, *sizes)) if sizes else dy


def _remapping(shape: Shape, rows: np.ndarray, columns: np.ndarray) -> tuple[Argument, ...]:
    """Nothing, if every element stays."""
    _, height, width = shape
    if _counts(rows, 0, height) and _counts(columns, 0, width):
        return ()
    row_offsets = np.where((rows >= 0) & (rows < height), rows * width, -1).astype(np.int64)
    column_offsets = np.where((columns >= 0) & (columns < width), columns, -1).astype(np.int64)
    return row_offsets, column_offsets, len(rows), len(columns), height * width


def _counts(values: np.ndarray, start: int, stop: int) -> bool:
    return np.array_equal(values, np.arange(start, stop))


def pad(x: Tensor, before: Pair, after: Pair, fill: float = 0) -> Tensor:
    rows, columns = (np.arange(-low, size + high) for size, low, high in zip(x.shape[1:], before, after, strict=True))
    return remap(x, rows, columns, fill)


def take(x: Tensor, indices: np.ndarray) -> Tensor:
    """The listed elements, in the shape of the list. A negative index gives zero."""
    return reshape(remap(reshape(x, (1, 1, x.size)), np.arange(1), indices.ravel()), indices.shape)


def part(x: Tensor, start: int, shape: Shape) -> Tensor:
    """A run of consecutive elements, which is not copied."""
    size = math.prod(shape)
    assert 0 <= start <= x.size - size and not x.unbatched

    def backward(dy: Tensor, _: Order) -> list[Tensor]:
        return [take(dy, np.arange(-start, x.size - start).reshape(x.shape))]

    return Tensor(shape, (x,), backward=backward, offset=start)


def concatenate(tensors: Sequence[Tensor]) -> Tensor:
    """All their elements in order, as [size, 1, 1]."""
    if len(tensors) == 1:
        return reshape(tensors[0], (tensors[0].size, 1, 1))
    a, b = concatenate(tensors[: len(tensors) // 2]), concatenate(tensors[len(tensors) // 2 :])
    size = a.size + b.size

    def backward(dy: Tensor, _: Order) -> list[Tensor]:
        return [part(dy, 0, a.shape), part(dy, a.size, b.shape)]

    return Tensor((size, 1, 1), (a, b), lambda *at: Step(kernels.maps.join, size, *at, a.size), backward)


def paste(whole: Tensor, band: Tensor, top: int) -> Tensor:
    """With the rows from `top` on replaced, for the first time: the derivative of `whole` ignores that they were."""
    (maps, rows, columns), height = whole.shape, band.shape[1]
    assert band.shape == (maps, height, columns) and 0 <= top <= rows - height

    def step(out: Argument, source: Argument, part: Argument) -> Step:
        sizes = rows * columns, top * columns, height * columns
        return Step(kernels.maps.paste, maps, out, source, part, *sizes, out != source)

    def backward(dy: Tensor, _: Order) -> list[Tensor]:
        return [dy, remap(dy, np.arange(top, top + height), np.arange(columns))]

    return Tensor(whole.shape, (whole, band), step, backward, in_place=True)


def blank(shape: Shape) -> Tensor:
    """Room for values that are yet to be pasted."""
    return Tensor(shape, step=lambda out: Step(kernels.pointwise.affine, 0, out, out, 0.0, 0.0))


def fixed(values: np.ndarray | float) -> Tensor:
    """The same values for every sample."""
    values = np.asarray(values)
    return broadcast(constant(values.ravel()), values.shape or (1, 1, 1))


def total(x: Tensor) -> Tensor:
    """The sum of all elements."""
    return reshape(sum_over(x, *range(len(x.shape))), (1, 1, 1))


def scaled(x: Tensor, factor: Tensor) -> Tensor:
    """x times one number for each sample."""
    return multiply(x, repeat(reshape(factor, (1,)), (x.size,)))


def choose(gate: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    """`yes` for the samples whose gate is positive. Not even NaN leaks from the other."""
    assert gate.size == 1 and yes.size == no.size

    def backward(dy: Tensor, _: Order) -> list[Tensor | None]:
        zeros = fixed(np.zeros(dy.shape))
        return [None, choose(gate, dy, zeros), choose(gate, zeros, dy)]

    return Tensor(yes.shape, (gate, yes, no), lambda *at: Step(kernels.pointwise.choose, yes.size, *at), backward)


def one_hot(labels: Tensor, classes: int) -> Tensor:
    """[class, 1, label]. A number that is no class gives zeros."""
    return Tensor(
        (classes, 1, labels.size), (labels,), lambda *at: Step(kernels.maps.one_hot, classes, *at, labels.size)
    )


def one_of_k_distances(x: Tensor) -> Tensor:
    """½‖x − t‖² for each target t that is +1 at one element and −1 at the others."""

    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        summed = repeat(sum_over(dy, 0), x.shape)
        return [add(multiply(affine(x, 1, 1), summed), dy, -2) if order == 1 else summed]

    classes, positions = x.shape[0], x.size // x.shape[0]
    return Tensor(
        x.shape, (x,), lambda *at: Step(kernels.maps.one_of_k_distances, positions, *at, classes, positions), backward
    )


def delay(x: Tensor, history: int, rows: int, columns: range, offset: int) -> Tensor:
    """`rows` rows that begin `history` rows above x, where the same lanes' previous tile ended.

    They are kept in the executor's memory, from vector `offset` on.
    """
    maps, height, width = x.shape
    assert rows <= history + height and 0 <= columns.start < columns.stop <= width

    def step(*places: Argument) -> Step:
        saved = Address("memory", offset * kernels.vectors.LANES)
        return Step(kernels.maps.delay, maps, *places, saved, history, rows, height, width, columns.start, len(columns))

    return Tensor((maps, rows, len(columns)), (x,), step)
