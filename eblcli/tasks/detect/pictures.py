"""The pictures of `ebl detect`: boxes on the image, each object alone, and the map of energies."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from eblcli.data.formats.video import Moment, VideoWriter
from eblcli.data.pictures.collection import Box
from eblcli.data.pictures.opening import Still
from eblcli.display.drawing import draw_boxes, in_color
from eblcli.display.picture_folder import PictureFolders, stem_of, suffix_for
from eblcli.model.model import Model

from .detection import Detection
from .detector import Grid

MAP_SIDE = 1024


class EnergyMap:
    """At each place, the best score of an object centred there, over all levels. Brighter is lower energy."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._scale = min(1, MAP_SIDE / max(size))
        self._margins = np.full([max(1, round(side * self._scale)) for side in size[::-1]], -np.inf, np.float32)

    def add(self, grid: Grid) -> None:
        cells = []
        for axis, first, step in zip((0, 1), grid.first[::-1], grid.step[::-1], strict=True):
            index = np.rint(((np.arange(self._margins.shape[axis]) + 0.5) / self._scale - first) / step).astype(int)
            inside = np.flatnonzero((index >= 0) & (index < grid.margins.shape[axis]))
            cells.append((inside, index[inside]))
        here, there = (np.ix_(*part) for part in zip(*cells, strict=True))
        self._margins[here] = np.maximum(self._margins[here], grid.margins[there])

    def image(self) -> Image.Image:
        heat = (np.clip(self._margins, -15, 15) + 15) / 30
        return Image.fromarray((np.clip(3 * heat[..., None] - [0.5, 1.25, 2], 0, 1) * 255).astype(np.uint8))


class PictureWriter:
    def __init__(self, model: Model, force: bool, arguments: Sequence[str]) -> None:
        self._classes, self._input = model.fields.classes, model.net.input
        self._folders = PictureFolders(force, arguments)
        self._save = self._folders.save
        self._video: tuple[VideoWriter, Path, Still] | None = None  # that is being drawn

    def save_energy_map(self, still: Still, energy_map: Image.Image, folder: Path) -> None:
        self._save(energy_map, folder / f"{stem_of(still)}-energy.png", still)

    def save_objects(self, still: Still, found: Sequence[Detection], drawn: Path | None, crops: Path | None) -> None:
        """`drawn` is the folder for the image with its boxes, and `crops` that for each object."""
        image, stem, suffix = in_color(self._input, still), stem_of(still), suffix_for(still)
        if crops:
            for number, detection in enumerate(found, 1):
                self._save(_crop(image, *detection.box), crops / f"{stem}-{number}{suffix}", still)
        if drawn:
            best_on_top = [(Box(one.label, *one.box), f"{one.label} {one.score:.2f}") for one in reversed(found)]
            draw_boxes(image, best_on_top, self._classes)
            if still.moment:
                self._video_for(still, still.moment, drawn).add(image, still.moment.seconds)
            else:
                self._save(image, drawn / f"{stem}{suffix}", still)

    def _video_for(self, still: Still, moment: Moment, folder: Path) -> VideoWriter:
        if not self._video or still.frame == 0:
            self.close()
            self._video = VideoWriter(moment), folder / f"{stem_of(replace(still, frame=None))}.mp4", still
        return self._video[0]

    def close(self) -> None:
        """Writes the video that is being drawn, as far as it has come."""
        if self._video:
            (writer, path, still), self._video = self._video, None
            with writer.finish() as encoded:
                self._folders.write(lambda output: output.write(partial(shutil.copyfileobj, encoded)), path, still)


def _crop(image: Image.Image, x: float, y: float, width: float, height: float) -> Image.Image:
    left, top = min(max(0, round(x)), image.width - 1), min(max(0, round(y)), image.height - 1)
    right, bottom = min(image.width, round(x + width)), min(image.height, round(y + height))
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
