"""The rows of a table that a trained model is to answer, and the answers that they state."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eblcli.errors import InputError

from ..arrays.column import Column
from ..arrays.encoding import encode
from ..fields import ClassField, FieldType, ValuesField
from ..formats.cells import read_grid
from ..formats.sheet import Decimal, Sheet
from .columns import LARGEST, label_at, usual_target
from .headers import notice_missing_header
from .identifiers import is_named_as_id
from .summaries import summary_rows
from .table_inputs import kind_of
from .table_values import values_of, warn_of_unseen
from .tables import known_categories

log = logging.getLogger(__name__)


class Target(NamedTuple):
    """What a model answers with, and the columns that it learnt that from, if they were named."""

    kind: FieldType
    names: list[str] | None


def rows_to_answer(path: Path, columns: list[Column] | None, decimal: Decimal | None) -> np.ndarray:
    """A sample for each row. Columns are found by name, so they may be in any order, among others.

    A model that was trained on arrays has no `columns`, and takes the file's in their order.
    """
    sheet = _sheet(path, columns, decimal)
    if columns:
        places = [sheet.require(column.name) for column in columns]
    else:
        places = [place for place, name in enumerate(sheet.header) if not is_named_as_id(name)]
    grid = read_grid(sheet, places, {0} - set(places))

    summaries, count = summary_rows(grid, places, known_categories(columns)), len(grid.lines)
    for row, reason in summaries.items():
        if row < count - len(summaries):  # only the last rows can be left out without shifting the answers
            raise InputError(f"{reason} Remove it.")
        log.warning(reason)
    if count == len(summaries) or not places:
        raise InputError(f"{path} has no rows of inputs below its header.")
    grid = grid.only(np.arange(count) < count - len(summaries))

    columns = columns or [kind_of(grid, place) for place in places]
    found, (values,), _ = values_of([grid], columns)
    warn_of_unseen(grid, columns, found, values)
    return encode(values, found, columns)


def stated_answers(path: Path, columns: list[Column], decimal: Decimal | None, target: Target) -> np.ndarray | None:
    """Each row's answer as the model holds it, if the table has the target. One that it cannot give is blank."""
    sheet, kind = _sheet(path, columns, decimal), target.kind
    found = list(map(sheet.find, target.names or ())) or [usual_target(sheet, [column.name for column in columns])]
    places = [place for place in found if place is not None]
    if len(places) < len(found):
        return None
    if isinstance(kind, ValuesField) and kind.count == len(places):
        grid = read_grid(sheet, places, ())
        values = np.stack([grid.columns[place].numbers for place in places], 1) - np.array(kind.offsets or 0)
        return np.where((np.abs(values) <= LARGEST).all(1, keepdims=True), values, np.nan).astype(np.float32)
    if isinstance(kind, ClassField):
        cells, numbers = read_grid(sheet, (), places).columns[places[0]], {x: n for n, x in enumerate(kind.classes)}
        numbers |= {old: numbers[new] for old, new in (kind.renamed or {}).items() if new in numbers}
        known = [numbers.get(text, numbers.get(label_at(sheet, text, is_numeric=True), -1)) for text in cells.texts]
        return np.array(known, np.int32)[cells.codes]
    return None


def _sheet(path: Path, columns: list[Column] | None, decimal: Decimal | None) -> Sheet:
    sheet = Sheet(path, default_decimal=decimal)
    notice_missing_header(sheet, [], columns)
    return sheet
