"""A detector's trivial answer: for each class, one box at the same place in every picture."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from eblcli.data.pictures.collection import Picture
from eblcli.data.pictures.images import probe

from .boxes import overlaps
from .scoring import Case, Rule, outcomes

FIXED_BOXES = "baseline.boxes"  # the model's fixed array, [class, (x, y, width, height)] as shares of a picture
MAX_CANDIDATES, MAX_BOXES = 200, 5000
MIN_IOU = 0.5


def picture_scales(scenes: Sequence[Picture]) -> np.ndarray:
    """Returns [picture, (width, height, width, height)], which turns a box in shares of the picture into pixels."""
    sizes = [(scene.size or probe(scene.path) or _extent(scene))[:2] for scene in scenes]
    return np.tile(np.array(sizes, float).reshape(-1, 2), 2).clip(1)


def _extent(scene: Picture) -> tuple[float, float]:
    """Stands in for the size of a picture whose labels do not state it, and whose file is not there."""
    corners = [(box.x + box.width, box.y + box.height) for box in scene.boxes or ()]
    return max((x for x, _ in corners), default=1), max((y for _, y in corners), default=1)


def best_fixed_boxes(scenes: Sequence[Picture]) -> dict[str, np.ndarray]:
    """Returns for each class the box that matches the most objects, among its own boxes and their median."""
    by_class = defaultdict(list)
    for scene, scale in zip(scenes, picture_scales(scenes), strict=True):
        for box in scene.boxes or ():
            if not box.difficult:
                by_class[box.label].append(np.array(box[1:5]) / scale)
    best = {}
    for name, found in by_class.items():
        boxes = np.array(found[:: len(found) // MAX_BOXES + 1])
        candidates = np.vstack([np.median(boxes, 0), boxes[:: len(boxes) // MAX_CANDIDATES + 1]])
        ious = overlaps(candidates, boxes)
        best[name] = candidates[((ious >= MIN_IOU).sum(1) + ious.mean(1)).argmax()]  # the mean only breaks ties
    return best


def baseline_ap(
    boxes: Mapping[str, np.ndarray], by_class: dict[str, list[Case]], scenes: Sequence[Picture], rule: Rule
) -> float:
    """Returns the mean average precision of giving these boxes in every picture, all with the same score."""
    scales, precisions = picture_scales(scenes), []
    for name, cases in by_class.items():
        box = boxes.get(name, np.zeros(4))
        guesses = [case._replace(boxes=box * scales[[case.picture]], scores=np.zeros(1)) for case in cases]
        found = outcomes(guesses, rule)
        if found.objects:
            hits = int(found.is_hit.sum())
            counted = len(found.is_hit) + len(scenes) - len(cases)  # in a picture without a case, it is a false alarm
            precisions.append(hits / found.objects * hits / max(counted, 1))
    return float(np.mean(precisions))
