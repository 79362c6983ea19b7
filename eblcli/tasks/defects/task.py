"""The task of a net with the factor `patches`."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from eblcli import progress
from eblcli.data.dataset import Arrays, Dataset, Split
from eblcli.data.fields import INPUT, ClassField
from eblcli.data.masks.files import as_colours, read_values
from eblcli.data.pictures.images import probe
from eblcli.data.pictures.opening import Still
from eblcli.data.sources.inspection import GOOD
from eblcli.data.splits.identity import groups_of
from eblcli.data.storage import scratch_array
from eblcli.display.content import Figure, Gallery, LineChart, Paragraph, Section, Series
from eblcli.display.heat_maps import overlay, sample_in_color
from eblcli.display.subject import Subject
from eblcli.engine.pool import side_by_side
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor, Results
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.recipes.recipe import Recipe
from eblcli.learning.records.checkpoint import Checkpoint
from eblcli.model.model import Model
from eblcli.modules.dense import Patches, patches_factor

from ..base import Task
from ..evaluation import Evaluation, Record, Request
from ..prediction import HeatMapper, Prediction
from .inspector import Inspector
from .scores import LEVELS, auroc, auroc_with_interval, pixel_levels

log = logging.getLogger(__name__)

AUROC = Measure("auroc", higher_is_better=True)
MEASURES = (
    Measure("pixel_auroc", higher_is_better=True, meaning="how often a pixel of a defect has more energy than another"),
    Measure("false_alarms", is_share=True, meaning="of the good pictures, that are rejected"),
    Measure("recall", higher_is_better=True, is_share=True, meaning="of the pictures with defects, that are rejected"),
    Measure("threshold"),
)
MIN_PICTURES, MAX_PICTURES, REPORTED = 3, 1000, 100
AT_ONCE, SHOWN = 8, 12


class FindDefects(Task):
    name = "defects"
    measures = (AUROC, *MEASURES, LOSS)

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return bool(patches_factor(model.structure.factors))

    @property
    def _factor(self) -> Patches:
        factor = patches_factor(self.model.structure.factors)
        assert factor
        return factor

    @cached_property
    def _grid(self) -> tuple[int, ...]:
        return self.model.graph[self._factor.variables[0]].shape

    @cached_property
    def _features(self) -> Predictor:
        return Predictor(self.model, self.threads, self._factor.variables[0], alone=True)

    @cached_property
    def _inspector(self) -> Inspector:
        try:
            return Inspector.stored_in(self.model.store.fixed)
        except KeyError:
            raise InputError("This model has no patches yet. Finish its training with --resume.") from None

    @property
    def threshold(self) -> float:
        return self._inspector.threshold

    def check(self) -> None:
        structure = self.model.structure
        if len(structure.factors) > 1 or structure.read_by(structure.factors) != {INPUT}:
            raise self._factor.error("it must be the only factor, and its node must follow from the input alone.")
        if self.model.net.input.fit != "resize" or self.model.net.input.crop_share:
            raise self.model.net.input.error("a defect may be anywhere, so the whole picture is resized.", "fit")

    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        return {}

    def _patches(self, inputs: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yields [picture, row, column, feature] for a few rows at a time."""
        for some in np.split(rows, range(AT_ONCE * self.threads, len(rows), AT_ONCE * self.threads)):
            yield np.moveaxis(self._features.all_of("output", inputs, some).reshape(len(some), *self._grid), 1, 3)

    def _energies(
        self, inputs: np.ndarray, rows: np.ndarray, advance: Callable[[int], object] = lambda _: None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns those of the pictures, and their maps. Each has one thread, so no bit depends on their number."""
        found, inspector = [], self._inspector
        with threadpool_limits(1):
            for patches in self._patches(inputs, rows):
                found += side_by_side(inspector.energies, list(patches), self.threads)
                advance(len(patches))
        return np.array([energy for energy, _ in found]), np.array([own for _, own in found])

    # Training

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        train = dataset.splits["train"]
        if len(train.rows if train.marks is None else np.unique(groups_of(train.marks[train.rows]))) < MIN_PICTURES:
            raise self.recipe.data.error(
                f"it takes {MIN_PICTURES} different good pictures to tell how much they may differ."
            )
        return {}

    def training_data(self, checkpoint: Checkpoint, dataset: Dataset) -> Dataset:
        return dataset.only("train")

    def fit(self, train: Split) -> dict[str, Any]:
        rows = np.sort(np.random.default_rng(0).permutation(train.rows)[:MAX_PICTURES])
        pictures, done = scratch_array((len(rows), *self._grid[1:], self._grid[0]), np.float16), 0
        with progress.meter("Describing patches", len(rows)) as advance:
            for patches in self._patches(train.inputs, rows):
                pictures[done : done + len(patches)], done = patches.clip(-3e4, 3e4), done + len(patches)
                advance(len(patches))
        groups = rows if train.marks is None else groups_of(train.marks[rows])
        with threadpool_limits(1):
            inspector = Inspector.of(pictures, groups, self._factor, self.threads)
        self.model.store.fixed |= inspector.arrays()
        rate = f"{100 * self._factor.false_alarms:g}%"
        log.info(f"From held-out good pictures: the threshold {inspector.threshold:.4g}, for {rate} of false alarms.")
        return {LOSS.name: inspector.usual, "threshold": inspector.threshold}

    # Answers

    def predict(self, predictor: Predictor, arrays: Arrays, unknown_words: tuple[str, ...] = ()) -> Prediction:
        energies, patches = self._energies(arrays[INPUT], np.arange(len(arrays[INPUT])))
        output = predictor.all_of("output", arrays[INPUT]) if predictor.node else None
        return Prediction(energies, output=output, patch_energies=patches, rejected=energies > self.threshold)

    def columns(self, prediction: Prediction, top: int | None) -> dict[str, list[Any] | None]:
        assert prediction.rejected is not None
        return super().columns(prediction, top) | {"rejected": prediction.rejected.tolist()}

    def heat_mapper(self) -> HeatMapper:
        return lambda _, prediction: self._heat(np.asarray(prediction.patch_energies))

    def _heat(self, patch_energies: np.ndarray) -> np.ndarray:
        """All pictures have one scale: clear at the worst patch of a usual good one, and red at the threshold."""
        threshold, usual = self.threshold, self._inspector.usual
        low = min(usual, 0.8 * threshold)
        return np.asarray(np.clip((patch_energies - low) / (2 * (threshold - low) + 1e-12), 0, 1))

    # Scores

    def evaluate(self, request: Request) -> Evaluation:
        samples = request.samples()
        split, label = samples.split, samples.dataset.fields.label
        with progress.meter("Scoring", len(split)) as advance:
            energies, patches = self._energies(split.inputs, split.rows, advance)
        has_kinds = isinstance(label, ClassField) and split.files is not None
        kinds = (
            np.array(label.classes)[split.targets[split.rows]]
            if isinstance(label, ClassField) and has_kinds
            else np.full(len(split), GOOD)
        )
        is_bad = kinds != GOOD
        record, is_rejected = dict(samples.heading), energies > self.threshold
        if is_bad.any() and not is_bad.all():
            value, interval = auroc_with_interval(energies[~is_bad], energies[is_bad])
            record |= {AUROC.name: value, "interval": list(interval), "baseline": 0.5, "baseline_from": "scored"}
        record |= _of_pixels(split, patches, is_bad)
        record |= {
            name: float(is_rejected[side].mean())
            for name, side in (("false_alarms", ~is_bad), ("recall", is_bad))
            if side.any()
        }
        record["recall_by_class"] = {
            kind: float(is_rejected[kinds == kind].mean()) for kind in np.unique(kinds[is_bad]).tolist()
        }
        record["threshold"] = self.threshold
        series = [
            Series(np.sort(x), np.linspace(1, 0, len(x)), kind)
            for kind in np.unique(kinds).tolist()
            for x in [energies[kinds == kind]]
        ]
        chart = partial(LineChart, "What a threshold rejects", series, "threshold", "share of the pictures")
        return Evaluation(record, partial(self.show, record), chart)

    def summary_rows(self, record: Record) -> Iterator[tuple[str, str, str]]:
        if AUROC.name in record:
            low, high = record["interval"]
            yield "auroc", f"{record['auroc']:.4f}", f"95% interval: {low:.3f} to {high:.3f}; chance is 0.5"
        yield from super().summary_rows({key: value for key, value in record.items() if key != AUROC.name})
        yield from ((f"recall of {kind}", f"{share:.2%}", "") for kind, share in record["recall_by_class"].items())

    def report(self, subject: Subject) -> Iterator[Section]:
        """A picture that is unusual among the good ones is worth a second look."""
        split = subject.split
        rows = split.rows[:: len(split) // REPORTED + 1]
        (energies, patches), figures = self._energies(split.inputs, rows), []
        for place in np.argsort(-energies, kind="stable")[:SHOWN]:
            image = overlay(
                sample_in_color(split.inputs[rows[place]], self.model.net.input), self._heat(patches[place])
            )
            file = split.file(rows[place])
            figures.append(Figure(image, f"energy {energies[place]:.3g}", Still.of(file).name if file else ""))
        note = f"The threshold is {self.threshold:.3g}. Pictures that were trained on have less energy than new ones."
        yield Section(f"The most unusual {subject.split_name} pictures", [Paragraph(note), Gallery(figures)])


def pixel_energies(patch_energies: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Interpolates one picture's energies to its own width and height."""
    return np.asarray(Image.fromarray(patch_energies.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))


def _of_pixels(split: Split, patches: np.ndarray, is_bad: np.ndarray) -> Record:
    """Pools the pixels of all pictures, at their own size. A defect without a mask is left out."""
    if split.masks is None or not is_bad.any():
        return {}
    counts = np.zeros(2 * LEVELS, np.int64)
    for row, energies, has_defect in zip(split.rows.tolist(), patches, is_bad, strict=True):
        name, mask = Still.of(split.file(row) or "").name, split.masks[row]
        columns, rows, _ = probe(name) or (1, 1, False)
        truth = [read_values(file).without_palette for file in mask.files] if mask else []
        if (has_defect and not truth) or any(values.shape != (rows, columns) for values in truth):
            log.warning(f"{name} has no mask of its size, so its pixels are not scored.")
            continue
        is_defect = np.any([_is_marked(values) for values in truth] or [np.zeros((rows, columns))], 0)
        np.add.at(counts, pixel_levels(pixel_energies(energies, (columns, rows)), is_defect).ravel(), 1)
    good, bad = counts.reshape(2, -1)
    return {"pixel_auroc": auroc(good, bad)} if good.any() and bad.any() else {}


def _is_marked(values: np.ndarray) -> np.ndarray:
    """A soft or lossy mask is cut at half its height. In any other, every value but 0 is a defect."""
    return np.asarray(as_colours(values).max(-1) > 127 if len(np.unique(values)) > 16 else values > 0)
