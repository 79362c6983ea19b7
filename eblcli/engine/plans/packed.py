"""The three passes of a convolution that is a matrix product, as `kernels.packed` computes them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import kernels
from .blocks import MAX_TARGETS, MIN_SUMS
from .convolution import Geometry

if TYPE_CHECKING:
    from ..kernels.packed import Sizes

_Four = tuple[int, int, int, int]
LOAD = 0.3  # in multiply-adds, beside which most loads are free
MIN_RUN = 48  # floats of b, since memory delivers shorter runs slowly
WANTED_STRIPS, MIN_POSITIONS = 32, 48  # for threads to share, and in each part of the sum for a weight's gradient


def is_product(geometry: Geometry) -> bool:
    """Says whether each row of the arranged input meets only one tap, as in a 1×1 convolution."""
    return geometry.is_matrix and geometry.kernel[1] == 1 and geometry.kernel[0] <= geometry.stride[0]


def forward(geometry: Geometry, packing: int) -> Sizes:
    (outputs, inputs, floats), (y, x, weights) = _sizes(geometry), _steps(geometry)
    depth = inputs // packing
    return _blocked(outputs, floats, depth, (depth, 1, packing * floats, 1), (geometry.copies, y, weights, x), packing)


def input_gradient(geometry: Geometry, packing: int) -> Sizes:
    (outputs, inputs, floats), (y, x, weights) = _sizes(geometry), _steps(geometry)
    strides = 1, inputs, packing * floats, 1
    return _blocked(inputs, floats, outputs // packing, strides, (geometry.copies, x, weights, y), packing)


def weight_gradient(geometry: Geometry, packing: int) -> Sizes:
    """The depth is the positions and the samples. A long one is cut into copies, whose results must be added up."""
    (outputs, inputs, floats), (y, x, weights) = _sizes(geometry), _steps(geometry)
    positions, depth = geometry.rows * geometry.columns, floats // packing
    strides = depth, 1, packing, floats
    whole = _blocked(outputs, inputs, depth, strides, (geometry.copies, weights, y, x), packing)
    if geometry.copies > 1:
        return whole
    most = min(WANTED_STRIPS // -(-inputs // whole.strip), positions // MIN_POSITIONS)
    parts = max(count for count in range(1, max(most, 1) + 1) if positions % count == 0)
    return _blocked(
        outputs, inputs, depth // parts, strides, (parts, weights, depth // parts, floats // parts), packing
    )


def _sizes(geometry: Geometry) -> tuple[int, int, int]:
    """Returns the rows and the columns of the weights, and the floats in a map."""
    floats = geometry.rows * geometry.columns * kernels.vectors.LANES
    return geometry.outputs, geometry.inputs * geometry.kernel[0], floats


def _steps(geometry: Geometry) -> tuple[int, int, int]:
    y, x, weights = geometry.copy_steps
    return y * kernels.vectors.LANES, x * kernels.vectors.LANES, weights


def _blocked(rows: int, columns: int, depth: int, strides: _Four, copies: _Four, packing: int) -> Sizes:
    """Chooses the block of sums that takes the fewest cycles, and the deepest panel for it."""
    lanes, room, is_turned = kernels.vectors.LANES, kernels.vectors.PANEL, strides[3] > 1
    vectors = -(-columns // lanes)

    def cost(block: tuple[int, int]) -> float:
        heights, widths = (
            [(size, total // size), (total % size, 1)] for size, total in zip(block, (rows, vectors), strict=True)
        )
        return sum(m * n * (max(i * j, MIN_SUMS) + LOAD * (i + j)) for i, m in heights for j, n in widths if i * j)

    most = {i: kernels.blocks.max_positions(i, 1, False) for i in range(4, MAX_TARGETS + 1)}
    height, width = min(((i, j) for i in most for j in range(1, most[i] + 1)), key=cost)
    narrowest, unit = (width, lanes // packing) if is_turned else (width * -(-MIN_RUN // (width * lanes)), 1)
    chunks = -(-depth // (room // narrowest // unit * unit))
    chunk = -(-depth // (chunks * unit)) * unit
    strip = min(room // chunk // narrowest * narrowest, -(-vectors // width) * width)
    return kernels.packed.Sizes(
        rows, columns, depth, *strides, *copies, height, width * lanes, chunk, strip * lanes, packing
    )
