"""The training samples of a net of masks: tiles of the pictures, drawn anew each time, with their masks moved alike."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from PIL import Image

from eblcli.data.dataset import Arrays, Split
from eblcli.data.distortions import Distortions
from eblcli.data.fields import INPUT
from eblcli.data.fields.masks import IGNORED
from eblcli.data.storage import ArrayFile, as_floats
from eblcli.engine.pool import side_by_side

from ..tiles import padding_for, resized
from .segmenter import Segmenter

PIXELS_IN_AN_EPOCH, MAX_VIEWS = 512 * 192 * 192, 512
ON_A_CLASS = 0.5  # the share of the tiles that are placed on a pixel of a class, with every class equally likely
SPOTS = 64  # such pixels that are kept, for each class in each picture


class Views:
    """Keeps the pictures in a temporary file, at the net's scale. A key decides all about a view."""

    def __init__(
        self,
        segmenter: Segmenter,
        pairs: Iterable[tuple[np.ndarray, np.ndarray]],
        distortions: Distortions,
        dtype: np.dtype,
        threads: int,
    ) -> None:
        """`pairs` are the pictures as [row, column, map], and their masks."""
        self._segmenter, self._distortions, self._dtype, self._threads = segmenter, distortions, dtype, threads
        self._pictures, self._masks = ArrayFile(dtype), ArrayFile(np.dtype(np.uint8))
        spots, random = defaultdict[int, list[np.ndarray]](list), np.random.default_rng(0)
        for number, (pixels, mask) in enumerate(pairs):
            size = segmenter.level_size((mask.shape[1], mask.shape[0]))
            pixels, mask = (
                resized(pixels, size),
                np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST)),
            )
            self._pictures.append(pixels if dtype == np.uint8 else as_floats(pixels))
            self._masks.append(mask)
            for label in np.setdiff1d(mask, IGNORED).tolist():
                rows, columns = np.divmod(random.choice(np.flatnonzero(mask == label), SPOTS), size[0])
                spots[label].append(np.c_[np.full(SPOTS, number), columns, rows])
        self._spots = [np.concatenate(spots[label]) for label in sorted(spots)]
        self._ends = np.cumsum([math.prod(shape) for shape in self._masks.shapes])

    def as_split(self, batch: int) -> Split:
        count = batch * math.ceil(min(MAX_VIEWS, PIXELS_IN_AN_EPOCH / math.prod(self._segmenter.tile)) / batch)
        shape = self._segmenter.model.net.input.net_shape
        return Split(
            {INPUT: np.broadcast_to(np.zeros(shape, self._dtype), (count, *shape))}, np.arange(count), draw=self._draw
        )

    def _draw(self, rows: np.ndarray, keys: np.ndarray) -> Arrays:
        pixels, masks = zip(*side_by_side(self.view, keys.tolist(), self._threads), strict=True)
        factor, (columns, _) = self._segmenter.factor, self._segmenter.tile
        by_place = np.reshape(masks, (len(keys), -1, factor.size, columns // factor.size, factor.size))
        targets = by_place.transpose(0, 2, 4, 1, 3).astype(np.float32, order="C").reshape(len(keys), -1)
        return {INPUT: np.array(pixels, order="C"), factor.targets: targets}

    def view(self, key: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns a tile as [map, row, column], and its mask. Beyond the picture, that is grey and ignored."""
        random, tile, d = np.random.default_rng(key), np.array(self._segmenter.tile), self._distortions
        is_moved = random.random() < d.share
        turn, scales = d.drawn_geometry(random) if is_moved else (np.eye(2), np.ones(2))
        back = np.linalg.inv(turn * scales)
        reach = np.abs(back) @ tile / 2
        number, middle = self._place(random, tile / 2 / np.abs(scales))
        middle = middle + d.shift * random.uniform(-1, 1, 2) * is_moved
        corner = middle - back @ tile / 2
        corner = np.rint(corner) if np.array_equal(np.abs(back), np.eye(2)) else corner  # so that nothing is blurred

        pixels, mask = self._pictures[number], self._masks[number]
        left, top = np.clip(np.floor(middle - reach - 2), 0, np.subtract(mask.shape[::-1], 1)).astype(int)
        right, bottom = np.maximum(np.ceil(middle + reach + 2), (left + 1, top + 1)).astype(int)
        how = self._segmenter.tile, Image.Transform.AFFINE, np.c_[back, corner - (left, top)].ravel().tolist()

        def moved(plane: np.ndarray, filter: Image.Resampling, fill: float) -> np.ndarray:
            part = Image.fromarray(np.ascontiguousarray(plane[top:bottom, left:right]))
            return np.asarray(part.transform(*how, filter, fillcolor=fill))

        grey = padding_for(self._dtype)
        planes = [
            moved(plane, Image.Resampling.BILINEAR, round(grey) if grey > 1 else grey)
            for plane in np.moveaxis(pixels, 2, 0)
        ]
        return np.array(planes), moved(mask, Image.Resampling.NEAREST, IGNORED)

    def _place(self, random: np.random.Generator, half_tile: np.ndarray) -> tuple[int, np.ndarray]:
        """Returns a picture, and its point for the tile's middle. One covers the other, wherever there is room."""
        if self._spots and random.random() < ON_A_CLASS:
            number, *spot = random.choice(self._spots[random.integers(len(self._spots))])
            wanted = spot + half_tile * random.uniform(-0.9, 0.9, 2)
        else:
            number = np.searchsorted(self._ends, random.integers(self._ends[-1]), "right")
            wanted = random.random(2) * self._masks.shapes[number][::-1]
        centre = np.divide(self._masks.shapes[number][::-1], 2)
        room = np.abs(centre - half_tile)
        return int(number), np.clip(wanted, centre - room, centre + room)
