"""Segments a picture of any size, one row of tiles at a time."""

import math
from collections.abc import Iterator

import numpy as np

from eblcli.data.arrays.conversion import whole_picture
from eblcli.data.fields import INPUT, array_name
from eblcli.data.pictures.opening import ImageFile
from eblcli.engine.executor import Executor
from eblcli.model.model import Model
from eblcli.modules.dense import pixels_factor

from ..tiles import Size, cut_tile, require_room, resized, zoomed
from .scale import ZOOM, zoom_of

OFFSETS = "pixels.offsets"  # the model's fixed array, which is added to each class's energies
OVERLAP = 0.25  # of a tile
TILES_AT_ONCE, VALUES_AT_ONCE = 16, 1 << 21
MAX_SCALED_ENERGIES = 1 << 23  # of a level that is also seen at other scales, and so is held whole


class Segmenter:
    """Tiles overlap, and each one's energies fade out towards its edge, so no seam shows."""

    def __init__(self, model: Model, threads: int, mirrors: bool = False, scale: float = 0) -> None:
        """The energies are the mean over mirror images if it `mirrors`, and over levels that are `scale` apart."""
        factor, (_, rows, columns) = pixels_factor(model.structure.factors), model.net.input.net_shape
        assert factor
        self.model, self.factor, self.tile, self._threads = model, factor, (columns, rows), threads
        self.zoom, self._classes = float(model.store.fixed.get(ZOOM, np.zeros(1))[0]), len(model.fields.classes)
        self._window = np.outer(
            *(np.minimum(np.minimum(np.arange(n), np.arange(n)[::-1]) + 1, OVERLAP * n) for n in (rows, columns))
        )
        self._mirrors, self._scale = mirrors, scale
        self._executors: dict[np.dtype, Executor] = {}

    def open(self, picture: ImageFile | np.ndarray) -> np.ndarray:
        """Returns [row, column, map]."""
        return np.moveaxis(whole_picture(picture, self.model.net.input), 0, 2)

    def level_size(self, size: Size) -> Size:
        require_room(level := zoomed(size, zoom_of(size, self.tile, self.zoom)))
        return level

    def __call__(self, picture: ImageFile | np.ndarray) -> np.ndarray:
        pixels = self.open(picture)
        size = pixels.shape[1], pixels.shape[0]
        pixels = resized(pixels, self.level_size(size))
        return self.classes_of(pixels, size)

    def classes_of(self, level: np.ndarray, size: Size) -> np.ndarray:
        """Returns the mask at the picture's own size. The energies are interpolated, and not the classes."""
        (above, down), (left, across) = (_taps(side, own) for side, own in zip(size[::-1], level.shape, strict=False))
        right, below = np.minimum(left + 1, level.shape[1] - 1), np.minimum(above + 1, level.shape[0] - 1)
        mask, done, top = np.empty(size[::-1], np.uint8), 0, 0
        rows, step = (
            np.zeros((self._classes, 0, level.shape[1]), np.float32),
            max(1, VALUES_AT_ONCE // size[0] // self._classes),
        )
        for band in self.energies_of(level):
            top, rows = top + max(0, rows.shape[1] - 1), np.concatenate([rows[:, -1:], band], 1)
            end = int(np.searchsorted(below, top + rows.shape[1]))
            for start in range(done, end, step):
                ys = slice(start, min(start + step, end))
                energies = rows[:, above[ys] - top]
                if size != level.shape[1::-1]:
                    energies += (rows[:, below[ys] - top] - energies) * down[ys, None]
                    energies = energies[..., left] * (1 - across) + energies[..., right] * across
                mask[ys] = energies.argmin(0)
            done = end
        return mask

    def energies_of(self, level: np.ndarray) -> Iterator[np.ndarray]:
        """Yields [class, row, column] for some rows at a time."""
        size = level.shape[1], level.shape[0]
        offsets = self.model.store.fixed.get(OFFSETS, np.zeros(1, np.float32))
        if not self._scale or math.prod(size) * self._classes > MAX_SCALED_ENERGIES:
            yield from (band + offsets[:, None, None] for band in self._bands(level))
            return
        levels = (resized(level, zoomed(size, (1 + self._scale) ** power)) for power in (-1, 0, 1))
        wholes = (np.moveaxis(np.concatenate(list(self._bands(x)), 1), 0, 2) for x in levels)
        yield np.moveaxis(sum(resized(whole, size) for whole in wholes) / 3 + offsets, 2, 0)

    def _bands(self, level: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the energies as [class, row, column], for the rows that no later tile covers."""
        (height, width), (columns, rows) = level.shape[:2], self.tile
        lefts, tops = _starts(width, columns), _starts(height, rows)
        sums = np.zeros((self._classes + 1, rows, max(width, columns)), np.float32)  # the last has the weights
        tiles = self._tiles(level, [(left, top) for top in tops for left in lefts])
        for top, following in zip(tops, [*tops[1:], height], strict=True):
            for left, energies in zip(lefts, tiles, strict=False):
                sums[:-1, :, left : left + columns] += energies * self._window
                sums[-1, :, left : left + columns] += self._window
            ready = following - top
            yield sums[:-1, :ready, :width] / sums[-1, :ready, :width]
            sums = np.concatenate([sums[:, ready:], np.zeros_like(sums[:, :ready])], 1)

    def _tiles(self, level: np.ndarray, corners: list[tuple[int, int]]) -> Iterator[np.ndarray]:
        for start in range(0, len(corners), TILES_AT_ONCE):
            inputs = np.stack([cut_tile(level, corner, self.tile) for corner in corners[start : start + TILES_AT_ONCE]])
            energies = self._energies(inputs)
            yield from (energies + self._energies(inputs[..., ::-1])[..., ::-1]) / 2 if self._mirrors else energies

    def _energies(self, tiles: np.ndarray) -> np.ndarray:
        model, size = self.model, self.factor.size
        if tiles.dtype not in self._executors:
            output = model.build(model.input(tiles.dtype))[self.factor.node]
            self._executors[tiles.dtype] = Executor(model.layout, {"energies": output}, self._threads)
        arrays = {"weights": model.weights, array_name(INPUT): np.ascontiguousarray(tiles)}
        found = self._executors[tiles.dtype].run(arrays, np.arange(len(tiles)))["energies"]
        by_place = found.reshape(len(tiles), self._classes, size, size, *found.shape[2:])
        return by_place.transpose(0, 1, 4, 2, 5, 3).reshape(len(tiles), self._classes, *self.tile[::-1])


def _starts(length: int, side: int) -> list[int]:
    """The last tile ends with the picture, so that only a picture smaller than a tile is padded."""
    count = 1 + math.ceil(max(0, length - side) / (side * (1 - OVERLAP)))
    return np.linspace(0, max(0, length - side), count).round().astype(int).tolist()


def _taps(side: int, own: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns for each pixel the one before it in the level, and its share of the way to the next."""
    places = np.clip((np.arange(side) + 0.5) * own / side - 0.5, 0, own - 1)
    return places.astype(int), (places % 1).astype(np.float32)
