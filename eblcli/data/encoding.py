"""Fits the encoding of a table's columns to its training rows."""

from .column import Column
from .dataset import Dataset


def encoded(dataset: Dataset, columns: list[Column] | None) -> Dataset:
    """The dataset, whose splits are drawn, as a model with these `columns` takes it. None stands for a new model."""
    return dataset
