"""Geometry of [box, (x, y, width, height)] arrays, and overlap suppression."""

from dataclasses import dataclass

import numpy as np

MOSTLY_INSIDE = 0.7  # a box with this much of itself in a better one, or the other way round, is the same object
VOTING_OVERLAP = 0.45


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
        return 1 / (1 + np.exp(-np.clip(self.margins, -700, 700)))


def log_odds(score: float) -> float:
    score = min(max(score, 1e-300), 1 - 1e-16)
    return float(np.log(score / (1 - score)))


def areas(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2] * boxes[:, 3]


def intersections(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    sides = np.minimum(a[:, None, :2] + a[:, None, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    return np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[a, b]: intersection over union."""
    shared = intersections(a, b)
    return shared / (areas(a)[:, None] + areas(b) - shared)


def scaled(boxes: np.ndarray, factors: np.ndarray | float) -> np.ndarray:
    """About their centres."""
    sizes = boxes[:, 2:] * factors
    return np.c_[boxes[:, :2] + (boxes[:, 2:] - sizes) / 2, sizes]


def suppress(found: Found, overlap: float, most: int | None = None, nested: bool = True) -> Found:
    """Keeps the best box of each cluster of one class, moved to the mean of the boxes that nearly coincide with it."""
    found, kept = found.best(), list[Found]()
    (left, top), (right, bottom) = found.boxes[:, :2].T.copy(), (found.boxes[:, :2] + found.boxes[:, 2:]).T.copy()
    remains = np.ones(len(found), bool)
    while remains.any() and len(kept) != most:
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
