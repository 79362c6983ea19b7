"""Sums and maxima over sliding windows."""

import math
from collections.abc import Sequence

import numpy as np

from .. import kernels
from ..graph import Address, Argument, Order, Pair, Shape, Step, Tensor, detach, reshape
from .maps import repeat, sum_over
from .pointwise import add, affine, exp, log, subtract


def slide(shape: Shape, window: Pair, stride: Pair, padding: Pair = (0, 0)) -> Pair:
    """The rows and columns of a window's places. Sizes round down, for convolution and pooling alike."""
    rows, columns = ((shape[1 + i] + 2 * padding[i] - window[i]) // stride[i] + 1 for i in (0, 1))
    return rows, columns


class _Windows:
    def __init__(self, x: Tensor, window: Pair, stride: Pair) -> None:
        (self._maps, *self._sides), places, self._window = x.shape, slide(x.shape, window, stride), window
        assert min(places) >= 1
        self.shape, self._sizes = (self._maps, *places), np.array([*self._sides, *places, *window, *stride], np.int64)
        # Where windows lie side by side, derivatives are written once, and need not be added up from zero.
        self.are_tiled = all(window[axis] == stride[axis] or places[axis] == 1 for axis in (0, 1))
        self._covered = [places[axis] * window[axis] * self.are_tiled for axis in (0, 1)]

    def step(self, routine: str, flags: list[bool], places: list[Argument], settings: Sequence[float] = ()) -> Step:
        code = getattr(kernels.pooling, routine)(*flags, *self._window)
        kept, numbers = self._covered if routine.endswith("back") else self._sides, np.zeros(4, np.float32)
        numbers[: len(settings)] = settings
        return Step(kernels.pooling.slide, self._maps, *places, numbers, self._sizes, code, *kept)


def sum_pool(x: Tensor, window: Pair, stride: Pair, scale: float = 1) -> Tensor:
    windows = _Windows(x, window, stride)

    def backward(dy: Tensor, order: Order) -> list[Tensor]:
        def plain(dx: Argument, dy: Argument) -> Step:
            return windows.step("total_back", [not windows.are_tiled, False], [dx, dx, dy, dy], [scale**order])

        def times_quadratic(y: Tensor, terms: Sequence[float]) -> Tensor:
            def sloped(dx: Argument, y: Argument, dy: Argument) -> Step:
                return windows.step("total_back", [False, True], [dx, y, dy, dy], [scale**order, *terms])

            return Tensor(x.shape, (y, dy), sloped, in_place=True)

        return [Tensor(x.shape, (dy,), plain, fused={"times_quadratic": times_quadratic} if windows.are_tiled else {})]

    return Tensor(windows.shape, (x,), lambda out, x: windows.step("total", [], [x, x, out, out], [scale]), backward)


def max_pool(x: Tensor, window: Pair, stride: Pair, rectifies: bool = False) -> Tensor:
    """One that `rectifies` applies ReLU as well."""
    if not rectifies and (fused := x.fused.get("max_pool")):
        return fused(lambda inner: max_pool(inner, window, stride))
    windows, keeps_winners = _Windows(x, window, stride), False
    size = math.prod(windows.shape)

    def winners_of(both: Address) -> Address:
        return both.moved(size * kernels.vectors.LANES)

    def step(both: Address, x: Argument) -> Step:
        return windows.step("maximum", [rectifies, keeps_winners], [x, x, both, winners_of(both)])

    def back_step(dx: Argument, dy: Argument, both: Address) -> Step:
        return windows.step("maximum_back", [not windows.are_tiled], [dx, dx, dy, winners_of(both)])

    def backward(dy: Tensor, _: Order) -> list[Tensor | None]:
        nonlocal keeps_winners
        keeps_winners = True  # beside the maxima, so that x need not be kept
        return [None, Tensor(x.shape, (dy, both), back_step)]

    both = Tensor((2, *windows.shape), (x,), step)
    return Tensor(
        windows.shape, (both, x), backward=backward, fused={"relu": lambda: max_pool(x, window, stride, True)}
    )


def min_over(x: Tensor, beta: float | None = None) -> Tensor:
    """The minimum over the first axis; or with `beta`, the soft minimum −(1/β) log Σ exp(−βx)."""
    length, rest = x.shape[0], x.shape[1:] or (1,)
    rows = reshape(x, (1, length, x.size // length))
    floor = affine(max_pool(affine(rows, -1), (length, 1), (length, 1)), -1)
    if beta:
        floor = detach(floor)  # cancels out, and keeps exp from overflowing
        weights = exp(affine(subtract(rows, repeat(floor, rows.shape)), -beta))
        floor = add(floor, log(sum_over(weights, 1)), -1 / beta)
    return reshape(floor, rest)
