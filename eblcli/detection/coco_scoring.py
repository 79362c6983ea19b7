"""COCO's average precision and recall. Difficult boxes count as its crowds, and a box's area is width × height."""

from collections.abc import Iterable, Sequence

import numpy as np

from .boxes import areas, intersections
from .scoring import Case, envelope

OVERLAPS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
SIZES = {"": (0, 1e10), "_small": (0, 32**2), "_medium": (32**2, 96**2), "_large": (96**2, 1e10)}
MOST_DETECTIONS = 100


def coco_measures(classes: Iterable[Sequence[Case]]) -> dict[str, float | None]:
    """Means over the classes that have true boxes."""
    keys = [*(f"ap{size}" for size in SIZES), "ap50", "ap75", "ar1", "ar10", "ar100"]
    found: dict[str, list[float]] = {key: [] for key in keys}
    for cases in classes:
        for size, limits in SIZES.items():
            objects = sum(int((~_is_ignored(case, limits)).sum()) for case in cases)
            if not objects:
                continue
            outcomes = [_outcomes(case, limits) for case in cases]
            scores = np.concatenate([case.scores[:MOST_DETECTIONS] for case in cases])
            ranked = np.concatenate(outcomes, 1)[:, np.argsort(-scores, kind="stable")]
            precisions = [_average_precision(row[row >= 0], objects) for row in ranked]
            found[f"ap{size}"].append(float(np.mean(precisions)))
            if not size:
                found["ap50"].append(precisions[0])
                found["ap75"].append(precisions[5])
                for most in (1, 10, 100):
                    found[f"ar{most}"].append(
                        sum((part[:, :most] == 1).sum() for part in outcomes) / len(OVERLAPS) / objects
                    )
    return {key: float(np.mean(values)) if values else None for key, values in found.items()}


def _is_ignored(case: Case, limits: tuple[float, float]) -> np.ndarray:
    return case.difficult | (areas(case.truth) < limits[0]) | (areas(case.truth) > limits[1])


def _outcomes(case: Case, limits: tuple[float, float]) -> np.ndarray:
    """[overlap, detection]: 1 for a hit, 0 for a false alarm, and −1 for one that does not count."""
    boxes, ignored = case.boxes[:MOST_DETECTIONS], _is_ignored(case, limits)
    shared, sizes = intersections(boxes, case.truth), areas(boxes)
    agreement = shared / np.maximum(
        np.where(case.difficult, sizes[:, None], sizes[:, None] + areas(case.truth) - shared), 1e-300
    )
    outcomes = np.tile(-((sizes < limits[0]) | (sizes > limits[1])).astype(int), (len(OVERLAPS), 1))
    for row, least in zip(outcomes, OVERLAPS, strict=True):
        is_free = np.ones(len(case.truth), bool)
        for index in np.flatnonzero((agreement >= least).any(1)):
            # Boxes that count come before those that do not. Among equals, the last wins.
            merit = np.where(is_free & (agreement[index] >= least), agreement[index] + 2 * ~ignored, -1)
            best = len(merit) - 1 - merit[::-1].argmax()
            if merit[best] >= 0:
                row[index], is_free[best] = -1 if ignored[best] else 1, case.difficult[best]
    return outcomes


def _average_precision(is_hit: np.ndarray, objects: int) -> float:
    hits = np.cumsum(is_hit)
    precision = envelope(hits / np.arange(1, len(hits) + 1))
    return float(np.r_[precision, 0][np.searchsorted(hits / objects, RECALLS)].mean())
