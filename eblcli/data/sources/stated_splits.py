"""Finds the columns in which a table or a list of images says which split each row belongs to."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from eblcli.errors import InputError

from ..formats.sheet import MISSING, Sheet, share
from ..names import SPLIT_WORDS, words
from ..pictures.collection import UNSPLIT
from ..selection import Selection

log = logging.getLogger(__name__)

HEADING_WORDS = {"split", "set", "subset", "usage", "partition", "fold", "dataset", "phase"}
FILLERS = {"is", "in", "for", "use", "used", "set", "split", "data", "dataset", "sample", "flag", "image", "row"}
OTHER_WORDS = {
    **dict.fromkeys(
        ["trainval", "restval", "trainset", "trainingset", "trn", "learn", "learning", "unassigned"], "train"
    ),
    **dict.fromkeys(["validate", "valset", "validationset", "development", "tune", "tuning"], "validation"),
    **dict.fromkeys(["testset", "tst", "holdout", "heldout", "publictest", "privatetest", "public", "private"], "test"),
}
SHORT_WORDS = {"tr": "train", "va": "validation", "te": "test", "ts": "test"}  # only under a split's heading
FLAGS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y", "wahr", "vrai"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "f", "no", "n", "falsch", "faux"], False),
}
NUMBERED = {"0": "train", "1": "validation", "2": "test"}  # as in CelebA
MAX_FOLDS = 20
MIN_TRAINING_SHARE = 0.6


@dataclass
class StatedSplit:
    """What a sheet says about its rows' splits, which may be nothing."""

    sheet: Sheet
    columns: list[int] = field(default_factory=list)  # none of these is an input or a label
    named: tuple[int, dict[str, str]] | None = None  # a column, and the split of each of its cells in lower case
    flags: dict[str, int] = field(default_factory=dict)  # for a split, the column that is true in its rows

    def of(self, line: int, cells: list[str] | dict[int, str], default: str) -> str:
        """The split of a row, in a file whose rows are otherwise in the `usual` one."""
        if self.named:
            column, splits = self.named
            cell = cells[column].lower()
            if cell not in splits and cell not in MISSING:
                raise InputError(
                    f"{self.sheet.path}, line {line}: '{cells[column]}' is not a split. "
                    "Write train, validation or test."
                )
            return splits.get(cell, UNSPLIT)
        if not self.flags or default in ("validation", "test"):
            return default
        raised = [split for split, column in self.flags.items() if FLAGS.get(cells[column].lower())]
        if len(raised) > 1:
            raise InputError(f"{self.sheet.path}, line {line}: the row is marked for both {' and '.join(raised)}.")
        return next(iter(raised + [split for split in ("train", "test") if split not in self.flags]), UNSPLIT)


def stated_split(sheet: Sheet, choice: Selection, taken: Collection[int] = ()) -> StatedSplit:
    """Looks for a column of words such as train and test, or else for flags such as `is_train`.

    The targets state no split, and nor do the columns that are `taken` for something else.
    """
    if choice.is_format_1:
        return _as_in_format_1(sheet)
    targets, ignored = ({sheet.find(name) for name in names or ()} for names in (choice.target, choice.ignore))
    counts = {column: Counter[str]() for column in range(sheet.width) if _may_state(sheet, column)}
    for _, cells in sheet.rows() if counts else ():
        for column, counter in counts.items():
            counter[cells[column].lower()] += 1

    stated, named = StatedSplit(sheet), []
    for column, counter in counts.items():
        heading, filled = sheet.header[column], Counter({c: n for c, n in counter.items() if c not in MISSING})
        if column in targets or column in taken or not filled:
            continue
        if split := _flagged_split(sheet, heading, filled):
            stated.flags[split] = column
        elif splits := _named_splits(heading, filled):
            named.append((column, splits))
        elif not _are_folds(heading, filled):
            continue
        elif "fold" not in heading.lower() and column not in ignored:
            raise InputError(
                f"{sheet.path}: cannot tell which of the numbers in '{heading}' are for training. "
                "Write train, validation or test, or leave the column out with `ignore`."
            )
        stated.columns.append(column)

    named = [pair for pair in named if pair[0] not in ignored] or named
    named = [pair for pair in named if sheet.header[pair[0]].lower() == "split"] or named
    if len(named) > 1:
        headings = ", ".join(sheet.header[column] for column, _ in named)
        raise InputError(f"{sheet.path}: several columns state a split: {headings}. Put all but one in `ignore`.")
    stated.named = named[0] if named else None
    for column in stated.columns:
        is_used = column == named[0][0] if named else column in stated.flags.values()
        meaning = "gives each row's split" if is_used else "divides the rows"
        log.info(f"{sheet.path}: '{sheet.header[column]}' {meaning}, and is no input.")
    return stated


def _as_in_format_1(sheet: Sheet) -> StatedSplit:
    column = sheet.find("split", "set", "subset")
    if column is None or share(cell.lower() in SPLIT_WORDS for cell in sheet.cells_of(column)) <= 0.5:
        return StatedSplit(sheet)
    return StatedSplit(sheet, [column], (column, SPLIT_WORDS))


def _split_in(text: str) -> str | None:
    core = "".join(word for word in words(text) if word not in FILLERS)
    return SPLIT_WORDS.get(core) or OTHER_WORDS.get(core)


def _is_split_heading(heading: str) -> bool:
    return bool(HEADING_WORDS & set(words(heading))) or heading.lower() == "kfold"


def _may_state(sheet: Sheet, column: int) -> bool:
    """A quick look, which spares most tables a pass over all their rows."""
    first = [cells[column] for _, cells in sheet.sample[:10] if column < len(cells) and cells[column][:1].isalpha()]
    heading = sheet.header[column]
    return _is_split_heading(heading) or bool(_split_in(heading)) or any(map(_split_in, first))


def _flagged_split(sheet: Sheet, heading: str, counts: Counter[str]) -> str | None:
    """The split of the rows in which a column such as `is_test` is true."""
    split = _split_in(heading)
    if not split or not counts.keys() <= FLAGS.keys() or {"public", "private", "learning"} & set(words(heading)):
        return None
    if split != "validation" and FILLERS & set(words(heading)):
        return split
    # `valid` may say that a row is sound, and `training` that a person had some. Most rows of a split table train.
    raised = sum(count for cell, count in counts.items() if FLAGS[cell]) / counts.total()
    if (raised if split == "train" else 1 - raised) < MIN_TRAINING_SHARE:
        return None
    if heading.lower() in ("test", "training") and all(cell[0].isdigit() for cell in counts):
        raise InputError(
            f"{sheet.path}: cannot tell whether '{heading}' gives the split or is an input. "
            f"Name it is_{split} if it gives the split, and otherwise something else, such as {heading}_result."
        )
    return split


def _named_splits(heading: str, counts: Counter[str]) -> dict[str, str]:
    """The split that each cell names, or nothing if the column is about something else."""
    splits = {cell: split for cell in counts if (split := _split_in(cell))}
    if _is_split_heading(heading):
        if counts.keys() == NUMBERED.keys() and counts["0"] > counts.total() / 2 and _are_folds(heading, counts):
            return NUMBERED
        splits |= {cell: SHORT_WORDS[cell] for cell in counts if cell in SHORT_WORDS}
        is_split = sum(counts[cell] for cell in splits) > counts.total() / 2
    else:  # a train among buses is no split
        is_split = {"train"} < set(splits.values()) and sum(counts[cell] for cell in splits) > 0.9 * counts.total()
    if not is_split or splits.keys() <= {"public", "private"}:
        return {}

    # Of two held-out parts that have the same name here, the one that is looked at first is for validation.
    if "validation" not in splits.values():
        last = [cell for cell in splits if cell.startswith(("private", "hold", "held"))]
        splits |= {cell: "validation" for cell in splits if last and splits[cell] == "test" and cell not in last}
    elif "test" not in splits.values() and list(splits.values()).count("validation") > 1:
        splits |= {cell: "test" for cell in splits if cell.startswith("eval")}
    return splits


def _are_folds(heading: str, counts: Counter[str]) -> bool:
    is_named = "".join(words(heading)) in ("split", "partition", "fold", "kfold", "cvfold")
    return is_named and len(counts) <= MAX_FOLDS and all(cell.lstrip("-").isdecimal() for cell in counts)
