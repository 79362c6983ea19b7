"""Tells whether the first row of a table is a header or already a sample."""

import re
from collections.abc import Sequence

from ..arrays.column import Column
from ..formats.dates import is_date
from ..formats.sheet import Sheet, share
from .blanks import may_be_blank

POSITIONAL = re.compile(r"column \d+", re.IGNORECASE)


def notice_missing_header(sheet: Sheet, named: Sequence[str], columns: list[Column] | None) -> None:
    """`named` are the columns that the user names, and `columns` are a model's, if there is one."""
    names = [*named, *(column.name for column in columns or ())]
    if columns and all(sheet.find(name) is not None for name in names):
        return
    is_expected = any(POSITIONAL.fullmatch(name) and sheet.find(name) is None for name in names)
    if _is_sample(sheet, is_expected):
        sheet.without_header()


def _is_sample(sheet: Sheet, is_expected: bool) -> bool:
    """A heading differs from the cells below it. A first cell is a number like them, or recurs, or has their form."""
    below = [cells for _, cells in sheet.sample if cells != sheet.header]  # which joined files repeat
    numbers, alike, unlike = list[float](), 0, 0
    for column, first in enumerate(sheet.header):
        if (number := sheet.number(first)) is not None:
            numbers.append(number)
            continue
        if may_be_blank(first):
            continue
        cells = [row[column] for row in below if column < len(row) and not may_be_blank(row[column])]
        has_their_form = bool(re.search(r"\d", first)) and _form(first) in map(_form, cells)
        if first in cells or has_their_form or (cells and is_date(first) and is_date(cells[0])):
            alike += 1
        elif share(sheet.number(cell) is not None for cell in cells[:50]) > 0.9:
            return False
        else:
            unlike += 1

    if is_expected:
        return bool(numbers or alike or not below or unlike < sheet.width)
    if numbers[:3] == [0, 1, 2] and (len(numbers) > 3 or not alike):  # as pandas names columns
        return False
    are_years = numbers in (sorted(set(numbers)), sorted(set(numbers), reverse=True))  # or wavelengths
    if unlike and not alike and are_years:
        return False
    return len(numbers) + alike > unlike


def _form(text: str) -> str:
    return re.sub(r"\d+", "0", text)
