"""Counts how often each class was taken for each other, and shows that in JSON, a terminal or the report."""

import math
from collections import Counter

import numpy as np

from eblcli.display.content import Cell, Table
from eblcli.display.output import write_table

from ..evaluation import Record

MAX_CLASSES_IN_JSON = 300  # beyond that, JSON gets only the cells that are not zero
MAX_CLASSES_IN_TERMINAL, MAX_CLASSES_IN_REPORT = 20, 30  # beyond these, the commonest mistakes are listed


class Confusion:
    def __init__(self, classes: list[str], counts: Counter[tuple[int, int]]) -> None:
        """`counts` says how often each pair of a true class and an answer occurred."""
        self._classes, self._counts = classes, counts
        self._totals = Counter[int]()
        for (truth, _), count in counts.items():
            self._totals[truth] += count

    @classmethod
    def of(cls, classes: list[str], targets: np.ndarray, answers: np.ndarray) -> "Confusion":
        return cls(classes, Counter(zip(targets.ravel().tolist(), answers.ravel().tolist(), strict=True)))

    @classmethod
    def in_record(cls, record: Record) -> "Confusion":
        """The inverse of `record`."""
        cells = record.get("confusion_cells") or [
            (truth, answer, count) for truth, row in enumerate(record["confusion"]) for answer, count in enumerate(row)
        ]
        return cls(record["classes"], Counter({(truth, answer): count for truth, answer, count in cells if count}))

    def _matrix(self) -> list[list[int]]:
        numbers = range(len(self._classes))
        return [[self._counts[truth, answer] for answer in numbers] for truth in numbers]

    def _error(self, truth: int) -> float | None:
        total = self._totals[truth]
        return (total - self._counts[truth, truth]) / total if total else None

    def _commonest_mistakes(self, count: int) -> list[tuple[str, str, int]]:
        mistakes = [(cell, times) for cell, times in self._counts.most_common() if cell[0] != cell[1]]
        return [(self._classes[truth], self._classes[answer], times) for (truth, answer), times in mistakes[:count]]

    def record(self) -> Record:
        errors = {name: self._error(number) for number, name in enumerate(self._classes)}
        record = {"error_by_class": errors, "classes": self._classes}
        if len(self._classes) <= MAX_CLASSES_IN_JSON:
            return {**record, "confusion": self._matrix()}
        return {**record, "confusion_cells": [[*cell, count] for cell, count in sorted(self._counts.items())]}

    def show(self) -> None:
        """Writes each class's error, and the matrix or the commonest mistakes."""
        shown, title = list(range(len(self._classes))), None
        if len(shown) > MAX_CLASSES_IN_JSON:
            shown.sort(key=lambda number: -(self._error(number) or 0))
            shown, title = shown[:MAX_CLASSES_IN_TERMINAL], "The worst classes"
        rows = []
        for number in shown:
            error = self._error(number)
            rows.append([self._classes[number], self._totals[number], "" if error is None else f"{error:.2%}"])
        write_table(["class", "samples", "error"], rows, title)
        if len(self._classes) > MAX_CLASSES_IN_TERMINAL:
            write_table(["truth", "answer", "times"], self._commonest_mistakes(MAX_CLASSES_IN_TERMINAL), names=2)
            return
        matrix = zip(self._classes, self._matrix(), strict=True)
        write_table(["truth \\ answer", *self._classes], ([name, *(n or "·" for n in row)] for name, row in matrix))

    def table(self) -> Table:
        """Returns the matrix or the commonest mistakes, for the report."""
        if len(self._classes) > MAX_CLASSES_IN_REPORT:
            return Table(["truth", "answer", "times"], self._commonest_mistakes(MAX_CLASSES_IN_REPORT))
        rows = []
        for truth, counts in enumerate(self._matrix()):
            cells = []
            for answer, count in enumerate(counts):
                strength = math.sqrt(count / max(sum(counts), 1))  # the root keeps rare mistakes visible
                cells.append(Cell(count or "", shade=strength if answer == truth else -strength))
            rows.append([self._classes[truth], *cells])
        return Table(["truth \\ answer", *self._classes], rows)
