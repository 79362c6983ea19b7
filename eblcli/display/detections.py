"""The results of `ebl detect`: lines of text, and pictures."""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from eblcli.api import Detection
from eblcli.data.dataset import Task
from eblcli.data.images import ImageFile, Loader
from eblcli.data.pictures import Box
from eblcli.detection.detector import Band, Detector
from eblcli.files import free_path

from .drawing import as_image, draw_boxes
from .output import write_csv, write_json, write_table

MAP_SIDE = 1024


class Findings(NamedTuple):
    """In one image."""

    size: tuple[int, int]
    coverage: str
    detections: list[Detection]
    energy_map: Image.Image | None


class DetectionWriter:
    """COCO is one document, so it is written at the end. The other formats answer each image as it comes."""

    def __init__(self, format: str, task: Task) -> None:
        self._format, known = format, task.category_ids or {}
        others = [name for name in task.classes if name != task.background and name not in known]
        self._ids = known | {name: number for number, name in enumerate(others, max(known.values(), default=0) + 1)}
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []
        if format == "csv":
            write_csv(["image", "label", "score", "x", "y", "width", "height"])

    def write(self, name: str, size: tuple[int, int], records: list[dict[str, Any]]) -> None:
        if self._format == "coco":
            self._images.append({"id": len(self._images) + 1, "file_name": name, "width": size[0], "height": size[1]})
        if self._format == "table":
            rows = [[r["label"], f"{r['score']:.4f}", *(f"{value:.0f}" for value in r["box"])] for r in records]
            write_table(["label", "score", "x", "y", "width", "height"], rows or [["nothing found"]], title=name)
        for record in records:
            if self._format == "json":
                write_json(record, flush=False)
            elif self._format == "csv":
                write_csv([name, record["label"], record["score"], *record["box"]])
            elif self._format == "coco":
                box, ids = record["box"], {"id": len(self._annotations) + 1, "image_id": len(self._images)}
                details = {"bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0, "score": record["score"]}
                self._annotations.append(ids | {"category_id": self._ids[record["label"]]} | details)
        sys.stdout.flush()

    def close(self) -> None:
        if self._format == "coco":
            categories = [{"id": number, "name": name} for name, number in self._ids.items()]
            print(
                json.dumps(
                    {"info": {}, "images": self._images, "annotations": self._annotations, "categories": categories}
                )
            )


class EnergyMap:
    """At each place, the best score of a window centred there, over all levels. Brighter is lower energy."""

    def __init__(self, detector: Detector, size: tuple[int, int]) -> None:
        self._detector, self._scale = detector, min(1, MAP_SIDE / max(size))
        self._margins = np.full([max(1, round(side * self._scale)) for side in size[::-1]], -np.inf, np.float32)

    def add(self, band: Band) -> None:
        cells = []
        for axis in (0, 1):
            places = ((np.arange(self._margins.shape[axis]) + 0.5) / self._scale - band.origin[1 - axis]) / band.zoom[
                1 - axis
            ]
            index = np.rint((places - self._detector.window[axis] / 2) / self._detector.scanner.stride[axis]).astype(
                int
            )
            inside = np.flatnonzero((index >= 0) & (index < band.margins.shape[axis]))
            cells.append((inside, index[inside]))
        here, there = (np.ix_(*part) for part in zip(*cells, strict=True))
        self._margins[here] = np.maximum(self._margins[here], band.margins[there])

    def image(self) -> Image.Image:
        heat = (np.clip(self._margins, -15, 15) + 15) / 30
        return Image.fromarray((np.clip(3 * heat[..., None] - [0.5, 1.25, 2], 0, 1) * 255).astype(np.uint8))


def in_color(file: ImageFile) -> Image.Image:
    image = Loader("rgb").open(file)
    return (
        as_image(np.asarray(image)[None], "grey")
        if image.mode == "F"
        else image
        if image.mode == "RGB"
        else image.convert("RGB")
    )


def draw(image: Image.Image, records: list[dict[str, Any]], classes: list[str]) -> Image.Image:
    draw_boxes(
        image, [(Box(r["label"], *r["box"]), f"{r['label']} {r['score']:.2f}") for r in reversed(records)], classes
    )
    return image


def crop(image: Image.Image, box: list[float]) -> Image.Image:
    left, top = min(max(0, round(box[0])), image.width - 1), min(max(0, round(box[1])), image.height - 1)
    right, bottom = min(image.width, round(box[0] + box[2])), min(image.height, round(box[1] + box[3]))
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))


def save_new(image: Image.Image, folder: Path, stem: str, suffix: str) -> None:
    """Under a name that is free, so that no input or earlier result is overwritten."""
    image.save(free_path(folder / f"{stem}{suffix}"), quality=92, compress_level=3)
