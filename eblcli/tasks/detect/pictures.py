"""The pictures of `ebl detect`: boxes on the image, each object alone, and the map of energies."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from eblcli.data.pictures.collection import Box
from eblcli.data.pictures.opening import Still
from eblcli.display.drawing import draw_boxes, in_color
from eblcli.display.picture_folder import PictureFolders, stem_of, suffix_for
from eblcli.model.model import Model

from .detection import Detection
from .detector import Band, Detector

MAP_SIDE = 1024


class EnergyMap:
    """At each place, the best score of a window centred there, over all levels. Brighter is lower energy."""

    def __init__(self, detector: Detector, size: tuple[int, int]) -> None:
        self._detector, self._scale = detector, min(1, MAP_SIDE / max(size))
        self._margins = np.full([max(1, round(side * self._scale)) for side in size[::-1]], -np.inf, np.float32)

    def add(self, band: Band) -> None:
        cells, window, stride = [], self._detector.window, self._detector.scanner.stride
        for axis, origin, zoom in zip((0, 1), band.origin[::-1], band.zoom[::-1], strict=True):
            places = ((np.arange(self._margins.shape[axis]) + 0.5) / self._scale - origin) / zoom
            index = np.rint((places - window[axis] / 2) / stride[axis]).astype(int)
            inside = np.flatnonzero((index >= 0) & (index < band.margins.shape[axis]))
            cells.append((inside, index[inside]))
        here, there = (np.ix_(*part) for part in zip(*cells, strict=True))
        self._margins[here] = np.maximum(self._margins[here], band.margins[there])

    def image(self) -> Image.Image:
        heat = (np.clip(self._margins, -15, 15) + 15) / 30
        return Image.fromarray((np.clip(3 * heat[..., None] - [0.5, 1.25, 2], 0, 1) * 255).astype(np.uint8))


class PictureWriter:
    def __init__(self, model: Model, force: bool, arguments: Sequence[str]) -> None:
        self._classes, self._input = model.fields.classes, model.net.input
        self._save = PictureFolders(force, arguments).save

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
            self._save(image, drawn / f"{stem}{suffix}", still)


def _crop(image: Image.Image, x: float, y: float, width: float, height: float) -> Image.Image:
    left, top = min(max(0, round(x)), image.width - 1), min(max(0, round(y)), image.height - 1)
    right, bottom = min(image.width, round(x + width)), min(image.height, round(y + height))
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
