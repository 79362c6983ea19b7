"""Trains a classifier into a detector: false alarms from the scenes become background samples, stage by stage."""

import itertools
import logging
from dataclasses import replace

import numpy as np
from PIL import Image

from eblcli import progress
from eblcli.data.dataset import Dataset, Split
from eblcli.data.storage import Pile, pieces
from eblcli.learning.checkpoint import Checkpoint
from eblcli.learning.recipe import Bootstrap, Recipe
from eblcli.model.model import Model

from .boxes import log_odds, overlaps, scaled, suppress
from .calibration import calibrate
from .detector import Detector, Search
from .evaluation import warn_of_unreachable
from .pyramid import Pyramid

log = logging.getLogger(__name__)

FALSE_ALARMS = "false_alarms"  # rows of scene, turn, x, y, width, height. The pixels are cut again after a resume
TURNS = (None, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_270)
FAIR_SHARES = 8  # one scene may give this many times its share of the false alarms


def is_detector(model: Model, recipe: Recipe) -> bool:
    is_wanted = recipe.detect or recipe.data.background or recipe.data.scenes or model.task.context is not None
    return bool(model.task.background and (is_wanted or any(stage.bootstrap for stage in recipe.course)))


class DetectorCoach:
    def __init__(self, model: Model, dataset: Dataset, threads: int) -> None:
        self._dataset, self._threads, self._detector = dataset, threads, Detector(model, threads)
        self._scenes = [scene for scene in dataset.scenes if scene.split != "test"]
        warn_of_unreachable(self._detector, self._scenes, Search(), "detect.min_size=")

    def begin_stage(self, checkpoint: Checkpoint, stage: int) -> None:
        if not (settings := checkpoint.recipe.course[stage].bootstrap):
            return
        if not self._scenes:
            log.warning(
                "There are no scenes to bootstrap from. Train from the image files, or build with `background`."
            )
            return
        each = -(-FAIR_SHARES * settings.most // len(self._scenes))
        rows = [np.zeros((0, 7))]
        with progress.meter("Looking for false alarms", len(self._scenes)) as advance:
            for number, scene in enumerate(self._scenes):
                turns = [0, 1 + stage % 3] if settings.turn and not scene.boxes else [0]
                rows.append(self._false_alarms(number, turns, settings, each))
                advance(1)
        found = np.concatenate(rows)
        worst = found[np.argsort(-found[:, 6], kind="stable")[: settings.most], :6]
        log.info(f"Stage {stage} adds {len(worst):,} false alarms from {len(self._scenes):,} scenes to the background.")
        checkpoint.extras[FALSE_ALARMS] = np.concatenate([checkpoint.extras.get(FALSE_ALARMS, worst[:0]), worst])

    def _false_alarms(self, number: int, turns: list[int], settings: Bootstrap, most: int) -> np.ndarray:
        detector, scene, rows = self._detector, self._scenes[number], []
        image, truth = detector.open(scene.path), np.array([box[1:5] for box in scene.boxes or ()]).reshape(-1, 4)
        for turn in turns:
            pyramid = self._turned(image, turn)
            # Half the usual levels: neighbours give much the same false alarms.
            search = Search(min_size=detector.min_size / settings.enlarge)
            count = len(detector.levels(pyramid.size, search).heights) // 2 + 2
            levels = detector.levels(pyramid.size, replace(search, scales=count))
            peaks = detector.peaks(pyramid, levels, log_odds(settings.threshold))
            boxes = scaled(peaks.boxes, detector.box_shares[peaks.labels])
            wrong = suppress(
                peaks[overlaps(boxes, truth).max(1, initial=0) <= settings.overlap], 0.5, most, nested=False
            )
            rows.append(np.c_[np.tile([number, turn], (len(wrong), 1)), wrong.boxes, wrong.margins])
        found = np.concatenate(rows)
        return found[np.argsort(-found[:, 6], kind="stable")[:most]]

    def data(self, checkpoint: Checkpoint) -> Dataset:
        """Those from validation scenes join the validation data, which keeps it as hard as the training data."""
        dataset, rows = self._dataset, checkpoint.extras.get(FALSE_ALARMS, np.zeros((0, 6)))
        rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
        background, splits = dataset.task.classes.index(dataset.task.background or ""), dict(dataset.splits)
        for name, split in dataset.splits.items():
            mine = [row for row in rows if self._scenes[int(row[0])].split == name]
            if not mine:
                continue
            pile = Pile()
            for piece in pieces(split.rows, split.inputs[0].nbytes):
                pile.add(split.inputs[split.rows[piece]])
            for (number, turn), group in itertools.groupby(mine, lambda row: (int(row[0]), int(row[1]))):
                pyramid = self._turned(self._detector.open(self._scenes[number].path), turn)
                pile.add(pyramid.cut(np.array(list(group))[:, 2:], self._detector.window))
            splits[name] = Split.whole(pile.finish(), np.r_[split.targets[split.rows], np.full(len(mine), background)])
        return replace(dataset, splits=splits)

    def calibrate(self, model: Model) -> None:
        calibrate(model, self._dataset, self._threads)

    def _turned(self, image: Image.Image, turn: int) -> Pyramid:
        method = TURNS[turn]
        return self._detector.pyramid(image if method is None else image.transpose(method))
