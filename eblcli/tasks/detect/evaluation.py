"""Sets detections beside the true boxes of some pictures, class by class."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from eblcli import progress
from eblcli.data.pictures.collection import Box, Picture

from .boxes import Found
from .detector import Detector, Search
from .naming import listed, matched_names
from .scoring import Case

log = logging.getLogger(__name__)

LOWEST_SCORE = 1e-3  # of the detections that are ranked


def detect_all(detector: Detector, scenes: Sequence[Picture], search: Search, purpose: str) -> list[Found]:
    results = []
    with progress.meter(purpose, len(scenes)) as advance:
        for scene in scenes:
            results.append(detector.detect(detector.open(scene.file), search))
            advance(1)
    return results


def cases_by_class(scenes: Sequence[Picture], results: Sequence[Found], names: Sequence[str]) -> dict[str, list[Case]]:
    """`names` are the classes that the results' labels stand for. A case's scores are the margins.

    A class has no case in an image where it is neither present nor found. With many classes, that is most images.
    """
    cases: dict[str, list[Case]] = {name: [] for name in names}
    for picture, (scene, found) in enumerate(zip(scenes, results, strict=True)):
        found, rows, truth = found.best(), defaultdict(list), defaultdict(list)
        for row, label in enumerate(found.labels.tolist()):
            rows[names[label]].append(row)
        for box in (*(scene.boxes or ()), *scene.flawed_boxes):
            truth[box.label].append(box)
        for name in {*rows, *truth}:
            if name in cases:
                cases[name].append(_case(found[np.array(rows[name], int)], truth[name], picture))
    return {name: own for name, own in cases.items() if own}


def _case(found: Found, truth: list[Box], picture: int) -> Case:
    return Case(
        found.boxes,
        found.margins,
        as_array(truth),
        np.array([box.difficult for box in truth], bool),
        np.array([box.is_crowd for box in truth], bool),
        np.array([box.width * box.height if box.area is None else box.area for box in truth], float),
        picture,
    )


def as_array(boxes: Iterable[Box]) -> np.ndarray:
    """[box, (x, y, width, height)]."""
    return np.array([box[1:5] for box in boxes], float).reshape(-1, 4)


def names_in_truth(detector: Detector, scenes: Sequence[Picture], same_class: bool = False) -> list[str]:
    """The model's classes as the true boxes call them. The background has an empty name."""
    fields = detector.model.fields
    present = list(dict.fromkeys(box.label for scene in scenes for box in scene.boxes or ()))
    names = matched_names([name for name in fields.classes if name != fields.background], present, same_class)
    if unknown := sorted(set(present) - set(names.values())):
        log.warning(f"The model does not know these classes, which are not scored: {listed(unknown)}.")
    return [names.get(name, "") for name in fields.classes]
