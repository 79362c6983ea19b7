"""Trains a classifier into a detector: false alarms from the scenes become background samples, stage by stage."""

import itertools
import logging
from dataclasses import replace

import numpy as np

from eblcli import progress
from eblcli.config.options import LARGEST
from eblcli.data.dataset import Dataset, Split
from eblcli.data.storage import Pile, pieces
from eblcli.learning.recipes.recipe import Bootstrap
from eblcli.learning.records.checkpoint import Checkpoint
from eblcli.model.model import Model

from ..boxes import best_matches, log_odds, overlaps, scaled, shares_inside, suppress
from ..detector import Search
from ..evaluation import as_array
from ..pyramid import Pyramid
from .detector import SlidingDetector

log = logging.getLogger(__name__)

# Rows of scene, quarter turns, x, y, width, height. The pixels are cut again after a resume.
FALSE_ALARMS = "false_alarms"
MOSAIC_SIDE = 5
FAIR_SHARES = 8  # one scene may give this many times its share of the false alarms


class Miner:
    """Does hard-negative mining, which the YAML calls `bootstrap`, with one stage's model."""

    def __init__(self, model: Model, dataset: Dataset, threads: int) -> None:
        self._dataset, self._detector = dataset, SlidingDetector(model, threads)
        self._scenes = [scene for scene in dataset.scenes if scene.split != "test"]
        self._background = model.fields.classes.index(model.fields.background or "")
        self._min_size = self._detector.measured_min_size(self._scenes)

    def mine(self, checkpoint: Checkpoint, stage: int, settings: Bootstrap) -> None:
        """Adds the false alarms that the coming `stage` is to learn from to the checkpoint."""
        numbers = [number for number, scene in enumerate(self._scenes) if scene.has_all_boxes]
        numbers += [-1 - stage * LARGEST - k for k in range(settings.mosaics)]
        if not numbers:
            log.warning("There are no fully labelled scenes to bootstrap from. Give data.scenes or bootstrap.mosaics.")
            return
        each, rows = -(-FAIR_SHARES * settings.most // len(numbers)), []
        with progress.meter("Looking for false alarms", len(numbers)) as advance:
            for number in numbers:
                rows.append(self._false_alarms(number, 1 + stage % 3 if settings.turn else 0, settings, each))
                advance(1)
        found = np.concatenate(rows)
        worst = found[np.argsort(-found[:, 6], kind="stable")[: settings.most], :6]
        log.info(f"Stage {stage} adds {len(worst):,} false alarms from {len(numbers):,} scenes to the background.")
        checkpoint.extras[FALSE_ALARMS] = np.concatenate([checkpoint.extras.get(FALSE_ALARMS, worst[:0]), worst])

    def _scene(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Its pixels and its true boxes. A negative number draws a mosaic of training samples."""
        if number >= 0:
            scene = self._scenes[number]
            return self._detector.open(scene.file), as_array(scene.boxes or ())
        split, (rows, columns) = self._dataset.splits["train"], self._detector.window
        random, is_object = np.random.default_rng(-number), split.targets[split.rows] != self._background
        chances = np.where(is_object, 1 / max(is_object.sum(), 1), 1 / max((~is_object).sum(), 1))
        chosen = random.choice(split.rows, (MOSAIC_SIDE, MOSAIC_SIDE), p=chances / chances.sum())
        tops, lefts = np.nonzero(split.targets[chosen] != self._background)
        windows = np.c_[lefts * columns, tops * rows, np.tile([columns, rows], (len(tops), 1))]
        pixels = split.inputs[chosen].transpose(2, 0, 3, 1, 4).reshape(-1, MOSAIC_SIDE * rows, MOSAIC_SIDE * columns)
        return pixels, scaled(windows, self._detector.box_shares[split.targets[chosen[tops, lefts]]])

    def _false_alarms(self, number: int, other_turn: int, settings: Bootstrap, limit: int) -> np.ndarray:
        detector, (image, truth), rows = self._detector, self._scene(number), []
        labelled = self._scenes[number].boxes if number >= 0 else None
        crowds = as_array(box for box in labelled or () if box.is_crowd)
        for turn in sorted({0, 0 if len(truth) else other_turn}):
            pyramid = Pyramid(np.rot90(image, turn, (1, 2)))
            # Half the usual levels: neighbours give much the same false alarms.
            search = Search(min_size=max(1, (self._min_size or detector.min_size) / settings.enlarge))
            count = len(detector.levels(pyramid.size, search).heights) // 2 + 2
            levels = detector.levels(pyramid.size, replace(search, scales=count))
            peaks = detector.peaks(pyramid, levels, log_odds(settings.threshold))
            boxes = scaled(peaks.boxes, detector.box_shares[peaks.labels])
            is_wrong = best_matches(boxes, truth, overlaps)[1] <= settings.overlap
            is_wrong &= best_matches(boxes, crowds, shares_inside)[1] <= settings.overlap
            wrong = suppress(peaks[is_wrong], 0.5, limit, nested=False)
            rows.append(np.c_[np.tile([number, turn], (len(wrong), 1)), wrong.boxes, wrong.margins])
        found = np.concatenate(rows)
        return found[np.argsort(-found[:, 6], kind="stable")[:limit]]

    def with_false_alarms(self, checkpoint: Checkpoint) -> Dataset:
        """Returns the data with the checkpoint's false alarms. Those from validation scenes keep validation as hard."""
        dataset = self._dataset
        rows = checkpoint.extras.get(FALSE_ALARMS, np.zeros((0, 6)))
        rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
        splits = dict(dataset.splits)
        for name, split in dataset.splits.items():
            mine = [row for row in rows if (self._scenes[int(row[0])].split if row[0] >= 0 else "train") == name]
            if not mine:
                continue
            pile = Pile()
            for piece in pieces(split.rows, split.inputs[0].nbytes):
                pile.add(split.inputs[split.rows[piece]])
            for (number, turn), group in itertools.groupby(mine, lambda row: (int(row[0]), int(row[1]))):
                pyramid = Pyramid(np.rot90(self._scene(number)[0], turn, (1, 2)))
                pile.add(pyramid.cut(np.array(list(group))[:, 2:], self._detector.window))
            splits[name] = Split.whole(
                pile.finish(), np.r_[split.targets[split.rows], np.full(len(mine), self._background)]
            )
        return replace(dataset, splits=splits)
