"""A detector's sections of the report: its curves, its average precision by class and size, and its worst mistakes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from eblcli.data.pictures.collection import Picture
from eblcli.display.content import Figure, Gallery, Paragraph, Section, Table
from eblcli.display.drawing import BOX_COLORS, in_color
from eblcli.display.exhibits import WIDTH, name_in_data
from eblcli.display.subject import Subject

from .boxes import best_matches, log_odds, overlaps, scores_of
from .coco_scoring import coco_measures
from .detector import Detector, Search
from .evaluation import LOWEST_SCORE, as_array, cases_by_class, detect_all, names_in_truth
from .scores import precision_recall_chart
from .scoring import Case, by_overlap, curves_by_class, verdicts

PIXELS = 5e7  # that are searched for a report, which is some seconds
MAX_SHOWN, CONTEXT = 18, 1.8  # pictures of each kind of mistake; their side, as a multiple of the box's
MIN_IOU = 0.5
TRUE_COLOR, FOUND_COLOR = BOX_COLORS[:2]
LEGEND = "True boxes are green, and wrong ones red."


class _Mistake(NamedTuple):
    badness: tuple[float, ...]
    picture: int
    box: np.ndarray
    caption: str
    is_found: bool  # the box is the detector's, and no true one


def detection_sections(subject: Subject, detector: Detector, scenes: Sequence[Picture]) -> Iterator[Section]:
    search = Search(threshold=LOWEST_SCORE)
    scenes = detector.affordable(scenes, PIXELS, search)
    by_class = cases_by_class(
        scenes, detect_all(detector, scenes, search, "Detecting"), names_in_truth(detector, scenes)
    )
    curves = curves_by_class(by_class, by_overlap(MIN_IOU))
    caption = f"At an overlap (IoU) of {MIN_IOU}, on {len(scenes):,} {subject.split_name} images."
    yield Section("Precision and recall", [Figure(precision_recall_chart(curves), caption)])

    rows, keys = [], ("ap", "ap_small", "ap_medium", "ap_large")
    for name, curve in curves.items():
        coco = coco_measures([by_class[name]])
        values = [curve.average_precision, *(coco[key] for key in keys)]
        rows.append([name, f"{curve.objects:,}", *("" if value is None else f"{value:.3f}" for value in values)])
    table = Table(["class", "objects", f"at IoU {MIN_IOU}", "at 0.5 to 0.95", "small", "medium", "large"], rows)
    sizes = "The last three are at 0.5 to 0.95 too. Small is up to 32×32 pixels, and large from 96×96."
    yield Section("Average precision by class and size", [table, Paragraph(sizes, aside=True)])

    floor = log_odds(detector.threshold)
    for title, find in (("Worst misses", _misses), ("Worst false positives", _false_positives)):
        mistakes = [one for name, cases in by_class.items() for case in cases for one in find(name, case, floor)]
        worst = sorted(mistakes, key=lambda one: one.badness, reverse=True)[:MAX_SHOWN]
        text = f"There are {len(mistakes):,} at the threshold {detector.threshold:.3g}. {LEGEND}"
        yield Section(title, [Paragraph(text), Gallery(list(_figures(subject, scenes, worst)))])


def _misses(name: str, case: Case, floor: float) -> Iterator[_Mistake]:
    """The worst are those that no score would have found, and of those the largest."""
    is_hit, _, targets = verdicts(case, by_overlap(MIN_IOU))
    margins = np.full(len(case.truth), -np.inf)
    margins[targets[is_hit]] = case.scores[is_hit]
    for number in np.flatnonzero((margins < floor) & ~case.difficult):
        box, margin = case.truth[number], margins[number]
        caption = f"{name}, " + (f"score {scores_of(margin):.2f}" if np.isfinite(margin) else "not found")
        yield _Mistake((-margin, box[2] * box[3]), case.picture, box, caption, False)


def _false_positives(name: str, case: Case, floor: float) -> Iterator[_Mistake]:
    is_hit, counts, _ = verdicts(case, by_overlap(MIN_IOU))
    ious = best_matches(case.boxes, case.truth, overlaps)[1]
    for number in np.flatnonzero(counts & ~is_hit & (case.scores >= floor)):
        cause = (
            ", a double" if ious[number] >= MIN_IOU else f", overlap {ious[number]:.2f}" if ious[number] > 0.1 else ""
        )
        caption = f"{name} {scores_of(case.scores[number]):.2f}{cause}"
        yield _Mistake((case.scores[number],), case.picture, case.boxes[number], caption, True)


def _figures(subject: Subject, scenes: Sequence[Picture], mistakes: Sequence[_Mistake]) -> Iterator[Figure]:
    opened = lru_cache(1)(partial(in_color, subject.model.net.input))
    for mistake in mistakes:
        scene, box = scenes[mistake.picture], mistake.box
        side = max(CONTEXT * box[2:].max(), 32)
        corner = np.rint(box[:2] + (box[2:] - side) / 2)
        region = opened(scene.file).transform(
            (round(side),) * 2, Image.Transform.EXTENT, (*corner, *corner + round(side))
        )
        picture = region.resize((WIDTH, WIDTH), Image.Resampling.LANCZOS)
        drawn = [(each, TRUE_COLOR, 1) for each in as_array(scene.boxes or ())]
        for (x, y, width, height), color, thickness in [
            *drawn,
            (box, FOUND_COLOR if mistake.is_found else TRUE_COLOR, 2),
        ]:
            ends = (np.array([[x, y], [x + width, y + height]]) - corner) * WIDTH / side
            ImageDraw.Draw(picture).rectangle(ends.ravel().tolist(), outline=color, width=thickness)
        yield Figure(picture, mistake.caption, name_in_data(subject, scene.file))
