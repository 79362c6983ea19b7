"""A model's answers, as programs get them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eblcli.data.dataset import Arrays
from eblcli.data.pictures.opening import ImageFile


@dataclass(frozen=True)
class Prediction:
    """Arrays with a row for each sample. Those that do not apply to the model are None."""

    energy: np.ndarray  # after inference
    labels: list[str] | None = None
    probability: np.ndarray | None = None  # of each label
    class_energies: np.ndarray | None = None  # [sample, class]
    class_probabilities: np.ndarray | None = None
    output: np.ndarray | None = None  # [sample, value]
    unknown_words: tuple[str, ...] = ()
    label_sets: list[list[str]] | None = None  # in place of `labels`, if a sample may have several; the likeliest first
    label_energy: np.ndarray | None = None  # of the answers that came with the samples; NaN where there is none
    minima: np.ndarray | None = None  # [sample, minimum, value] of a real answer, the lowest first
    minima_energies: np.ndarray | None = None  # infinite beyond a sample's last minimum
    filled: list[dict[str, float | str]] | None = None  # by a density: the values for each row's blank cells
    patch_energies: np.ndarray | None = None  # [sample, row, column] of a finder of defects, over all of the picture
    rejected: np.ndarray | None = None  # by its threshold
    low: np.ndarray | None = None  # the ends of the 90% interval round a forecast's `output`
    high: np.ndarray | None = None


# Takes fitted samples and their answers, and returns [sample, row, column] from 0 to 1, over all of the net's input.
HeatMapper = Callable[[Arrays, Prediction], np.ndarray]
# Takes a picture, or its array, and returns the number of each pixel's class as [row, column].
Segmenting = Callable[[ImageFile | np.ndarray], np.ndarray]
