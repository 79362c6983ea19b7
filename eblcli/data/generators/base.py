from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
from pydantic import Field

from eblcli.config.options import Count, Index, Kind, Seed

from ..dataset import SPLITS, Dataset, Description, Split
from ..pictures.collection import Collection
from ..storage import pieces, scratch_array


class Generator(Kind):
    hints = dict.fromkeys(["count", "samples", "n", "images"], "train")

    seed: Seed = 0
    train: Count = Field(10_000, description="samples, including those that `data.validation` holds out")
    validation: Index = 0
    test: Index = 2000

    @abstractmethod
    def samples(self) -> Dataset | Collection: ...

    def streams(self) -> Iterator[tuple[str, int, np.random.Generator]]:
        """Each split has draws of its own, so its samples do not depend on the others' counts."""
        for stream, name in enumerate(SPLITS):
            if count := getattr(self, name):
                yield name, count, np.random.default_rng([self.seed, stream])


class ArrayGenerator(Generator):
    @abstractmethod
    def description(self) -> Description: ...

    @abstractmethod
    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and targets of the samples with these numbers."""

    def samples(self) -> Dataset:
        description, splits = self.description(), {}
        some_inputs, some_targets = self.draw(np.arange(1), np.random.default_rng(0))
        for name, count, random in self.streams():
            inputs = scratch_array((count, *description.shape), some_inputs.dtype)
            targets, numbers = np.zeros((count, *some_targets.shape[1:]), some_targets.dtype), np.arange(count)
            for piece in pieces(inputs, 16 * some_inputs.size):
                inputs[piece], targets[piece] = self.draw(numbers[piece], random)
            splits[name] = Split.whole(inputs, targets)
        return Dataset(splits, description.fields, description.preparation)
