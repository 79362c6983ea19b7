"""How a picture is scaled and cut into tiles of the net's size, so that the net can find its objects."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eblcli.data.pictures.collection import Picture

from ...tiles import Size, zoomed

TILING = "detect.tiling"  # the model's fixed array, which holds a `Tiling`'s zoom, levels and overlap
GOOD_SIZES = 12, 18  # pixels. For tiles, pictures are scaled until their small objects are in this range
MAX_ZOOM, MAX_VIEWS = 2, 16
SMALL_SHARE, COMMON_CLASS = 0.25, 0.05  # of a class's boxes, which count as its small ones; of all boxes
MIN_OVERLAP, OVERLAPS_IN_A_TILE, SLACK = 16, 4, 1.25
EDGE = 2  # pixels. A box that ends so near the edge of a tile is cut by it


class Tile(NamedTuple):
    """A tile of a level. Each place of the level is in the `core` of exactly one tile."""

    corner: tuple[int, int]  # x and y in the level
    core: tuple[
        float, float, float, float
    ]  # left, top, right and bottom in the tile; infinite where it has no neighbour


class Level(NamedTuple):
    """The picture at one scale. It answers for the objects whose longer side is within `sizes`, in its own pixels."""

    size: Size
    sizes: tuple[float, float]


@dataclass(frozen=True)
class Tiling:
    tile: Size
    zoom: float  # of the finest level. With 0, each picture is scaled to fit one tile
    levels: int  # each has half the scale of the one before
    overlap: int  # of neighbouring tiles. An object of up to this size is whole in the tile that has its middle

    @classmethod
    def suiting(cls, scenes: Sequence[Picture], tile: Size, cell: float, zoom: float | str | None) -> "Tiling":
        """Takes tiles if fitting would leave objects smaller than the finest `cell`, unless `zoom` says otherwise."""
        widest = min(tile) // OVERLAPS_IN_A_TILE
        if zoom == "fit" or (not zoom and small_size(scenes, tile) >= cell):
            return cls(tile, 0, 1, widest)
        scale = float(zoom or zoom_for(scenes))
        needed = scale * large_size(scenes)
        halvings = min(
            math.log2(needed / widest), math.log2(scale / min(fit(scene.size or tile, tile) for scene in scenes))
        )
        return cls(tile, scale, 1 + max(0, math.ceil(halvings)), min(widest, max(MIN_OVERLAP, math.ceil(needed))))

    def as_array(self) -> np.ndarray:
        return np.array([self.zoom, self.levels, self.overlap], np.float64)

    def zooms(self, size: Size) -> list[float]:
        """Returns the scale of each level, the finest first."""
        return [(self.zoom or fit(size, self.tile)) / 2**level for level in range(self.levels)]

    def plan(self, size: Size, zooms: Sequence[float]) -> list[Level]:
        """Neighbouring levels share some sizes, so that no object falls between them."""
        least = [0, *(self.overlap * coarse / fine / SLACK for fine, coarse in itertools.pairwise(zooms))]
        most = [*[SLACK * self.overlap] * (len(zooms) - 1), math.inf]
        return [Level(zoomed(size, zoom), (a, b)) for zoom, a, b in zip(zooms, least, most, strict=True)]

    def tiles(self, size: Size) -> list[Tile]:
        """Covers a level of this size, row by row. The last tiles are padded."""
        across, down = (list(self._spans(length, side)) for length, side in zip(size, self.tile, strict=True))
        return [Tile((x, y), (left, top, right, bottom)) for y, top, bottom in down for x, left, right in across]

    def views_of(self, size: Size) -> int:
        """Counts the views that an epoch takes of a picture."""
        return min(MAX_VIEWS, len(self.tiles(zoomed(size, self.zooms(size)[0]))))

    def _spans(self, length: int, side: int) -> Iterator[tuple[int, float, float]]:
        step, margin = side - self.overlap, self.overlap / 2
        count = max(1, -(-(length - self.overlap) // step))
        for i in range(count):
            yield i * step, margin if i else -math.inf, side - margin if i < count - 1 else math.inf


def fit(size: Size, tile: Size) -> float:
    return min(tile[0] / size[0], tile[1] / size[1])


def zoom_for(scenes: Sequence[Picture]) -> float:
    small = small_size(scenes)
    return float(f"{min(MAX_ZOOM, np.clip(small, *GOOD_SIZES) / small):.2g}")


def large_size(scenes: Sequence[Picture]) -> float:
    """Returns a length that nearly all objects fit into, with some to spare."""
    sides = [max(box.width, box.height) for scene in scenes for box in scene.boxes or () if not box.is_crowd]
    return SLACK * float(np.quantile(sides, 0.99, method="higher"))


def small_size(scenes: Sequence[Picture], tile: Size | None = None) -> float:
    """Returns the size of the small objects of the smallest common class: as they are, or once fitted to a tile."""
    by_class = defaultdict(list)
    for scene in scenes:
        zoom = fit(scene.size, tile) if tile and scene.size else 1
        for box in scene.boxes or ():
            if box.label and not box.difficult:
                by_class[box.label].append(zoom * math.sqrt(box.width * box.height))
    counts = list(map(len, by_class.values()))
    common = [sizes for sizes in by_class.values() if len(sizes) >= min(max(counts), COMMON_CLASS * sum(counts))]
    return min((float(np.quantile(sizes, SMALL_SHARE)) for sizes in common), default=math.inf)
