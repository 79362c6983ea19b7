"""The part of `ebl eval` that compares detections with true boxes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eblcli.data.pictures.collection import UNSPLIT, Picture
from eblcli.display import scores
from eblcli.display.output import note, wants_tables, write_json
from eblcli.errors import InputError
from eblcli.files import OutputFile
from eblcli.tasks.detect import evaluation
from eblcli.tasks.detect.detector import Detector, Search
from eblcli.tasks.detect.results import read_results
from eblcli.tasks.detect.scoring import Case, by_overlap, uiuc_multi, uiuc_single
from eblcli.tasks.detect.sizes import warn_of_unreachable


@dataclass(frozen=True)
class Scoring:
    overlap: float
    rule: str
    false_alarms: tuple[int, ...]
    plot: Path | None
    as_json: bool
    force: bool = False  # the plot may replace a file
    same_class: bool = False  # a detector's one class is the data's, whatever their names

    def of_detector(
        self, path: Path, detector: Detector, scenes: list[Picture], search: Search, left_out: int = 0
    ) -> None:
        """Scores a model on the scenes of one split. `left_out` counts those that it was trained on."""
        plot = self._plot_file(scenes)
        names = evaluation.names_in_truth(detector, scenes, self.same_class)
        warn_of_unreachable(detector, scenes, search, "--min-size ")
        found = evaluation.detect_all(detector, scenes, search, "Detecting")
        subject = {"model": str(path), "split": scenes[0].split, "samples": len(scenes), "left_out": left_out}
        self._report(subject, evaluation.cases_by_class(scenes, found, names), plot)

    def of_results(self, path: Path, truth_path: Path | None) -> None:
        if not truth_path or not truth_path.is_file():
            raise InputError("To score a file of detections, give the COCO file of the true boxes with --data.")
        plot = self._plot_file([])
        truth, found = read_results(path, truth_path, self.same_class)
        by_class = evaluation.cases_by_class(truth.pictures, found, truth.classes)
        subject = {"model": str(path), "split": UNSPLIT, "samples": len(truth.pictures), "left_out": 0}
        self._report(subject, by_class, plot)

    def _plot_file(self, scenes: list[Picture]) -> OutputFile | None:
        if not self.plot:
            return None
        return OutputFile(self.plot, self.force, inputs=[scene.path for scene in scenes])

    def _report(self, subject: dict[str, Any], by_class: dict[str, list[Case]], plot: OutputFile | None) -> None:
        if all(case.difficult.all() for cases in by_class.values() for case in cases):
            raise InputError("These images have no true boxes to find.")
        rules = {"overlap": by_overlap(self.overlap), "uiuc-single": uiuc_single, "uiuc-multi": uiuc_multi}
        measures, curves = scores.record_of(by_class, rules[self.rule], self.false_alarms)
        given = sum(int((~case.difficult).sum()) for cases in by_class.values() for case in cases)
        if repeats := given - measures["objects"]:
            note(f"{repeats:,} true boxes repeat others. Each counts once, but in `coco` as often as in pycocotools.")
        rule = f"overlap {self.overlap:g}" if self.rule == "overlap" else self.rule
        record = {**subject, "rule": rule, **measures}
        (scores.show_tables if wants_tables(self.as_json) else write_json)(record)
        if plot:
            from eblcli.display import charts

            plot.write_picture(charts.to_image(scores.precision_recall_chart(curves)))
