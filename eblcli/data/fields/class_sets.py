"""The type of a set of classes, such as the several labels of one picture."""

from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np

from ..splits.hashing import text_digests
from .classes import ClassesField


class ClassSetField(ClassesField):
    """Any number of the classes, or none. A row has 1 for each that is present, and all −1 if it is unlabelled."""

    name = "class_set"
    dtypes = (np.int8,)

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (len(self.classes),)

    @property
    def graph_shape(self) -> tuple[int, ...]:
        return len(self.classes), 1, 1

    @property
    def summary(self) -> str:
        return f"any number of {len(self.classes)} classes"

    def random(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.integers(0, 2, (count, len(self.classes)), np.int8)

    def blank(self, count: int) -> np.ndarray:
        return np.full((count, len(self.classes)), -1, np.int8)

    def holds(self, array: np.ndarray) -> bool:
        return super().holds(array) and bool(array.min() >= -1 and array.max() <= 1)

    def digests(self, array: np.ndarray) -> np.ndarray:
        return (array > 0) @ text_digests(self.classes)  # the sum wraps round, and does not depend on the order

    def fitted(self, array: np.ndarray, source: Self, rows: np.ndarray) -> np.ndarray:
        """Classes are matched by name. One that the data never names is absent from all its samples."""
        numbers = self.numbers_of(source, np.flatnonzero(source.counts(array[rows])))
        return self.merged(array, {old: new for old, new in enumerate(numbers.tolist()) if new >= 0})

    def merged(self, array: np.ndarray, numbers: Mapping[int, int]) -> np.ndarray:
        """Converts an array of other classes. `numbers` gives this type's class for each of its columns that stays."""
        result = np.zeros((len(array), len(self.classes)), np.int8)
        for old, new in numbers.items():
            result[:, new] |= array[:, old]
        return result

    def encode(self, sets: Iterable[Iterable[str]]) -> np.ndarray:
        """Returns the array for samples that have the classes of these names."""
        number_of = {name: number for number, name in enumerate(self.classes)}
        columns = [[number_of[name] for name in names] for names in sets]
        array = np.zeros((len(columns), len(self.classes)), np.int8)
        for row, present in zip(array, columns, strict=True):
            row[present] = 1
        return array

    def counts(self, array: np.ndarray) -> np.ndarray:
        return np.asarray((array > 0).sum(0))

    def text(self, row: np.ndarray) -> str:
        return ", ".join(self.classes[number] for number in np.flatnonzero(row > 0))
