"""The queries of a split: their normalised discounted cumulative gain, and the pairs that training contrasts."""

import numpy as np

from eblcli.data.dataset import Split


class Queries:
    """Arrays with a value for each of a split's rows are in the order of those rows."""

    def __init__(self, split: Split) -> None:
        assert split.marks is not None
        self.numbers = np.unique(split.marks[split.rows, 0], return_inverse=True)[1]
        self.grades = np.maximum(split.targets[split.rows, 0], 0, dtype=np.float64)  # as TREC counts its spam
        self.sizes = np.bincount(self.numbers)
        self._starts = np.cumsum(self.sizes) - self.sizes

    def ndcg(self, scores: np.ndarray, cut_off: float = np.inf) -> np.ndarray:
        """Returns that of each query, as scikit-learn has it: a grade is its own gain, and ties share their places."""
        gains, best = self._gains(scores, cut_off), self._gains(self.grades, cut_off)
        return np.asarray(np.divide(gains, best, out=np.zeros(len(best)), where=best > 0))

    def _gains(self, scores: np.ndarray, cut_off: float) -> np.ndarray:
        order = np.lexsort((-scores, self.numbers))
        numbers, ordered = self.numbers[order], scores[order]
        places = np.arange(len(order)) - self._starts[numbers]
        ties = np.cumsum(np.r_[False, (np.diff(numbers) != 0) | (np.diff(ordered) != 0)])
        discounts = np.bincount(ties, (places < cut_off) / np.log2(places + 2)) / np.bincount(ties)
        return np.bincount(numbers, self.grades[order] * discounts[ties])

    def lower_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns an order of the rows, and for each row where those of its query with lower grades begin and end."""
        order = np.lexsort((self.grades, self.numbers))
        is_first = np.r_[True, (np.diff(self.numbers[order]) != 0) | (np.diff(self.grades[order]) != 0)]
        ends = np.empty(len(order), int)
        ends[order] = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
        return order, self._starts[self.numbers], ends

    def stakes(self) -> np.ndarray:
        """Returns each row's share of what its query can gain, so that every query counts alike, as in the measure."""
        best = self._gains(self.grades, np.inf)[self.numbers]
        return np.asarray(np.divide(self.grades, best, out=np.zeros(len(best)), where=best > 0))
