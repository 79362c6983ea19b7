"""Decides where the labels of a folder of images are: in its folders, in lists beside them, or in the files' names."""

import logging
from contextlib import suppress
from pathlib import Path

from eblcli.errors import InputError

from ..formats.sheet import Sheet
from ..pictures.collection import Collection
from . import folders, lists, masks, tables, unread
from .box_formats import MAX_SNIFFED
from .contents import Contents
from .list_columns import has_boxes

log = logging.getLogger(__name__)


def read_image_folder(contents: Contents) -> Collection | None:
    if not contents.images:
        return None
    class_of = folders.classes_by_folder(contents)
    listings = _lists_of_images(contents)
    sheets = {file: sheet for file, sheet in listings.items() if lists.labels_images(sheet, contents)}
    sheets = {file: sheet for file, sheet in sheets.items() if file.parent == contents.root} or sheets
    if sheets and (not class_of or any(has_boxes(sheet) for sheet in sheets.values())):
        if unlabelled := [file.name for file in listings if file not in sheets]:
            log.info(f"{', '.join(unlabelled)}: not used, for lack of labels.")
        return lists.read_lists({split: sheets[file] for split, file in contents.by_split([*sheets]).items()}, contents)
    if contents.choice.target and not class_of and not contents.choice.is_format_1:
        return None  # a table, with some pictures beside it
    if contents.masks:
        raise masks.HasMasksError(
            f"{contents.root} has images with masks, such as {min(contents.masks)}. "
            "To learn them, give the folder itself to `ebl new --data`. "
            "To leave them out, add labels=folders for the classes of the folders, or else labels=none."
        )
    if not class_of and not contents.choice.is_format_1:
        unread.refuse_unread_labels(contents, understood=listings)
    for file, sheet in sheets.items():
        if lists.contradicts(sheet, class_of, contents) and not contents.choice.is_format_1:
            raise InputError(
                f"{contents.root}: its folders and {file.name} give the images different classes. "
                f"Name {file} as the source, or add labels=folders."
            )
    if sheets:
        log.info(f"Labels come from the folders. To use {next(iter(sheets)).name}, name it as the source.")
    return folders.read_folders(contents, None)


def _lists_of_images(contents: Contents) -> dict[Path, Sheet]:
    files = [f for f in contents.ending(*tables.SUFFIXES) if f.suffix != ".txt" or f.stem not in contents.stems]
    sheets = {}
    for file in sorted(files, key=lambda file: len(file.parts))[:MAX_SNIFFED]:
        with suppress(InputError):  # some other text, which `unread` looks at
            sheet = Sheet(file, contents.choice.decimal, contents.input.decimal)
            if lists.lists_images(sheet, contents):
                sheets[file] = sheet
    return sheets
