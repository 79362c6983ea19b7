"""Lists of image paths with labels: a table, or lines of `path label`."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from eblcli.errors import InputError

from ..formats.sheet import MISSING, Sheet, share
from ..formats.text import lines_of
from ..images import SUFFIXES
from ..language import LONGEST_QUESTION, words_of
from ..names import suffix_of
from ..pictures import Box, Collection, Picture
from ..selection import Selection, Skips
from . import tables
from .finder import Finder

log = logging.getLogger(__name__)

PATH_HEADINGS = ("path", "file", "filename", "filepath", "image", "image_path", "image_id", "image_name")
CORNERS = [("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom")]
SIZED = [(*corner, *size) for corner in (("x", "y"), ("left", "top")) for size in (("w", "h"), ("width", "height"))]
SPACED = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, SUFFIXES))}))(?:\s+(.+))?", re.IGNORECASE)


def lists_images(sheet: Sheet) -> bool:
    return _path_column(sheet) is not None or _is_spaced(sheet)


def read_lists(sheets: dict[str, Sheet], choice: Selection, skips: Skips) -> Collection:
    collection = Collection([], are_values=choice.task == "regression")
    for split, sheet in sheets.items():
        finder, known = Finder(sheet.path.parent, choice.images), dict[str, Picture]()
        entries = _spaced(sheet.path, split) if _is_spaced(sheet) else _rows(sheet, split, choice, collection)
        for line, picture in entries:
            place = f"{sheet.path}, line {line}"
            if picture.label == "" or any(not box.label for box in picture.boxes or ()):
                skips.add(f"{place}: {picture.path} has no label.")
            elif picture.question is not None and not 0 < len(words_of(picture.question)) <= LONGEST_QUESTION:
                skips.add(f"{place}: a question needs from 1 to {LONGEST_QUESTION} words.")
            elif not (path := finder.find(picture.path, sheet.path)):
                skips.add(f"{place}: cannot find the image '{picture.path}'.")
            elif path in known and picture.boxes:
                known[path].boxes = [*(known[path].boxes or ()), *picture.boxes]
            else:
                picture.path, known[path] = path, picture
                collection.pictures.append(picture)
    if len({picture.label is None for picture in collection.pictures}) > 1:
        bare = next(picture for picture in collection.pictures if picture.label is None)
        raise InputError(f"{bare.path} is listed without a label, and others have one. Add it, or drop the line.")
    if len({picture.question is None for picture in collection.pictures}) > 1:
        raise InputError("Only some of the lists have a column named question. Give it to all of them.")
    return collection


def _path_column(sheet: Sheet) -> int | None:
    for column in range(sheet.width):
        if share(suffix_of(cell) in SUFFIXES for cell in sheet.cells_of(column) or sheet.header[column:][:1]) > 0.5:
            return column
    return sheet.find(*PATH_HEADINGS, *["id"] * (sheet.width == 2)) if sheet.width <= 3 else None


def _is_spaced(sheet: Sheet) -> bool:
    matches = (SPACED.fullmatch(cell) for cell in [sheet.header[0], *sheet.cells_of(0)])
    return sheet.width == 1 and share(match and match[2] for match in matches) > 0.5


def _spaced(path: Path, split: str) -> Iterator[tuple[int, Picture]]:
    for line, text in enumerate(lines_of(path), 1):
        if match := SPACED.fullmatch(text.strip()):
            yield line, Picture(match[1], split, match[2] or "")
        elif text.strip() and not text.startswith("#") and line > 1:
            raise InputError(f"{path}, line {line}: expected an image's path, a space, and its label.")


def _are_values(sheet: Sheet, column: int) -> bool:
    """Fractions; or whole numbers that seldom repeat, under a heading that does not say they are classes."""
    values = [sheet.number(cell) or 0 for cell in sheet.cells_of(column)]
    is_named = sheet.header[column].lower().startswith((*tables.CLASS_HEADINGS, "column "))
    return any(value % 1 for value in values) or (not is_named and len(set(values)) > max(2, len(values) / 2))


def _rows(sheet: Sheet, split: str, choice: Selection, collection: Collection) -> Iterator[tuple[int, Picture]]:
    paths = _path_column(sheet) or 0
    if suffix_of(sheet.header[paths]) in SUFFIXES:
        sheet.without_header()
    marker = tables.split_column(sheet)
    question = sheet.find("question", "questions")
    topic, answer = (None, None) if question is None else (sheet.find("topic"), sheet.find("answer", "answers"))
    headings = next((names for names in CORNERS + SIZED if None not in map(sheet.find, names)), ())
    corners = [sheet.require(name) for name in headings]
    taken = paths, marker, question, topic, *corners
    others = [k for k in range(sheet.width) if k not in taken and sheet.header[k] and sheet.cells_of(k)]
    others = others if answer is None else [answer]
    is_plain = len(others) <= 1 and not choice.target
    names = [sheet.header[k] for k in others] if is_plain else tables.target_names(sheet, choice)
    if len(names) > 1:
        raise choice.error("a list of images takes one target column.", "target")
    label = sheet.require(names[0]) if names and choice.labels != "none" else None
    is_numeric = label is not None and tables.are_numbers(sheet, label)
    if label is not None and is_numeric and not choice.task and _are_values(sheet, label):
        log.info(f"'{sheet.header[label]}' is taken for regression. The key `task` can say otherwise.")
        collection.are_values = True
    if question is None and not sheet.header[paths].startswith("column ") and sheet.find("answer") is not None:
        log.warning(f"{sheet.path} has answers, but no column named question, so the pictures alone are read.")
    for line, cells in sheet.rows():
        picture = Picture(cells[paths], split if marker is None else tables.split_at(sheet, line, cells[marker]))
        if corners and choice.labels != "none":
            left, top, right, bottom = (tables.number_at(sheet, line, cells, column) for column in corners)
            size = (right, bottom) if headings in SIZED else (right - left, bottom - top)
            picture.boxes = [Box("object" if label is None else cells[label], left, top, *size)]
        elif label is not None and is_numeric and cells[label].lower() in MISSING:
            picture.label = ""
        elif label is not None:
            is_value = collection.are_values and cells[label]
            picture.label = (
                repr(tables.number_at(sheet, line, cells, label))
                if is_value
                else tables.label_at(sheet, cells[label], is_numeric)
            )
        if question is not None:
            picture.question, picture.topic = cells[question], None if topic is None else cells[topic].casefold()
            picture.label = picture.label and picture.label.casefold().rstrip(".!? ")  # answers are words, too
        yield line, picture
