"""The samples that a model has learnt from, which no score of it may count as new."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..dataset import Dataset, Split
from ..fields import Fields
from ..pictures.collection import Picture
from .identity import marks_of, scene_marks

TRAIN, VALIDATION, BY_CHANCE = "seen.train", "seen.validation", "seen.repeats_by_chance"
HAS_GAPS = "seen.has_gaps"
SAME_DATA = 0.95  # of the training rows


def _no_marks() -> np.ndarray:
    return np.zeros(0, np.uint64)


def all_marks(dataset: Dataset, name: str) -> np.ndarray:
    """Those of a split's samples, and of its whole pictures."""
    if name not in dataset.splits:
        return _no_marks()
    scenes = [scene for scene in dataset.scenes if scene.split == name]
    return np.union1d(marks_of(dataset.splits[name], dataset.fields), scene_marks(scenes))


@dataclass(frozen=True)
class Seen:
    """Marks of the samples that set a model's weights, and of those on which it was chosen."""

    train: np.ndarray = field(default_factory=_no_marks)
    validation: np.ndarray = field(default_factory=_no_marks)
    repeats_by_chance: bool = False  # as in `Dataset`
    has_gaps: bool = False  # it also learnt from samples of which there is no record

    @classmethod
    def of(cls, dataset: Dataset) -> "Seen":
        return cls(all_marks(dataset, "train"), all_marks(dataset, "validation"), dataset.repeats_by_chance)

    @classmethod
    def joined(cls, parts: Iterable["Seen"]) -> "Seen":
        parts = list(parts)
        train = np.unique(np.concatenate([part.train for part in parts]))
        validation = np.unique(np.concatenate([part.validation for part in parts]))
        by_chance, has_gaps = any(part.repeats_by_chance for part in parts), any(part.has_gaps for part in parts)
        return cls(train, validation, by_chance, has_gaps)

    @classmethod
    def stored_in(cls, arrays: Mapping[str, np.ndarray]) -> "Seen | None":
        if TRAIN not in arrays or VALIDATION not in arrays:
            return None
        return cls(arrays[TRAIN].ravel(), arrays[VALIDATION].ravel(), BY_CHANCE in arrays, HAS_GAPS in arrays)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {TRAIN: self.train, VALIDATION: self.validation}
        if self.repeats_by_chance:
            arrays[BY_CHANCE] = np.ones(1, np.int32)
        if self.has_gaps:
            arrays[HAS_GAPS] = np.ones(1, np.int32)
        return arrays

    def applies_to(self, dataset: Dataset) -> bool:
        """Where rows repeat by chance, other data holds equal rows that are new, unless it holds nearly all the old."""
        if not self.repeats_by_chance:
            return True
        marks = np.concatenate([marks_of(split, dataset.fields) for split in dataset.splits.values()])
        return bool(np.isin(self.train, marks).mean() > SAME_DATA)

    def are_new(self, marks: np.ndarray, split_name: str) -> np.ndarray:
        """Which samples may be scored as part of that split."""
        if split_name == "train":
            return np.ones(len(marks), bool)
        known = self.train if split_name == "validation" else np.r_[self.train, self.validation]
        return np.asarray(~np.isin(marks, known).any(1))

    def new_part(self, split: Split, fields: Fields, split_name: str) -> Split:
        """The samples that may be scored as part of that split, which may be none."""
        are_new = self.are_new(marks := marks_of(split, fields), split_name)
        if split.has_queries:
            are_new = ~np.isin(marks[:, 0], marks[~are_new, 0])
        return replace(split, rows=split.rows[are_new])

    def new_scenes(self, scenes: list[Picture], split_name: str) -> list[Picture]:
        are_new = self.are_new(scene_marks(scenes), split_name)
        return [scene for scene, is_new in zip(scenes, are_new, strict=True) if is_new]

    def with_new_validation(self, dataset: Dataset) -> Dataset:
        """The dataset without the validation samples and scenes that are trained on."""
        if "validation" not in dataset.splits:
            return dataset
        splits = dict(dataset.splits)
        splits["validation"] = self.new_part(splits["validation"], dataset.fields, "validation")
        held_out = [scene for scene in dataset.scenes if scene.split == "validation"]
        kept = {id(scene) for scene in self.new_scenes(held_out, "validation")}
        scenes = [scene for scene in dataset.scenes if scene.split != "validation" or id(scene) in kept]
        return replace(dataset, splits={name: split for name, split in splits.items() if len(split)}, scenes=scenes)
