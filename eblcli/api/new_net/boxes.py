"""Fills in the net `boxes`: the size of its pictures or tiles, from the sizes of the boxes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from eblcli.tasks.detect.dense.tiling import OVERLAPS_IN_A_TILE, Tiling, large_size, small_size, zoom_for
from eblcli.tasks.detect.dense.views import views_in_an_epoch

from .estimate import seconds_of_detector
from .overview import Overview
from .symmetry import may_mirror

STEP, CELL, BATCH = 32, 8, 32  # the net's coarsest and finest strides, and its batch
SMALLEST, USUAL, LARGEST = 128, 288, 384  # the side of a square with the input's area. Larger ones need over 2.5 GB
WANTED_SIZE = 16  # pixels, for the small objects
PIXELS, MIN_EPOCHS, MAX_EPOCHS = 8.4e8, 12, 32  # that training shows
MAX_SHOWINGS = 200  # of a picture. A tiny set gains nothing from more
SMALL_TILES = 96, 160
# Tiny objects need a finer level, which must learn, and no coarse one. Fewer maps make up for the finer level's cost.
FOR_TINY_OBJECTS = {
    "blocks.unit.arguments.maps": 32,
    "nodes.body.layers.0.pretrained.output": "stride16",
    "nodes.fine.from": "body.0.stride4",
    "nodes.medium.from": "body.0.stride8",
    "train.unfreeze": "all",
    "train.pretrained_rate": 0.3,
}


def detector_settings(data: Overview) -> dict[str, Any]:
    return _plan(data)[0] | {"train.distortions.flip": may_mirror(data.scenes)}


def detector_seconds(data: Overview, threads: int) -> float:
    return seconds_of_detector(_plan(data)[1], data, threads)


def _plan(data: Overview) -> tuple[dict[str, Any], float]:
    """Returns the net's sizes, and the number of pixels that it will train on."""
    scenes = [replace(scene, size=scene.size or data.scene_size[::-1]) for scene in data.scenes]
    widths, heights = np.array([scene.size for scene in scenes], float).T
    low, middle, high = np.quantile(widths / heights, [0.2, 0.5, 0.8])
    stretch = math.sqrt(np.clip(middle if low > 1 or high < 1 else math.sqrt(low * high), 1 / 4, 4))

    def tile_of(side: float) -> tuple[int, int]:
        return STEP * round(side * stretch / STEP), STEP * round(side / stretch / STEP)

    settings: dict[str, Any] = {}
    if small_size(scenes, tile_of(LARGEST)) >= CELL:
        least = np.clip(math.sqrt(np.median(widths * heights)), SMALLEST, USUAL)
        tile = tile_of(np.clip(USUAL * WANTED_SIZE / small_size(scenes, tile_of(USUAL)), least, LARGEST))
        zoom: float | str = "fit"
    else:
        zoom = zoom_for(scenes)
        side = STEP * math.ceil(OVERLAPS_IN_A_TILE * zoom * large_size(scenes) / STEP)
        tile = (max(side, SMALL_TILES[0]),) * 2 if side <= SMALL_TILES[1] else (USUAL, USUAL)
        settings = {**FOR_TINY_OBJECTS} if side <= SMALL_TILES[1] else {}

    tiling = Tiling.suiting(scenes, tile, CELL, zoom)
    different = sum(tiling.views_of(scene.size or tile) for scene in scenes)
    views = views_in_an_epoch(different, tile, BATCH)
    epochs = int(
        np.clip(round(min(PIXELS / math.prod(tile), MAX_SHOWINGS * different) / views), MIN_EPOCHS, MAX_EPOCHS)
    )
    settings |= {"input.size": tile[::-1], "detect.zoom": zoom, "train.epochs": epochs}
    return settings, epochs * views * math.prod(tile)
