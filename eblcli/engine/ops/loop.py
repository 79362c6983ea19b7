"""Repeats part of a graph inside the program, for inference and sampling."""

import itertools
from collections.abc import Callable, Sequence

from ..graph import OPERATIONS, Operation, Tensor, apply, detach, same_shape, stated_shape
from .indexing import concatenate, part
from .maps import fixed
from .pointwise import above, affine, multiply


def loop(
    start: Sequence[Tensor], advance: Callable[..., Sequence[Tensor]], iterations: int, stops_early: bool = False
) -> list[Tensor]:
    """Applies `advance(iteration, *values)`, which returns the next values, so many times. The results are detached.

    With `stops_early`, the last value is 1 while a sample needs more iterations, and a tile goes on while any of its
    samples does. `advance` must leave the others unchanged, or their results would depend on their neighbours.
    """
    first = [*start, fixed(0), fixed(1)]
    offsets = [0, *itertools.accumulate(value.size for value in first)]

    def parts(whole: Tensor) -> list[Tensor]:
        return [part(whole, offset, value.shape) for offset, value in zip(offsets, first, strict=False)]

    state = apply("loop_state", shape=(offsets[-1], 1, 1))
    *values, iteration, _ = parts(state)
    results = [*advance(iteration, *values), affine(iteration, 1, 1)]
    goes_on = above(fixed(iterations), results[-1])
    results.append(multiply(goes_on, results[-2]) if stops_early else goes_on)
    assert [result.size for result in results] == [value.size for value in first]
    return parts(detach(apply("loop", concatenate(first), state, *results)))[:-2]


OPERATIONS |= {
    "loop_state": Operation(stated_shape, unbatched=False),
    # Its inputs are the first state, the "loop_state", and results that follow from that. Laid end to end, these become
    # the next state, until the last value is positive in no lane.
    "loop": Operation(same_shape),
}
