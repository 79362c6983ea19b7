"""The pictures of `ebl detect`: boxes on the image, each object alone, and the map of energies."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from eblcli.api import Detection
from eblcli.data.images import ImageFile, Loader
from eblcli.data.pictures import Box
from eblcli.detection.detector import Band, Detector
from eblcli.files import free_path

from .drawing import as_image, draw_boxes

MAP_SIDE = 1024
LONGEST_STEM = 56  # of a written picture, so that its name fits 255 bytes in any script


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


def save_energy_map(source: ImageFile, energy_map: Image.Image, folder: Path) -> None:
    _save_new(energy_map, folder / f"{_stem(source)}-energy.png")


def save_objects(
    source: ImageFile, found: Sequence[Detection], classes: list[str], drawn: Path | None, crops: Path | None
) -> None:
    """`drawn` is the folder for the image with its boxes, and `crops` that for each object."""
    image, stem = _in_color(source), _stem(source)
    suffix = ".jpg" if not isinstance(source, bytes) and Path(source).suffix.lower() in (".jpg", ".jpeg") else ".png"
    if crops:
        for number, detection in enumerate(found, 1):
            _save_new(_crop(image, *detection.box), crops / f"{stem}-{number}{suffix}")
    if drawn:
        best_on_top = [(Box(one.label, *one.box), f"{one.label} {one.score:.2f}") for one in reversed(found)]
        draw_boxes(image, best_on_top, classes)
        _save_new(image, drawn / f"{stem}{suffix}")


def _stem(source: ImageFile) -> str:
    return "stdin" if isinstance(source, bytes) else Path(source).stem[:LONGEST_STEM]


def _in_color(source: ImageFile) -> Image.Image:
    image = Loader("rgb").open(source)
    if image.mode == "F":
        return as_image(np.asarray(image)[None], "grey")
    return image if image.mode == "RGB" else image.convert("RGB")


def _crop(image: Image.Image, x: float, y: float, width: float, height: float) -> Image.Image:
    left, top = min(max(0, round(x)), image.width - 1), min(max(0, round(y)), image.height - 1)
    right, bottom = min(image.width, round(x + width)), min(image.height, round(y + height))
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))


def _save_new(image: Image.Image, path: Path) -> None:
    """Under a name that is free, so that no input or earlier result is overwritten."""
    image.save(free_path(path), quality=92, compress_level=3)
