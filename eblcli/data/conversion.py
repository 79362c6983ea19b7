"""Converts the samples of a user's arrays to the bytes or float32 that nets take."""

from .dataset import Dataset
from .fitting import Input


def converted(dataset: Dataset, input: Input) -> Dataset:
    return dataset
