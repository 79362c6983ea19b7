"""Matches detections with true boxes, and draws the precision-recall curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .boxes import Measure, best_matches, overlaps, shares_inside

Rule = Measure  # for [detection, true box], and negative where they may not match
IN_A_CROWD = 0.5  # a detection with this much of itself in a crowd may be one of the crowd


class Case(NamedTuple):
    """One class in one image."""

    boxes: np.ndarray  # the detections, best first
    scores: np.ndarray
    truth: np.ndarray
    difficult: np.ndarray  # the rest have an entry for each true box
    is_crowd: np.ndarray
    areas: np.ndarray
    picture: int = 0  # its place among the images that are scored


class Outcomes(NamedTuple):
    """The detections that count, and how many objects there were to find."""

    scores: np.ndarray
    is_hit: np.ndarray
    objects: int

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        scores, is_hit, objects = zip(cls(np.zeros(0), np.zeros(0, bool), 0), *parts, strict=True)
        return cls(np.concatenate(scores), np.concatenate(is_hit), sum(objects))


def by_overlap(min_iou: float) -> Rule:
    return lambda found, truth: overlaps(found, truth) - min_iou


def uiuc_single(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The corner of a 100×40 window must lie in an ellipse. A box of another size stands for the one at its centre."""
    corners = np.rint(found[:, :2] + (found[:, 2:] - (100, 40)) / 2)
    return 1 - np.square((corners[:, None] - truth[:, :2]) / (25, 10)).sum(2)


def uiuc_multi(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Centre and width must lie in an ellipsoid. The set's evaluator rounds half-sizes down to whole pixels."""

    def coordinates(boxes: np.ndarray) -> np.ndarray:
        x, y, width, _ = np.rint(boxes).T
        return np.c_[x + width // 2, y + 0.4 * width // 2, width]

    radii = np.maximum(truth[:, 2:3], 1e-6) * (0.25, 0.1, 0.25)
    return 1 - np.square((coordinates(found)[:, None] - coordinates(truth)) / radii).sum(2)


@dataclass(frozen=True)
class Curve:
    """What is found at each distinct score, from the highest down."""

    scores: np.ndarray
    hits: np.ndarray
    false_alarms: np.ndarray
    objects: int

    @classmethod
    def of(cls, scores: np.ndarray, is_hit: np.ndarray, objects: int) -> "Curve":
        order = np.argsort(-scores, kind="stable")
        ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))  # no threshold can part equal scores
        hits = np.cumsum(is_hit[order])[ends]
        return cls(scores[order][ends], hits, ends + 1 - hits, objects)

    @property
    def recall(self) -> np.ndarray:
        return self.hits / max(self.objects, 1)

    @property
    def precision(self) -> np.ndarray:
        return self.hits / (self.hits + self.false_alarms)

    @property
    def average_precision(self) -> float:
        """The area under the curve's envelope, as in Pascal VOC since 2010."""
        return float(np.diff(self.recall, prepend=0) @ envelope(self.precision))

    def recall_at(self, false_alarms: int) -> float:
        return float(self.recall[self.false_alarms <= false_alarms].max(initial=0))

    @property
    def recall_at_equal_error(self) -> float:
        """Where as many objects are missed as false alarms are raised, which is at one detection for each object."""
        taken = np.r_[0, self.hits + self.false_alarms]
        return float(np.interp(self.objects, taken, np.r_[0, self.recall]))


def outcomes(cases: Sequence[Case], rule: Rule) -> Outcomes:
    """A detection goes to the true box that it suits best. Further ones for that box are false alarms."""
    return Outcomes.joined([_outcomes_of(case, rule) for case in cases])


def _outcomes_of(case: Case, rule: Rule) -> Outcomes:
    is_hit, counts, _ = verdicts(case, rule)
    objects = len(set(map(tuple, case.truth[~case.difficult].tolist())))  # a box that is given twice is one object
    return Outcomes(case.scores[counts], is_hit[counts], objects)


def verdicts(case: Case, rule: Rule) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Says of each detection whether it is a hit, whether it counts, and which true box it suits (or −1)."""
    is_hit, counts, suited = (
        np.zeros(len(case.boxes), bool),
        np.ones(len(case.boxes), bool),
        np.full(len(case.boxes), -1),
    )
    if len(case.boxes) and len(case.truth):
        singles = np.flatnonzero(~case.is_crowd)
        numbers, agreement = best_matches(case.boxes, case.truth[singles], rule)
        matched = np.flatnonzero(agreement >= 0)
        suited[matched] = targets = singles[numbers[matched]]
        is_hit[matched[np.unique(targets, return_index=True)[1]]] = True
        counts[matched[case.difficult[targets]]] = False
        if case.is_crowd.any():
            crowds = case.truth[case.is_crowd]
            is_inside = best_matches(case.boxes, crowds, shares_inside)[1] >= IN_A_CROWD
            counts &= is_hit | ~(is_inside | (best_matches(case.boxes, crowds, rule)[1] >= 0))
    return is_hit, counts, suited


def match(cases: Sequence[Case], rule: Rule) -> Curve:
    """The curve of all the cases together."""
    return Curve.of(*outcomes(cases, rule))


def curves_by_class(by_class: dict[str, list[Case]], rule: Rule) -> dict[str, Curve]:
    """For the classes that have true boxes."""
    return {name: curve for name, cases in by_class.items() if (curve := match(cases, rule)).objects}


def envelope(precision: np.ndarray) -> np.ndarray:
    """At each recall, the best precision that is reached there or beyond."""
    return np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]
