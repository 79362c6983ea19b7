"""Lists of image paths with labels: a table, or lines of `path label`."""

import logging
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from eblcli.errors import InputError

from ..formats.sheet import MISSING, Sheet, share
from ..formats.text import lines_of
from ..images import SUFFIXES
from ..language import LONGEST_QUESTION, words_of
from ..names import suffix_of
from ..pictures import Box, Collection, Picture
from ..selection import Selection, Skips
from .columns import (
    CLASS_HEADINGS,
    ROW_NUMBER_HEADINGS,
    are_numbers,
    label_at,
    lacks_target,
    leading,
    number_at,
    split_at,
    split_column,
    target_names,
)
from .finder import Finder

log = logging.getLogger(__name__)

PATH_HEADINGS = ("path", "file", "filename", "filepath", "image", "image_path", "image_id", "image_name")
CORNERS = [("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom")]
SIZED = [(*corner, *size) for corner in (("x", "y"), ("left", "top")) for size in (("w", "h"), ("width", "height"))]
SPACED = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, SUFFIXES))}))(?:\s+(.+))?", re.IGNORECASE)


def lists_images(sheet: Sheet, choice: Selection) -> bool:
    return _path_column(sheet, choice) is not None or _is_spaced(sheet)


def read_lists(sheets: dict[str, Sheet], choice: Selection, skips: Skips) -> Collection:
    layouts = {sheet: _layout(sheet, choice) for sheet in sheets.values() if not _is_spaced(sheet)}
    first = leading(sheets)
    if choice.task == "regression" and any(layout.corners for layout in layouts.values()):
        raise choice.error("boxes have classes. To predict a column's values, name it with `target`.", "task")
    are_values = choice.task == "regression" or (not choice.task and first in layouts and layouts[first].has_values())
    pictures = []
    for split, sheet in sheets.items():
        finder, known = Finder(sheet.path.parent, choice.images), dict[str, Picture]()
        entries = layouts[sheet].pictures(split, are_values) if sheet in layouts else _spaced(sheet, split, are_values)
        for line, picture in entries:
            if problem := _problem(picture):
                skips.add(f"{sheet.path}, line {line}: {problem}.")
            elif not (path := finder.find(picture.path, sheet.path)):
                skips.add(f"{sheet.path}, line {line}: cannot find the image '{picture.path}'.")
            elif path in known and picture.boxes is not None:
                known[path].boxes = [*(known[path].boxes or ()), *picture.boxes]
            else:
                picture.path, known[path] = path, picture
                pictures.append(picture)
    if len({picture.label is None for picture in pictures}) > 1:
        bare = next(picture for picture in pictures if picture.label is None)
        raise InputError(f"{bare.path} is listed without a label, and others have one. Add it, or drop the line.")
    if len({picture.question is None for picture in pictures}) > 1:
        raise InputError("Only some of the lists have a column named question. Give it to all of them.")
    return Collection(pictures, are_values=are_values and any(picture.label for picture in pictures))


def _problem(picture: Picture) -> str | None:
    if picture.label == "":
        return f"{picture.path} has no label"
    if picture.question is not None and not 0 < len(words_of(picture.question)) <= LONGEST_QUESTION:
        return f"a question needs from 1 to {LONGEST_QUESTION} words"
    return next((f"the box {flaw}" for box in picture.boxes or () if (flaw := box.flaw())), None)


def _path_column(sheet: Sheet, choice: Selection) -> int | None:
    """None if it is in `ignore`: the other columns are then a table."""
    ignored = [sheet.find(name) for name in choice.ignore or ()]
    for column in (column for column in range(sheet.width) if column not in ignored):
        if share(suffix_of(cell) in SUFFIXES for cell in sheet.cells_of(column) or [sheet.header[column]]) > 0.5:
            return column
    named = sheet.find(*PATH_HEADINGS, *["id"] * (sheet.width == 2))
    return named if named not in ignored and (sheet.width <= 3 or _corner_headings(sheet) in CORNERS) else None


def _corner_headings(sheet: Sheet) -> tuple[str, ...]:
    return next((names for names in CORNERS + SIZED if None not in map(sheet.find, names)), ())


def _is_spaced(sheet: Sheet) -> bool:
    matches = (SPACED.fullmatch(cell) for cell in [sheet.header[0], *sheet.cells_of(0)])
    return sheet.width == 1 and share(match and match[2] for match in matches) >= 0.5


def _spaced(sheet: Sheet, split: str, are_values: bool) -> Iterator[tuple[int, Picture]]:
    has_begun = False  # titles may come first
    for line, text in enumerate(lines_of(sheet.path), 1):
        if match := SPACED.fullmatch(text.strip()):
            has_begun, label = True, match[2] or ""
            if are_values and label:
                if (value := sheet.number(label)) is None:
                    raise InputError(f"{sheet.path}, line {line}: '{label}' is not a plain number to regress on.")
                label = repr(value)
            yield line, Picture(match[1], split, label)
        elif text.strip() and not text.startswith("#") and has_begun:
            raise InputError(f"{sheet.path}, line {line}: expected an image's path, a space, and its label.")


@dataclass(frozen=True)
class _Layout:
    """Which column of a list holds what."""

    sheet: Sheet
    path: int
    label: int | None
    split: int | None
    question: int | None
    topic: int | None
    corners: list[int]  # of a box: left and top, then right and bottom or its sizes
    has_sizes: bool

    def has_values(self) -> bool:
        """Fractions; or whole numbers that seldom repeat, under a heading that does not say they are classes."""
        if self.label is None or self.corners or not are_numbers(self.sheet, self.label):
            return False
        heading = self.sheet.header[self.label]
        values = [self.sheet.number(cell) or 0 for cell in self.sheet.cells_of(self.label)]
        has_fractions = any(value % 1 for value in values)
        if not has_fractions and heading.lower().startswith((*CLASS_HEADINGS, "column ")):
            return False
        are_values = has_fractions or len(set(values)) > max(2, len(values) / 2)
        task = "regression" if are_values else "classification"
        log.info(f"'{heading}' is taken for {task}. The key `task` can say otherwise.")
        return are_values

    def pictures(self, split: str, are_values: bool) -> Iterator[tuple[int, Picture]]:
        sheet = self.sheet
        is_numeric = self.label is not None and (are_values or are_numbers(sheet, self.label))
        for line, cells in sheet.rows():
            own_split = split if self.split is None else split_at(sheet, line, cells[self.split])
            picture = Picture(cells[self.path], own_split, self._label(line, cells, is_numeric, are_values))
            if self.corners:
                picture.label, picture.boxes = None, self._boxes(line, cells, picture.label)
            if self.question is not None:
                picture.question = cells[self.question]
                picture.topic = None if self.topic is None else _as_word(cells[self.topic])
                picture.label = picture.label and _as_word(picture.label)
            yield line, picture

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


def _layout(sheet: Sheet, choice: Selection) -> _Layout:
    path = _path_column(sheet, choice) or 0
    if suffix_of(sheet.header[path]) in SUFFIXES:
        sheet.without_header()
    split, question = split_column(sheet), sheet.find("question", "questions")
    topic, answer = (None, None) if question is None else (sheet.find("topic"), sheet.find("answer", "answers"))
    if question is None and sheet.find("answer") is not None:
        log.warning(f"{sheet.path} has answers, but no column named question, so the pictures alone are read.")

    ignored, headings = [sheet.require(name) for name in choice.ignore or ()], _corner_headings(sheet)
    corners = [sheet.require(name) for name in headings]
    if choice.labels == "none" or set(corners) & {*ignored, *map(sheet.find, choice.target or ())}:
        corners = []
    image_size = [sheet.find("width"), sheet.find("height")] if corners else []
    taken = path, split, question, topic, *corners, *image_size, *ignored
    others = [column for column in range(sheet.width) if column not in taken and _may_be_labels(sheet, column)]
    label = _label_column(sheet, choice, others if answer is None else [answer], bool(corners))
    if corners:
        meaning = "from the top left corner, in pixels" if headings in SIZED else "in pixels"
        kind = ", of the one class 'object'" * (label is None)
        log.info(f"{sheet.path}: {', '.join(headings)} are read as boxes {meaning}{kind}.")
    return _Layout(sheet, path, label, split, question, topic, corners, headings in SIZED)


def _may_be_labels(sheet: Sheet, column: int) -> bool:
    """An `id` that repeats may say who is in the picture. One that does not only numbers the rows."""
    heading, cells = sheet.header[column].lower(), sheet.cells_of(column)
    if heading in ROW_NUMBER_HEADINGS:
        return heading == "id" and len(set(cells)) < len(cells)
    return bool(cells) or heading in CLASS_HEADINGS


def _label_column(sheet: Sheet, choice: Selection, candidates: list[int], has_boxes: bool) -> int | None:
    if choice.labels == "none" or not (candidates or choice.target):
        return None
    if len(candidates) == 1 and not choice.target:
        (column,) = candidates
        is_named = sheet.header[column].lower().startswith(CLASS_HEADINGS)
        if has_boxes and not is_named and are_numbers(sheet, column):  # such as a score or an area
            raise InputError(
                f"{sheet.path}: cannot tell whether the numbers in '{sheet.header[column]}' are the boxes' classes. "
                "Name that column in `target` if they are, and else in `ignore`."
            )
        return column
    name, *others = target_names(sheet, choice)
    if others:
        raise choice.error("a list of images takes one target column.", "target")
    return sheet.require(name)
