"""The task of a net with `boxes` factors."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Arrays, Dataset, Split
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor, Results
from eblcli.learning.measuring.measures import LOSS
from eblcli.learning.recipes.recipe import Recipe
from eblcli.learning.records.checkpoint import Checkpoint
from eblcli.model.model import Model
from eblcli.model.net import Detect
from eblcli.modules.base import show
from eblcli.modules.boxes import boxes_factors

from ...evaluation import Evaluation, Request
from ...prediction import Prediction
from ..boxes import scores_of
from ..detector import Search
from ..evaluation import cases_by_class, detect_all
from ..scoring import Outcomes, outcomes
from ..task import AP, RULE, DetectionTask, Trial
from .detector import DenseDetector
from .places import places_of
from .tiling import TILING, Tiling
from .validation import validation, validation_tiles
from .views import Views

log = logging.getLogger(__name__)

UNMEASURED_THRESHOLD = 0.35
THRESHOLDS = np.linspace(0.05, 0.9, 86)
CALIBRATION_PIXELS = 6e7


class DetectDensely(DetectionTask):
    name = "boxes"
    measures = (AP, LOSS)

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return bool(boxes_factors(model.structure.factors))

    @property
    def _settings(self) -> Detect:
        """As the net states them, without what an earlier calibration filled in."""
        return self.recipe.detect or Detect()

    def check(self) -> None:
        model, train = self.model, self.recipe.train
        for factor in boxes_factors(model.structure.factors):
            shape, needed = model.graph[factor.node].shape, factor.outputs(len(model.fields.classes))
            if shape[0] != needed or min(shape[1:]) < 2:
                raise factor.error(
                    f"'{factor.node}' gives {show(shape)}, and needs {needed} maps of several places: one for each "
                    "class, and 4 more. End it in `convolution: {kernel: 1}`, which takes its maps from the data."
                )
        if self._settings.screen:
            raise self._settings.error("only a sliding detector can have one.", "screen")
        if train.distortions.elastic:
            raise train.distortions.error("a box cannot be bent. Use scale, stretch, rotation or shear.", "elastic")
        if model.fields.given or self.recipe.data.unlabelled or self.recipe.data.labelled:
            raise self.recipe.data.error("a dense detector learns from pictures with their boxes, and nothing else.")
        model.net.input.loader()

    def detector(self) -> DenseDetector:
        return DenseDetector(self.model, self.threads)

    def predict(self, predictor: Predictor, arrays: Arrays, unknown_words: tuple[str, ...] = ()) -> Prediction:
        raise InputError("This model finds boxes. Use: ebl detect PICTURE --model MODEL")

    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        return {}

    def evaluate(self, request: Request) -> Evaluation:
        if request.options["crops"] or not request.all_scenes:
            raise InputError(
                "This model finds boxes in whole pictures, so it is measured on data with boxes, and not on crops."
            )
        return self.evaluate_scenes(request)

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        _, rows, columns = self.model.net.input.net_shape
        scenes = [scene for scene in dataset.scenes if scene.split == "train"]
        if not any(not box.difficult for scene in scenes for box in scene.boxes or ()):
            raise self.recipe.data.error("the training pictures have no boxes to learn from.")
        tiling = Tiling.suiting(scenes, (columns, rows), max(places_of(self.model)[0].cell), self._settings.zoom)
        return super().fixed_arrays(dataset) | {TILING: tiling.as_array()}

    def before_training(self, dataset: Dataset) -> None:
        detector = self.detector()
        if zoom := detector.tiling.zoom:
            log.info(
                f"The pictures are searched in tiles, at {zoom:g} times their size. detect.zoom sets another scale."
            )
        detector.warn_of_unreachable(
            [x for x in dataset.scenes if x.split != "test"], Search(), "detect.zoom={zoom:.2g}"
        )

    def training_data(self, checkpoint: Checkpoint, dataset: Dataset) -> Dataset:
        detector, train, dtype = self.detector(), self.recipe.train, dataset.splits["train"].inputs.dtype
        training, held_out = ([x for x in dataset.scenes if x.split == name] for name in ("train", "validation"))
        splits = {"train": Views(detector, training, train.distortions, dtype, self.threads).as_split(train.batch)}
        if held_out:
            splits["validation"] = validation_tiles(detector, held_out, dtype)
        return replace(dataset, splits=splits)

    def validator(self, split: Split, train: Split | None, ranks: Ranks = ALONE) -> Callable[[], dict[str, float]]:
        run = validation(self.detector(), self.recipe.loss, split, self.threads, ranks)

        def measures() -> dict[str, float]:
            trial, loss = run()
            return {AP.name: trial.ap, LOSS.name: loss}

        return measures

    def trials(self, split: Split) -> Callable[[], Trial]:
        run = validation(self.detector(), self.recipe.loss, split, self.threads, ALONE)
        return lambda: run()[0]

    def calibrate(self, dataset: Dataset) -> None:
        self.model.net.detect = settings = self._settings.model_copy()
        if settings.threshold is not None:
            return
        detector, search = self.detector(), Search(threshold=THRESHOLDS[0])
        scenes = [scene for scene in dataset.scenes if scene.split == "validation" and scene.has_all_boxes]
        scenes = detector.affordable(scenes, CALIBRATION_PIXELS, search)
        results = detect_all(detector, scenes, search, "Choosing the threshold")
        by_class = cases_by_class(scenes, results, self.model.fields.classes)
        found = outcomes([case for cases in by_class.values() for case in cases], RULE)
        if found.objects:
            settings.threshold = best_threshold(found)
            log.info(f"From validation data: threshold {settings.threshold:g}.")
        else:
            settings.threshold = UNMEASURED_THRESHOLD
            log.warning("Without boxes in the validation data, the detector's threshold is not measured.")


def best_threshold(found: Outcomes) -> float:
    """Returns the middle of the thresholds whose F-score is near the best, as a few objects cannot tell those apart."""
    is_taken = scores_of(found.scores) >= THRESHOLDS[:, None]
    f_scores = 2 * (is_taken & found.is_hit).sum(1) / (is_taken.sum(1) + found.objects)
    weights = np.exp(2 * found.objects * (f_scores - f_scores.max()))  # about e times less for each further mistake
    return round(float(np.average(THRESHOLDS, weights=weights)), 2)
