"""The result of `ebl eval` for a detector."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eblcli.tasks.detect.coco_scoring import coco_measures
from eblcli.tasks.detect.scoring import Case, Curve, Outcomes, Rule, outcomes

from .drawing import ink, one_line
from .output import write_table

SIDE, MARGIN = 480, 60
MAX_LEGENDS = 28  # lines that fit beside the plot


def record_of(
    by_class: dict[str, list[Case]], rule: Rule, false_alarms: tuple[int, ...]
) -> tuple[dict[str, Any], dict[str, Curve]]:
    """`ap` is the mean over the classes that have true boxes. The recalls are for all classes at one threshold."""
    found = {name: outcomes(cases, rule) for name, cases in by_class.items()}
    curves = {name: Curve.of(*own) for name, own in found.items() if own.objects}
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


def plot(curves: dict[str, Curve]) -> Image.Image:
    """Precision against recall."""
    image = Image.new("RGB", (SIDE + 4 * MARGIN, SIDE + 2 * MARGIN), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(13)

    def at(recall: float, precision: float) -> tuple[float, float]:
        return MARGIN + SIDE * recall, MARGIN + SIDE * (1 - precision)

    for tick in np.linspace(0, 1, 6):
        pen.line([at(tick, 0), at(tick, 1)], "#e0e0e0")
        pen.line([at(0, tick), at(1, tick)], "#e0e0e0")
        pen.text(at(tick, -0.03), f"{tick:.1f}", "black", font, anchor="mm")
        pen.text(at(-0.04, tick), f"{tick:.1f}", "black", font, anchor="mm")
    pen.text(at(0.5, -0.08), "recall", "black", font, anchor="mm")
    pen.text(at(0, 1.05), "precision", "black", font, anchor="mm")
    for number, (name, curve) in enumerate(curves.items()):
        pen.line(list(map(at, curve.recall, curve.precision)), ink(number), 2)
        if number < MAX_LEGENDS:
            legend = f"{one_line(name, 16)}  AP {curve.average_precision:.3f}"
            pen.text(at(1.03, 1 - 0.04 * number), legend, ink(number), font)
    return image
