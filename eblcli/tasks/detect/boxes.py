"""Geometry of [box, (x, y, width, height)] arrays, and overlap suppression."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

MOSTLY_INSIDE = 0.7  # a box with this much of itself in a better one, or the other way round, is the same object
VOTING_OVERLAP = 0.45
PAIRS_AT_ONCE = 1 << 15
TINY = 1e-300

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of how well each of some boxes agrees with each of others


@dataclass(frozen=True)
class Found:
    boxes: np.ndarray
    labels: np.ndarray
    margins: np.ndarray  # β × (the background's energy − the class's): the log-odds of an object

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: np.ndarray | slice) -> "Found":
        return Found(self.boxes[which], self.labels[which], self.margins[which])

    @classmethod
    def joined(cls, parts: list["Found"]) -> "Found":
        parts = [cls(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0)), *parts]
        return cls(*(np.concatenate([getattr(part, key) for part in parts]) for key in ("boxes", "labels", "margins")))

    def best(self, count: int | None = None) -> "Found":
        return self[np.argsort(-self.margins, kind="stable")[:count]]

    @property
    def scores(self) -> np.ndarray:
        return scores_of(self.margins)


def scores_of(margins: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(margins, -700, 700)))


def log_odds(score: float) -> float:
    score = min(max(score, 1e-300), 1 - 1e-16)
    return float(np.log(score / (1 - score)))


def areas(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2] * boxes[:, 3]


def intersections(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[a, b]: the area that two boxes share."""
    width, height = (
        np.minimum((a[:, axis] + a[:, axis + 2])[:, None], b[:, axis] + b[:, axis + 2])
        - np.maximum(a[:, axis, None], b[:, axis])
        for axis in (0, 1)
    )
    return np.maximum(width, 0) * np.maximum(height, 0)


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[a, b]: intersection over union (IoU), which is 0 for a box without an area."""
    shared = intersections(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, TINY)


def shares_inside(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[a, b]: how much of a box of `a` lies inside one of `b`."""
    return intersections(a, b) / np.maximum(areas(a)[:, None], TINY)


def best_matches(a: np.ndarray, b: np.ndarray, measure: Measure) -> tuple[np.ndarray, np.ndarray]:
    """For each box of `a`, the number of the first box of `b` with the highest measure, and that measure.

    Boxes that do not touch need not be compared, so a box of `a` that touches none may get −1 and −∞.
    """
    if len(b) and len(a) * len(b) <= PAIRS_AT_ONCE:
        measures = measure(a, b)
        return measures.argmax(1), measures.max(1)
    numbers, best = np.full(len(a), -1), np.full(len(a), -np.inf)
    for ours, theirs in _neighbourhoods(a, b):
        measures = measure(a[ours], b[theirs])
        numbers[ours], best[ours] = theirs[measures.argmax(1)], measures.max(1)
    return numbers, best


def _neighbourhoods(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Halves `a` again and again, as a k-d tree does, and yields each part with the boxes of `b` that it may touch."""
    waiting = [(np.arange(len(a)), np.arange(len(b)))] if len(a) and len(b) else []
    while waiting:
        ours, theirs = waiting.pop()
        if len(ours) == 1 or len(ours) * len(theirs) <= PAIRS_AT_ONCE:
            yield ours, theirs
            continue
        corners, others = np.c_[a[ours, :2], a[ours, :2] + a[ours, 2:]], b[theirs]
        order = np.argsort(corners[:, np.ptp(corners, axis=0).argmax()], kind="stable")
        for half in np.array_split(order, 2):
            low, high = corners[half, :2].min(0), corners[half, 2:].max(0)
            touches = ((others[:, :2] <= high) & (others[:, :2] + others[:, 2:] >= low)).all(1)
            if touches.any():
                waiting.append((ours[half], theirs[touches]))


def scaled(boxes: np.ndarray, factors: np.ndarray | float) -> np.ndarray:
    """About their centres."""
    sizes = boxes[:, 2:] * factors
    return np.c_[boxes[:, :2] + (boxes[:, 2:] - sizes) / 2, sizes]


def close_pairs(a: np.ndarray, b: np.ndarray, overlap: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the numbers in `a` and in `b` of all pairs of boxes that overlap by more than this."""
    pairs = [np.zeros((2, 0), int)]
    for ours, theirs in _neighbourhoods(a, b):
        rows, columns = np.nonzero(overlaps(a[ours], b[theirs]) > overlap)
        pairs.append(np.stack([ours[rows], theirs[columns]]))
    first, second = np.concatenate(pairs, 1)
    return first, second


def without_doubles(found: Found, overlap: float, across_classes: bool = False) -> Found:
    """Drops each box that overlaps a better one of its class that stays. That is plain non-maximum suppression."""
    found = found.best()
    worse, better = close_pairs(found.boxes, found.boxes, overlap)
    are_rivals = (better < worse) & (across_classes | (found.labels[worse] == found.labels[better]))
    worse, better, stays = worse[are_rivals], better[are_rivals], np.ones(len(found), bool)
    while True:  # each round settles at least the best box that was still wrong
        before, stays = stays, np.ones(len(found), bool)
        stays[worse[before[better]]] = False
        if np.array_equal(before, stays):
            return found[stays]


def voted(found: Found, voters: Found, overlap: float) -> Found:
    """Moves each box to the mean of the voters of its class that overlap it, weighted by their squared scores."""
    ours, theirs = close_pairs(found.boxes, voters.boxes, overlap)
    votes = voters.scores[theirs] ** 2 * (found.labels[ours] == voters.labels[theirs])
    sums = np.zeros((len(found), 5))
    np.add.at(sums, ours, votes[:, None] * np.c_[voters.boxes[theirs], np.ones(len(theirs))])
    return Found(sums[:, :4] / sums[:, 4:], found.labels, found.margins)


def suppress(found: Found, overlap: float, max_kept: int | None = None, nested: bool = True) -> Found:
    """Keeps the best box of each cluster of one class, moved to the mean of the boxes that nearly coincide with it."""
    found, kept = found.best(), list[Found]()
    (left, top), (right, bottom) = found.boxes[:, :2].T.copy(), (found.boxes[:, :2] + found.boxes[:, 2:]).T.copy()
    remains = np.ones(len(found), bool)
    while remains.any() and len(kept) != max_kept:
        i = remains.argmax()
        touches = remains & (left <= right[i]) & (right >= left[i]) & (top <= bottom[i]) & (bottom >= top[i])
        near = found[places := np.flatnonzero(touches & (found.labels == found.labels[i]))]
        shared, sizes = intersections(near.boxes[:1], near.boxes)[0], areas(near.boxes)
        agreement = shared / (sizes[0] + sizes - shared)
        votes = np.exp((near.margins - near.margins[0]) / 2) * (agreement > max(overlap, VOTING_OVERLAP))
        votes[0] = 1
        kept.append(Found((votes @ near.boxes / votes.sum())[None], near.labels[:1], near.margins[:1]))
        remains[places] = (agreement <= overlap) & ~(nested & (shared > MOSTLY_INSIDE * np.minimum(sizes, sizes[0])))
        remains[i] = False
    return Found.joined(kept)
