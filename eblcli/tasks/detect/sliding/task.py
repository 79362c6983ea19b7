"""The task of a classifier of windows that has a background class."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Dataset, Split
from eblcli.display.content import Section
from eblcli.display.subject import Subject
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.errors import InputError
from eblcli.learning.recipes.recipe import Recipe
from eblcli.learning.records.checkpoint import Checkpoint
from eblcli.model.model import Model

from ...base import Task
from ...classify.task import Classify
from ...evaluation import Evaluation, Request
from ..detector import Search
from ..task import AP, DetectionTask, Trial
from .calibration import calibrate
from .cascade import screen_arrays, sliding_detector
from .detector import SlidingDetector
from .mining import FALSE_ALARMS, Miner
from .validation import trials
from .windows import detection_refusal

log = logging.getLogger(__name__)


class Detect(DetectionTask, Classify):
    """On crops, it is measured as a classifier."""

    name = "detect"
    measures = (AP, *Classify.measures)

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        is_wanted = recipe.task == cls.name or recipe.detect or recipe.data.background or recipe.data.scenes
        has_scenes = model.fields.boxes or any(stage.bootstrap for stage in recipe.whole.all_stages)
        can_detect = Classify.suits(model, recipe) and model.fields.background and model.net.energy
        return bool(can_detect and (is_wanted or has_scenes))

    @classmethod
    def suits_data(cls, request: Request, own: Task) -> bool:
        """Any model with labels is asked to detect in data that has boxes."""
        return bool(not request.options["crops"] and request.model.answer and request.all_scenes)

    def check(self) -> None:
        super().check()
        if reason := detection_refusal(self.model):
            raise InputError(reason)

    def detector(self) -> SlidingDetector:
        return sliding_detector(self.model, self.threads)

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        return super().fixed_arrays(dataset) | screen_arrays(self.model, self.recipe.detect)

    def evaluate(self, request: Request) -> Evaluation:
        return self.evaluate_scenes(request) if self.suits_data(request, self) else super().evaluate(request)

    def restores_class_shares(self) -> bool:
        """How often the crops are background says nothing of the world."""
        return False

    def before_training(self, dataset: Dataset) -> None:
        detector, scenes = self.detector(), [scene for scene in dataset.scenes if scene.split != "test"]
        if min_size := detector.measured_min_size(scenes):
            log.info(f"Some boxes are smaller than the window, so objects are sought from {min_size:g} pixels.")
        detector.warn_of_unreachable(scenes, Search(min_size), "detect.min_size={size}")

    def training_data(self, checkpoint: Checkpoint, dataset: Dataset) -> Dataset:
        if FALSE_ALARMS in checkpoint.extras:
            dataset = Miner(self.model, dataset, self.threads).with_false_alarms(checkpoint)
        return replace(dataset, splits={name: replace(x, scenes=dataset.scenes) for name, x in dataset.splits.items()})

    def trials(self, split: Split) -> Callable[[], Trial]:
        return trials(self.model, split, self.threads)

    def validator(self, split: Split, train: Split | None, ranks: Ranks = ALONE) -> Callable[[], dict[str, float]]:
        of_crops, trial = super().validator(split, train, ranks), self.trials(split)
        return lambda: {AP.name: trial().ap, **of_crops()}

    def after_stage(self, checkpoint: Checkpoint, dataset: Dataset) -> None:
        coming = checkpoint.progress.stage + 1
        if settings := checkpoint.recipe.all_stages[coming].bootstrap:
            Miner(self.model, dataset, self.threads).mine(checkpoint, coming, settings)

    def calibrate(self, dataset: Dataset) -> None:
        self.model.net.detect = self.recipe.detect  # without what an earlier calibration filled in
        calibrate(self.model, dataset, self.threads)

    def report(self, subject: Subject) -> Iterator[Section]:
        yield from super().report(subject)
        yield from Classify.report(self, subject)
