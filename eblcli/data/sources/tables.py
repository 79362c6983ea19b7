"""Tables with a sample in each row and a named target column."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from eblcli.errors import InputError

from ..arrays.column import Column
from ..dataset import Dataset
from ..formats.cells import Cells, Grid, read_grid
from ..formats.dates import is_date
from ..formats.sheet import MISSING, Sheet, share
from ..preparation import Preparation
from ..selection import Selection, Skips, TaskName
from ..storage import Pile, pieces
from .blanks import blank_spellings, blanks_among_words, may_be_blank
from .columns import CLASS_HEADINGS, are_numbers, label_at, lacks_target, leading, target_names
from .groups import RELEVANCE_HEADINGS, group_origins, query_heading, query_origins, require_grades
from .headers import notice_missing_header
from .identifiers import is_named_as_id
from .label_lists import FLAGS
from .stated_splits import StatedSplit, stated_split
from .summaries import summary_rows
from .table_inputs import are_quantities, input_columns, kind_of
from .table_values import checked, values_of, warn_of_unseen
from .targets import labelled
from .whole_numbers import MAX_FEW_VALUES, MAX_INPUTS, task_of_numbers

log = logging.getLogger(__name__)

SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".lst"}
FORMAT_1_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "mean"}


@dataclass(frozen=True, eq=False)
class _Table:
    """The rows of one file that are samples, and the places of its columns."""

    grid: Grid
    inputs: list[int]  # or without a model, those that may be inputs
    targets: list[int]
    splits: np.ndarray  # the name of each row's
    group: int | None  # or query


def read_tables(sheets: dict[str, Sheet], choice: Selection, columns: list[Column] | None, skips: Skips) -> Dataset:
    """The cells' values, which `encoding.encoded` turns into inputs once the splits are drawn.

    `sheets` are by split. `columns` are a trained model's, or None to take them from the table.
    """
    first = leading(sheets)
    for sheet in sheets.values():
        notice_missing_header(
            sheet,
            [*(choice.target or ()), *(choice.ignore or ()), *filter(None, [choice.group, choice.query])],
            columns,
        )
    if not first.sample:
        raise InputError(f"{first.path} has no rows below its header.")
    query = query_heading(first, choice)
    names = target_names(first, choice, [column.name for column in columns or ()], RELEVANCE_HEADINGS if query else ())
    if query and names:
        require_grades(first, names)
        choice = choice.model_copy(update={"query": query, "task": "regression"})
    if choice.is_lenient and choice.group and first.find(choice.group) is None:
        choice = choice.model_copy(update={"group": None})
    if choice.task == "classification" and len(names) != 1:
        raise choice.error("classes come from one column. Name it with `target`.", "task")

    split_of = {sheet: split for split, sheet in sheets.items()}
    main = _samples(first, split_of[first], choice, names, columns, skips)
    if not len(main.grid.lines):
        raise InputError(f"{first.path} has no complete rows below its header.")
    columns = (
        _with_kinds(main.grid, columns) if columns else input_columns(main.grid, main.inputs, _trend(main, choice))
    )
    tables = []
    for split, sheet in sheets.items():
        if split == "test" and sheet is not first and names and sheet.find(names[0]) is None:
            log.warning(f"{sheet.path} has no column '{names[0]}', so it is not used. `ebl predict` can answer it.")
        else:
            tables.append(main if sheet is first else _samples(sheet, split, choice, names, columns, skips))

    found, values, origins = values_of([table.grid for table in tables], columns)
    task = choice.task or _task_of(main, found, values[tables.index(main)], choice)
    piles, targets, hashes = defaultdict[str, Pile](Pile), defaultdict(list), defaultdict(list)
    groups = defaultdict(list)
    for table, own_values, own_origins in zip(tables, values, origins, strict=True):
        warn_of_unseen(table.grid, columns, found, own_values)
        answers, own_groups = _answers(table, task, bool(choice.query)), own_origins
        if table.group is not None:
            own_groups = group_origins(table.grid.sheet, table.grid.columns[table.group], own_origins)
        for split in dict.fromkeys(table.splits.tolist()):
            rows = np.flatnonzero(table.splits == split)
            for piece in pieces(rows, own_values[0].nbytes):
                piles[split].add(own_values[rows[piece], :, None, None])
            targets[split].append(answers[rows])
            hashes[split].append(own_origins[rows])
            groups[split].append(own_groups[rows])

    inputs = {split: pile.finish() for split, pile in piles.items()}
    joined = {split: np.concatenate(parts) for split, parts in targets.items()}
    classes = names if task == "multi_label" else None
    dataset = labelled(inputs, joined, str(first.path), task, classes, choice.is_format_1)
    of_rows, of_groups = ({split: np.concatenate(parts) for split, parts in x.items()} for x in (hashes, groups))
    of_groups = query_origins(of_groups, of_rows) if choice.query else of_groups
    made = Preparation(normalize="standard", columns=found, decimal=first.decimal)
    made.grouping = "query" if choice.query else "group" if choice.group else None
    splits = {name: replace(split, origins=of_groups[name]) for name, split in dataset.splits.items()}
    return replace(dataset, splits=splits, preparation=made)


def known_categories(columns: list[Column] | None) -> set[str]:
    return {category for column in columns or () if column.is_fitted for category in column.categories or ()}


def _samples(
    sheet: Sheet, split: str, choice: Selection, names: list[str], columns: list[Column] | None, skips: Skips
) -> _Table:
    """Reads the sheet, and skips the rows that are summaries or lack a target."""
    targets = [sheet.require(name) for name in names]
    inputs = [sheet.require(column.name) for column in columns or ()]
    groups = [sheet.require(name) for name in (choice.group, choice.query) if name]
    stated = stated_split(sheet, choice, [*targets, *inputs, *groups])
    if not columns:
        left_out = {*targets, *groups, *stated.columns, *map(sheet.require, choice.ignore or ())}
        inputs = [place for place in range(sheet.width) if place not in left_out]
    grid = read_grid(sheet, inputs, {*targets, *groups, *stated.columns} | ({0} - set(inputs)))
    grid.columns.update({place: grid.columns[place].with_numbers(sheet) for place in targets})

    if choice.is_format_1:
        skip_reasons = _skip_reasons_in_format_1(grid, inputs, targets, choice)
    else:
        named = [place for place in (*inputs, *targets) if not is_named_as_id(sheet.header[place])]
        skip_reasons = _rows_without_target(grid, targets, choice) | summary_rows(
            grid, named, known_categories(columns)
        )
    if choice.query:
        skip_reasons = _lacking(grid, groups[0], grid.columns[groups[0]].are(lambda text: not text)) | skip_reasons
    is_kept = np.ones(len(grid.lines), bool)
    for row in sorted(skip_reasons):
        skips.add(skip_reasons[row])
        is_kept[row] = False
    grid = grid.only(is_kept)
    return _Table(grid, inputs, targets, _splits(grid, stated, split), groups[0] if groups else None)


def _splits(grid: Grid, stated: StatedSplit, default: str) -> np.ndarray:
    if not stated.columns:
        return np.full(len(grid.lines), default, object)
    codes = np.column_stack([grid.columns[place].codes for place in stated.columns])
    _, examples, which = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    splits = [
        stated.of(grid.lines[row], {place: grid.columns[place].text(row) for place in stated.columns}, default)
        for row in examples
    ]
    return np.array(splits, object)[which.ravel()]


def _lacking(grid: Grid, place: int, is_blank: np.ndarray) -> dict[int, str]:
    heading = grid.sheet.header[place]
    return {row: f"{grid.place(row)}: '{heading}' has no value." for row in np.flatnonzero(is_blank).tolist()}


def _is_numeric(cells: Cells) -> bool:
    """Whether at least half of a target's filled cells are numbers."""
    return bool(0 < 2 * np.isfinite(cells.numbers).sum() >= (~cells.are(may_be_blank)).sum())


def _rows_without_target(grid: Grid, targets: list[int], choice: Selection) -> dict[int, str]:
    skip_reasons = dict[int, str]()
    for place in targets:
        cells = grid.columns[place]
        if choice.task == "regression" or _is_numeric(cells):
            skip_reasons |= _lacking(grid, place, cells.are(may_be_blank))
        else:
            blanks = blanks_among_words(cells.texts, blank_spellings(grid.columns.values()))
            skip_reasons |= _lacking(grid, place, cells.are(blanks.__contains__))
    return skip_reasons


def _skip_reasons_in_format_1(grid: Grid, inputs: list[int], targets: list[int], choice: Selection) -> dict[int, str]:
    """The rows that a run of format 1 did without, and must do without to find its splits again."""
    skip_reasons = dict[int, str]()
    is_numeric = choice.task == "regression" or len(targets) != 1 or are_numbers(grid.sheet, targets[0])
    for place in targets:
        skip_reasons |= _lacking(grid, place, grid.columns[place].are(lambda text: lacks_target(text, is_numeric)))
    for place in inputs:
        skip_reasons |= _lacking(grid, place, grid.columns[place].are(lambda text: text.lower() in MISSING))
    if 0 not in (*inputs, *targets):
        is_summary = grid.columns[0].are(lambda text: text.lower().rstrip(":") in FORMAT_1_SUMMARIES)
        skip_reasons |= {row: f"{grid.place(row)} sums up other rows." for row in np.flatnonzero(is_summary).tolist()}
    return skip_reasons


def _with_kinds(grid: Grid, columns: list[Column]) -> list[Column]:
    """A recipe may give no more than a column's name."""
    return [
        column
        if column.is_fitted or column.categories or column.dates
        else kind_of(grid, grid.sheet.require(column.name))
        for column in columns
    ]


def _trend(table: _Table, choice: Selection) -> np.ndarray | None:
    """The first target, if it is plainly a quantity."""
    if not table.targets or choice.task in ("classification", "multi_label"):
        return None
    numbers = table.grid.columns[table.targets[0]].numbers
    known = numbers[np.isfinite(numbers)]
    is_real = choice.task or (known % 1).any() or len(np.unique(known)) > min(MAX_FEW_VALUES, len(known) / 2)
    return numbers if is_real else None


def _task_of(table: _Table, columns: list[Column], values: np.ndarray, choice: Selection) -> TaskName:
    """Text is classes, and fractions are real values. Whole numbers need evidence."""
    if len(table.targets) != 1:
        return "regression"
    sheet, cells = table.grid.sheet, table.grid.columns[table.targets[0]]
    heading, is_number = sheet.header[table.targets[0]], np.isfinite(cells.numbers)
    are_few = len(cells.texts) <= min(MAX_FEW_VALUES, len(is_number) / 2)
    if not _is_numeric(cells):
        if not are_few and (are_quantities(cells.texts) or share(map(is_date, cells.texts[:50])) > 0.8):
            example = cells.text(int(is_number.argmin()))
            raise InputError(
                f"{sheet.path}: '{heading}' holds dates or numbers with units, such as '{example}'. "
                "Make them plain numbers, or if they are classes, set task=classification."
            )
        return "classification"
    if (cells.numbers[is_number] % 1).any():
        return "regression"
    if choice.is_format_1:
        are_few = len(np.unique(cells.numbers)) <= min(MAX_FEW_VALUES, len(is_number) / 2)
    if choice.is_format_1 or not is_number.all():  # such as 0, 1, 2 and `more`
        return "classification" if are_few or heading.lower() in CLASS_HEADINGS else "regression"
    is_narrow = sum(column.width for column in columns) <= MAX_INPUTS
    inputs = np.hstack([column.inputs(values[:, n]) for n, column in enumerate(columns)]) if is_narrow else None
    return task_of_numbers(cells.numbers, heading, sheet.path, inputs)


def _answers(table: _Table, task: TaskName, takes_flags: bool) -> np.ndarray:
    """[row] names of classes, or [row, target] real values."""
    grid = table.grid
    if task == "classification":
        cells = grid.columns[table.targets[0]]
        is_numeric = _is_numeric(cells)
        return np.array([label_at(grid.sheet, text, is_numeric) for text in cells.texts], str)[cells.codes]
    answers = np.empty((len(grid.lines), len(table.targets)))
    for number, place in enumerate(table.targets):
        cells = grid.columns[place]
        numbers, expected = cells.numbers, "a plain number"
        if task == "multi_label":
            flags = np.array([FLAGS.get(text.lower(), np.nan) for text in cells.texts], float)
            numbers, expected = flags[cells.codes], "0 or 1"
        elif takes_flags:
            flags = np.array([FLAGS.get(text.lower(), np.nan) for text in cells.texts], float)
            numbers = np.where(np.isnan(numbers), flags[cells.codes], numbers)
        answers[:, number] = checked(grid, cells, numbers, grid.sheet.header[place], expected)
    return answers
