"""The 95% interval of a detector's mean average precision, by a bootstrap over the pictures."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from eblcli.learning.measuring.intervals import TAILS, Interval, resampled_counts, wilson_interval

from .scoring import Case, Outcomes, Rule, envelope, outcomes

RESAMPLES = 1000


class _Ranking:
    """One class's detections in the order of their scores, each with the group of its picture."""

    def __init__(self, cases: Sequence[Case], rule: Rule, groups: np.ndarray) -> None:
        parts = [outcomes([case], rule) for case in cases]
        found = Outcomes.joined(parts)
        order = np.argsort(-found.scores, kind="stable")
        self._case_groups = groups[[case.picture for case in cases]]
        self._case_objects = np.array([part.objects for part in parts])
        self._groups = np.repeat(self._case_groups, [len(part.scores) for part in parts])[order]
        self._hits = np.flatnonzero(found.is_hit[order])
        # No threshold can part equal scores, so a hit is taken together with the last detection of its score.
        negated = -found.scores[order]
        self._ends = np.searchsorted(negated, negated[self._hits], "right") - 1
        self._last_tied_hits = np.searchsorted(self._hits, self._ends, "right") - 1

    def objects(self, counts: np.ndarray) -> int:
        return int(counts[self._case_groups] @ self._case_objects)

    def average_precision(self, counts: np.ndarray) -> float:
        """Returns the average precision when each group of pictures occurs `counts` times."""
        weights = counts[self._groups]
        hits = np.cumsum(weights[self._hits])[self._last_tied_hits]
        precisions = hits / np.maximum(np.cumsum(weights)[self._ends], 1)
        return float(weights[self._hits] @ envelope(precisions)) / self.objects(counts)


def _precisions(rankings: Sequence[_Ranking], counts: np.ndarray) -> list[float]:
    return [ranking.average_precision(counts) for ranking in rankings if ranking.objects(counts)]


def ap_contributions(by_class: dict[str, list[Case]], rule: Rule, pictures: int) -> np.ndarray:
    """Returns the jackknife's pseudo-values: about the mean average precision, they vary as the pictures' own would."""
    rankings = [_Ranking(cases, rule, np.arange(pictures)) for cases in by_class.values()]
    whole = float(np.mean(_precisions(rankings, np.ones(pictures, int)) or [0]))
    without = np.array([np.mean(_precisions(rankings, np.arange(pictures) != i) or [whole]) for i in range(pictures)])
    return whole + (pictures - 1) * (without.mean() - without)


def ap_interval(by_class: dict[str, list[Case]], rule: Rule, groups: np.ndarray) -> Interval:
    """`groups` has a number for each picture, which its copies share.

    A bootstrap cannot draw a mistake that the few pictures lack, so for a perfect score it would give [1, 1]. The
    interval is therefore at least as wide as Wilson's for the number of objects.
    """
    distinct, numbers = np.unique(groups, return_inverse=True)
    rankings = [_Ranking(cases, rule, numbers) for cases in by_class.values()]
    precisions = partial(_precisions, rankings)
    means = [np.mean(found) for counts in resampled_counts(len(distinct), RESAMPLES) if (found := precisions(counts))]
    low, high = np.quantile(means, TAILS)
    once = np.ones(len(distinct), int)
    floor = wilson_interval(float(np.mean(precisions(once))), sum(ranking.objects(once) for ranking in rankings))
    return float(min(low, floor[0])), float(max(high, floor[1]))
