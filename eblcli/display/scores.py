"""The result of `ebl eval` for a detector."""

from typing import Any

import numpy as np

from eblcli.tasks.detect.coco_scoring import coco_measures
from eblcli.tasks.detect.scoring import Case, Curve, Outcomes, Rule, outcomes

from .content import LineChart, Series
from .output import write_table


def record_of(
    by_class: dict[str, list[Case]], rule: Rule, false_alarms: tuple[int, ...]
) -> tuple[dict[str, Any], dict[str, Curve]]:
    """Returns the measures, and each class's curve.

    `ap` is the mean over the classes that have true boxes. The recalls are for all classes at one threshold.
    """
    found = {name: outcomes(cases, rule) for name, cases in by_class.items()}
    curves = {name: Curve.of(*outcome) for name, outcome in found.items() if outcome.objects}
    together = Curve.of(*Outcomes.joined(list(found.values())))
    by_name = {name: curve.average_precision for name, curve in curves.items()}
    record = {
        "objects": together.objects,
        "ap": float(np.mean(list(by_name.values()))),
        "ap_by_class": by_name,
        "recall_at_equal_error": together.recall_at_equal_error,
        "recall_at_false_alarms": {str(count): together.recall_at(count) for count in false_alarms},
        "coco": coco_measures(by_class.values()),
    }
    return record, curves


def show_tables(record: dict[str, Any]) -> None:
    rows = [("images", f"{record['samples']:,}"), ("objects", f"{record['objects']:,}")]
    if record["left_out"]:
        rows.append(("images left out, as trained on", f"{record['left_out']:,}"))
    rows += [(f"average precision ({record['rule']})", f"{record['ap']:.4f}")]
    rows += [
        (f"  of {name}", f"{ap:.4f}") for name, ap in record["ap_by_class"].items() if len(record["ap_by_class"]) > 1
    ]
    rows += [("recall at equal error", f"{record['recall_at_equal_error']:.1%}")]
    rows += [(f"recall at {count} false alarms", f"{r:.1%}") for count, r in record["recall_at_false_alarms"].items()]
    if record["coco"]["ap"] is not None:
        rows += [(f"COCO {key.upper()}", f"{record['coco'][key]:.4f}") for key in ("ap", "ap50", "ap75")]
    write_table([record["model"], record["split"]], rows)


def precision_recall_chart(curves: dict[str, Curve]) -> LineChart:
    """Returns a line for each class, with its average precision in the legend."""
    series = [
        Series(curve.recall, curve.precision, f"{name} (AP {curve.average_precision:.3f})")
        for name, curve in curves.items()
    ]
    return LineChart("Precision against recall", series, "recall", "precision", x_range=(0, 1.02), y_range=(0, 1.02))
