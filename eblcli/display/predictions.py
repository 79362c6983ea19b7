"""The results of `ebl predict`."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from eblcli.inference.answers import Results, probabilities
from eblcli.model.model import Model

from .output import write_csv, write_json, write_table

WIDEST_TABLE = 12


def records_of(model: Model, names: list[str], results: Results, top: int | None) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = [{"input": name} for name in names]
    columns = [_answers(model, results, top), [{"energy": energy} for energy in results["energy"].ravel().tolist()]]
    if "output" in results:
        columns.insert(1, [{"output": row} for row in results["output"].tolist()])
    for column in columns:
        for record, cells in zip(records, column, strict=False):
            record |= cells
    return records


def _answers(model: Model, results: Results, top: int | None) -> Iterator[dict[str, Any]]:
    classes = model.task.classes
    if "string" in results:
        chances = np.exp(model.beta * (results["free_energy"] - results["energy"])).clip(0, 1).ravel().tolist()
        for string, chance in zip(results["string"].tolist(), chances, strict=True):
            yield {"label": model.task.spelt(string), "probability": chance}
    elif (scores := results.get("scores")) is not None:
        ranks = np.argsort(scores, axis=1, kind="stable")[:, : top or 1]
        chances = np.take_along_axis(probabilities(scores, model.beta), ranks, 1).tolist()
        for columns in zip(ranks.tolist(), chances, np.take_along_axis(scores, ranks, 1).tolist(), strict=True):
            best = [{"label": classes[k], "probability": p, "energy": e} for k, p, e in zip(*columns, strict=True)]
            yield best[0] | ({"top": best} if top else {})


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
        if len(rows[0]) > WIDEST_TABLE:  # a terminal gets the start of a long output
            kept = [key for key in rows[0] if not key.startswith("output_") or int(key[7:]) < WIDEST_TABLE // 2]
            rows = [{key: row[key] for key in kept} | {"…": "…"} for row in rows]
        cells = ([f"{cell:.4g}" if isinstance(cell, float) else cell for cell in row.values()] for row in rows)
        write_table(list(rows[0]), cells, names=2 if "label" in rows[0] else 1)


def _flat(record: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each of the top answers, or a column for each output."""
    cells: dict[str, Any] = {}
    for key, value in record.items():
        if key == "output":
            cells |= {key: value[0]} if len(value) == 1 else {f"output_{i}": item for i, item in enumerate(value)}
        elif key != "top":
            cells[key] = value
    return [cells | answer | {"rank": rank} for rank, answer in enumerate(record.get("top", ()), 1)] or [cells]
