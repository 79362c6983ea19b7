"""Tells the columns that only number or identify a table's rows from inputs whose values happen to be all different."""

import re

import numpy as np

from ..names import words
from .whole_numbers import MAX_INPUTS, MAX_ROWS, whitened

ALWAYS = ("", "id", "index", "unnamed: 0")
ID_WORDS = words("id uid uuid guid pk idx rowid rowname rownames rownum")
LAST_ID_WORDS = words("no nr num number nummer index key code serial row record obs observation case sample ref")
MEASURE_WORDS = words(
    "t time timestamp ts date datetime year yr month week day hour minute second sec ms step timestep tick epoch "
    "period frame cycle iteration age jahr zeit tag annee "
    "area size length width height depth weight mass volume distance price cost amount income salary population score "
    "pressure temperature temp speed velocity rpm frequency voltage current power dose concentration sales sqft"
)
MAX_CHANCE = 0.01  # that measured values would all differ
MIN_T_STATISTIC = 6


def is_named_as_id(heading: str) -> bool:
    said = words(heading)
    if heading.lower() in ALWAYS or heading == "#" or said[:1] == ["unnamed"]:
        return True
    return bool(said) and (said[0] in ID_WORDS or said[-1] in ID_WORDS or heading.endswith("ID"))


def is_named_as_measure(heading: str) -> bool:
    return any(word in MEASURE_WORDS or word.removesuffix("s") in MEASURE_WORDS for word in words(heading))


def identifies_rows(heading: str, numbers: np.ndarray, different_rows: int, is_first: bool) -> bool:
    """Whether a column of numbers, given without its blanks, looks assigned and not measured."""
    if not heading:
        return True
    if (numbers % 1).any() or abs(numbers).max() >= 2**62:
        return False
    if heading.lower() in ALWAYS:
        return True
    distinct, firsts = np.unique(numbers, return_index=True)
    if is_named_as_id(heading):
        begins_again = len(distinct) >= len(numbers) / 3 > 1 and (np.diff(numbers) == 1).mean() > 0.9  # in joined files
        return bool(begins_again or len(distinct) >= 0.9 * min(len(numbers), different_rows))
    if len(distinct) < max(min(len(numbers), different_rows), 0.9 * different_rows, 3) or _is_measured(
        heading, distinct
    ):
        return False
    if _has_id_ending(heading):
        return is_first or _never_collide(distinct) or _are_serial(distinct)
    # Under a heading that says nothing, rows are counted in steps of one, and away from the first column without gaps.
    if np.gcd.reduce(np.diff(distinct).astype(np.int64)) > 1:
        return False
    if not is_first:
        return _never_collide(distinct) and _is_whole_count(distinct)
    # What a filter leaves of a long count is too sparse for chance to tell, but it is still first and in order.
    is_rising = bool((np.diff(firsts) > 0).all())
    return _never_collide(distinct) or (len(distinct) >= 10 and (is_rising or _are_serial(distinct)))


def is_beyond_doubt(heading: str, numbers: np.ndarray) -> bool:
    """Whether a column that `identifies_rows` cannot be a measurement by which the rows are sorted."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    return _has_id_ending(heading) or _is_whole_count(distinct) or _are_serial(distinct)


def _has_id_ending(heading: str) -> bool:
    said = words(heading)
    return bool((said and said[-1] in LAST_ID_WORDS) or re.search("(?<![aeiour])id$", heading.lower()))


def _is_whole_count(distinct: np.ndarray) -> bool:
    return bool(len(distinct) >= 0.8 * (distinct[-1] - distinct[0] + 1))


def _is_measured(heading: str, distinct: np.ndarray) -> bool:
    """Whether the heading names a time or a size, or the numbers are years, or seconds since 1970 or parts of them."""
    if is_named_as_measure(heading):
        return True
    low, high = distinct[0], distinct[-1]
    return bool(1700 <= low <= high <= 2100 or any(1.1e9 < low / k <= high / k < 2.2e9 for k in (1, 1e3, 1e6, 1e9)))


def explains(numbers: np.ndarray, target: np.ndarray, others: list[np.ndarray]) -> bool:
    """Whether a real target follows the column beyond what the other inputs explain, and not just by being sorted."""
    rows = np.flatnonzero(~np.isnan(numbers) & ~np.isnan(target))
    rows = rows[np.argsort(numbers[rows])][:: len(rows) // MAX_ROWS + 1]
    if len(rows) < 5:
        return False
    pair = np.c_[numbers[rows], target[rows]]
    steps, pair = np.diff(pair[:, 1]), pair - pair.mean(0)
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    rank = 0
    if others and not is_sorted:
        basis = whitened(np.column_stack([other[rows] for other in others[:MAX_INPUTS]]))
        pair, rank = pair - basis @ (basis.T @ pair), basis.shape[1]
    (own, shared), (_, targets) = pair.T @ pair
    if min(own, targets) < 1e-12:
        return False
    explained = shared**2 / own / targets
    if is_sorted:  # the rank of a sorted target follows it too, but not exactly
        return bool(explained > 1 - 1e-6)
    return bool(explained * (len(rows) - rank - 2) > MIN_T_STATISTIC**2 * (1 - explained))


def _never_collide(distinct: np.ndarray) -> bool:
    """Whether so many different values in so narrow a range would be a rare accident, as with shared birthdays."""
    extent = distinct[-1] - distinct[0] + 1
    return bool(np.log1p(-np.arange(len(distinct)) / extent).sum() < np.log(MAX_CHANCE))


def _are_serial(distinct: np.ndarray) -> bool:
    """Whether all have the same seven or more digits, as account numbers do."""
    return bool(distinct[0] >= 1e6 and int(np.log10(distinct[0])) == int(np.log10(distinct[-1])))
