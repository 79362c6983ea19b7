"""Refuses what would only make nonsense classes: boxes in one cell, and masks."""

import re
from collections.abc import Collection
from pathlib import Path

from eblcli.errors import InputError

from ..names import suffix_of
from ..pictures.images import SUFFIXES
from . import masks
from .label_lists import FLAGS

NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?![\w.])")


def check_labels(file: Path, places: dict[str, str], may_be_lists_of_numbers: bool) -> None:
    """`places` has each different cell of a list's label column, with where it first stands."""
    for label, place in places.items():
        if suffix_of(label) in SUFFIXES:
            raise masks.refusal(file, place.removeprefix(f"{file}, "), "To use the images alone, add labels=none.")
        if not may_be_lists_of_numbers and len(NUMBER.findall(label)) >= 4 and re.search(r"[\s,]", label):
            raise InputError(
                f"{place} looks like boxes or a mask, and not like classes. Give boxes a row each, with the columns "
                "xmin, ymin, xmax and ymax. Keep masks in files. For numbered labels, set label_separator."
            )


def are_sets_of_numbers(cells: Collection[str]) -> bool:
    """Whether lists of numbers can be classes. Boxes come in fours or fives, and the runs of a mask in pairs."""
    lists = [re.findall(r"[^\s,;|\[\](){}'\"]+", cell) for cell in cells]
    if all(item in FLAGS for items in lists for item in items):
        return True
    are_distinct = all(len(set(items)) == len(items) and all(map(str.isdecimal, items)) for items in lists)
    return are_distinct and any(len(items) % 2 and len(items) % 5 for items in lists)
