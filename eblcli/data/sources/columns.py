"""What the columns of a sheet mean, alike in tables of samples and in lists of images."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from eblcli.errors import InputError

from ..formats.sheet import MISSING, Sheet, share
from ..selection import Selection

log = logging.getLogger(__name__)

CLASS_HEADINGS = ("label", "labels", "class", "category")
ROW_NUMBER_HEADINGS = ("", "id", "index", "unnamed: 0")
LARGEST = float(np.finfo(np.float32).max)


def leading(sheets: dict[str, Sheet]) -> Sheet:
    """Of the sheets of a source's splits, the one that decides for all. They take its decimal mark when in doubt."""
    first = sheets.get("train") or next(iter(sheets.values()))
    for sheet in sheets.values():
        if sheet is not first:
            with suppress(InputError):  # a doubt matters only once a number is read
                sheet.default_decimal = first.decimal or sheet.default_decimal
    return first


class NoTargetError(InputError):
    """A table does not say which column is to be predicted."""

    def __init__(self, sheet: Sheet) -> None:
        self.columns = f"The columns are: {', '.join(filter(None, sheet.header[:60]))}."
        advice = "name the column to predict, as target=NAME in a build or data.target=NAME in a net"
        super().__init__(f"{sheet.path}: {advice}. {self.columns}")

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        """Another process gets only the message."""
        return InputError, (str(self),)


def usual_target(sheet: Sheet, inputs: Sequence[str] = (), more_headings: Sequence[str] = ()) -> int | None:
    """The column with a target's usual heading. A model's `inputs` show whether `y` is one of those, wherever it is."""
    for headings in (more_headings, ("target", *CLASS_HEADINGS)):
        if headings and (column := sheet.find(*headings)) is not None and column not in map(sheet.find, inputs):
            return column
    if (y := sheet.find("y")) is None:
        return None
    return y if (y not in map(sheet.find, inputs) if inputs else not any(sheet.header[y + 1 :])) else None


def target_names(
    sheet: Sheet, choice: Selection, inputs: Sequence[str] = (), more_headings: Sequence[str] = ()
) -> list[str]:
    """The headings of the columns to predict."""
    if choice.labels == "none":
        return []
    if choice.target:
        return [sheet.header[sheet.require(name)] for name in choice.target]
    if (column := usual_target(sheet, inputs, more_headings)) is None:
        raise NoTargetError(sheet)
    log.info(f"The column to predict is '{sheet.header[column]}'. The key `target` can name another.")
    return [sheet.header[column]]


def are_numbers(sheet: Sheet, column: int) -> bool:
    return share(sheet.number(cell) is not None for cell in sheet.cells_of(column)) >= 0.5


def lacks_target(cell: str, is_numeric: bool) -> bool:
    """A class may be named 'null' or 'NA', so those mean a missing target only among numbers."""
    return cell.lower() in (MISSING if is_numeric else ("", "#n/a"))


def label_at(sheet: Sheet, cell: str, is_numeric: bool) -> str:
    """Among numbers, 1.0 is the class 1. But 010 is a name."""
    value = sheet.number(cell) if is_numeric and not cell.isdecimal() else None
    return cell if value is None or value % 1 else str(int(value))


def number_at(sheet: Sheet, line: int, cells: list[str], column: int) -> float:
    value = sheet.number(cells[column])
    if value is None or abs(value) > LARGEST:
        raise InputError(
            f"{sheet.path}, line {line}: '{cells[column]}' in the column '{sheet.header[column]}' is not a plain "
            "number. Correct it, or leave the column out with `ignore`."
        )
    return value
