"""The task of finding objects in whole pictures."""

import logging
from collections.abc import Iterator

import numpy as np

from eblcli.data.dataset import Dataset
from eblcli.data.splits.identity import groups_of, scene_marks
from eblcli.display.content import Figure, Section
from eblcli.display.subject import Subject
from eblcli.errors import InputError
from eblcli.learning.recipes.recipe import Recipe
from eblcli.learning.records.checkpoint import Checkpoint
from eblcli.model.model import Model

from ..base import Task
from ..classify.task import Classify
from ..evaluation import Evaluation, Request
from .baseline import FIXED_BOXES, best_fixed_boxes
from .calibration import calibrate
from .detector import Detector, Search
from .evaluation import LOWEST_SCORE, cases_by_class, detect_all, names_in_truth
from .mining import FALSE_ALARMS, Miner
from .scores import EVAL_OPTIONS, evaluation_of, precision_recall_chart
from .scoring import by_overlap, curves_by_class
from .sizes import measured_min_size, warn_of_unreachable
from .windows import detection_refusal

log = logging.getLogger(__name__)

MAX_SCENES_IN_REPORT = 30


class Detect(Classify):
    """A detector is a classifier of windows that has a background class. On crops, it is measured as a classifier."""

    name = "detect"
    eval_options = EVAL_OPTIONS
    needs_calibration = True

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        is_wanted = recipe.task == cls.name or recipe.detect or recipe.data.background or recipe.data.scenes
        has_scenes = model.fields.boxes or any(stage.bootstrap for stage in recipe.whole.all_stages)
        can_detect = super().suits(model, recipe) and model.fields.background and model.net.energy
        return bool(can_detect and (is_wanted or has_scenes))

    @classmethod
    def suits_data(cls, request: Request, own: Task) -> bool:
        """Any model with labels is asked to detect in data that has boxes."""
        return bool(not request.options["crops"] and request.model.answer and request.all_scenes)

    def check(self) -> None:
        super().check()
        if reason := detection_refusal(self.model):
            raise InputError(reason)

    def evaluate(self, request: Request) -> Evaluation:
        if not self.suits_data(request, self):
            return super().evaluate(request)
        options, (scenes, heading) = request.options, request.scenes()
        search = Search(options["min_size"], options["max_size"], options["scales"], LOWEST_SCORE)
        detector = Detector(self.model, self.threads)
        names = names_in_truth(detector, scenes, options["same_class"])
        warn_of_unreachable(detector, scenes, search, "--min-size ")
        by_class = cases_by_class(scenes, detect_all(detector, scenes, search, "Detecting"), names)
        groups = groups_of(scene_marks(scenes))
        return evaluation_of(heading, scenes, groups, by_class, self._learnt_boxes(request, names), options)

    def _learnt_boxes(self, request: Request, names: list[str]) -> dict[str, np.ndarray]:
        """Returns the baseline's boxes under the data's `names` for the classes, if the training boxes are known."""
        stored = self.model.store.fixed.get(FIXED_BOXES)
        if stored is not None and stored.shape == (len(names), 4):
            return dict(zip(names, stored, strict=True))
        if request.is_own_data:  # format 1 stored none
            return best_fixed_boxes([scene for scene in request.all_scenes if scene.split == "train"])
        return {}

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        arrays = super().fixed_arrays(dataset)
        if boxes := best_fixed_boxes([scene for scene in dataset.scenes if scene.split == "train"]):
            arrays[FIXED_BOXES] = np.array([boxes.get(name, np.zeros(4)) for name in self.model.fields.classes])
        return arrays

    def restores_class_shares(self) -> bool:
        """How often the crops are background says nothing of the world."""
        return False

    def before_training(self, dataset: Dataset) -> None:
        detector = Detector(self.model, self.threads)
        scenes = [scene for scene in dataset.scenes if scene.split != "test"]
        if min_size := measured_min_size(detector, scenes):
            log.info(f"Some boxes are smaller than the window, so objects are sought from {min_size:g} pixels.")
        warn_of_unreachable(detector, scenes, Search(min_size), "detect.min_size=")

    def training_data(self, checkpoint: Checkpoint, dataset: Dataset) -> Dataset:
        if FALSE_ALARMS not in checkpoint.extras:
            return dataset
        return Miner(self.model, dataset, self.threads).with_false_alarms(checkpoint)

    def after_stage(self, checkpoint: Checkpoint, dataset: Dataset) -> None:
        coming = checkpoint.progress.stage + 1
        if settings := checkpoint.recipe.all_stages[coming].bootstrap:
            Miner(self.model, dataset, self.threads).mine(checkpoint, coming, settings)

    def calibrate(self, dataset: Dataset) -> None:
        self.model.net.detect = self.recipe.detect  # without what an earlier calibration filled in
        calibrate(self.model, dataset, self.threads)

    def report(self, subject: Subject) -> Iterator[Section]:
        scenes = [scene for scene in subject.dataset.scenes if scene.split == subject.split_name and scene.boxes]
        if scenes := scenes[:MAX_SCENES_IN_REPORT]:
            detector = Detector(self.model, self.threads)
            found = detect_all(detector, scenes, Search(threshold=LOWEST_SCORE), "Detecting")
            curves = curves_by_class(cases_by_class(scenes, found, names_in_truth(detector, scenes)), by_overlap(0.5))
            caption = f"At an overlap (IoU) of 0.5, on {len(scenes)} {subject.split_name} images."
            yield Section("Precision and recall", [Figure(precision_recall_chart(curves), caption)])
        yield from super().report(subject)
