"""Validates a dense detector on a fixed and bounded set of tiles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import INPUT
from eblcli.data.pictures.collection import Box, Picture
from eblcli.data.storage import Pile, as_floats
from eblcli.engine.executor import Executor
from eblcli.engine.ranks import Ranks
from eblcli.learning.objectives.feed import Feed
from eblcli.learning.objectives.losses import Loss
from eblcli.learning.objectives.objective import Objective

from ...tiles import cut_tile, resized
from ..boxes import log_odds
from ..detector import Search
from ..evaluation import cases_by_class
from ..task import Trial
from .detector import VOTING_SCORE, DenseDetector
from .places import Objects
from .tiling import Level, Tile
from .views import moved, objects_of

MAX_PIXELS, MIN_TILES = 1e7, 128


@dataclass(kw_only=True)
class TileScene(Picture):
    """One tile of a scene, with its boxes in the tile's pixels."""

    level: Level
    tile: Tile


def validation_tiles(detector: DenseDetector, scenes: Sequence[Picture], dtype: np.dtype) -> Split:
    """Returns tiles with their targets. A picture that is fitted is one tile, so its score is that of `ebl eval`."""
    classes, tiling = detector.model.fields.classes, detector.tiling
    count = max(MIN_TILES, int(MAX_PIXELS / math.prod(tiling.tile)))
    scenes, inputs, tile_scenes = scenes[:: -(-len(scenes) // count)], Pile(), []
    targets = {places.factor.targets: Pile() for places in detector.places}
    for scene in scenes:
        image, objects = np.moveaxis(detector.open(scene.file), 0, 2), objects_of(scene, classes)
        size = image.shape[1], image.shape[0]
        pixels = {level: resized(image, level.size) for level in detector.levels(size, Search())}
        views = [
            (level, tile, moved(objects, np.diag(np.divide(level.size, size)), np.negative(tile.corner), tiling.tile))
            for level in pixels
            for tile in tiling.tiles(level.size)
        ]
        for number in _chosen(np.array([len(shown.labels) > 0 for *_, shown in views]), count // len(scenes)):
            level, tile, shown = views[number]
            sample = cut_tile(pixels[level], tile.corner, tiling.tile)[None]
            inputs.add(sample if dtype == np.uint8 else as_floats(sample))
            for places in detector.places:
                targets[places.factor.targets].add(places.targets(shown, scene.has_all_boxes)[None])
            tile_scenes.append(TileScene(scene.path, boxes=_boxes(shown, classes, level, tile), level=level, tile=tile))
    arrays = {INPUT: inputs.finish()} | {name: pile.finish() for name, pile in targets.items()}
    return Split(arrays, np.arange(len(tile_scenes)), scenes=tile_scenes)


def _chosen(has_objects: np.ndarray, count: int) -> np.ndarray:
    """Takes tiles with objects first, up to three in four."""
    order = np.random.default_rng(0).permutation(len(has_objects))
    first = order[has_objects[order]][: max(1, count * 3 // 4)]
    return np.sort(np.r_[first, order[~np.isin(order, first)]][:count])


def _boxes(objects: Objects, classes: list[str], level: Level, tile: Tile) -> list[Box]:
    """An object that another tile or level answers for counts neither way here."""
    boxes = []
    for (left, top, right, bottom), label, is_unsure in zip(*(x.tolist() for x in objects), strict=True):
        is_ours = level.sizes[0] <= max(right - left, bottom - top) <= level.sizes[1]
        is_ours &= (
            tile.core[0] <= (left + right) / 2 < tile.core[2] and tile.core[1] <= (top + bottom) / 2 < tile.core[3]
        )
        boxes.append(Box(classes[label], left, top, right - left, bottom - top, is_unsure or not is_ours, is_unsure))
    return boxes


def validation(
    detector: DenseDetector, loss: Loss, tiles: Split, threads: int, ranks: Ranks
) -> Callable[[], tuple[Trial, float]]:
    """Returns a function that runs the model as it then is on the tiles, and gives its findings and its mean loss."""
    model, objective = detector.model, Objective(detector.model, loss, None, tiles.inputs.dtype)
    nodes = {f"level {i}": objective.builder[places.factor.node] for i, places in enumerate(detector.places)}
    executor, feed = Executor(model.layout, nodes | {"loss": objective.loss}, threads, ranks=ranks), Feed(model, tiles)

    def run() -> tuple[Trial, float]:
        found, losses = [], []
        for rows, results in feed.outputs(executor, tiles.rows, detector.tiles_at_once):
            losses += results["loss"].ravel().tolist()
            for i, row in enumerate(rows):
                scene, outputs = tiles.scenes[row], [results[name][i] for name in nodes]
                assert isinstance(scene, TileScene)
                candidates = detector.candidates(outputs, scene.tile, scene.level, log_odds(VOTING_SCORE))
                found.append(detector.distinct(candidates, VOTING_SCORE))
        return Trial(cases_by_class(tiles.scenes, found, model.fields.classes), len(tiles)), float(np.mean(losses))

    return run
