"""Lists of image paths with labels: a table, or lines of `path label`."""

import re
from collections.abc import Iterator

from eblcli.errors import InputError

from ..fields.words import LONGEST_QUESTION, words_of
from ..formats.sheet import Sheet, share
from ..formats.text import lines_of
from ..names import split_named_in
from ..pictures.collection import UNSPLIT, Collection, Picture
from ..pictures.images import SUFFIXES
from .columns import (
    CLASS_HEADINGS,
    leading,
)
from .contents import Contents
from .finder import Finder
from .labels import check_labels, refuse_several
from .list_columns import has_boxes, layout_of, may_be_labels, one_hot_columns, path_column

SPACED = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, SUFFIXES))}))(?:\s+(.+))?", re.IGNORECASE)


def lists_images(sheet: Sheet, contents: Contents) -> bool:
    return _is_spaced(sheet) or path_column(sheet, contents) is not None


def labels_images(sheet: Sheet, contents: Contents) -> bool:
    """Whether it lists images with more than their splits."""
    if _is_spaced(sheet) or (path := path_column(sheet, contents)) is None:
        return _is_spaced(sheet)
    others = [column for column in range(sheet.width) if column != path and may_be_labels(sheet, column)]
    is_unlabelled_test = split_named_in(sheet.path.stem) == "test" and len(others) > 1 and not has_boxes(sheet)
    if is_unlabelled_test and not contents.choice.target and not one_hot_columns(sheet, others):
        return sheet.find("target", "question", *CLASS_HEADINGS) is not None
    return any(share(map(split_named_in, sheet.cells_of(column))) < 1 for column in others)


def contradicts(sheet: Sheet, class_of: dict[str, str], contents: Contents) -> bool:
    """Whether its column of classes sorts the images otherwise than `class_of`, which goes by their paths."""
    path, label = path_column(sheet, contents), sheet.find(*CLASS_HEADINGS)
    if path is None or label is None:
        return False
    rows = [cells for _, cells in sheet.sample if len(cells) > max(path, label) and cells[label]]
    pairs = {(class_of.get(contents.finder.find(cells[path], sheet.path) or ""), cells[label]) for cells in rows}
    known = [(folder, label) for folder, label in pairs if folder]
    return any(len(set(side)) < len(known) for side in zip(*known, strict=True))


def read_lists(sheets: dict[str, Sheet], contents: Contents) -> Collection:
    """`sheets` are by split."""
    choice = contents.choice
    layouts = {sheet: layout_of(sheet, contents) for sheet in sheets.values() if not _is_spaced(sheet)}
    first = leading(sheets)
    if choice.task == "regression" and any(layout.corners for layout in layouts.values()):
        raise choice.error("boxes have classes. To predict a column's values, name it with `target`.", "task")
    are_values = choice.task == "regression" or (
        not choice.task and first in layouts and layouts[first].has_values(choice)
    )
    pictures = []
    for split, sheet in sheets.items():
        layout = layouts.get(sheet)
        rows = list(layout.pictures(split, are_values) if layout else _spaced(sheet, split, are_values))
        if not are_values and not choice.is_format_1 and not (layout and layout.question is not None):
            lines = {picture.label: line for line, picture in reversed(rows) if picture.label}
            heading = sheet.header[layout.label] if layout and layout.label is not None else ""
            check_labels(sheet.path, heading, dict(sorted(lines.items(), key=lambda item: item[1])))
        pictures += _found(rows, sheet, contents, are_values)
    if len({picture.label is None for picture in pictures}) > 1:
        bare = next(picture for picture in pictures if picture.label is None)
        raise InputError(f"{bare.path} is listed without a label, and others have one. Add it, or drop the line.")
    if len({picture.question is None for picture in pictures}) > 1:
        raise InputError("Only some of the lists have a column named question. Give it to all of them.")
    is_split = UNSPLIT not in sheets or any(layout.split.columns for layout in layouts.values())
    are_values = are_values and any(picture.label for picture in pictures)
    return Collection(pictures, are_values=are_values, has_settled_splits=is_split)


def _found(rows: list[tuple[int, Picture]], sheet: Sheet, contents: Contents, are_values: bool) -> list[Picture]:
    """The sound rows, with the paths of their images. The boxes of one image are joined."""
    finder = contents.finder if contents.is_folder else Finder(sheet.path.parent, contents.choice.images)
    pictures, known, incomplete = [], dict[str, Picture](), set()
    for line, picture in rows:
        path = finder.find(picture.path, sheet.path)
        earlier = known.get(path or "")
        if problem := _problem(picture):
            contents.skips.add(f"{sheet.path}, line {line}: {problem}.")
            incomplete.add(path)
        elif not path:
            contents.skips.add(f"{sheet.path}, line {line}: cannot find the image '{picture.path}'.")
        elif earlier and picture.boxes is not None:
            earlier.boxes = earlier.boxes or []
            earlier.boxes += picture.boxes
        elif (
            earlier
            and earlier.label != picture.label
            and not (are_values or picture.question or contents.choice.is_format_1)
        ):
            raise refuse_several(f"{sheet.path}, line {line}: {picture.path}", [str(earlier.label), str(picture.label)])
        else:
            picture.path, known[path] = path, picture
            pictures.append(picture)
    for picture in pictures:
        picture.has_all_boxes = picture.boxes is None or picture.path not in incomplete
    return pictures


def _problem(picture: Picture) -> str | None:
    if picture.label == "":
        return f"{picture.path} has no label"
    if picture.question is not None and not 0 < len(words_of(picture.question)) <= LONGEST_QUESTION:
        return f"a question needs from 1 to {LONGEST_QUESTION} words"
    return next((f"the box {defect}" for box in picture.boxes or () if (defect := box.defect())), None)


def _is_spaced(sheet: Sheet) -> bool:
    matches = (SPACED.fullmatch(cell) for cell in [sheet.header[0], *sheet.cells_of(0)])
    return share(match and match[2] for match in matches) >= 0.5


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
