"""The pictures of `ebl detect`: boxes on the image, each object alone, and the map of energies."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from eblcli.data.pictures.collection import Box
from eblcli.data.pictures.images import FloatImage
from eblcli.data.pictures.opening import STDIN, Still
from eblcli.display.drawing import as_image, draw_boxes
from eblcli.files import OutputFile
from eblcli.model.model import Model

from .detection import Detection
from .detector import Band, Detector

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


class PictureWriter:
    """Writes each picture under a free name. With `force` it replaces older files, but no input and none of its own."""

    def __init__(self, model: Model, force: bool, arguments: Sequence[str]) -> None:
        self._classes, self._loader = model.fields.classes, model.net.input.loader_for("rgb", None)
        self._force, self._reads_stdin = force, STDIN in arguments
        self._arguments = {Path(argument).resolve() for argument in arguments}
        self._written: set[Path] = set()
        self._uses: Counter[Path] = Counter()

    def save_energy_map(self, still: Still, energy_map: Image.Image, folder: Path) -> None:
        self._save(energy_map, folder / f"{_stem(still)}-energy.png", still)

    def save_objects(self, still: Still, found: Sequence[Detection], drawn: Path | None, crops: Path | None) -> None:
        """`drawn` is the folder for the image with its boxes, and `crops` that for each object."""
        image, stem = self._in_color(still), _stem(still)
        suffix = ".jpg" if Path(still.name).suffix.lower() in (".jpg", ".jpeg") else ".png"
        if crops:
            for number, detection in enumerate(found, 1):
                self._save(_crop(image, *detection.box), crops / f"{stem}-{number}{suffix}", still)
        if drawn:
            best_on_top = [(Box(one.label, *one.box), f"{one.label} {one.score:.2f}") for one in reversed(found)]
            draw_boxes(image, best_on_top, self._classes)
            self._save(image, drawn / f"{stem}{suffix}", still)

    def _in_color(self, still: Still) -> Image.Image:
        image = self._loader.open(still)
        return as_image(self._loader.planes(image), "rgb") if isinstance(image, FloatImage) else image.convert("RGB")

    def _save(self, image: Image.Image, path: Path, still: Still) -> None:
        # Pictures of one name are numbered here, so that a second run with `force` replaces the same files.
        self._uses[path] += 1
        path = path if self._uses[path] == 1 else path.with_stem(f"{path.stem}-{self._uses[path]}")
        target = path.resolve()
        # The paths that stdin has yet to give are not known, so whatever lies beside this one may be among them.
        may_be_piped = self._reads_stdin and target.parent == Path(still.name).resolve().parent
        is_input = may_be_piped or target in self._arguments or target.parent in self._arguments
        output = OutputFile(path, self._force and not is_input and target not in self._written, numbered=True)
        output.write_picture(image, quality=92, compress_level=3)
        self._written.add(output.path.resolve())


def _stem(still: Still) -> str:
    stem = "stdin" if isinstance(still.file, bytes) else Path(still.file).stem[:LONGEST_STEM]
    return stem if still.frame is None else f"{stem}-frame{still.frame}"


def _crop(image: Image.Image, x: float, y: float, width: float, height: float) -> Image.Image:
    left, top = min(max(0, round(x)), image.width - 1), min(max(0, round(y)), image.height - 1)
    right, bottom = min(image.width, round(x + width)), min(image.height, round(y + height))
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
