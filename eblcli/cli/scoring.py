"""The part of `ebl eval` that compares detections with true boxes."""

from dataclasses import dataclass
from pathlib import Path

from eblcli.data.pictures import UNSPLIT, Picture
from eblcli.data.selection import Skips
from eblcli.data.sources.coco import read_coco
from eblcli.detection import evaluation
from eblcli.detection.detector import Detector, Search
from eblcli.detection.scoring import Case, by_overlap, uiuc_multi, uiuc_single
from eblcli.display import scores
from eblcli.display.output import wants_tables, write_json
from eblcli.errors import InputError


@dataclass(frozen=True)
class Scoring:
    overlap: float
    rule: str
    false_alarms: tuple[int, ...]
    plot: Path | None
    as_json: bool

    def of_detector(self, path: Path, detector: Detector, scenes: list[Picture], search: Search) -> None:
        """The scenes are those of one split."""
        names = evaluation.names_in_truth(detector, scenes)
        evaluation.warn_of_unreachable(detector, scenes, search, "--min-size ")
        found = evaluation.detect_all(detector, scenes, search, "Detecting")
        self._report(path, scenes[0].split, len(scenes), evaluation.cases_by_class(scenes, found, names))

    def of_results(self, path: Path, truth_path: Path | None) -> None:
        if not truth_path or not truth_path.is_file():
            raise InputError("To score a file of detections, give the COCO file of the true boxes with --data.")
        truth = read_coco({UNSPLIT: truth_path}, None, Skips(strict=False))
        truth.pictures.sort(key=lambda picture: str(picture.id).rjust(24))  # the order in which COCO breaks ties
        by_class = evaluation.cases_by_class(truth.pictures, evaluation.read_results(path, truth), truth.classes)
        self._report(path, UNSPLIT, len(truth.pictures), by_class)

    def _report(self, path: Path, split: str, images: int, by_class: dict[str, list[Case]]) -> None:
        if all(case.difficult.all() for cases in by_class.values() for case in cases):
            raise InputError("These images have no true boxes to find.")
        rules = {"overlap": by_overlap(self.overlap), "uiuc-single": uiuc_single, "uiuc-multi": uiuc_multi}
        measures, curves = scores.record_of(by_class, rules[self.rule], self.false_alarms)
        rule = f"overlap {self.overlap:g}" if self.rule == "overlap" else self.rule
        record = {"model": str(path), "split": split, "samples": images, "rule": rule, **measures}
        (scores.show_tables if wants_tables(self.as_json) else write_json)(record)
        if self.plot:
            scores.plot(curves).save(self.plot)
