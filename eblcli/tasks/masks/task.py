"""The task of a net with the factor `pixels`."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from PIL import Image

from eblcli import progress
from eblcli.data.dataset import Arrays, Dataset, Split
from eblcli.data.masks.reading import class_numbers
from eblcli.data.names import spread
from eblcli.data.pictures.opening import Still
from eblcli.data.splits.identity import groups_of
from eblcli.display.content import BarChart, Figure, Paragraph, Section
from eblcli.display.output import write_table
from eblcli.display.subject import Subject
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor, Results
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.recipes.recipe import Recipe
from eblcli.learning.records.checkpoint import Checkpoint
from eblcli.model.model import Model
from eblcli.modules.base import show
from eblcli.modules.dense import pixels_factor

from ..base import Task
from ..evaluation import Evaluation, Record, Request
from ..prediction import Prediction
from ..tiles import resized
from .overlays import comparison
from .scale import ZOOM, suitable_zoom
from .scores import best_offsets, counted, iou_interval, ious, mean_iou
from .segmenter import OFFSETS, Segmenter
from .views import Views

log = logging.getLogger(__name__)

IOU = Measure("iou", higher_is_better=True)
MEASURED_MASKS = 100  # that decide the zoom
VALIDATION_PIXELS = 3e6  # at the net's scale, after each epoch
CALIBRATED_ENERGIES = 4e6
REPORTED, SHOWN = 100, 6


class Segment(Task):
    name = "masks"
    measures = (IOU, LOSS)
    takes_whole_pictures = needs_calibration = True

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return bool(pixels_factor(model.structure.factors))

    @cached_property
    def _segmenter(self) -> Segmenter:
        distortions = self.recipe.train.distortions
        return Segmenter(self.model, self.threads, distortions.flip, distortions.scale)

    @cached_property
    def _quick_segmenter(self) -> Segmenter:
        """Takes one view of each picture, which is enough to follow training."""
        return Segmenter(self.model, self.threads)

    def segmenter(self) -> Segmenter:
        return self._segmenter

    def check(self) -> None:
        model, factor, distortions = self.model, self._segmenter.factor, self.recipe.train.distortions
        shape, (_, *tile) = model.graph[factor.node].shape, model.net.input.net_shape
        needed = factor.outputs(len(model.fields.classes)), *(side / factor.size for side in tile)
        if len(model.structure.factors) > 1 or shape != needed:
            raise factor.error(
                f"it must be the only factor, and '{factor.node}' gives {show(shape)} where it needs "
                f"{'×'.join(f'{side:g}' for side in needed)}. Set `size` to the node's stride, and end it in "
                "`convolution: {kernel: 1}`."
            )
        if distortions.elastic:
            raise distortions.error("masks are not bent. Use scale, stretch, rotation or shear.", "elastic")
        if model.fields.given or self.recipe.data.unlabelled or self.recipe.data.labelled:
            raise self.recipe.data.error("this net learns from pictures with their masks, and nothing else.")

    def predict(self, predictor: Predictor, arrays: Arrays, unknown_words: tuple[str, ...] = ()) -> Prediction:
        raise InputError("This model makes masks of whole pictures. In Python, use its method `segment`.")

    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        return {}

    def _pair(self, split: Split, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns a sample's whole picture, and its class numbers."""
        file = split.file(row)
        assert split.masks is not None and file
        pixels = self._segmenter.open(file)
        return pixels, class_numbers(split.masks[row], (pixels.shape[1], pixels.shape[0]), self.model.fields)

    def _pairs(self, split: Split, title: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        with progress.meter(title, len(split)) as advance:
            for row in split.rows.tolist():
                yield self._pair(split, row)
                advance(1)

    def _at_level(self, pixels: np.ndarray) -> np.ndarray:
        return resized(pixels, self._segmenter.level_size((pixels.shape[1], pixels.shape[0])))

    def _counted(self, level: np.ndarray, truth: np.ndarray, is_quick: bool = False) -> np.ndarray:
        segmenter = self._quick_segmenter if is_quick else self._segmenter
        return counted(
            truth, segmenter.classes_of(level, (truth.shape[1], truth.shape[0])), len(self.model.fields.classes)
        )

    def _counts(self, split: Split) -> np.ndarray:
        return np.array([self._counted(self._at_level(x), truth) for x, truth in self._pairs(split, "Segmenting")])

    # Training

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        train, zoom = dataset.splits["train"], self._segmenter.factor.zoom
        if zoom is None:
            masks = (self._pair(train, row)[1] for row in spread(train.rows.tolist(), MEASURED_MASKS))
            zoom = suitable_zoom(masks, len(self.model.fields.classes), self._segmenter.tile)
        return {ZOOM: np.array([0 if zoom == "fit" else zoom], np.float64)}

    def before_training(self, dataset: Dataset) -> None:
        zoom = self._segmenter.zoom
        how = f"at {zoom:g} times their size" if zoom else "scaled to about the size of a tile"
        log.info(f"The net sees the pictures {how}. The factor's key `zoom` sets another scale.")

    def training_data(self, checkpoint: Checkpoint, dataset: Dataset) -> Dataset:
        split, train = dataset.splits["train"], self.recipe.train
        views = Views(
            self._segmenter, self._pairs(split, "Scaling pictures"), train.distortions, split.inputs.dtype, self.threads
        )
        return replace(dataset, splits=dataset.splits | {"train": views.as_split(train.batch)})

    def _validation_pairs(self, split: Split) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns pictures at the net's scale with their masks, as many as are quick to segment, and at least one."""
        pairs, pixels = [], 0.0
        for row in np.random.default_rng(0).permutation(split.rows).tolist():
            picture, truth = self._pair(split, row)
            pairs.append((self._at_level(picture), truth))
            if (pixels := pixels + max(math.prod(pairs[-1][0].shape[:2]), truth.size / 8)) > VALIDATION_PIXELS:
                break
        return pairs

    def validator(self, split: Split, train: Split | None, ranks: Ranks = ALONE) -> Callable[[], dict[str, float]]:
        pairs = self._validation_pairs(split)

        def measures() -> dict[str, float]:
            iou = mean_iou(np.sum([self._counted(*pair, is_quick=True) for pair in pairs], 0))
            return {IOU.name: iou, LOSS.name: 1 - iou}

        return measures

    def main_scores(self, split: Split) -> tuple[Measure, np.ndarray]:
        return IOU, np.array([mean_iou(self._counted(*pair, is_quick=True)) for pair in self._validation_pairs(split)])

    def calibrate(self, dataset: Dataset) -> None:
        """The likeliest class is not the answer of the best IoU, for which a rare class should be given more often."""
        self.model.store.fixed.pop(OFFSETS, None)
        if "validation" not in dataset.splits:
            return
        pairs, random, classes = (
            self._validation_pairs(dataset.splits["validation"]),
            np.random.default_rng(0),
            self.model.fields.classes,
        )
        energies, truths = [], []
        for level, truth in pairs:
            share = CALIBRATED_ENERGIES / len(classes) / len(pairs) / math.prod(level.shape[:2])
            is_used = random.random(level.shape[:2], np.float32) < share
            truths.append(
                np.asarray(Image.fromarray(truth).resize(level.shape[1::-1], Image.Resampling.NEAREST))[is_used]
            )
            for band in self._segmenter.energies_of(level):
                energies.append(band[:, is_used[: band.shape[1]]])
                is_used = is_used[band.shape[1] :]
        self.model.store.fixed[OFFSETS] = best_offsets(np.concatenate(energies, 1), np.concatenate(truths))

    # Scores

    def evaluate(self, request: Request) -> Evaluation:
        samples, classes = request.samples(), self.model.fields.classes
        assert samples.split.marks is not None
        by_picture = self._counts(samples.split)
        counts = by_picture.sum(0)
        commonest = np.arange(len(classes)) == counts[1].argmax()
        by_class = {name: iou for name, iou in zip(classes, ious(counts).tolist(), strict=True) if not math.isnan(iou)}
        record = samples.heading | {
            IOU.name: mean_iou(counts),
            "iou_by_class": by_class,
            "dice_by_class": {name: 2 * iou / (1 + iou) for name, iou in by_class.items()},
            "interval": list(iou_interval(by_picture, groups_of(samples.split.marks[samples.split.rows]))),
            "baseline": mean_iou(np.array([counts[1] * commonest, counts[1], counts[1].sum() * commonest])),
            "baseline_from": "scored",
        }
        chart = partial(BarChart, "IoU of each class", list(by_class), list(by_class.values()))
        return Evaluation(record, partial(self.show, record), chart)

    def summary_rows(self, record: Record) -> Iterator[tuple[str, str, str]]:
        low, high = record["interval"]
        yield "iou", f"{record['iou']:.4f}", f"the mean over the classes; 95% interval: {low:.3f} to {high:.3f}"
        yield "baseline", f"{record['baseline']:.4f}", "that of giving every pixel the commonest class"

    def show(self, record: Record) -> None:
        super().show(record)
        rows = (
            [name, f"{iou:.4f}", f"{record['dice_by_class'][name]:.4f}"] for name, iou in record["iou_by_class"].items()
        )
        write_table(["class", "iou", "dice"], rows)

    def report(self, subject: Subject) -> Iterator[Section]:
        split, classes = (
            replace(subject.split, rows=np.array(spread(subject.split.rows.tolist(), REPORTED))),
            self.model.fields.classes,
        )
        by_picture = self._counts(split)
        chart = BarChart("IoU of each class", classes, np.nan_to_num(ious(by_picture.sum(0))).tolist())
        yield Section("Masks", [Paragraph(f"On {len(split):,} {subject.split_name} pictures."), Figure(chart)])
        scores = np.array(list(map(mean_iou, by_picture)))
        order = np.argsort(scores, kind="stable").tolist()
        legend = Paragraph("Each shows the true mask, the model's, and in red where they differ.", aside=True)
        for title, places in (("Worst pictures", order[:SHOWN]), ("Other pictures", spread(order[SHOWN:], SHOWN))):
            figures = [self._figure(split, int(split.rows[place]), scores[place]) for place in places]
            yield Section(title, [legend, *figures] if figures else [])

    def _figure(self, split: Split, row: int, iou: float) -> Figure:
        (pixels, truth), file = self._pair(split, row), split.file(row)
        assert file
        answer = self._segmenter.classes_of(self._at_level(pixels), (truth.shape[1], truth.shape[0]))
        return Figure(comparison(self.model.net.input, file, truth, answer), f"IoU {iou:.3f}", Still.of(file).name)
