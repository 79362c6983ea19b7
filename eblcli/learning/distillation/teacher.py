"""Asks the teacher for its energies at each place of each picture, and keeps them in the cache."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eblcli import progress
from eblcli.data.dataset import Dataset, Split
from eblcli.data.fields import INPUT
from eblcli.data.pictures.collection import Frame
from eblcli.data.pictures.framing import frame_of, resampled
from eblcli.data.splits.seen import Seen
from eblcli.data.storage import as_floats, pieces, scratch_array
from eblcli.errors import InputError
from eblcli.inference.evidence import Evidence
from eblcli.model import file
from eblcli.model.model import Model

from ..frozen.cache import KEY_BYTES, FeatureCache
from ..frozen.features import engine_digest

MIN_AT_ONCE, MAX_AT_ONCE, PIXELS_AT_ONCE = 8, 512, 1 << 19  # pictures between writes to the cache
MAX_GAIN = 4

Size = tuple[int, int]  # a picture's width and height


class ArrayRow(NamedTuple):
    """Stands in for the file of a sample that has none: its row in the data, before that is fitted to the student."""

    dataset: Dataset
    inputs: np.ndarray
    row: int


def with_originals(dataset: Dataset) -> Dataset:
    """Returns the dataset with an entry in `Split.files` for every sample."""
    splits = dict(dataset.splits)
    for name, split in splits.items():
        if split.files is None:
            rows = (ArrayRow(dataset, split.inputs, row) for row in range(len(split.inputs)))
            splits[name] = replace(split, files=np.fromiter(rows, object))
    return replace(dataset, splits=splits)


@dataclass
class Teacher:
    path: Path
    model: Model
    seen: Seen
    threads: int

    @cached_property
    def digest(self) -> bytes:
        with file.find(self.path).open("rb") as content:
            return hashlib.file_digest(content, "sha256").digest()

    def energies(self, split: Split, classes: np.ndarray, student: Model, grid: tuple[int, int]) -> np.ndarray:
        """Returns β·E as [sample, class, row, column], on a grid over the student's input, for the split's rows.

        `classes` are the teacher's numbers for the student's. The mean over a picture's places is the teacher's energy
        for the whole picture.
        """
        evidence, loader = Evidence(self.model, self.threads), student.net.input.loader_for("grey", _sides(student))
        own_loader = self.model.net.input.loader_for("grey", _sides(self.model))
        maps = scratch_array((len(split.inputs), len(classes), *grid), np.float32)
        wholes, means = np.zeros((2, len(split), len(classes)), np.float32)
        for index, (values, size) in enumerate(self._answers(evidence, split, classes)):
            places = values[:, 1:].reshape(len(classes), *evidence.places.grid)
            wholes[index], means[index] = values[:, 0], places.mean((1, 2))
            known = tuple(
                span.at(x) for span, x in zip(frame_of(own_loader, size), evidence.places.centres, strict=True)
            )
            wanted = tuple(span.centres(side) for span, side in zip(frame_of(loader, size), grid, strict=True))
            maps[split.rows[index]] = resampled(places - means[index, :, None, None], known, wanted)
        gain = self._gain(wholes, means)
        for piece in pieces(split.rows, maps[0].nbytes):
            rows = split.rows[piece]
            maps[rows] = self.model.beta * (gain * maps[rows] + wholes[piece, :, None, None])
        return maps

    def _gain(self, wholes: np.ndarray, means: np.ndarray) -> float:
        """A head that was fitted to the class token answers more faintly on patches. Over maps, the gain is 1."""
        both = np.stack([wholes - wholes.mean(0), means - means.mean(0)])
        if not self.model.fields.has_class_set:
            both -= both.mean(2, keepdims=True)
        of_wholes, of_means = np.linalg.norm(both.astype(np.float64), axis=(1, 2))
        return float(np.clip(of_wholes / of_means, 1 / MAX_GAIN, MAX_GAIN)) if of_means else 1

    def _answers(self, evidence: Evidence, split: Split, classes: np.ndarray) -> Iterator[tuple[np.ndarray, Size]]:
        """Yields for each row [class, value], with the whole's energy and then each place's, and the picture's size."""
        name = hashlib.sha256(self.digest + classes.astype("<i8").tobytes() + engine_digest()).hexdigest()[:32]
        cache = FeatureCache(name, len(classes) * (1 + int(np.prod(evidence.places.grid))))
        directions = np.arange(len(self.model.fields.classes)) == classes[:, None]
        step = self.threads * int(np.clip(PIXELS_AT_ONCE // np.prod(_sides(self.model)), MIN_AT_ONCE, MAX_AT_ONCE))
        assert split.files is not None
        with ThreadPoolExecutor(self.threads) as pool, progress.meter("Asking the teacher", len(split)) as advance:
            for start in range(0, len(split), step):
                samples, sizes = zip(
                    *pool.map(self._sample, split.files[split.rows[start : start + step]]), strict=True
                )
                keys = [hashlib.sha256(sample.tobytes()).digest()[:KEY_BYTES] for sample in samples]
                found = {key: values for key in keys if (values := cache.get(key)) is not None}
                if missing := {key: sample for key, sample in zip(keys, samples, strict=True) if key not in found}:
                    computed = self._computed(evidence, list(missing.values()), directions)
                    cache.add(list(missing), computed)
                    found.update(zip(missing, computed, strict=True))
                yield from ((found[key].reshape(len(classes), -1), size) for key, size in zip(keys, sizes, strict=True))
                advance(len(keys))

    def _computed(self, evidence: Evidence, samples: list[np.ndarray], directions: np.ndarray) -> np.ndarray:
        inputs = np.stack([as_floats(sample) for sample in samples])  # so that bytes and floats may be mixed
        wholes, places = evidence.along({INPUT: inputs}, np.broadcast_to(directions, (len(inputs), *directions.shape)))
        values = np.concatenate([wholes[..., None], places.reshape(*wholes.shape, -1)], 2).reshape(len(inputs), -1)
        if not np.isfinite(values).all():
            raise InputError(f"The teacher {self.path} gives energies that are not finite for some of these pictures.")
        return values

    def _sample(self, original: str | Frame | ArrayRow) -> tuple[np.ndarray, Size]:
        """Returns a picture as `ebl predict` would show it to the teacher."""
        input = self.model.net.input
        if isinstance(original, ArrayRow):
            dataset, inputs, row = original
            one = input.fit_dataset(replace(dataset, splits={"": Split.whole(inputs[row : row + 1])}))
            rows, columns = inputs.shape[2:] if inputs.shape[2:] != (1, 1) else _sides(self.model)
            return one.splits[""].inputs[0], (columns, rows)
        image = input.loader().open(original)
        return input.chosen_channels(input.loader().planes(image)[None], None)[0], image.size


def _sides(model: Model) -> tuple[int, int]:
    _, rows, columns = model.net.input.sample_shape
    return rows, columns
