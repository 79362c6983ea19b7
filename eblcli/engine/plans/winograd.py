"""Winograd's method: m rows of outputs from m + r − 1 products, and not m·r, for a kernel of r rows.

The input and the kernel are evaluated as polynomials at a few points, there is a convolution one row high for each
point, and the outputs are interpolated from these. A stride or a tall kernel is first cut into pieces of r rows. Doing
the same along the columns saves as much again, and leaves a 1×1 convolution for each pair of points.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..graph import Pair, Shape
from . import polynomials
from .convolution import MAX_CACHED_PLANS, Geometry
from .mixing import Copies, Mixer, Mixture
from .polynomials import MAX_POINTS, Stages

MAX_POINTS_ALONG_BOTH = 8  # on each axis, since their rounding errors multiply
MAX_PIECES = 8
MAX_TAPS = 100  # at each point, of a map whose results there stay in the cache
MAX_TILES_IN_A_ROW = 16  # where short rows of tiles are joined, so that each weight serves more positions
# Costs in multiply-adds, fitted to the training times of random convolutions: the sum over the lanes of a weight's
# gradient, a pass over memory for each vector that it writes, and the same through the first-level cache.
WEIGHT, PASS, PANEL_PASS = 8, 22, 5
MAX_CACHED = 16 << 20  # bytes of a tile at the points. Beyond that, a pass over dozens of copies costs twice as much
MIN_GAIN = 1.05


class _Stretch(NamedTuple):
    """Tiles along one axis that go to their points alike."""

    stages: Stages
    piece: int
    tiles: range
    reads: np.ndarray  # the places that the first tile takes its values from
    step: int  # to those of the next


@dataclass(frozen=True)
class Axis:
    """The rows or the columns of the `direct` convolution, in tiles of m outputs and pieces of r taps."""

    direct: Geometry
    axis: int
    m: int
    r: int

    @property
    def points(self) -> int:
        return self.m + self.r - 1

    @property
    def size(self) -> int:
        return (self.direct.rows, self.direct.columns)[self.axis]

    @property
    def tiles(self) -> int:
        return -(-self.size // self.m)

    @cached_property
    def pieces(self) -> list[np.ndarray]:
        """The taps of the kernel in each piece."""
        taps, stride = np.arange(self.direct.kernel[self.axis]), self.direct.stride[self.axis]
        return [taps[first::stride][: self.r] for first in taps if first // stride % self.r == 0]

    def inputs(self, size: int, padding: int) -> Iterator[_Stretch]:
        stride, stages = self.direct.stride[self.axis], polynomials.of_inputs(self.points)
        size = min(size, (self.size - 1) * stride + self.direct.kernel[self.axis] - padding)
        for piece, taps in enumerate(self.pieces):
            yield from self._stretches(stages, piece, taps[0] + np.arange(self.points) * stride - padding, stride, size)

    def weights(self) -> Iterator[_Stretch]:
        first, second = polynomials.of_weights(self.points, self.r)
        for piece, taps in enumerate(self.pieces):
            yield _Stretch((first[:, : len(taps)], second), piece, range(1), taps, 1)

    def outputs(self) -> Iterator[_Stretch]:
        return self._stretches(polynomials.of_outputs(self.points, self.m), 0, np.arange(self.m), 1, self.size)

    def _stretches(self, stages: Stages, piece: int, reads: np.ndarray, stride: int, size: int) -> Iterator[_Stretch]:
        """Leaves out the reads that fall outside `size` places."""
        places = reads + np.arange(self.tiles)[:, None] * self.m * stride
        is_inside = (places >= 0) & (places < size)
        for kept, alike in itertools.groupby(range(self.tiles), lambda tile: np.flatnonzero(is_inside[tile]).tolist()):
            if kept and (tiles := list(alike)):
                cropped, span = (stages[0][:, kept], stages[1]), range(tiles[0], tiles[-1] + 1)
                yield _Stretch(cropped, piece, span, places[tiles[0], kept], self.m * stride)


@dataclass(frozen=True)
class Winograd:
    """One way to compute a convolution: along its `rows`, and perhaps along its `columns` too."""

    rows: Axis
    columns: Axis | None = None
    in_cache: bool = False  # the results at the points are never stored: see `few_channels`

    @property
    def direct(self) -> Geometry:
        return self.rows.direct

    @property
    def m(self) -> int:
        return self.rows.m

    @property
    def points(self) -> int:
        return self.rows.points * (self.columns.points if self.columns else 1)

    @cached_property
    def geometry(self) -> Geometry:
        """The sizes of the convolutions at the points. Their phases are the pieces."""
        direct, pieces, tiles = self.direct, len(self.rows.pieces), self.rows.tiles
        if not self.columns:
            kernel, stride = (pieces, direct.kernel[1]), (pieces, direct.stride[1])
            return replace(direct, kernel=kernel, stride=stride, rows=tiles, copies=self.points)
        kernel, across = (pieces * len(self.columns.pieces), 1), self.columns.tiles
        joined = max(n for n in range(1, max(MAX_TILES_IN_A_ROW // across, 1) + 1) if tiles % n == 0)
        return replace(
            direct, kernel=kernel, stride=kernel, rows=tiles // joined, columns=across * joined, copies=self.points
        )

    def inputs(self, shape: Shape, padding: Pair) -> Mixer:
        """Maps the input as it is to its values at the points, padded and arranged by phase."""
        down, copy = self.rows.inputs(shape[1], padding[0]), self.geometry.copy_steps[1]
        if self.columns:
            return self._mixer(down, self.columns.inputs(shape[2], padding[1]), shape, self._pieces, self._tiles, copy)
        across, direct = [], self.direct
        for phase, read in enumerate(direct.arrangement(1).reshape(-1, direct.span(1)) - padding[1]):
            if len(kept := np.flatnonzero((read >= 0) & (read < shape[2]))):
                start = phase * len(read) + kept[0]
                across.append(_Stretch((), 0, range(start, start + len(kept)), read[kept[:1]], direct.stride[1]))
        return self._mixer(down, across, shape, self._pieces, (self.rows.tiles, direct.input_shape[2]), copy)

    def weights(self) -> Mixer:
        """Maps the weights from [kernel, u, v] to [point, kernel, piece, v]. Along both axes, there is no v."""
        shape = (self.direct.connectivity.kernel_count, *self.direct.kernel)
        across = self.columns.weights() if self.columns else _as_they_are(shape[2])
        return self._mixer(
            self.rows.weights(), across, shape, self._pieces, (1, self.geometry.kernel[1]), self.geometry.copy_steps[2]
        )

    def outputs(self) -> Mixer:
        """Maps the results at the points to the output."""
        across = self.columns.outputs() if self.columns else _as_they_are(self.direct.columns)
        return self._mixer(
            self.rows.outputs(), across, self.direct.output_shape, (1, 1), self._tiles, self.geometry.copy_steps[0]
        ).transposed

    @property
    def _pieces(self) -> Pair:
        return len(self.rows.pieces), len(self.columns.pieces) if self.columns else 1

    @property
    def _tiles(self) -> Pair:
        return self.rows.tiles, self.columns.tiles if self.columns else self.direct.columns

    def _mixer(
        self, rows: Iterable[_Stretch], columns: Iterable[_Stretch], shape: Shape, pieces: Pair, tiles: Pair, copy: int
    ) -> Mixer:
        """Maps values of this shape to [point, map, pieces, tiles], with `copy` from one point to the next."""
        (maps, height, width), plane, mixtures = shape, math.prod(pieces + tiles), []
        points = np.arange(self.points).reshape(self.rows.points, -1) * copy
        for down, across in itertools.product(rows, columns):
            for number, tile in enumerate(down.tiles):
                corner = np.ravel_multi_index((down.piece, across.piece, tile, across.tiles[0]), pieces + tiles)
                reads = (down.reads[:, None] + number * down.step) * width + across.reads
                mixtures.append(
                    Mixture(points + corner, reads, down.stages, across.stages, len(across.tiles), 1, across.step)
                )
        return Mixer(mixtures, maps, plane, height * width, Copies(self.points, copy))


def _as_they_are(columns: int) -> list[_Stretch]:
    return [_Stretch((), 0, range(columns), np.zeros(1, int), 1)]


def _cost(geometry: Geometry, passes: int, stored: int) -> float:
    return passes * geometry.multiply_adds + WEIGHT * geometry.copies * geometry.weights_of_a_copy + PASS * stored


def _cost_of(method: Winograd, passes: int) -> float:
    at_points = method.geometry
    stored = (passes - 1) * method.points * math.prod(at_points.arranged_shape)
    results = method.points * at_points.outputs * at_points.rows * at_points.columns
    if method.in_cache:
        return _cost(at_points, passes, stored) + results * PANEL_PASS
    is_uncached = method.columns is not None and (stored + results) * 4 * kernels.vectors.LANES > MAX_CACHED
    return _cost(at_points, passes, (stored + results) * (1 + is_uncached))


def _axes(direct: Geometry, axis: int) -> list[Axis]:
    taps, size = -(-direct.kernel[axis] // direct.stride[axis]), (direct.rows, direct.columns)[axis]
    lengths = {r for parts in range(1, MAX_PIECES + 1) if 2 <= (r := -(-taps // parts)) < MAX_POINTS}
    return [Axis(direct, axis, m, r) for r in sorted(lengths) for m in range(2, min(size, MAX_POINTS + 1 - r) + 1)]


def candidates(direct: Geometry) -> list[Winograd]:
    along_rows = [Winograd(rows) for rows in _axes(direct, 0)]
    pairs = itertools.product(_axes(direct, 0), _axes(direct, 1))
    along_both = [Winograd(*axes) for axes in pairs if max(axis.points for axis in axes) <= MAX_POINTS_ALONG_BOTH]
    thin = [method for method in along_rows if direct.inputs * math.prod(method.geometry.kernel) <= MAX_TAPS]
    return along_rows + along_both + [replace(method, in_cache=True) for method in thin if direct.is_matrix]


@lru_cache(MAX_CACHED_PLANS)
def fastest(direct: Geometry, passes: int, is_arranged: bool, may_stay_in_cache: bool) -> Winograd | None:
    """Returns the fastest method, if it beats the direct sum. The choice does not depend on the threads."""
    methods = (method for method in candidates(direct) if may_stay_in_cache or not method.in_cache)
    best = min(methods, key=lambda method: _cost_of(method, passes), default=None)
    stored = 0 if is_arranged else (passes - 1) * math.prod(direct.input_shape)
    return best if best and _cost_of(best, passes) * MIN_GAIN < _cost(direct, passes, stored) else None
