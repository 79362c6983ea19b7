"""The training samples of a dense detector: tiles of the scenes, drawn anew each time, with their boxes moved alike."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image

from eblcli import progress
from eblcli.data.dataset import Arrays, Split
from eblcli.data.distortions import Distortions
from eblcli.data.fields import INPUT
from eblcli.data.pictures.collection import Picture
from eblcli.data.storage import ArrayFile, as_floats
from eblcli.engine.pool import side_by_side

from ...tiles import padding_for, resized, zoomed
from ..evaluation import as_array
from ..pyramid import Pyramid
from .detector import TOO_SMALL, DenseDetector
from .places import Objects

MIN_PIXELS = 320 * 256 * 320  # in an epoch, so that validating a tiny set does not take longer than training it
MIN_VIEWS = 2048  # are enough for that, however small they are
MIN_VISIBLE = 0.6  # of a box's area. With less in the tile, it is neither an object nor background
NEAR_OBJECTS = 0.75  # the share of a large picture's tiles that are placed on an object


def views_in_an_epoch(slots: int, tile: tuple[int, int], batch: int) -> int:
    return batch * math.ceil(max(slots, min(MIN_PIXELS / math.prod(tile), MIN_VIEWS)) / batch)


class Views:
    """Keeps the scenes in a temporary file, at the finest scale of any view. A key decides all about a view."""

    def __init__(
        self,
        detector: DenseDetector,
        scenes: Sequence[Picture],
        distortions: Distortions,
        dtype: np.dtype,
        threads: int,
    ) -> None:
        self._detector, self._scenes, self._distortions, self._dtype = detector, scenes, distortions, dtype
        self._tiling, self._threads = detector.tiling, threads
        self._stored = ArrayFile(dtype)
        with progress.meter("Scaling scenes", len(scenes)) as advance:
            for start in range(0, len(scenes), threads):
                for pixels in side_by_side(self._scaled, scenes[start : start + threads], threads):
                    self._stored.append(pixels)
                    advance(1)
        self._objects = [objects_of(scene, detector.model.fields.classes) for scene in scenes]
        self._slots = np.repeat(
            np.arange(len(scenes)), [self._tiling.views_of(scene.size or (1, 1)) for scene in scenes]
        )

    def _scaled(self, scene: Picture) -> np.ndarray:
        pixels = np.moveaxis(self._detector.open(scene.file), 0, 2)
        size = pixels.shape[1], pixels.shape[0]
        pixels = resized(pixels, zoomed(size, min(1, self._tiling.zooms(size)[0] * (1 + self._distortions.scale))))
        return pixels if self._dtype == np.uint8 else as_floats(pixels)

    def as_split(self, batch: int) -> Split:
        """Returns an epoch's samples, which fill whole batches."""
        count, shape = (
            views_in_an_epoch(len(self._slots), self._tiling.tile, batch),
            self._detector.model.net.input.net_shape,
        )
        stand_ins = np.broadcast_to(np.zeros(shape, self._dtype), (count, *shape))
        return Split({INPUT: stand_ins}, np.arange(count), draw=partial(self._draw, count - count % len(self._slots)))

    def _draw(self, even: int, rows: np.ndarray, keys: np.ndarray) -> Arrays:
        """The first `even` rows go to all slots alike. The others show any scene."""
        numbers = self._slots[np.where(rows < even, rows, keys) % len(self._slots)]
        wanted = list(zip(numbers.tolist(), keys.tolist(), strict=True))
        views = side_by_side(lambda pair: self.view(*pair), wanted, self._threads)
        arrays = {INPUT: np.array([pixels for pixels, _ in views], order="C")}
        for places in self._detector.places:
            pairs = zip(views, numbers, strict=True)
            arrays[places.factor.targets] = np.stack(
                [places.targets(objects, self._scenes[n].has_all_boxes) for (_, objects), n in pairs]
            )
        return arrays

    def view(self, number: int, key: int) -> tuple[np.ndarray, Objects]:
        """Returns a tile of a scene as [map, row, column], and its objects."""
        random, scene, objects = np.random.default_rng(key), self._scenes[number], self._objects[number]
        assert scene.size
        zoom = random.choice(self._tiling.zooms(scene.size))
        is_moved = random.random() < self._distortions.share
        turn, scales = self._distortions.drawn_geometry(random) if is_moved else (np.eye(2), np.ones(2))
        linear = turn * (zoom * scales)
        middle = self._middle(scene.size, objects, linear, random)
        shift = self._distortions.shift * random.uniform(-1, 1, 2) * is_moved
        offset = np.divide(self._tiling.tile, 2) + shift - linear @ middle
        return self._pixels(number, turn, zoom * scales, offset), moved(objects, linear, offset, self._tiling.tile)

    def _middle(
        self, size: tuple[int, int], objects: Objects, linear: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Returns the point of the scene for the tile's middle. One covers the other, wherever there is room."""
        half_tile = np.divide(self._tiling.tile, 2) / math.sqrt(abs(np.linalg.det(linear)))
        centre, room = np.divide(size, 2), np.abs(np.divide(size, 2) - half_tile)
        sure = objects.corners[~objects.is_unsure]
        if self._tiling.zoom and len(sure) and random.random() < NEAR_OBJECTS:
            box = random.choice(sure)
            wanted = (box[:2] + box[2:]) / 2 + half_tile * random.uniform(-1, 1, 2)
            return np.clip(wanted, centre - room, centre + room)
        return centre + room * random.uniform(-1, 1, 2)

    def _pixels(self, number: int, turn: np.ndarray, scales: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Scales first, with a filter that does not alias, and then turns."""
        tile = self._tiling.tile
        if np.array_equal(turn, np.eye(2)):
            return self._upright(number, scales, offset, tile)
        back = np.linalg.inv(turn)
        covered = np.array([(0, 0), (tile[0], 0), (0, tile[1]), tile]) @ back.T
        low, high = np.floor(covered.min(0)) - 1, np.ceil(covered.max(0)) + 1
        planes = self._upright(number, scales, back @ offset - low, tuple((high - low).astype(int).tolist()))
        how = tile, Image.Transform.AFFINE, np.c_[back, -low].ravel().tolist(), Image.Resampling.BILINEAR
        return np.array([Image.fromarray(plane).transform(*how) for plane in planes])

    def _upright(self, number: int, scales: np.ndarray, offset: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        """Returns the scene, with a point p at scales · p + offset, on a grey canvas. Only what shows is read."""
        shape, scene = self._stored.shapes[number], self._scenes[number]
        assert scene.size
        ends = np.sort([offset, offset + scales * scene.size], 0)
        first, last = np.rint(ends).clip(0, size).astype(int)  # of the canvas's pixels that the scene covers
        canvas = np.full((shape[2], size[1], size[0]), padding_for(self._dtype), self._dtype)
        if (first < last).all():
            source = np.sort(([first, last] - offset) / scales * shape[1::-1] / scene.size, 0)
            low = np.maximum(source[0].astype(int) - 2, 0)
            part = self._stored[number][low[1] : int(source[1, 1]) + 3, low[0] : int(source[1, 0]) + 3]
            region = np.r_[source[0] - low, source[1] - source[0]]
            (planes,) = Pyramid(np.moveaxis(part, 2, 0)).cut(region[None], (last[1] - first[1], last[0] - first[0]))
            across, down = np.sign(scales).astype(int)
            canvas[:, first[1] : last[1], first[0] : last[0]] = planes[:, ::down, ::across]
        return canvas


def objects_of(scene: Picture, classes: list[str]) -> Objects:
    """Returns a scene's boxes, without what hangs over its edge."""
    boxes = as_array(scene.boxes or ())
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).clip(0, np.tile(scene.size or (np.inf, np.inf), 2))
    labels = np.array([classes.index(box.label) for box in scene.boxes or ()], int)
    return Objects(corners, labels, np.array([box.difficult or box.is_crowd for box in scene.boxes or ()], bool))


def moved(objects: Objects, linear: np.ndarray, offset: np.ndarray, tile: tuple[int, int]) -> Objects:
    """Returns the objects that a tile shows. A box turns as the ellipse inside it, since few objects fill theirs."""
    middles = (objects.corners[:, :2] + objects.corners[:, 2:]) / 2 @ linear.T + offset
    radii = np.sqrt(np.square((objects.corners[:, 2:] - objects.corners[:, :2]) / 2) @ np.square(linear).T)
    corners = np.hstack([middles - radii, middles + radii]).clip(0, (*tile, *tile))
    sides = corners[:, 2:] - corners[:, :2]
    is_scrap = (sides.prod(1) < MIN_VISIBLE * 4 * radii.prod(1)) | (sides.max(1) < TOO_SMALL)
    is_shown = sides.min(1) > 0
    return Objects(corners[is_shown], objects.labels[is_shown], (objects.is_unsure | is_scrap)[is_shown])
