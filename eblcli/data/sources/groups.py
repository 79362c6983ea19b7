"""Rows that belong together, such as those of one patient or one query, and so stay in one split."""

import logging
from collections.abc import Mapping

import numpy as np

from eblcli.errors import InputError

from ..formats.cells import Cells
from ..formats.sheet import Sheet
from ..selection import Selection
from ..splits.hashing import text_digests
from ..splits.identity import ID_BITS
from .blanks import may_be_blank
from .columns import label_at
from .label_lists import FLAGS
from .table_values import category_of

log = logging.getLogger(__name__)

QUERY_HEADINGS = ("qid", "query_id", "queryid", "query")
RELEVANCE_HEADINGS = ("relevance", "rel", "grade", "rating")


def query_heading(sheet: Sheet, choice: Selection) -> str | None:
    """Returns the column of the queries: the one that is named, or else one that is headed so and repeats."""
    if choice.query:
        return sheet.header[sheet.require(choice.query)]
    if not choice.looks_for_query or choice.group or choice.task not in (None, "regression"):
        return None
    if (place := sheet.find(*QUERY_HEADINGS)) is None:
        return None
    cells = sheet.cells_of(place)
    return sheet.header[place] if len(set(cells)) < len(cells) else None


def require_grades(sheet: Sheet, names: list[str]) -> None:
    words = [cell for cell in sheet.cells_of(sheet.require(names[0])) if sheet.number(cell) is None]
    if words := [word for word in words if word.lower() not in FLAGS and not may_be_blank(word)]:
        raise InputError(
            f"{sheet.path} has queries, but '{names[0]}' holds words such as '{words[0]}', whose order is unknown. "
            "To rank, write the grades as numbers from 0. "
            "To classify the rows instead, name the queries' column with group=NAME."
        )


def group_origins(sheet: Sheet, cells: Cells, of_rows: np.ndarray) -> np.ndarray:
    """Returns a hash of each row's group, however that is spelt. A row without one keeps its own hash."""
    names = (category_of(label_at(sheet, text, is_numeric=True)) for text in cells.texts)
    return np.where(cells.are(may_be_blank), of_rows, text_digests(names)[cells.codes])


def query_origins(ids: Mapping[str, np.ndarray], of_rows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns a hash of each row's query, by split.

    Its upper half is of the id alone, and its lower half of the rows, since other data may use the same ids.
    """
    distinct, which = np.unique(np.concatenate(list(ids.values())), return_inverse=True)
    if shared := sum(len(np.unique(own)) for own in ids.values()) - len(distinct):
        log.warning(
            f"{shared:,} ids of queries are in several of the splits. Those that are trained on are left out of every "
            "score. If they are different queries, give them different ids."
        )
    sums = np.zeros(len(distinct), np.uint64)
    np.add.at(sums, which, np.concatenate([of_rows[split] for split in ids]))
    parts = np.split((distinct & ID_BITS | sums & ~ID_BITS)[which], np.cumsum([len(own) for own in ids.values()])[:-1])
    return dict(zip(ids, parts, strict=True))
