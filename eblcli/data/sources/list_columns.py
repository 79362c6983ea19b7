"""What the columns of a list of images hold: the path, a label or a box, the split, a question."""

import logging
import math
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from eblcli.errors import InputError

from ..formats.sheet import GROUPED, MISSING, Sheet, share
from ..names import spread, stem_of, suffix_of, words
from ..pictures.collection import Box, Picture
from ..pictures.images import SUFFIXES
from ..recordings import sounds
from ..selection import Selection
from .columns import (
    CLASS_HEADINGS,
    ROW_NUMBER_HEADINGS,
    are_numbers,
    label_at,
    lacks_target,
    number_at,
    target_names,
)
from .contents import Contents
from .label_lists import FLAGS, is_plural
from .stated_splits import StatedSplit, stated_split
from .whole_numbers import task_of_numbers

log = logging.getLogger(__name__)

PATH_HEADINGS = ("path", "file", "filename", "filepath", "image", "image_path", "image_id", "image_name")
ID_WORDS = {"id", "image", "img", "imageid", "file", "filename", "fname", "photo", "picture", "name"}
CORNERS = [("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom")]
SIZED = [(*corner, *size) for corner in (("x", "y"), ("left", "top")) for size in (("w", "h"), ("width", "height"))]
MAX_IDS_TRIED = 50
FLAG_WORDS = FLAGS | {"yes": True, "y": True, "x": True, "✓": True, "no": False, "n": False, "": False}
NUMBERED_HEADING = re.compile(r"(label|tag|class|category)[ _.-]?\d+", re.IGNORECASE)
LIST_OF_NUMBERS = re.compile(r"\d+([ ,;|]+\d+)+")
ROBOFLOW_UNLABELLED = "Unlabeled"


def path_column(sheet: Sheet, contents: Contents) -> int | None:
    """The column that names the images. None if it is in `ignore`: the other columns are then a table."""
    ignored = [sheet.find(name) for name in contents.choice.ignore or ()]
    columns = [column for column in range(sheet.width) if column not in ignored]
    for column in columns:
        if share(suffix_of(cell) in SUFFIXES for cell in sheet.cells_of(column) or [sheet.header[column]]) > 0.5:
            return column
    named = sheet.find(*PATH_HEADINGS, *["id"] if sheet.width == 2 else [])
    if named is not None and named not in ignored and (sheet.width <= 3 or _corner_headings(sheet) in CORNERS):
        if (cells := sheet.cells_of(named)) and suffix_of(cells[0]) in sounds.SUFFIXES and not contents.recordings:
            raise InputError(f"{sheet.path} lists sounds, such as {cells[0]}, and they are not near it. Set `images`.")
        return named
    is_table = contents.input.columns is not None or contents.choice.is_format_1
    return None if is_table else _id_column(sheet, columns, contents)


def _id_column(sheet: Sheet, columns: list[int], contents: Contents) -> int | None:
    """A column whose cells are the names of images without their suffix, as in Kaggle's sets."""
    headed = [column for column in columns if not ID_WORDS.isdisjoint(words(sheet.header[column]))]
    if contents.choice.images or contents.images:
        candidates = headed + columns
    else:  # a plain table is not worth a search of all that lies below its folder
        nearby = (path for pattern in ("*.*", "*/*.*") for path in map(str, sheet.path.parent.glob(pattern)))
        stems = {stem_of(path) for path in nearby if suffix_of(path) in SUFFIXES} if headed else set()
        candidates = [column for column in headed if not stems.isdisjoint(sheet.cells_of(column))]
    for column in candidates:
        cells = sheet.cells_of(column)
        are_names = len(set(cells)) > len(cells) / 2 or (column in headed and has_boxes(sheet))
        if are_names and share(contents.finder.find(cell, sheet.path) for cell in spread(cells, MAX_IDS_TRIED)) > 0.5:
            return column
    return None


def _corner_headings(sheet: Sheet) -> tuple[str, ...]:
    return next((names for names in CORNERS + SIZED if None not in map(sheet.find, names)), ())


def has_boxes(sheet: Sheet) -> bool:
    return bool(_corner_headings(sheet))


@dataclass(frozen=True)
class Layout:
    """Which column of a list holds what."""

    sheet: Sheet
    path: int
    label: int | None
    one_hot: list[int]  # in place of `label`, a column for each class
    named: list[int]  # in place of `label`, several columns that each name one of the labels
    split: StatedSplit
    question: int | None
    topic: int | None
    corners: list[int]  # of a box: left and top, then right and bottom or its sizes
    has_sizes: bool

    def has_values(self, choice: Selection) -> bool:
        """Whether the labels are a quantity. Whole numbers without a heading are classes."""
        if self.label is None or self.corners or not self._is_numeric(choice):
            return False
        heading = self.sheet.header[self.label]
        numbers = (self.sheet.number(cells[self.label]) for _, cells in self.sheet.rows())
        values = [value for value in numbers if value is not None]
        if any(value % 1 for value in values):
            return True
        if heading.startswith("column "):
            return False
        if choice.is_format_1:
            first = values[: len(self.sheet.sample)]
            return not heading.lower().startswith(CLASS_HEADINGS) and len(set(first)) > max(2, len(first) / 2)
        return task_of_numbers(values, heading, self.sheet.path) == "regression"

    def _is_numeric(self, choice: Selection) -> bool:
        """Whether a label is one number. '1,5' is, unless the heading, the keys or the other cells speak of lists."""
        assert self.label is not None
        cells = self.sheet.cells_of(self.label)
        lists = list(filter(LIST_OF_NUMBERS.fullmatch, cells))
        if lists and not choice.is_format_1 and choice.label_separator != "none":
            is_asked = choice.label_separator or choice.task == "multi_label"
            if is_asked or (is_plural(self.sheet.header[self.label]) and not choice.decimal):
                return False
            no_numbers = [x for x in lists if not re.fullmatch(r"\d+,\d+", x) and not GROUPED[","].fullmatch(x)]
            if no_numbers and len(lists) > len(cells) / 20:  # fewer are more likely slips in typing
                return False
        return are_numbers(self.sheet, self.label)

    def pictures(self, split: str, are_values: bool, choice: Selection) -> Iterator[tuple[int, Picture]]:
        """Several columns of labels give a picture its `labels`. One column gives its whole cell as the `label`."""
        sheet = self.sheet
        is_numeric = self.label is not None and (are_values or self._is_numeric(choice))
        for line, cells in sheet.rows():
            own_split = self.split.of(line, cells, split)
            picture = Picture(cells[self.path], own_split, self._label(line, cells, is_numeric, are_values))
            if self.one_hot or self.named:
                picture.labels = self._labels(line, cells)
                picture.label = "" if picture.labels is None else None
            if self.corners:
                picture.label, picture.boxes = None, self._boxes(line, cells, picture.label)
            if self.question is not None:
                picture.question = cells[self.question]
                picture.topic = None if self.topic is None else _as_word(cells[self.topic])
                picture.label = picture.label and _as_word(picture.label)
            yield line, picture

    def _labels(self, line: int, cells: list[str]) -> tuple[str, ...] | None:
        """None if the row says that they are not known."""
        header = self.sheet.header
        for column in (column for column in self.one_hot if _flag(self.sheet, cells[column]) is None):
            if cells[column].lower() in MISSING:
                return None
            raise InputError(
                f"{self.sheet.path}, line {line}: '{cells[column]}' in the column '{header[column]}' is neither 0 "
                "nor 1. Correct it, or leave the column out with `ignore`."
            )
        labels = [header[column] for column in self.one_hot if _flag(self.sheet, cells[column])]
        labels += [label_at(self.sheet, cells[column], True) for column in self.named if cells[column]]
        return None if labels == [ROBOFLOW_UNLABELLED] else tuple(x for x in labels if x != ROBOFLOW_UNLABELLED)

    def _label(self, line: int, cells: list[str], is_numeric: bool, are_values: bool) -> str | None:
        """Empty if the row lacks it."""
        if self.label is None:
            return None
        if lacks_target(cells[self.label], is_numeric):
            return ""
        if are_values:
            return repr(number_at(self.sheet, line, cells, self.label))
        return label_at(self.sheet, cells[self.label], is_numeric)

    def _boxes(self, line: int, cells: list[str], label: str | None) -> list[Box]:
        """A row without any corner lists an image without objects."""
        are_missing = [cells[column].lower() in MISSING for column in self.corners]
        if all(are_missing) and not label:
            return []
        left, top, right, bottom = (
            math.nan if is_missing else number_at(self.sheet, line, cells, column)
            for column, is_missing in zip(self.corners, are_missing, strict=True)
        )
        size = (right, bottom) if self.has_sizes else (right - left, bottom - top)
        return [Box("object" if label is None else label, left, top, *size)]


def _as_word(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().rstrip(".!? ")


def layout_of(sheet: Sheet, contents: Contents) -> Layout:
    choice, path = contents.choice, path_column(sheet, contents) or 0
    is_id = sheet.header[path] and ID_WORDS.isdisjoint(words(sheet.header[path])) and sheet.find(*PATH_HEADINGS) is None
    if suffix_of(sheet.header[path]) in SUFFIXES or (is_id and contents.finder.find(sheet.header[path], sheet.path)):
        sheet.without_header()
    split, question = stated_split(sheet, choice, [path]), sheet.find("question", "questions")
    topic, answer = (None, None) if question is None else (sheet.find("topic"), sheet.find("answer", "answers"))
    if question is None and sheet.find("answer") is not None:
        log.warning(f"{sheet.path} has answers, but no column named question, so the pictures alone are read.")

    ignored, headings = [sheet.require(name) for name in choice.ignore or ()], _corner_headings(sheet)
    corners = [sheet.require(name) for name in headings]
    if choice.labels == "none" or set(corners) & {*ignored, *map(sheet.find, choice.target or ())}:
        corners = []
    image_size = [sheet.find("width"), sheet.find("height")] if corners else []
    taken = path, *split.columns, question, topic, *corners, *image_size, *ignored
    others = [column for column in range(sheet.width) if column not in taken and may_be_labels(sheet, column)]
    targets = [sheet.require(name) for name in choice.target or ()]
    one_hot, named, label = [], [], None
    if not corners and question is None and choice.labels != "none" and choice.task != "regression":
        columns = targets or _with_unticked(sheet, others, taken)
        one_hot = one_hot_columns(sheet, columns, least=1 if choice.task == "multi_label" else 2)
        named = [] if one_hot else _naming_columns(sheet, targets or others, bool(targets), choice)
    if not one_hot and not named:
        label = _label_column(sheet, choice, others if answer is None else [answer], bool(corners))
    if corners:
        meaning = "from the top left corner, in pixels" if headings in SIZED else "in pixels"
        kind = ", of the one class 'object'" if label is None else ""
        log.info(f"{sheet.path}: {', '.join(headings)} are read as boxes {meaning}{kind}.")
    return Layout(sheet, path, label, one_hot, named, split, question, topic, corners, headings in SIZED)


def _flag(sheet: Sheet, cell: str) -> bool | None:
    """None if the cell says neither yes nor no."""
    flag = FLAG_WORDS.get(cell.lower())
    return {0.0: False, 1.0: True, None: None}.get(sheet.number(cell)) if flag is None else flag


def one_hot_columns(sheet: Sheet, columns: list[int], least: int = 2) -> list[int]:
    """These columns if each is named after a class and says only yes or no, and otherwise none."""
    headings = [sheet.header[column].lower() for column in columns]
    are_named = not any(heading.startswith("column ") or heading in ("target", *CLASS_HEADINGS) for heading in headings)
    if len(columns) < least or not are_named:
        return []
    cells = {cell for column in columns for cell in sheet.cells_of(column)}
    has_third_state = "-1" in cells and "0" in cells  # which may mean "uncertain"
    return [] if has_third_state or any(_flag(sheet, cell) is None for cell in cells) else columns


def _with_unticked(sheet: Sheet, filled: list[int], taken: Collection[int | None]) -> list[int]:
    """Where a blank means no, a rare class has a column that is empty in the first rows, or in a whole split."""
    if not filled or not all(_flag(sheet, cell) for column in filled for cell in sheet.cells_of(column)):
        return filled
    named = (column for column in range(sheet.width) if column not in taken and sheet.header[column])
    return [column for column in named if column in filled or not sheet.cells_of(column)]


def _naming_columns(sheet: Sheet, columns: list[int], are_targets: bool, choice: Selection) -> list[int]:
    """Columns such as label1, label2 and label3, of which a row fills as many as it has labels."""
    if not (are_targets and choice.task == "multi_label"):
        columns = [column for column in columns if NUMBERED_HEADING.fullmatch(sheet.header[column])]
        if not are_targets and sheet.find("target", *CLASS_HEADINGS) is not None:
            return []
        if not any(len(sheet.cells_of(column)) < len(sheet.sample) for column in columns):  # they may be scores
            return []
    return columns if len(columns) > 1 else []


def may_be_labels(sheet: Sheet, column: int) -> bool:
    """An `id` that repeats may say who is in the picture. One that does not only numbers the rows."""
    heading, cells = sheet.header[column].lower(), sheet.cells_of(column)
    if heading in ROW_NUMBER_HEADINGS:
        return heading == "id" and len(set(cells)) < len(cells)
    return bool(cells) or heading in CLASS_HEADINGS


def _refuse_stray_flags(sheet: Sheet, columns: list[int]) -> None:
    """Says what keeps these from being a column for each class, if several of them nearly are."""
    odd = {column: [cell for cell in sheet.cells_of(column) if _flag(sheet, cell) is None] for column in columns}
    if sum(2 * len(odd[column]) < len(sheet.cells_of(column)) for column in columns) > 1:
        found = ", ".join(f"'{sheet.header[column]}' has '{cells[0][:30]}'" for column, cells in odd.items() if cells)
        raise InputError(
            f"{sheet.path} seems to have a column of 0 and 1 for each class, but {found or 'some hold -1 too'}. "
            "Correct that, name the columns to predict in `target`, or leave others out with `ignore`."
        )


def _label_column(sheet: Sheet, choice: Selection, candidates: list[int], has_boxes: bool) -> int | None:
    if choice.labels == "none" or not (candidates or choice.target):
        return None
    if len(candidates) == 1 and not choice.target:
        (column,) = candidates
        if sheet.header[column].lower() in ("text", "caption") and not has_boxes:
            raise InputError(f"{sheet.path} has captions, which cannot be learnt. If they are classes, set `target`.")
        is_named = sheet.header[column].lower().startswith(CLASS_HEADINGS)
        if has_boxes and not is_named and are_numbers(sheet, column):  # such as a score or an area
            raise InputError(
                f"{sheet.path}: cannot tell whether the numbers in '{sheet.header[column]}' are the boxes' classes. "
                "Name that column in `target` if they are, and else in `ignore`."
            )
        return column
    if not choice.target and sheet.find("target", "y", *CLASS_HEADINGS) is None and not has_boxes:
        _refuse_stray_flags(sheet, candidates)
    name, *others = target_names(sheet, choice)
    if others:
        raise choice.error(
            "a list of images takes one target column, or several that hold 0 and 1. "
            "If each names one of a picture's labels, add task=multi_label.",
            "target",
        )
    return sheet.require(name)
