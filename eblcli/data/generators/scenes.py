import atexit
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

from eblcli import progress
from eblcli.config.options import Count, Index, Size

from ..pictures.collection import Box, Collection, Picture
from . import figures
from .base import Generator

TRIES = 20


class Scenes(Generator):
    """Large grey pictures, cluttered with strokes and noise, in which each figure has a box."""

    name = "scenes"

    train: Count = Field(200, description="pictures, including those that `data.validation` holds out")
    test: Index = 50
    size: Size = (240, 320)
    objects: int = Field(4, ge=1, le=1000, description="at most this many in a picture")
    object_size: Size = Field((28, 80), description="the least and the greatest diameter, in pixels")
    clutter: int = Field(30, ge=0, le=10_000, description="strokes in a picture")
    outlines: bool = Field(False, description="give each figure its polygon too, from which masks can be learnt")

    def resolve(self) -> None:
        if not 4 <= self.object_size[0] <= self.object_size[1] or self.object_size[0] + 2 > min(self.size):
            raise self.error("give [least, greatest], from 4 pixels up to what fits in the picture.", "object_size")
        if max(self.size) > 10_000:
            raise self.error("a side may have at most 10,000 pixels.", "size")

    def samples(self) -> Collection:
        folder, pictures = tempfile.mkdtemp(prefix="ebl-scenes-"), []
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        with progress.meter("Drawing scenes", self.train + self.validation + self.test) as advance:
            for split, count, random in self.streams():
                for number in range(count):
                    pixels, boxes = self._draw(random)
                    path = str(Path(folder, f"{split}-{number}.png"))
                    pictures.append(Picture(path, split, None, boxes, self.size[::-1]))
                    Image.fromarray(pixels).save(path, compress_level=1)
                    advance(1)
        return Collection(pictures, list(figures.FIGURES))

    def _draw(self, random: np.random.Generator) -> tuple[np.ndarray, list[Box]]:
        bounds = np.array(self.size[::-1])
        ground = Image.fromarray(random.integers(70, 185, (4, 5), np.uint8)).resize(
            self.size[::-1], Image.Resampling.BICUBIC
        )
        for _ in range(self.clutter):
            points = random.random(2) * bounds + random.normal(0, self.object_size[1] / 3, (random.integers(2, 4), 2))
            ImageDraw.Draw(ground).line(points.ravel().tolist(), int(random.integers(256)), int(random.integers(1, 4)))

        canvas, boxes = np.array(ground, np.float32), list[Box]()
        for _ in range(random.integers(1, self.objects + 1)):
            kind = random.integers(0, 3, 1)
            diameter = min(np.exp(random.uniform(*np.log(self.object_size))), bounds.min() - 2)
            shape = figures.random_maps(kind, False, random) * diameter / 2
            low, high = (extent[0] for extent in figures.extents(kind, shape))
            for center in random.uniform(-low, bounds - high, (TRIES, 2)):
                if all(((center + low > np.add(b[1:3], b[3:5])) | (center + high < b[1:3])).any() for b in boxes):
                    corner = np.floor(center + low).astype(int)
                    (left, top), (right, bottom) = corner, np.ceil(center + high).astype(int)
                    region = canvas[top:bottom, left:right]
                    cover = figures.coverage(kind, shape, (center - corner)[None], region.shape)[0]
                    region += cover * (random.choice([0, 225]) + random.uniform(0, 30) - region)
                    boxes.append(Box(figures.FIGURES[kind[0]], *np.r_[center + low, high - low].round(2).tolist()))
                    if self.outlines:
                        corners = center + figures.outline(kind[0], shape[0])
                        boxes[-1] = boxes[-1]._replace(outline=(tuple(corners.round(2).ravel().tolist()),))
                    break
        canvas += 4 * random.standard_normal(canvas.shape, np.float32)
        return canvas.clip(0, 255).astype(np.uint8), boxes
