"""Winograd's method along the rows: m rows of outputs from m + r − 1 products, and not m·r, for a kernel of r rows.

The input and the kernel are evaluated as polynomials at a few points, there is a convolution one row high for each
point, and the outputs are interpolated from these. A stride or a tall kernel is first cut into pieces of r rows.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np

from ..graph import Pair, Shape
from .convolution import MAX_CACHED_PLANS, Geometry
from .mixing import Columns, Mixer, Mixture

POINTS = np.array([1, -1, 0, 2, -2, 0.5, -0.5])  # and infinity. More would magnify rounding errors. A bias goes to 1
MAX_PIECES = 8
MAX_TAPS = 100  # at each point, of a map whose results there are never stored
# Costs in multiply-adds, fitted to the training times of 280 random convolutions: the sum over the lanes of a weight's
# gradient, and a pass over memory for each vector that it writes.
WEIGHT, PASS = 8, 22
PANEL_PASS = 5
MIN_GAIN = 1.05


@dataclass(frozen=True)
class Winograd:
    """One way to compute the `direct` convolution: m rows of outputs at a time, from pieces of r kernel rows."""

    direct: Geometry
    m: int
    r: int
    in_cache: bool = False  # the results at the points are never stored: see `few_channels`

    @property
    def points(self) -> int:
        return self.m + self.r - 1

    @cached_property
    def pieces(self) -> list[int]:
        """The first row of the kernel in each piece."""
        down = self.direct.stride[0]
        return [row for row in range(self.direct.kernel[0]) if row // down % self.r == 0]

    @cached_property
    def geometry(self) -> Geometry:
        """The sizes of the convolutions at the points. Their phases are the pieces."""
        direct, pieces = self.direct, len(self.pieces)
        kernel, stride = (pieces, direct.kernel[1]), (pieces, direct.stride[1])
        return replace(direct, kernel=kernel, stride=stride, rows=-(-direct.rows // self.m), copies=self.points)

    def inputs(self, shape: Shape, padding: Pair) -> Mixer:
        """Maps the input as it is to its values at the points, padded and arranged by phase."""
        (maps, height, width), direct, at_points = shape, self.direct, self.geometry
        (down, across), matrix = direct.stride, _input_matrix(self.points)
        height = min(height, (direct.rows - 1) * down + direct.kernel[0] - padding[0])
        mixtures, columns = [], []
        for tile in range(at_points.rows):
            for piece, top in enumerate(self.pieces):
                rows = top + (tile * self.m + np.arange(self.points)) * down - padding[0]
                inside = (rows >= 0) & (rows < height)
                outputs = (np.arange(self.points) * len(self.pieces) + piece) * at_points.rows + tile
                if inside.any():
                    mixtures.append(
                        Mixture(outputs * at_points.input_shape[2], matrix[:, inside], rows[inside] * width)
                    )
        for phase, read in enumerate(at_points.arrangement(1).reshape(-1, at_points.span(1)) - padding[1]):
            if len(kept := np.flatnonzero((read >= 0) & (read < width))):
                start, sources = phase * len(read) + kept[0], range(read[kept[0]], read[kept[-1]] + 1, across)
                columns.append(Columns(range(start, start + len(kept)), sources))
        return Mixer(mixtures, columns, maps, at_points.input_shape[1] * at_points.input_shape[2], shape[1] * width)

    def weights(self) -> Mixer:
        """Maps the weights from [kernel, u, v] to [point, kernel, piece, v]."""
        (tall, wide), at_points, nodes = self.direct.kernel, self.geometry, POINTS[: self.points - 1]
        scales = np.array([np.prod(node - np.delete(nodes, j)) for j, node in enumerate(nodes)])
        matrix, mixtures = _powers(nodes, self.r) / np.r_[scales, 1][:, None], []
        for piece, top in enumerate(self.pieces):
            rows = np.arange(top, tall, self.direct.stride[0])[: self.r]
            outputs = np.arange(self.points) * (at_points.weights // self.points) + piece * wide
            mixtures.append(Mixture(outputs, matrix[:, : len(rows)], rows * wide))
        return Mixer(
            mixtures,
            [Columns(range(wide), range(wide))],
            at_points.connectivity.kernel_count,
            len(self.pieces) * wide,
            tall * wide,
        )

    @cached_property
    def pairs(self) -> list[tuple[int, ...]]:
        """The numbers of the points: opposite ones together, and zero with infinity."""
        sizes = np.r_[np.abs(POINTS[: self.points - 1]), 0]
        return [tuple(np.flatnonzero(sizes == size).tolist()) for size in np.unique(sizes)]

    @cached_property
    def stages(self) -> tuple[np.ndarray, np.ndarray]:
        """The outputs in fewer operations: the sums and differences at opposite points, and then powers of these."""
        butterflies = np.eye(self.points)
        for pair in (pair for pair in self.pairs[1:] if len(pair) == 2):
            butterflies[np.ix_(pair, pair)] = [[1, 1], [1, -1]]
        return butterflies, _powers(POINTS[: self.points - 1], self.m).T @ butterflies / np.abs(butterflies).sum(0)

    def outputs(self) -> Mixer:
        """Maps the results at the points to the rows of the output."""
        at_points, matrix, mixtures = self.geometry, _powers(POINTS[: self.points - 1], self.m).T, []
        for tile in range(at_points.rows):
            rows = np.arange(tile * self.m, self.direct.rows)[: self.m]
            inputs = np.arange(self.points) * at_points.rows + tile
            mixtures.append(Mixture(rows * at_points.columns, matrix[: len(rows)], inputs * at_points.columns))
        sizes = self.direct.rows * at_points.columns, at_points.output_shape[1] * at_points.columns
        return Mixer(mixtures, [Columns(range(at_points.columns), range(at_points.columns))], at_points.outputs, *sizes)


@cache
def _input_matrix(points: int) -> np.ndarray:
    """Returns [point, row], which says how the rows of the input mix into its value at each point."""
    nodes = POINTS[: points - 1]
    others = [np.r_[0, np.poly(np.delete(nodes, j))] for j in range(len(nodes))]
    return np.array([*others, np.poly(nodes)])[:, ::-1]


def _powers(nodes: np.ndarray, count: int) -> np.ndarray:
    """Returns [point, power]. At infinity, only the highest power counts."""
    return np.vstack([nodes[:, None] ** np.arange(count), np.arange(count) == count - 1])


def _cost(geometry: Geometry, passes: int, stored: int) -> float:
    return passes * geometry.multiply_adds + WEIGHT * geometry.weights + PASS * stored


def _cost_of(method: Winograd, passes: int) -> float:
    at_points = method.geometry
    stored, results = (passes - 1) * math.prod(at_points.input_shape), math.prod(at_points.output_shape)
    if not method.in_cache:
        return _cost(at_points, passes, stored + results)
    return _cost(at_points, passes, stored) + results * PANEL_PASS


def candidates(direct: Geometry) -> list[Winograd]:
    tall, max_points = -(-direct.kernel[0] // direct.stride[0]), len(POINTS) + 1
    heights = {r for parts in range(1, MAX_PIECES + 1) if 2 <= (r := -(-tall // parts)) < max_points}
    methods = [
        Winograd(direct, m, r) for r in sorted(heights) for m in range(2, min(direct.rows, max_points + 1 - r) + 1)
    ]
    few_channels = [
        method
        for method in methods
        if direct.is_matrix and direct.inputs * len(method.pieces) * direct.kernel[1] <= MAX_TAPS
    ]
    return methods + [replace(method, in_cache=True) for method in few_channels]


@lru_cache(MAX_CACHED_PLANS)
def fastest(direct: Geometry, passes: int, is_arranged: bool, may_stay_in_cache: bool) -> Winograd | None:
    """Returns the fastest method, if it beats the direct sum. The choice does not depend on the threads."""
    may_stay_in_cache = may_stay_in_cache and passes == 2  # the few-channel form has no input gradient
    methods = (method for method in candidates(direct) if may_stay_in_cache or not method.in_cache)
    best = min(methods, key=lambda method: _cost_of(method, passes), default=None)
    stored = 0 if is_arranged else (passes - 1) * math.prod(direct.input_shape)
    return best if best and _cost_of(best, passes) * MIN_GAIN < _cost(direct, passes, stored) else None
