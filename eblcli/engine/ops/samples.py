"""What an executor feeds to a graph for each sample."""

import math
import zlib

import numpy as np

from .. import kernels
from ..graph import Address, Argument, Shape, Step, Tensor, constant


def samples(source: str, shape: Shape, dtype: np.dtype, rows: str = "rows") -> Tensor:
    """Rows of the array named `source`: float32 as they are, or bytes divided by 255."""
    assert dtype in (np.uint8, np.float32)
    size = math.prod(shape)

    def step(out: Argument) -> Step:
        kernel = kernels.samples.load_bytes if dtype == np.uint8 else kernels.samples.load_floats
        return Step(kernel, -(-size // kernels.vectors.LANES), out, Address(source), Address(rows), size)

    return Tensor(shape, step=step)


def store(x: Tensor, target: str, rows: str) -> Tensor:
    """Writes x to rows of the array named `target`, if the result, which has no value, is an executor's output."""

    def step(*places: Argument) -> Step:
        return Step(kernels.samples.store, kernels.vectors.LANES, *places, Address(target), Address(rows), x.size)

    return Tensor((1, 1, 1), (x,), step)


def batch_share() -> Tensor:
    """One over the size of the sample's batch, and zero in the spare lanes of a short tile."""
    return Tensor((1, 1, 1), place=Address("share"))


def noise(name: str, shape: Shape, turn: Tensor | None = None, normal: bool = False) -> Tensor:
    """Uniform in [0, 1), or standard normal. It is the same on any number of threads.

    It follows from the sample's key, the name, and in a loop the `turn`, a count that is equal in all lanes.
    """
    size, stream = math.prod(shape), zlib.crc32(name.encode())

    def step(*places: Argument) -> Step:
        kernel = kernels.pointwise.normal if normal else kernels.pointwise.noise
        return Step(kernel, size, *places, Address("keys"), stream, size)

    return Tensor(shape, (turn or constant(np.zeros(1)),), step)


def warp(x: Tensor, draws: Tensor, reach: list[float], knots: Tensor) -> Tensor:
    """An affine map about the centre, plus a bend. `reach`: shift, log scale, log stretch, angle, shear, two flips."""
    assert draws.size == 8 and min(knots.shape) >= 2 and x.shape[1] * x.shape[2] <= 1 << 24  # exact as float32

    def step(*places: Argument) -> Step:
        return Step(kernels.warp.warp, x.shape[1], *places, np.array(reach, np.float32), *x.shape, *knots.shape[1:])

    return Tensor(x.shape, (x, draws, knots), step)
