"""Repeats part of a graph inside the program, for inference and sampling. No derivative passes through it."""

import itertools
from collections.abc import Callable, Sequence

from .. import kernels
from ..graph import Argument, Loop, Step, Tensor, ancestors
from .maps import concatenate, fixed, part
from .pointwise import above, affine, multiply


def loop(
    start: Sequence[Tensor], advance: Callable[..., Sequence[Tensor]], most: int, stops_early: bool = False
) -> list[Tensor]:
    """Applies `advance(turn, *values)`, which returns the next values, `most` times.

    With `stops_early`, the last value is 1 while a sample needs more turns, and a tile goes on while any of its samples
    does. `advance` must leave the others unchanged, or their results would depend on their neighbours.
    """
    first = [*start, fixed(0), fixed(1)]
    offsets = [0, *itertools.accumulate(value.size for value in first)]

    def parts(whole: Tensor) -> list[Tensor]:
        return [part(whole, offset, value.shape) for offset, value in zip(offsets, first, strict=False)]

    state = Tensor((offsets[-1], 1, 1))
    *values, turn, _ = parts(state)
    results = [*advance(turn, *values), affine(turn, 1, 1)]
    going = above(fixed(most), results[-1])
    results.append(multiply(going, results[-2]) if stops_early else going)
    assert [result.size for result in results] == [value.size for value in first]

    inside = {state: None}
    for tensor in ancestors(results, after=state.serial):
        if any(source in inside for source in tensor.inputs):
            inside[tensor] = None
    read = [*results, *(source for tensor in inside for source in tensor.inputs)]
    outside = dict.fromkeys(tensor for tensor in read if tensor not in inside)  # computed once, and kept to the end

    def step(out: Argument, source: Argument, *_: Argument) -> Step:
        return Step(kernels.pointwise.affine, state.size, out, source, 1.0, 0.0)

    return parts(Tensor(state.shape, (concatenate(first), *outside), step, loop=Loop(state, [*inside], results)))[:-2]
