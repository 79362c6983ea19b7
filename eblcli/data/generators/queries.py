from dataclasses import replace

import numpy as np
from pydantic import Field

from eblcli.config.options import NonNegative

from ..dataset import Dataset, Description
from ..fields import Fields, RowField, ValuesField
from ..preparation import Preparation
from ..splits.hashing import checksums, combined
from .base import ArrayGenerator

INPUTS, GRADE_LIMITS = 8, (0.5, 1.3, 2, 2.7)


class Queries(ArrayGenerator):
    """For ranking: rows of Gaussian inputs, with grades from 0 to 4 that depend on four of them, and not linearly."""

    name = "queries"

    rows: int = Field(20, ge=2, le=10_000, description="in each query")
    noise: NonNegative = Field(0.3, description="its standard deviation, before the relevance is cut into grades")

    def description(self) -> Description:
        fields = Fields(input=RowField(shape=(INPUTS, 1, 1)), label=ValuesField(count=1))
        return Description(fields, Preparation(normalize="standard", grouping="query"))

    def draw(self, numbers: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        x = random.standard_normal((len(numbers), INPUTS), np.float32)
        relevance = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + np.abs(x[:, 3]) + self.noise * random.normal(size=len(x))
        return x[:, :, None, None], np.digitize(relevance, GRADE_LIMITS)[:, None].astype(np.float32)

    def samples(self) -> Dataset:
        dataset = super().samples()
        for name, split in dataset.splits.items():
            queries = combined(checksums(split.inputs[:1]), split.rows // self.rows)
            dataset.splits[name] = replace(split, origins=queries)
        return dataset
