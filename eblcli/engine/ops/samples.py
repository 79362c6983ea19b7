"""What an executor feeds to a graph for each sample, and what it keeps between samples."""

import zlib

import numpy as np

from ..graph import ALL_INPUTS, OPERATIONS, Operation, Shape, Tensor, apply, constant, same_shape, stated_shape


def samples(source: str, shape: Shape, dtype: np.dtype, rows: str = "rows") -> Tensor:
    """Reads rows of the array named `source`: float32 as they are, or bytes divided by 255."""
    assert dtype in (np.uint8, np.float32)
    return apply("samples", source=source, shape=shape, dtype=dtype, rows=rows)


def external(source: str, shape: Shape, offset: int = 0) -> Tensor:
    """Reads unbatched values from the array named `source`."""
    return apply("external", source=source, shape=shape, offset=offset)


def store(x: Tensor, target: str, rows: str) -> Tensor:
    """Writes x to rows of the array named `target`, if the result, which has no value, is an executor's output."""
    return apply("store", x, target=target, rows=rows, shape=(1, 1, 1))


def batch_share() -> Tensor:
    """Returns one over the size of the sample's batch, and zero in the spare lanes of a short tile."""
    return apply("batch_share", shape=(1, 1, 1))


def noise(name: str, shape: Shape, iteration: Tensor | None = None, normal: bool = False) -> Tensor:
    """Draws uniformly from [0, 1), or from the standard normal distribution, alike on any number of threads.

    The draw follows from the sample's key, the name, and in a loop the `iteration`, which is equal in all lanes.
    """
    counter = iteration or constant(np.zeros(1))
    return apply("noise", counter, stream=zlib.crc32(name.encode()), shape=shape, normal=normal)


def warp(x: Tensor, draws: Tensor, amounts: list[float], knots: Tensor) -> Tensor:
    """Applies an affine map about the centre, and a bend. It has no derivative.

    The `amounts` are the greatest shift, log scale, log stretch, angle and shear, and whether to flip each axis.
    """
    assert draws.size == 8 and min(knots.shape) >= 2 and x.shape[1] * x.shape[2] <= 1 << 24  # exact as float32
    return apply("warp", x, draws, knots, amounts=tuple(amounts))


def delay(x: Tensor, history: int, rows: int, offset: int) -> Tensor:
    """Returns `rows` rows that begin `history` rows above x, where the same lanes' previous tile ended.

    The earlier rows are kept in the executor's memory, from vector `offset` on.
    """
    assert rows <= history + x.shape[1]
    return apply("delay", x, history=history, offset=offset, shape=(x.shape[0], rows, x.shape[2]))


OPERATIONS |= {
    "samples": Operation(stated_shape, unbatched=False),
    "external": Operation(stated_shape, unbatched=True),
    "store": Operation(stated_shape),
    "batch_share": Operation(stated_shape, unbatched=False),
    "noise": Operation(stated_shape, constant_inputs=ALL_INPUTS, unbatched=False),
    "warp": Operation(same_shape),
    "delay": Operation(stated_shape),
    # Marks the rows that a window slides over in a scan. Its attributes say where they lie in the stream.
    "streamed_rows": Operation(same_shape, is_view=True),
}
