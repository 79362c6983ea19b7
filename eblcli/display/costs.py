"""The tables of `ebl check`."""

from dataclasses import asdict
from typing import Any

from eblcli.learning.diagnostics.profile import Cost
from eblcli.model.model import Model
from eblcli.model.pretrained import Pretrained
from eblcli.model.summary import Row
from eblcli.modules.base import show

from .output import write_table

TIMES = ("forward_seconds", "backward_seconds")


def records_of(rows: list[Row], timed: tuple[dict[str, Cost], float] | None) -> list[dict[str, Any]]:
    """One for each row, and for each other part that takes time, and then the total."""
    records = {row.name: asdict(row) for row in rows}
    total: dict[str, Any] = {
        key: sum(record[key] for record in records.values()) for key in ("parameters", "multiply_adds")
    }
    if timed:
        costs, peak = timed
        whole = Cost(*map(sum, zip(*(asdict(cost).values() for cost in costs.values()), strict=True)))
        for name in records | costs:
            records[name] = records.get(name, {"name": name}) | _timed(costs.get(name, Cost()), peak)
        total |= _timed(whole, peak) | {"peak_multiply_adds_per_second": peak}
    return [*records.values(), {"name": "total", **total}]


def backbone_records(model: Model) -> list[dict[str, Any]]:
    """Returns where each pretrained layer came from, and the shape of each of its levels."""
    return [
        layer.backbone.provenance | {"levels": {f"{name}.{x}": model.graph[f"{name}.{x}"].shape for x in layer.levels}}
        for name, layer in model.layers.items()
        if isinstance(layer, Pretrained)
    ]


def show_levels(record: dict[str, Any]) -> None:
    write_table(["level", "output"], [[name, show(shape)] for name, shape in record["levels"].items()], names=1)


def _timed(cost: Cost, peak: float) -> dict[str, float]:
    seconds = cost.forward_seconds + cost.backward_seconds
    return {key: getattr(cost, key) for key in TIMES} | {
        "share_of_peak": seconds and cost.multiply_adds / seconds / peak
    }


def show_table(records: list[dict[str, Any]], with_sources: bool) -> None:
    is_timed, cells = TIMES[0] in records[0], []
    for record in records:
        sources = ", ".join(record.get("sources", ())) * with_sources
        cells.append(
            [
                record["name"],
                record.get("layer", "") + (f" ← {sources}" if sources else ""),
                show(record.get("shape", ())),
            ]
        )
        cells[-1] += [f"{record[key]:,}" if key in record else "" for key in ("parameters", "multiply_adds")]
        if is_timed:
            cells[-1] += [f"{1e6 * record[key]:,.2f}" if record[key] else "" for key in TIMES]
            cells[-1].append(f"{record['share_of_peak']:.0%}" if record["share_of_peak"] else "")
    headings = ["", "layer", "output", "parameters", "multiply-adds"] + ["forward µs", "back µs", "of peak"] * is_timed
    write_table(headings, cells, names=2)
