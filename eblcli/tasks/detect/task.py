"""What the tasks of both kinds of detector share: their measure, `ebl eval`, the baseline and the report."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from eblcli.data.dataset import Dataset, Split
from eblcli.data.splits.identity import groups_of, scene_marks
from eblcli.display.content import Section
from eblcli.display.subject import Subject
from eblcli.learning.measuring.measures import Measure

from ..base import Task
from ..evaluation import Evaluation, Request
from .baseline import FIXED_BOXES, best_fixed_boxes
from .detector import Detector, Search
from .evaluation import LOWEST_SCORE, cases_by_class, detect_all, names_in_truth
from .interval import ap_contributions
from .report import detection_sections
from .scores import EVAL_OPTIONS, evaluation_of
from .scoring import Case, by_overlap, curves_by_class

AP = Measure("ap", higher_is_better=True)
RULE = by_overlap(0.5)


class Trial(NamedTuple):
    """A detector's findings on some validation pictures."""

    by_class: dict[str, list[Case]]
    pictures: int

    @property
    def ap(self) -> float:
        return float(
            np.mean([curve.average_precision for curve in curves_by_class(self.by_class, RULE).values()] or [0])
        )


class DetectionTask(Task):
    eval_options = EVAL_OPTIONS
    needs_calibration = True

    @abstractmethod
    def detector(self) -> Detector: ...

    @abstractmethod
    def trials(self, split: Split) -> Callable[[], Trial]:
        """Returns a function that tries the model as it then is, quickly enough to do so after each epoch."""

    def main_scores(self, split: Split) -> tuple[Measure, np.ndarray] | None:
        by_class, pictures = self.trials(split)()
        return AP, ap_contributions(by_class, RULE, pictures)

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        arrays = super().fixed_arrays(dataset)
        if boxes := best_fixed_boxes([scene for scene in dataset.scenes if scene.split == "train"]):
            arrays[FIXED_BOXES] = np.array([boxes.get(name, np.zeros(4)) for name in self.model.fields.classes])
        return arrays

    def evaluate_scenes(self, request: Request) -> Evaluation:
        options, (scenes, heading), detector = request.options, request.scenes(), self.detector()
        search = Search(options["min_size"], options["max_size"], options["scales"], LOWEST_SCORE)
        names = names_in_truth(detector, scenes, options["same_class"])
        detector.warn_of_unreachable(scenes, search, "--min-size {size}")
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

    def report(self, subject: Subject) -> Iterator[Section]:
        scenes = [scene for scene in subject.dataset.scenes if scene.split == subject.split_name]
        if any(scene.boxes for scene in scenes):
            yield from detection_sections(subject, self.detector(), scenes)
