"""What every type of field provides, and the usual names of fields."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from eblcli.config.options import Options
from eblcli.engine import ops
from eblcli.engine.graph import Tensor

from ..distortions import Distortions
from ..splits.hashing import checksums

INPUT, LABEL, QUESTION = "input", "label", "question"
TOPIC, BOXES = "topic", "boxes"  # these say more about a sample, and no net reads them
MASKS = "label.masks"  # which no further field can be called
_ARRAY_NAMES = {INPUT: "inputs", LABEL: "targets", QUESTION: "questions", TOPIC: "topics"}


def array_name(field: str) -> str:
    """Returns the name of a field's array, both in a built dataset and for an executor."""
    return _ARRAY_NAMES.get(field, f"field_{field}")


class Declaration(Options):
    """What a dataset or a model records about one field. It is stored with its `name` as the key `type`."""

    name: ClassVar[str]

    def plain(self) -> dict[str, Any]:
        return {"type": self.name, **super().plain()}


class FieldType(Declaration):
    """The type of a field whose values are one array, with a row for each sample."""

    dtypes: ClassVar[tuple[type, ...]]  # that a stored array may have
    is_discrete: ClassVar[bool] = False  # the graph then sees [state, 1, place], with 1 at each place's state

    @property
    @abstractmethod
    def stored_shape(self) -> tuple[int, ...]:
        """The shape of one sample's row in the array."""

    @property
    @abstractmethod
    def graph_shape(self) -> tuple[int, ...]:
        """The maps, rows and columns that the nodes of a net see."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """A few words for error messages, such as "10 classes"."""

    @abstractmethod
    def random(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Returns an array of made-up samples, with which a net can be checked or timed."""

    @abstractmethod
    def fitted(self, array: np.ndarray, source: Self, rows: np.ndarray) -> np.ndarray:
        """Converts an array of the type `source` for a model that was trained on this type. Only `rows` are used."""

    @property
    def states(self) -> list[str]:
        """The names of a discrete field's states. Weights that were learnt for some names are useless for others."""
        return []

    def blank(self, count: int) -> np.ndarray:
        """Returns an array for samples that lack this field."""
        return np.zeros((count, *self.stored_shape), self.dtypes[0])

    def holds(self, array: np.ndarray) -> bool:
        """Says whether an array from a file is a sound one of this type."""
        return array.shape[1:] == self.stored_shape and array.dtype in self.dtypes

    def digests(self, array: np.ndarray) -> np.ndarray:
        """Returns a hash of each sample's value, which does not depend on how classes or words are numbered."""
        return checksums(array)

    def tensor(self, field: str) -> Tensor:
        """Returns the field's value in the graph. The executor must be given its array as float32."""
        if not self.is_discrete:
            return ops.samples(array_name(field), self.graph_shape, np.dtype(np.float32))
        states, _, length = self.graph_shape
        return ops.one_hot(ops.samples(array_name(field), (length,), np.dtype(np.float32)), states)

    def moved_with(self, x: Tensor, input: "FieldType", distortions: Distortions) -> Tensor:
        """Returns the field's value as it must be when the sample's input is distorted. Most types do not change."""
        return x
