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
from .class_sets import Listed, settled
from .columns import (
    CLASS_HEADINGS,
    leading,
)
from .contents import Contents
from .label_lists import lists_in
from .labels import are_sets_of_numbers, check_labels
from .list_columns import Layout, has_boxes, layout_of, may_be_labels, one_hot_columns, path_column

Rows = list[tuple[int, Picture]]  # each with its line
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
        not choice.task and not choice.label_separator and first in layouts and layouts[first].has_values(choice)
    )
    rows = {
        sheet: list(
            layouts[sheet].pictures(split, are_values, choice)
            if sheet in layouts
            else _spaced(sheet, split, are_values)
        )
        for split, sheet in sheets.items()
    }
    is_other = any(layout.corners or layout.question is not None for layout in layouts.values())
    if are_values or is_other or (choice.is_format_1 and not any(x.one_hot or x.named for x in layouts.values())):
        pictures = [picture for sheet in rows for _, picture in _found(rows[sheet], sheet, contents)]
    else:
        pictures = _with_classes(rows, layouts, contents)
    if len({picture.label is None and picture.labels is None for picture in pictures}) > 1:
        bare = next(picture for picture in pictures if picture.label is None and picture.labels is None)
        raise InputError(f"{bare.path} is listed without a label, and others have one. Add it, or drop the line.")
    if len({picture.question is None for picture in pictures}) > 1:
        raise InputError("Only some of the lists have a column named question. Give it to all of them.")
    is_split = UNSPLIT not in sheets or any(layout.split.columns for layout in layouts.values())
    are_values = are_values and any(picture.label for picture in pictures)
    return Collection(pictures, are_values=are_values, has_settled_splits=is_split)


def _with_classes(rows: dict[Sheet, Rows], layouts: dict[Sheet, Layout], contents: Contents) -> list[Picture]:
    """The pictures with one class or a set of them. All sheets are judged together, so that they are read alike."""
    choice, heading, places = contents.choice, "", dict[str, str]()
    for sheet, part in rows.items():
        column = layouts[sheet].label if sheet in layouts else None
        heading = heading if column is None else sheet.header[column]
        where = "" if column is None else f" in the column '{heading}'"
        own = dict[str, str]()
        for line, picture in part:
            if picture.label and picture.label not in own:
                own[picture.label] = f"{sheet.path}, line {line}: '{picture.label[:60]}'{where}"
        places = own | places
        if not choice.is_format_1:
            check_labels(sheet.path, own, bool(choice.label_separator) or are_sets_of_numbers(places))
    labelled = {(sheet, picture.path, picture.label) for sheet, part in rows.items() for _, picture in part}
    has_repeats = len(labelled) > len({row[:2] for row in labelled})
    lists = None if choice.is_format_1 else lists_in(places, heading, choice, has_repeats)

    listed, bare = list[Listed](), list[Picture]()
    for sheet, part in rows.items():
        has_one_column = sheet not in layouts or layouts[sheet].label is not None
        for _, picture in part if has_one_column else ():
            cell, picture.label = picture.label, None
            picture.labels = () if not cell else lists[cell] if lists else (cell,)
        for line, picture in _found(part, sheet, contents):
            if picture.labels is None:
                bare.append(picture)
            else:
                listed.append(Listed(sheet.path, line, picture))
    may_be_empty = () in (lists or {}).values() or any(layout.one_hot for layout in layouts.values())
    return settled(listed, choice, contents.skips, may_be_empty) + bare


def _found(rows: Rows, sheet: Sheet, contents: Contents) -> Rows:
    """The sound rows, with the paths of their images. The boxes of one image are joined."""
    finder = contents.finder
    found, known, incomplete = [], dict[str, Picture](), set()
    for line, picture in rows:
        path = finder.find(picture.path, sheet.path)
        earlier = known.get(path or "")
        if problem := _problem(picture):
            contents.skips.add(f"{sheet.path}, line {line}: {problem}.")
            incomplete.add(path)
        elif not path:
            kind = "recording" if contents.recordings else "image"
            contents.skips.add(f"{sheet.path}, line {line}: cannot find the {kind} '{picture.path}'.")
        elif earlier and picture.boxes is not None:
            earlier.boxes = earlier.boxes or []
            earlier.boxes += picture.boxes
        else:
            picture.path, known[path] = path, picture
            found.append((line, picture))
    for _, picture in found:
        picture.has_all_boxes = picture.boxes is None or picture.path not in incomplete
    return found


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
