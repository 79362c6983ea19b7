"""COCO's average precision and recall, as pycocotools gives them. Difficult boxes count as its crowds."""

from collections.abc import Iterable, Sequence

import numpy as np

from .boxes import areas, overlaps, shares_inside
from .scoring import Case, envelope

OVERLAPS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
SIZES = {"": (0, 1e10), "_small": (0, 32**2), "_medium": (32**2, 96**2), "_large": (96**2, 1e10)}
LIMITS = np.array(list(SIZES.values()))
MAX_DETECTIONS = 100  # of a class in an image
HIT, FALSE_ALARM, IGNORED = 1, 0, -1


def coco_measures(classes: Iterable[Sequence[Case]]) -> dict[str, float | None]:
    """Means over the classes that have true boxes."""
    keys = [*(f"ap{size}" for size in SIZES), "ap50", "ap75", "ar1", "ar10", "ar100"]
    found: dict[str, list[float]] = {key: [] for key in keys}
    for cases in classes:
        difficult = np.concatenate([case.difficult for case in cases])
        counts = (_fits(np.concatenate([case.areas for case in cases])) & ~difficult).sum(1)
        if not counts.any():
            continue
        scores = [case.scores[:MAX_DETECTIONS] for case in cases]
        ranks = np.concatenate([np.arange(len(own)) for own in scores])  # within their images
        order = np.argsort(-np.concatenate(scores), kind="stable")
        by_size = np.concatenate([_outcomes(case) for case in cases], axis=2)
        for size, outcomes, objects in zip(SIZES, by_size, counts, strict=True):
            if not objects:
                continue
            precisions = _average_precisions(outcomes[:, order], objects)
            found[f"ap{size}"].append(float(np.mean(precisions)))
            if not size:
                found["ap50"].append(precisions[0])
                found["ap75"].append(precisions[5])
                for limit in (1, 10, 100):
                    found[f"ar{limit}"].append((outcomes[:, ranks < limit] == HIT).sum() / len(OVERLAPS) / objects)
    return {key: float(np.mean(values)) if values else None for key, values in found.items()}


def _fits(areas: np.ndarray) -> np.ndarray:
    """[size, box]: whether a box of each area has that size."""
    return (areas >= LIMITS[:, :1]) & (areas <= LIMITS[:, 1:])


def _outcomes(case: Case) -> np.ndarray:
    """[size, overlap, detection]: a hit, a false alarm, or ignored."""
    boxes = case.boxes[:MAX_DETECTIONS]
    unmatched = np.where(_fits(areas(boxes)), FALSE_ALARM, IGNORED).astype(np.int8)
    outcomes = unmatched[:, None].repeat(len(OVERLAPS), 1)
    if not len(boxes) or not len(case.truth):
        return outcomes
    counts = _fits(case.areas) & ~case.difficult
    agreements = overlaps(boxes, case.truth)
    if case.difficult.any():
        agreements[:, case.difficult] = shares_inside(boxes, case.truth[case.difficult])
    is_free = np.ones((len(SIZES), len(OVERLAPS), len(case.truth)), bool)
    for detection in np.flatnonzero(agreements.max(1) >= OVERLAPS[0]):
        near = np.flatnonzero(agreements[detection] >= OVERLAPS[0])[::-1]  # among equals, the last wins
        agreement = agreements[detection, near]
        merit = np.where(counts[:, None, near], agreement, agreement / 4)  # boxes that count come before all others
        merit = np.where(is_free[..., near] & (agreement >= OVERLAPS[:, None]), merit, 0)
        sizes, levels = np.nonzero(merit.any(2))
        best = near[merit.argmax(2)[sizes, levels]]
        outcomes[sizes, levels, detection] = np.where(counts[sizes, best], HIT, IGNORED)
        is_free[sizes, levels, best] = case.difficult[best]
    return outcomes


def _average_precisions(outcomes: np.ndarray, objects: int) -> np.ndarray:
    """For each overlap, the mean precision at 101 recalls. The outcomes are [overlap, detection], best first."""
    hits, counted = np.cumsum(outcomes == HIT, 1), np.cumsum(outcomes != IGNORED, 1)
    precisions = np.zeros((len(hits), hits.shape[1] + 1))  # the last is for recalls that are never reached
    precisions[:, :-1] = envelope(hits / np.maximum(counted, 1))
    places = np.array([recalls.searchsorted(RECALLS) for recalls in hits / objects])
    return np.take_along_axis(precisions, places, 1).mean(1)
