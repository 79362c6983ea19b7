from abc import abstractmethod

import numpy as np
from pydantic import Field

from eblcli.config.options import Count, Index, Kind, Seed

from ..dataset import SPLITS, Dataset, Description, Split, pieces, scratch_array


class Generator(Kind):
    seed: Seed = 0
    train: Count = Field(10_000, description="samples, including those that `data.validation` holds out")
    validation: Index = 0
    test: Index = 2000

    @abstractmethod
    def description(self) -> Description: ...

    @abstractmethod
    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and targets of the samples with these numbers."""

    def dataset(self) -> Dataset:
        description, splits = self.description(), {}
        some_inputs, some_targets = self.draw(np.arange(1), np.random.default_rng(0))
        for stream, name in enumerate(SPLITS):
            if count := getattr(self, name):
                random = np.random.default_rng([self.seed, stream])
                inputs = scratch_array((count, *description.shape), some_inputs.dtype)
                split = Split.whole(inputs, np.zeros((count, *some_targets.shape[1:]), some_targets.dtype))
                for piece in pieces(inputs, 64 * some_inputs.size):
                    inputs[piece], split.targets[piece] = self.draw(split.rows[piece], random)
                splits[name] = split
        return Dataset(splits, description.task, description.color)
