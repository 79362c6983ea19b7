"""Measures a trained detector's settings on validation data."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from PIL import Image

from eblcli.data.dataset import Dataset, Split
from eblcli.data.pictures.collection import Picture
from eblcli.data.pictures.cutting import window_round
from eblcli.data.pictures.images import cut
from eblcli.model.model import Model
from eblcli.model.net import Detect

from ..boxes import log_odds
from ..detector import Search
from ..evaluation import cases_by_class, detect_all
from ..pyramid import Pyramid
from ..scoring import Curve, by_overlap, outcomes
from .detector import DOUBT, SlidingDetector
from .levels import DEFAULT_RATIO

log = logging.getLogger(__name__)

MAX_SCENES, MAX_CROPS = 200, 400
RATIOS = (2, 1.9, 1.8, 1.7, 1.6, 1.5, 1.4, 1.3)
STILL_SEEN = 0.93  # of the objects, between two levels


def calibrate(model: Model, dataset: Dataset, threads: int) -> None:
    """Fills in the blanks of the model's `detect` section."""
    model.net.detect = settings = with_sizes(model, dataset.scenes, threads)
    validation, detector = dataset.splits.get("validation"), SlidingDetector(model, threads)
    if not validation:
        log.warning("Without validation data, the detector's threshold is not measured.")
        return
    is_object = validation.targets[validation.rows] != model.fields.classes.index(model.fields.background or "")
    objects = validation.rows[is_object]
    objects = objects[:: len(objects) // MAX_CROPS + 1]
    if len(objects) and settings.threshold is None:
        settings.threshold = _threshold(detector, dataset, validation, objects, validation.rows[~is_object])
    if len(objects) and settings.widest_ratio is None:
        settings.widest_ratio = _widest_ratio(detector, validation.inputs[objects])
    log.info(f"From validation data: threshold {detector.threshold:.4g}, levels up to {settings.widest_ratio} apart.")


def with_sizes(model: Model, scenes: Sequence[Picture], threads: int) -> Detect:
    """Returns the model's settings with those filled in that follow from the boxes alone."""
    settings, scenes = (model.net.detect or Detect()).model_copy(), [x for x in scenes if x.split != "test"]
    settings.min_size = settings.min_size or SlidingDetector(model, threads).measured_min_size(scenes)
    settings.boxes = settings.boxes or _box_shares(model, scenes)
    return settings


def _box_shares(model: Model, scenes: Sequence[Picture]) -> dict[str, tuple[float, float]] | None:
    _, rows, columns = model.net.input.net_shape
    context = model.fields.boxes.context if model.fields.boxes else 0
    shares = defaultdict(list)
    boxes = [box for scene in scenes if scene.split == "train" for box in scene.boxes or ()]
    for box in (box for box in boxes if not box.difficult):
        shares[box.label].append(np.divide(box[3:5], window_round(box, (rows, columns), context)[2:]))
    return {name: tuple(np.mean(found, 0).round(4).tolist()) for name, found in shares.items()} or None


def _threshold(
    detector: SlidingDetector, dataset: Dataset, crops: Split, objects: np.ndarray, others: np.ndarray
) -> float:
    """The one of the best F-score. Scenes without objects count as if each had one object like the crops.

    Scenes that lost a box are not used, since what looks like a false alarm in them may be that object.
    """
    scenes = [scene for scene in dataset.scenes if scene.split == "validation" and scene.has_all_boxes]
    scenes = scenes[:: len(scenes) // MAX_SCENES + 1]
    results = detect_all(detector, scenes, Search(threshold=0.01), "Choosing the threshold")
    by_class = cases_by_class(scenes, results, detector.model.fields.classes)
    found = outcomes([case for cases in by_class.values() for case in cases], by_overlap(0.5))
    if found.objects:
        curve, worth = Curve.of(*found), 1.0
    else:
        right = _margins(detector, crops.inputs[objects])
        others = others[:: len(others) // MAX_CROPS + 1]
        wrong = found.scores if scenes or not len(others) else _margins(detector, crops.inputs[others])
        curve = Curve.of(np.r_[right, wrong], np.arange(len(right) + len(wrong)) < len(right), len(right))
        worth = len(right) / max(1, len(scenes) or len(others))
    if not len(curve.scores):
        return 0.5
    best = int((curve.hits / (curve.hits + curve.objects + worth * curve.false_alarms)).argmax())
    margin = (curve.scores[best] + np.r_[curve.scores, min(curve.scores[-1], 0)][best + 1]) / 2
    return float(1 / (1 + np.exp(-np.clip(margin, -30, 30))))


def _margins(detector: SlidingDetector, crops: np.ndarray) -> np.ndarray:
    whole, labels = np.array([[0, 0, *detector.window[::-1]]]), detector.judge(crops)[0]
    return np.concatenate([detector.basin_margins(Pyramid(c), whole, labels[[i]]) for i, c in enumerate(crops)])


def _widest_ratio(detector: SlidingDetector, crops: np.ndarray) -> float:
    """The widest at which objects that are found at their own size are nearly always refined from the nearest level."""
    min_margin, (rows, columns) = log_odds(detector.threshold), detector.window
    crops = crops[detector.judge(crops)[1] >= min_margin]
    for ratio in RATIOS if len(crops) else ():
        errors = ratio ** np.resize(np.linspace(-0.5, 0.5, 7), len(crops))
        regions = [(columns * (1 - e) / 2, rows * (1 - e) / 2, columns * e, rows * e) for e in errors]
        zoomed = np.array(
            [
                [cut(Image.fromarray(plane), r, detector.window) for plane in c]
                for c, r in zip(crops, regions, strict=True)
            ]
        )
        if np.mean(detector.judge(zoomed)[1] > min_margin - DOUBT) >= STILL_SEEN:
            return ratio
    return DEFAULT_RATIO
