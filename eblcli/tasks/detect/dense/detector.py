"""Finds objects with a dense net: runs it on every tile, takes the places of low energy, and drops the doubles."""

import logging
import math
from collections.abc import Iterator, Sequence

import numpy as np

from eblcli.data.fields import INPUT, array_name
from eblcli.data.pictures.collection import Picture
from eblcli.engine.executor import Executor, lanes
from eblcli.model.model import Model

from ...tiles import Size, cut_tile, require_room, resized
from ..boxes import Found, log_odds, voted, without_doubles
from ..detector import SIZE_SLACK, Detector, Grid, Search, Watcher
from .places import places_of
from .tiling import EDGE, TILING, Level, Tile, Tiling

log = logging.getLogger(__name__)

PIXELS_AT_ONCE = 1 << 20  # for each thread
MAX_PLACES = 1000  # of each level of a tile, that are candidates
SAME_OBJECT = 0.85  # boxes that overlap by more are one object, whatever their classes
VOTING_OVERLAP, VOTING_SCORE = 0.7, 0.05  # the least that a candidate needs, to have a say in an object's box
TOO_SMALL = 4  # pixels of the net's input


def tiling_of(model: Model) -> Tiling:
    _, rows, columns = model.net.input.net_shape
    zoom, levels, overlap = model.store.fixed.get(
        TILING, Tiling.suiting([], (columns, rows), 1, "fit").as_array()
    ).tolist()
    return Tiling((columns, rows), zoom, round(levels), round(overlap))


class DenseDetector(Detector):
    def __init__(self, model: Model, threads: int) -> None:
        super().__init__(model)
        self.tiling, self.places, self._threads = tiling_of(model), places_of(model), threads
        self.cell = max(self.places[0].cell)  # the finest
        self.tiles_at_once = threads * max(lanes(), PIXELS_AT_ONCE // math.prod(self.tiling.tile))
        self._executors: dict[np.dtype, Executor] = {}

    def zooms(self, size: Size, search: Search) -> list[float]:
        """Returns the scale of each level. More levels than the model's own go down to smaller objects."""
        zooms = self.tiling.zooms(size)
        while search.min_size and search.min_size * zooms[0] < self.cell:
            zooms.insert(0, 2 * zooms[0])
        while len(zooms) > 1 and search.min_size and search.min_size * zooms[1] >= self.tiling.overlap / 2:
            zooms.pop(0)
        if search.scales and search.scales > len(zooms):
            return np.geomspace(
                zooms[0] * min(2, 2 ** ((search.scales - len(zooms)) / 2)), zooms[-1], search.scales
            ).tolist()
        return zooms[-(search.scales or 0) :]

    def levels(self, size: Size, search: Search) -> list[Level]:
        levels = self.tiling.plan(size, self.zooms(size, search))
        require_room(levels[0].size, "Raise --min-size, or cut the picture up.")
        return levels

    def coverage(self, size: Size, search: Search) -> str:
        levels, least = self.levels(size, search), search.min_size or self.cell / self.zooms(size, search)[0]
        tiles = sum(len(self.tiling.tiles(level.size)) for level in levels)
        how = "1 level covers" if len(levels) == 1 else f"{len(levels)} levels cover"
        return f"{how} objects from about {least:.0f} pixels" + (f", in {tiles:,} tiles." if tiles > 1 else ".")

    def pixels(self, size: Size, search: Search) -> float:
        return math.prod(self.tiling.tile) * sum(len(self.tiling.tiles(x.size)) for x in self.levels(size, search))

    def warn_of_unreachable(self, scenes: Sequence[Picture], search: Search, remedy: str) -> None:
        sides = [
            (max(box.width, box.height), self.zooms(scene.size, search)[0] if scene.size else math.inf)
            for scene in scenes
            for box in scene.boxes or ()
            if not box.difficult
        ]
        if small := [side for side, zoom in sides if side * zoom < TOO_SMALL]:
            setting = remedy.format(size=max(1, int(min(small))), zoom=min(2, self.cell / min(small)))
            log.warning(
                f"{len(small):,} of {len(sides):,} boxes shrink to under {TOO_SMALL} pixels, so the detector will "
                f"hardly find them. {setting} would reach them."
            )

    def detect(self, image: np.ndarray, search: Search, watch: Watcher | None = None) -> Found:
        size, parts = (image.shape[2], image.shape[1]), []
        threshold = self.threshold if search.threshold is None else search.threshold
        floor = log_odds(min(threshold, VOTING_SCORE))
        for level in self.levels(size, search):
            pixels, scale = resized(np.moveaxis(image, 0, 2), level.size), np.divide(size, level.size)
            for tile, outputs in self._tiles(pixels):
                found = self.candidates(outputs, tile, level, floor)
                corners = (found.boxes[:, :2] + tile.corner) * scale
                parts.append(Found(np.hstack([corners, found.boxes[:, 2:] * scale]), found.labels, found.margins))
                if watch:
                    self._show(watch, tile, outputs, scale)
        found = self.distinct(Found.joined(parts), threshold)
        heights = found.boxes[:, 3]
        return found[
            (heights * SIZE_SLACK >= (search.min_size or 0)) & (heights <= SIZE_SLACK * (search.max_size or np.inf))
        ]

    def _show(self, watch: Watcher, tile: Tile, outputs: Sequence[np.ndarray], scale: np.ndarray) -> None:
        for places, output in zip(self.places, outputs, strict=True):
            first, step = (tile.corner + np.divide(places.cell, 2)) * scale, np.multiply(places.cell, scale)
            margins = np.where(self._owned(places.middles, tile), places.margins(output), -np.inf)
            watch(Grid(tuple(first), tuple(step), margins))

    def _tiles(self, pixels: np.ndarray) -> Iterator[tuple[Tile, list[np.ndarray]]]:
        """Yields each tile of a level, with the output of each factor's node."""
        tiles = self.tiling.tiles((pixels.shape[1], pixels.shape[0]))
        for start in range(0, len(tiles), self.tiles_at_once):
            some = tiles[start : start + self.tiles_at_once]
            inputs = np.stack([cut_tile(pixels, tile.corner, self.tiling.tile) for tile in some])
            arrays = {"weights": self.model.weights, array_name(INPUT): inputs}
            results = self._executor(inputs.dtype).run(arrays, np.arange(len(some)))
            yield from ((tile, [values[row] for values in results.values()]) for row, tile in enumerate(some))

    def _executor(self, dtype: np.dtype) -> Executor:
        if dtype not in self._executors:
            graph = self.model.build(self.model.input(dtype))
            outputs = {places.factor.node: graph[places.factor.node] for places in self.places}
            self._executors[dtype] = Executor(self.model.layout, outputs, self._threads)
        return self._executors[dtype]

    def candidates(self, outputs: Sequence[np.ndarray], tile: Tile, level: Level, floor: float) -> Found:
        """Returns the boxes that a tile answers for, in its own pixels. One that its edge cuts is a neighbour's."""
        parts = []
        for places, output in zip(self.places, outputs, strict=True):
            is_candidate = (places.margins(output) >= floor) & self._owned(places.middles, tile)
            parts.append(places.answers(output, *np.nonzero(is_candidate)).best(MAX_PLACES))
        found, has_neighbour = Found.joined(parts), np.isfinite(tile.core)
        corners = np.hstack([found.boxes[:, :2], found.boxes[:, :2] + found.boxes[:, 2:]])
        gaps = np.hstack([corners[:, :2], self.tiling.tile - corners[:, 2:]])
        corners = corners.clip(np.tile(np.negative(tile.corner), 2), np.tile(np.subtract(level.size, tile.corner), 2))
        sides = corners[:, 2:] - corners[:, :2]
        is_ours = (sides.min(1) > 0) & (sides.max(1) >= level.sizes[0]) & (sides.max(1) <= level.sizes[1])
        is_ours &= ~((gaps < EDGE) & has_neighbour).any(1)
        return Found(np.hstack([corners[:, :2], sides]), found.labels, found.margins)[is_ours]

    def _owned(self, middles: tuple[np.ndarray, np.ndarray], tile: Tile) -> np.ndarray:
        """Says of each place whether it is in the tile's core, and so not its neighbours' to answer."""
        (xs, ys), (left, top, right, bottom) = middles, tile.core
        return ((ys >= top) & (ys < bottom))[:, None] & (xs >= left) & (xs < right)

    def distinct(self, candidates: Found, threshold: float) -> Found:
        """Returns one box for each object, on which the candidates around it have voted."""
        found = without_doubles(candidates[candidates.margins >= log_odds(threshold)], self.settings.overlap)
        if len(self.model.fields.classes) > 1:
            found = without_doubles(found, SAME_OBJECT, across_classes=True)
        return voted(found, candidates, VOTING_OVERLAP)
