"""The result of `ebl eval` for a detector."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from eblcli.config.command_line import Number
from eblcli.data.pictures.collection import UNSPLIT, Picture
from eblcli.display.content import LineChart, Series
from eblcli.display.output import note, write_table
from eblcli.errors import InputError

from ..evaluation import BASELINE_SOURCES, Evaluation, Record
from .baseline import baseline_ap, best_fixed_boxes
from .coco_scoring import coco_measures
from .evaluation import cases_by_class
from .interval import ap_interval
from .results import read_results
from .scoring import Case, Curve, Outcomes, Rule, by_overlap, outcomes, uiuc_multi, uiuc_single

EVAL_OPTIONS = (
    click.Option(["--crops"], is_flag=True, help="For data with boxes: classify the crops, and do not detect."),
    click.Option(
        ["--overlap"],
        type=Number(0, 1, min_open=True),
        default=0.5,
        show_default=True,
        help="The least IoU of a right box.",
    ),
    click.Option(
        ["--rule"],
        type=click.Choice(["overlap", "uiuc-single", "uiuc-multi"]),
        default="overlap",
        help="How a detection is matched to a true box.",
    ),
    click.Option(
        ["--false-alarms"],
        type=click.IntRange(0),
        multiple=True,
        default=(10, 31, 100),
        metavar="N",
        help="Give the recall at N false positives.",
    ),
    click.Option(
        ["--same-class"], is_flag=True, help="A detector's one class is the data's one class, whatever their names."
    ),
)


def evaluate_results_file(path: Path, truth_path: Path | None, options: Mapping[str, Any]) -> Evaluation:
    """Scores a file of detections in COCO's results format, which any detector may have written."""
    if not truth_path or not truth_path.is_file():
        raise InputError("To score a file of detections, give the COCO file of the true boxes with --data.")
    truth, found = read_results(path, truth_path, options["same_class"])
    scenes = truth.pictures
    heading = {"model": str(path), "split": UNSPLIT, "samples": len(scenes), "left_out": 0}
    by_class = cases_by_class(scenes, found, truth.classes)
    return evaluation_of(heading, scenes, np.arange(len(scenes)), by_class, {}, options)


def evaluation_of(
    heading: Record,
    scenes: Sequence[Picture],
    groups: np.ndarray,
    by_class: dict[str, list[Case]],
    learnt_boxes: Mapping[str, np.ndarray],
    options: Mapping[str, Any],
) -> Evaluation:
    """Copies of a scene share a number in `groups`. Without `learnt_boxes`, the baseline is fitted to these scenes."""
    given = sum(int((~case.difficult).sum()) for cases in by_class.values() for case in cases)
    if not given:
        raise InputError("These images have no true boxes to find.")
    rules = {"overlap": by_overlap(options["overlap"]), "uiuc-single": uiuc_single, "uiuc-multi": uiuc_multi}
    rule = rules[options["rule"]]
    measures, curves = _measures(by_class, rule, options["false_alarms"])
    if repeats := given - measures["objects"]:
        note(f"{repeats:,} true boxes repeat others. Each counts once, but in `coco` as often as in pycocotools.")
    record = {
        **heading,
        "rule": f"overlap {options['overlap']:g}" if options["rule"] == "overlap" else options["rule"],
        **measures,
        "interval": list(ap_interval(by_class, rule, groups)),
        "baseline": baseline_ap(learnt_boxes or best_fixed_boxes(scenes), by_class, scenes, rule),
        "baseline_from": "train" if learnt_boxes else "scored",
    }
    return Evaluation(record, partial(_show_tables, record), partial(precision_recall_chart, curves))


def _measures(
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


def _show_tables(record: dict[str, Any]) -> None:
    rows = [("images", f"{record['samples']:,}"), ("objects", f"{record['objects']:,}")]
    if record["left_out"]:
        rows.append(("images left out, as trained on", f"{record['left_out']:,}"))
    rows += [(f"average precision ({record['rule']})", f"{record['ap']:.4f}")]
    rows += [("  95% interval", "{:.4f} to {:.4f}".format(*record["interval"]))]
    rows += [
        (f"  of {name}", f"{ap:.4f}") for name, ap in record["ap_by_class"].items() if len(record["ap_by_class"]) > 1
    ]
    baseline = f"baseline: the best fixed box, {BASELINE_SOURCES[record['baseline_from']]}"
    rows += [(baseline, f"{record['baseline']:.4f}")]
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
