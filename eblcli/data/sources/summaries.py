"""Finds the rows of a table that sum up other rows."""

import re
from collections.abc import Collection

import numpy as np

from ..formats.cells import Grid
from .blanks import may_be_blank

SUMS = r"(grand |sub-? ?)?total(s|e|es|t)?|totaal|sum|summe|somme|suma|gesamt(summe|ergebnis)?"
MEANS = r"average|avg|mean|mittelwert|durchschnitt|moyenne"
BARE = re.compile(rf"({SUMS}|{MEANS})[:.]?", re.IGNORECASE)
SUM = re.compile(rf"\b({SUMS})\b", re.IGNORECASE)
MEAN = re.compile(rf"\b({MEANS})\b", re.IGNORECASE)
TOLERANCE = 0.005  # for numbers that were saved as they were shown, rounded
MIN_ROWS = 4  # for a row's place to be evidence
MAX_CANDIDATES = 500  # different texts; each costs a pass over the table


def summary_rows(grid: Grid, inputs: Collection[int], categories: Collection[str] = ()) -> dict[int, str]:
    """The rows, each with a sentence that says why it is no sample.

    `Total` or `Average` may also be a category, so among an input's or a target's words it needs the evidence of the
    row's numbers or of its place. A model's `categories` are never summaries.
    """
    count, found = len(grid.lines), dict[int, str]()
    candidates = _candidates(grid, categories)
    is_sample = np.ones(count, bool)
    for column, _, rows in candidates:
        is_category = len(rows) > 1 and column in inputs and not _add_up(grid, rows, np.ones(count, bool))
        is_sample[rows] &= is_category
    for column, text, rows in candidates:
        cells = grid.columns[column]
        is_bare = bool(BARE.fullmatch(text))
        is_out_of_place = column not in inputs or np.isfinite(cells.numbers).sum() > count / 2
        is_footer = len(rows) == 1 and count >= MIN_ROWS and not is_sample[rows[0] :].any()
        if SUM.search(text):
            has_evidence = (is_bare and is_footer) or _add_up(grid, rows, is_sample)
        else:
            has_evidence = is_footer and _averages(grid, rows[0], is_sample)
        if has_evidence or (is_bare and column == 0 and is_out_of_place):
            found |= dict.fromkeys(rows.tolist(), f"'{text}'")
    if count >= MIN_ROWS and not found and _is_unnamed_total(grid):
        found[count - 1] = "the last row"
    return {row: f"{grid.place(row)}: {found[row]} sums up other rows, and is no sample." for row in sorted(found)}


def _candidates(grid: Grid, categories: Collection[str]) -> list[tuple[int, str, np.ndarray]]:
    """The columns and texts that speak of a sum or a mean, each with its rows."""
    candidates = []
    for column, cells in grid.columns.items():
        codes = [code for code, text in enumerate(cells.texts) if len(text) < 40 and _speaks_of_summary(text)]
        codes = [code for code in codes if cells.texts[code].casefold() not in categories]
        if codes:
            order = np.argsort(cells.codes, kind="stable")
            rows = np.split(order, np.searchsorted(cells.codes[order], np.arange(len(cells.texts))))[1:]
            candidates += [(column, cells.texts[code], rows[code]) for code in codes]
    return candidates[-MAX_CANDIDATES:]


def _speaks_of_summary(text: str) -> bool:
    return bool(SUM.search(text) or MEAN.search(text))


def _numbers(grid: Grid, row: int) -> list[np.ndarray]:
    """The columns that have a number in this row."""
    return [cells.numbers for cells in grid.columns.values() if np.isfinite(cells.numbers[row])]


def _add_up(grid: Grid, rows: np.ndarray, is_sample: np.ndarray) -> bool:
    """Whether each row holds the sums of all samples, or of the run of samples just above it."""
    is_sample = is_sample.copy()
    is_sample[rows] = False
    breaks = np.flatnonzero(~is_sample)
    for row, earlier in zip(rows.tolist(), np.searchsorted(breaks, rows).tolist(), strict=True):
        run = slice(breaks[earlier - 1] + 1 if earlier else 0, row)
        columns = _numbers(grid, row)
        hits = (sum(_is_sum(column[row], column[part]) for column in columns) for part in (run, is_sample))
        if not any(hit and 2 * hit >= len(columns) for hit in hits):
            return False
    return True


def _is_sum(total: float, parts: np.ndarray) -> bool:
    return bool(total and abs(np.nansum(parts) - total) <= TOLERANCE * abs(total))


def _averages(grid: Grid, row: int, is_sample: np.ndarray) -> bool:
    """Whether most of the row's numbers are the means of the samples."""
    hits = []
    for column in _numbers(grid, row):
        if len(parts := column[is_sample & np.isfinite(column)]):
            hits.append(abs(parts.mean() - column[row]) <= 0.05 * parts.std())
    return 2 * sum(hits) > len(hits)


def _is_unnamed_total(grid: Grid) -> bool:
    """Whether the last row has only sums, which stand out, and no text that another row has."""
    last = len(grid.lines) - 1
    columns = _numbers(grid, last)
    if not columns or not all(_is_sum(column[last], column[:last]) for column in columns):
        return False
    texts = (cells for cells in grid.columns.values() if np.isnan(cells.numbers[last]))
    is_apart = all(may_be_blank(cells.text(last)) or (cells.codes == cells.codes[last]).sum() == 1 for cells in texts)
    return is_apart and any(abs(column[last]) > 1.5 * np.nanmax(np.abs(column[:last])) for column in columns)
