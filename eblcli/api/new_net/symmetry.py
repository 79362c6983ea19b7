"""Finds out from the objects themselves whether mirroring them is a safe distortion.

It is if every class faces both ways about equally often, as cells and passers-by do. Arrows and letters do not.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from eblcli.data.names import words
from eblcli.data.pictures.collection import Picture
from eblcli.data.pictures.images import Loader, UnreadableImage, cut

SIDE = 12  # of an object's thumbnail
MIN_OBJECTS, ENOUGH_OBJECTS, MAX_PIXELS = 10, 100, 5e7  # of each class; and in all pictures that are decoded
MAX_LOPSIDED = 0.02  # the share of an object's contrast that is lopsided in the same way throughout its class
HANDED = {
    "left",
    "right",
    "l",
    "r",
    "cw",
    "ccw",
    "clockwise",
}  # such classes may lie at any angle, and so seem symmetric


def may_mirror(scenes: Sequence[Picture]) -> bool:
    """Says whether objects may be mirrored left to right. A lone class cannot be mirrored into another."""
    counts = Counter(box.label for scene in scenes for box in scene.boxes or () if box.label and not box.is_crowd)
    if any(HANDED.intersection(words(name)) for name in counts):
        return False
    return len(counts) == 1 or all(_is_symmetric(np.array(own)) for own in _thumbnails(scenes, counts).values())


def _is_symmetric(thumbnails: np.ndarray) -> bool:
    """Compares what is lopsided in each object with what is lopsided in each other one."""
    if len(thumbnails) < MIN_OBJECTS:
        return False
    edges = np.hypot(*np.gradient(thumbnails, axis=(1, 2)))  # the same for dark objects and light ones
    for maps in (thumbnails, edges):
        lopsided = (maps - maps[..., ::-1]).reshape(len(maps), -1) / (2 * SIDE * maps.std((1, 2))[:, None] + 1e-6)
        if (lopsided @ lopsided.T)[np.triu_indices(len(maps), 1)].mean() > MAX_LOPSIDED:
            return False
    return True


def _thumbnails(scenes: Sequence[Picture], counts: Counter[str]) -> dict[str, list[np.ndarray]]:
    """Cuts out objects of every class, from the pictures of the rarest classes first."""
    found: dict[str, list[np.ndarray]] = {name: [] for name in counts}
    loader, pixels = Loader("grey"), 0
    for scene in sorted(scenes, key=lambda x: min((counts[box.label] for box in x.boxes or ()), default=0)):
        boxes = [box for box in scene.boxes or () if not box.is_crowd and box.label in found]
        if pixels < MAX_PIXELS and any(len(found[box.label]) < ENOUGH_OBJECTS for box in boxes):
            with suppress(UnreadableImage):
                image = loader.open(scene.file)
                pixels += math.prod(image.size)
                for box in boxes:
                    if len(found[box.label]) < ENOUGH_OBJECTS and max(box.width, box.height) < 2 * max(image.size):
                        found[box.label].append(loader.planes(cut(image, box[1:5], (SIDE, SIDE)))[0].astype(float))
    return found
