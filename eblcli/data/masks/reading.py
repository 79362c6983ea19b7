"""Turns a picture's mask into the number of each pixel's class."""

import numpy as np

from eblcli.errors import InputError

from ..fields import ClassSetField, Fields
from ..fields.masks import MasksField, name_of
from ..pictures.collection import Mask
from ..pictures.opening import Still
from .files import as_colours, read_values
from .outlines import painted


def class_numbers(mask: Mask, size: tuple[int, int], fields: Fields) -> np.ndarray:
    """Returns [row, column] bytes for a picture of this width and height."""
    coding, label = fields.masks, fields.label
    assert coding and isinstance(label, ClassSetField)
    if not mask.files:
        numbers = {name: number for number, name in enumerate(label.classes)}
        numbers |= {old: numbers[new] for old, new in (label.renamed or {}).items() if new in numbers}
        if len(label.classes) == 2 and coding.reading != "outlines":  # any object is the second class
            numbers = {box.label: 1 for box in mask.objects}
        if unknown := {box.label for box in mask.objects if box.outline} - {*numbers, "__ignore__"}:
            raise InputError(f"The data has the class '{min(unknown)}', which the model does not know.")
        return painted(mask.objects, size, numbers)
    result = np.zeros(size[::-1], np.uint8)
    for file in mask.files:
        values = read_values(file)
        pixels = values.pixels if coding.palette else values.without_palette
        distinct = distinct_values(pixels)[0]
        table = numbers_of(distinct, coding, Still.of(file).name)
        np.maximum(
            result,
            table[np.searchsorted(distinct, pixels)] if pixels.itemsize > 1 else _spread(distinct, table)[pixels],
            out=result,
        )
    return result


def _spread(distinct: np.ndarray, table: np.ndarray) -> np.ndarray:
    whole = np.zeros(256, np.uint8)
    whole[distinct] = table
    return whole


def distinct_values(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values that occur, and how often. Bytes are counted a few rows at a time, to spare memory."""
    if pixels.dtype != np.uint8:
        return np.unique(pixels, return_counts=True)
    counts = np.sum(
        [np.bincount(part.ravel(), minlength=256) for part in np.array_split(pixels, pixels.size // 10**6 + 1)], 0
    )
    return np.flatnonzero(counts), counts[counts > 0]


def numbers_of(values: np.ndarray, coding: MasksField, name: str) -> np.ndarray:
    known, numbers = np.array(coding.values), np.array(coding.numbers, np.uint8)
    if coding.reading == "nearest":
        return np.asarray(numbers[nearest(values, known)])
    is_known = values[:, None] == known
    if coding.reading == "instances":
        return np.where(is_known.any(1), numbers[is_known.argmax(1)], numbers[1])
    if not is_known.any(1).all():
        unknown = name_of(int(values[~is_known.any(1)][0]))
        raise InputError(f"{name} has the value {unknown}, which is none of the model's classes.")
    return np.asarray(numbers[is_known.argmax(1)])


def nearest(values: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Returns the place of the peak that each value's colour is nearest to."""
    colours = as_colours(values)
    return np.argmin([np.square(colours - peak).sum(1) for peak in as_colours(peaks)], 0)
