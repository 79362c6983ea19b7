"""The samples of one picture: all of it, crops round its boxes and away from them, or random patches."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..splits.hashing import file_digest
from .collection import Box, Picture, without_repeats
from .images import Decoded, Loader, UnreadableImage, cut, probe

Region = tuple[float, float, float, float]  # x, y, width, height
MIN_INSIDE = 0.5  # of a box's area
TRIES_FOR_A_NEGATIVE = 50


@dataclass
class Cuts:
    samples: list[np.ndarray] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    scene: Picture | None = None  # the picture with its sound boxes
    digest: int = 0  # of the picture's file


@dataclass(frozen=True)
class Cutter:
    loader: Loader
    seed: int = 0
    context: float = 0
    negatives: int = 0
    background: str = ""
    heights: tuple[float, ...] = ()  # typical windows round objects: the background is sampled at those scales
    takes_whole_scenes: bool = False

    @property
    def size(self) -> tuple[int, int]:
        assert self.loader.size
        return self.loader.size

    def __call__(self, jobs: list[tuple[int, Picture, int | None]]) -> list[Cuts]:
        """A job is a picture, with its number and how many patches to take, if any."""
        results = []
        for number, picture, patches in jobs:
            try:
                if patches is None and picture.boxes is None:
                    results.append(Cuts([self.loader.load(picture.file)], [picture.label]))
                    continue
                if self.takes_whole_scenes:
                    results.append(self._whole_scene(picture))
                    continue
                image = replace(self.loader, size=None).open(picture.file)
                random = np.random.default_rng([self.seed, number])
                is_boxed = patches is None
                results.append(
                    self._crops(image, picture, random)
                    if is_boxed
                    else self._patches(image, picture, patches or 0, random)
                )
            except UnreadableImage as error:
                results.append(Cuts(problems=[str(error)]))
        digests = {path: file_digest(path) for path in {picture.path for _, picture, _ in jobs}}  # frames share one
        for cuts, (_, picture, _) in zip(results, jobs, strict=True):
            cuts.digest = digests[picture.path]
        return results

    def _patches(self, image: Decoded, picture: Picture, count: int, random: np.random.Generator) -> Cuts:
        rows, columns = self.size
        if image.height < rows or image.width < columns:
            return Cuts(problems=[f"{picture.path} is smaller than a patch."])
        corners = random.integers(0, [image.width - columns + 1, image.height - rows + 1], (count, 2)).tolist()
        return Cuts([self.loader.planes(image.crop((x, y, x + columns, y + rows))) for x, y in corners], [None] * count)

    def _whole_scene(self, picture: Picture) -> Cuts:
        sample, found = self.loader.load(picture.file), probe(picture.path)
        assert found
        cuts, _ = _checked(picture, found[:2])
        return replace(cuts, samples=[sample], labels=[None]) if cuts.scene else cuts

    def _crops(self, image: Decoded, picture: Picture, random: np.random.Generator) -> Cuts:
        cuts, sound = _checked(picture, image.size)
        if not cuts.scene:
            return cuts
        if picture.label:  # a background picture is a sample too, and has room for more only if it is large
            cuts.samples, cuts.labels = [self.loader.planes(image)], [picture.label]
            if image.height < 1.5 * self.size[0]:
                return cuts
        for box in sound:
            if box.label and not box.is_crowd:  # a crowd, or a class that was not chosen, is no background either
                self._add(cuts, image, window_round(box, self.size, self.context), box.label)
        if cuts.scene.has_all_boxes:
            for region in self._empty_regions(image.size, sound, random):
                self._add(cuts, image, region, self.background)
        return cuts

    def _add(self, cuts: Cuts, image: Decoded, region: Region, label: str) -> None:
        cuts.samples.append(self.loader.planes(cut(image, region, self.size)))
        cuts.labels.append(label)

    def _empty_regions(self, size: tuple[int, int], boxes: list[Box], random: np.random.Generator) -> list[Region]:
        count, aspect = self.negatives * TRIES_FOR_A_NEGATIVE, self.size[1] / self.size[0]
        typical = self.heights or np.geomspace(2 * self.size[0], max(size[1] / 2, 2 * self.size[0]), 20)
        heights = random.choice(typical, count) * random.uniform(0.5, 1.2, count)
        sides = np.minimum(heights, min(size[1], size[0] / aspect))[:, None] * [aspect, 1]
        corners = random.random((count, 2)) * np.maximum(size - sides, 0)
        is_free = np.ones(count, bool)
        for box in boxes:
            is_free &= ((corners >= np.add(box[1:3], box[3:5])) | (corners + sides <= box[1:3])).any(1)
        return [tuple(region) for region in np.c_[corners, sides][is_free][: self.negatives].tolist()]


def _checked(picture: Picture, size: tuple[int, int]) -> tuple[Cuts, list[Box]]:
    """Returns the scene with its problems, and its sound boxes, also those of classes that were not chosen."""
    if picture.size and picture.size != size:
        stated, found = ("{}×{}".format(*each) for each in (picture.size, size))
        cause = "Were they drawn before it was resized, or turned upright?"
        return Cuts(problems=[f"The boxes of {picture.path} are for {stated} pixels, but it has {found}. {cause}"]), []
    sound, problems = [], []
    for box in without_repeats(picture.boxes or ()):
        if _is_plausible(box, size):
            sound.append(box)
            continue
        where = ", ".join(f"{value:g}" for value in box[1:5])
        problems.append(
            f"{picture.path}: the box '{box.label}' at x, y, width, height = {where} lies mostly outside "
            f"the image of {size[0]}×{size[1]}. Are corners given in place of sizes? The image teaches no background."
        )
    chosen, has_all_boxes = [box for box in sound if box.label], picture.has_all_boxes and not problems
    return Cuts(problems=problems, scene=replace(picture, boxes=chosen, size=size, has_all_boxes=has_all_boxes)), sound


def _is_plausible(box: Box, size: tuple[int, int]) -> bool:
    """Objects may overhang the edge. But corners given in place of sizes overhang far, to the right and below."""
    width = min(box.x + box.width, size[0]) - max(box.x, 0)
    height = min(box.y + box.height, size[1]) - max(box.y, 0)
    min_share = MIN_INSIDE if min(box.x, box.y) >= 0 else MIN_INSIDE / 4
    return min(width, height) > 0 and width * height >= min_share * box.width * box.height


def window_round(box: Box, size: tuple[int, int], context: float) -> Region:
    """The box with its margin, widened to the proportions of `size`, so that the object is not stretched."""
    aspect = size[1] / size[0]
    height = max(box.height, box.width / aspect) * (1 + 2 * context)
    return box.x + (box.width - height * aspect) / 2, box.y + (box.height - height) / 2, height * aspect, height
