"""The types whose values are classes: one class, or a string of them. Arrays hold their numbers, or −1 for none."""

from abc import abstractmethod
from typing import Self

import numpy as np
from pydantic import Field

from eblcli.errors import InputError

from ..splits.hashing import checksums, text_digests
from .base import FieldType

MAX_STRING_LENGTH = 256
MAX_LISTED = 20


class ClassesField(FieldType):
    """What all types share whose values are made of named classes."""

    classes: list[str] = Field(min_length=1)
    background: str | None = None  # the class that is no object
    renamed: dict[str, str] | None = None  # the source's names for classes that were renamed

    @abstractmethod
    def counts(self, array: np.ndarray) -> np.ndarray:
        """Returns how often each class occurs in these labelled samples."""

    def numbers_of(self, source: "ClassesField", used: np.ndarray) -> np.ndarray:
        """Returns this type's number for each of the source's classes, or −1. Those that are `used` must have one."""
        number_of = {name: number for number, name in enumerate(self.classes)}
        number_of = {old: number_of[new] for old, new in (self.renamed or {}).items() if new in number_of} | number_of
        for number in used:
            if source.classes[number] not in number_of:
                raise InputError(
                    f"The data has the class '{source.classes[number]}', which the model does not know. "
                    f"It knows: {', '.join(self.classes[:MAX_LISTED])}."
                )
        return np.array([number_of.get(name, -1) for name in source.classes])


class CategoricalField(ClassesField):
    dtypes = (np.int32, np.int64)
    is_discrete = True

    @property
    def states(self) -> list[str]:
        return self.classes

    def random(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.integers(0, len(self.classes), (count, *self.stored_shape))

    def blank(self, count: int) -> np.ndarray:
        return np.full((count, *self.stored_shape), -1, np.int32)

    def holds(self, array: np.ndarray) -> bool:
        is_shaped = array.shape[1:] == self.stored_shape and array.dtype.kind == "i"
        return is_shaped and bool(array.min() >= -1 and array.max() < len(self.classes))

    def digests(self, array: np.ndarray) -> np.ndarray:
        return checksums(text_digests(self.classes)[array])

    def fitted(self, array: np.ndarray, source: Self, rows: np.ndarray) -> np.ndarray:
        """Classes are matched by name."""
        if source.stored_shape != self.stored_shape:
            raise InputError(f"The model answers with {self.summary}, but the data has {source.summary}.")
        return self.numbers_of(source, np.unique(array[rows]))[array]

    def counts(self, array: np.ndarray) -> np.ndarray:
        return np.bincount(array.ravel(), minlength=len(self.classes))

    def text(self, numbers: np.ndarray) -> str:
        """Returns one sample's value as a user reads it. Classes of one character are joined without spaces."""
        separator = " " if max(map(len, self.classes)) > 1 else ""
        return separator.join(self.classes[number] for number in np.ravel(numbers))


class ClassField(CategoricalField):
    name = "class"

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def graph_shape(self) -> tuple[int, ...]:
        return len(self.classes), 1, 1

    @property
    def summary(self) -> str:
        return f"{len(self.classes)} classes"


class StringField(CategoricalField):
    name = "string"

    length: int = Field(ge=2, le=MAX_STRING_LENGTH)

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (self.length,)

    @property
    def graph_shape(self) -> tuple[int, ...]:
        return len(self.classes), 1, self.length

    @property
    def summary(self) -> str:
        return f"strings of {self.length} from {len(self.classes)} classes"
