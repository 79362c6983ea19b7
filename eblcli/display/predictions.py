"""The results of `ebl predict`."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from eblcli.inference.answers import probabilities
from eblcli.model.model import Model

from .output import write_csv, write_json, write_table


def records_of(model: Model, names: list[str], scores: np.ndarray, top: int | None) -> Iterator[dict[str, Any]]:
    classes = model.task.classes
    if not classes:  # the best answer is the output itself, at no distance from it
        yield from ({"input": n, "output": row, "energy": 0.0} for n, row in zip(names, scores.tolist(), strict=True))
        return
    ranks = np.argsort(scores, axis=1, kind="stable")[:, : top or 1]
    chances = np.take_along_axis(probabilities(scores, model.beta), ranks, 1).tolist()
    energies = np.take_along_axis(scores, ranks, 1).tolist()
    for name, *columns in zip(names, ranks.tolist(), chances, energies, strict=True):
        best = [{"label": classes[k], "probability": p, "energy": e} for k, p, e in zip(*columns, strict=True)]
        yield {"input": name, **best[0], **({"top": best} if top else {})}


class PredictionWriter:
    def __init__(self, format: str) -> None:
        self._format, self._has_heading = format, False

    def write(self, records: list[dict[str, Any]]) -> None:
        if self._format == "json":
            for record in records:
                write_json(record, flush=False)
        else:
            rows = [row for record in records for row in _flat(record)]
            (self._write_csv if self._format == "csv" else self._write_table)(rows)
        sys.stdout.flush()

    def _write_csv(self, rows: list[dict[str, Any]]) -> None:
        if not self._has_heading:
            write_csv(rows[0])
            self._has_heading = True
        for row in rows:
            write_csv(row.values())

    def _write_table(self, rows: list[dict[str, Any]]) -> None:
        cells = ([f"{cell:.4g}" if isinstance(cell, float) else cell for cell in row.values()] for row in rows)
        write_table(list(rows[0]), cells, names=2 if "label" in rows[0] else 1)


def _flat(record: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each of the top answers, or a column for each output."""
    if "top" in record:
        return [{"input": record["input"], **answer, "rank": rank} for rank, answer in enumerate(record["top"], 1)]
    if "output" not in record:
        return [record]
    values = record["output"]
    outputs = {"output": values[0]} if len(values) == 1 else {f"output_{i}": value for i, value in enumerate(values)}
    return [{"input": record["input"], **outputs, "energy": record["energy"]}]
