"""The results of `ebl predict`."""

import math
from collections.abc import Sequence
from typing import Any

from .output import flush_results, write_csv, write_json, write_table

WIDEST_TABLE = 12
FORECAST_KEYS = ("series", "output", "low", "high")


def name_with_frame(name: str, frame: int | None) -> str:
    """Tables have fixed columns, so there a frame is numbered as the row of an array is."""
    return name if frame is None else f"{name}[{frame}]"


def records_of(columns: dict[str, list[Any] | None]) -> list[dict[str, Any]]:
    """Returns a record for each row of the columns, without the keys that have no value in it."""
    present = {key: column for key, column in columns.items() if column is not None}
    rows = (zip(present, row, strict=True) for row in zip(*present.values(), strict=True))
    return [{key: value for key, value in row if value is not None} for row in rows]


class PredictionWriter:
    def __init__(self, format: str, occasional: Sequence[str] = ()) -> None:
        """`occasional` are columns that only some rows have. A CSV file's heading must name them in advance."""
        self._format, self._occasional, self._heading = format, occasional, list[str]()

    def write(self, records: list[dict[str, Any]]) -> None:
        if self._format == "json":
            for record in records:
                write_json(record, flush=False)
        else:
            records = records if self._format == "csv" else list(map(_with_short_labels, records))
            rows = [row for record in records for row in _flat(record)]
            (self._write_csv if self._format == "csv" else self._write_table)(rows)
        flush_results()

    def _write_csv(self, rows: list[dict[str, Any]]) -> None:
        if not self._heading:
            self._heading = [*(key for key in rows[0] if key not in self._occasional), *self._occasional]
            write_csv(self._heading)
        for row in rows:
            write_csv(_blank_if_nan(row.get(key, "")) for key in self._heading)

    def _write_table(self, rows: list[dict[str, Any]]) -> None:
        keys = dict.fromkeys((key for row in rows for key in row), "")
        rows = [keys | row for row in rows]
        if len(rows[0]) > WIDEST_TABLE:  # a terminal gets the start of a long output
            beyond = {f"output_{number}" for number in range(WIDEST_TABLE // 2, len(rows[0]))}
            kept = [key for key in rows[0] if key not in beyond]
            rows = [{key: row[key] for key in kept} | {"…": "…"} for row in rows]
        cells = ([_shortened(_blank_if_nan(cell)) for cell in row.values()] for row in rows)
        write_table(list(rows[0]), cells, names=2 if rows[0].keys() & {"label", "labels"} else 1)


def _shortened(cell: Any) -> Any:
    """A large number keeps its whole digits, since two times in seconds differ only in the last."""
    return format(cell, ".0f" if 1e4 <= abs(cell) < 1e15 else ".4g") if isinstance(cell, float) else cell


def _blank_if_nan(cell: Any) -> Any:
    return "" if isinstance(cell, float) and math.isnan(cell) else cell


def _with_short_labels(record: dict[str, Any]) -> dict[str, Any]:
    """A terminal gets the probabilities of a set's own classes only, each beside its name."""
    if "probabilities" not in record:
        return record
    labels = [f"{name} {record['probabilities'][name]:.0%}" for name in record["labels"]]
    return {key: value for key, value in record.items() if key != "probabilities"} | {"labels": labels}


def _flat(record: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each of the top answers or of the series, or else a column for each output."""
    if "series" in record:
        rows = zip(*(record[key] for key in FORECAST_KEYS), strict=True)
        return [
            {"input": record["input"], "time": str(record["time"]), **dict(zip(FORECAST_KEYS, row, strict=True))}
            for row in rows
        ]
    cells: dict[str, Any] = {}
    for key, value in record.items():
        if key == "output":
            cells |= {key: value[0]} if len(value) == 1 else {f"output_{i}": item for i, item in enumerate(value)}
        elif key == "labels":
            cells[key] = "; ".join(value)
        elif key == "probabilities":
            cells |= {f"probability_{name}": probability for name, probability in value.items()}
        elif key in ("filled", "areas"):
            cells |= {f"{key.removesuffix('s')}_{name}": item for name, item in value.items()}
        elif key == "frame":
            cells["input"] = name_with_frame(record["input"], value)
        elif key != "top":
            cells[key] = " ".join(value) if key == "unknown_words" else value
    return [cells | _flat(answer)[0] | {"rank": rank} for rank, answer in enumerate(record.get("top", ()), 1)] or [
        cells
    ]
