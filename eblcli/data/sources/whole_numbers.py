"""Tells whether a target of numbers holds classes or a quantity, such as a count or a rating."""

import logging
from collections.abc import Sequence

import numpy as np

from eblcli.errors import InputError

from ..names import words
from ..selection import TaskName

log = logging.getLogger(__name__)

CLASS_WORDS = words(
    "label class classe klasse clase category categoria kategorie type kind species variety cultivar breed genre group "
    "cluster segment digit letter character id code diagnosis status state person subject identity activity"
)
QUANTITY_WORDS = words(
    "count cnt n nb anzahl quantity qty amount total rating score star point mark quality rank age ring year month "
    "week day hour minute second duration price cost sale size length width height weight temperature angle"
)
MAX_FEW_VALUES = 20
MAX_ROWS, MAX_INPUTS = 5000, 200  # that are looked at for an order


def task_of_numbers(
    values: Sequence[float] | np.ndarray, heading: str, source: object, inputs: np.ndarray | None = None
) -> TaskName:
    """Decides, and says why, or refuses. `values` has no blanks, and `inputs` has a row of numbers for each."""
    values = np.asarray(values, np.float64)
    if (values % 1).any():
        return "regression"
    verdict = _by_heading(heading, values) or _by_values(values, inputs)
    if verdict is None:
        raise InputError(
            f"{source}: '{heading}' holds {len(np.unique(values))} whole numbers from {values.min():g} to "
            f"{values.max():g}, which could be classes or a quantity, such as a count or a rating. "
            "Say which with task=classification or task=regression; in a net, the key is data.task."
        )
    task, reason = verdict
    log.info(f"'{heading}' holds whole numbers, and is taken for {task}: {reason}. `data.task` can say otherwise.")
    return task


def look_like_quantity(values: np.ndarray, inputs: np.ndarray | None) -> bool:
    """Whether the evidence outweighs an array's type of integer, which says that these are classes."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 4 or _are_class_numbers(distinct, counts):
        return False
    is_ordered = _is_ordered(values, inputs)
    # Classes are often numbered from the commonest down, so a tail on one side says nothing.
    return _thins_out(counts) and counts[0] < counts.max() if is_ordered is None else is_ordered


def _by_heading(heading: str, values: np.ndarray) -> tuple[TaskName, str] | None:
    said = [word if word in CLASS_WORDS else word.removesuffix("s") for word in words(heading)]
    distinct = np.unique(values)
    if set(distinct) <= {0, 1}:
        return "classification", "they are only 0 and 1"
    if said[:2] == ["number", "of"] or (said[:1] in (["n"], ["num"]) and len(said) > 1):
        return "regression", "its heading names a count"
    for word in reversed(said):  # an `age group` is a class, and a `group size` is a quantity
        if word in CLASS_WORDS:
            return "classification", "its heading names a class"
        if word in QUANTITY_WORDS:
            return "regression", "its heading names a quantity"
    return None


def _by_values(values: np.ndarray, inputs: np.ndarray | None) -> tuple[TaskName, str] | None:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > len(values) / 2:
        return "regression", "they seldom repeat"
    if len(distinct) <= 2:
        return "classification", "there are no more than two"
    is_ordered = _is_ordered(values, inputs)
    are_class_numbers = _are_class_numbers(distinct, counts)
    if len(distinct) > MAX_FEW_VALUES and (is_ordered or not are_class_numbers):
        return "regression", "there are many"
    if are_class_numbers:
        # Three classes lie in a row by chance often enough, as the irises do.
        is_doubtful = is_ordered and len(distinct) > 3
        return None if is_doubtful else ("classification", "they number groups of about one size")
    if is_ordered is False:
        return "classification", "the inputs tell them apart, but not in their order"
    if is_ordered and len(distinct) > 3:
        return "regression", "they rise and fall with the inputs"
    if _thins_out(counts):
        return "regression", "they grow rarer away from the commonest, as counts and ratings do"
    return None


def _are_class_numbers(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether they run from 0 and are about equally common, or from 1, as ratings do too, and are exactly so."""
    if distinct[-1] - distinct[0] != len(distinct) - 1:
        return False
    if distinct[0] == 1:
        return bool(counts.max() - counts.min() <= 1)
    return bool(distinct[0] == 0 and counts.max() <= 2 * counts.min())


def _thins_out(counts: np.ndarray) -> bool:
    """Whether five or more values have one peak, and a thin tail above it."""
    peak = counts.argmax()
    steps = np.diff(counts) * np.where(np.arange(len(counts) - 1) < peak, 1, -1)
    has_one_peak = (steps >= -np.sqrt(counts[1:] + counts[:-1])).all()  # but for chance
    return bool(len(counts) >= 5 and has_one_peak and 5 * counts[-1] <= counts[peak])


def _is_ordered(values: np.ndarray, inputs: np.ndarray | None) -> bool | None:
    """Whether the groups' mean inputs lie along a line, in the order of the values. None if the inputs do not say.

    It compares the variance of the whitened inputs that the values explain as numbers, and as classes.
    """
    if inputs is None or not 0 < inputs[0].size <= MAX_INPUTS:
        return None
    step = len(values) // MAX_ROWS + 1
    values, basis = values[::step], whitened(inputs[::step].reshape(-1, inputs[0].size))
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    rows, rank = basis.shape
    if len(counts) < 3 or not 0 < rank < rows / 4:
        return None
    sums = np.zeros((len(counts), rank))
    np.add.at(sums, groups, basis)
    chance = rank / rows  # what each degree of freedom explains of noise
    as_classes = (sums**2 / counts[:, None]).sum() - chance * (len(counts) - 1)
    as_numbers = ((whitened(values[:, None]).T @ basis) ** 2).sum() - chance
    noise = np.sqrt(2 * rank * (len(counts) - 1)) / rows
    if as_classes - as_numbers > max(6 * noise, 0.4 * as_classes):
        return False
    if as_numbers > max(8 * np.sqrt(2 * rank) / rows, 0.75 * (as_classes - noise)):
        return True
    return None


def whitened(table: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the centred columns of [row, column]. NaN counts as the column's mean."""
    known = ~np.isnan(table)
    mean = np.where(known, table, 0).sum(0, np.float64) / np.maximum(known.sum(0), 1)
    centred = np.where(known, table - mean, 0)
    basis, sizes, _ = np.linalg.svd(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300), full_matrices=False)
    return basis[:, sizes > 1e-6]
