"""Splits that a source of pictures states beside its labels: in lists such as train.txt, or in the pictures' paths."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from eblcli.errors import InputError

from ..formats.sheet import Sheet
from ..formats.text import names_in
from ..names import (
    SPLIT_WORDS,
    common_folder,
    files_in,
    parent_of,
    split_named_in,
    split_word_in,
    splits_named_in,
    stem_of,
    words,
)
from ..pictures.collection import UNSPLIT, Collection, Picture
from .coco import read_json
from .contents import Contents
from .finder import Finder
from .list_columns import path_column
from .lists import SPACED
from .stated_splits import stated_split

log = logging.getLogger(__name__)

MAX_LISTS = 500  # ImageSets has several for each class


def keep_stated_splits(collection: Collection, contents: Contents) -> None:
    """Lists go before the names of folders and files."""
    pictures = collection.pictures
    if collection.has_settled_splits or (
        contents.choice.is_format_1 and not _had_lists_in_format_1(collection, contents)
    ):
        return
    if contents.is_folder:
        _assign_listed(pictures, contents)
    if all(picture.split == UNSPLIT for picture in pictures) and not contents.choice.is_format_1:
        _assign_by_path(pictures)


def one_split_each(listed: dict[str, set[str]]) -> dict[str, str]:
    """The split of each path, from the paths of each split. One that is in several is held out, and not trained on."""
    train, held = listed.get("train", set()), listed.get("validation", set()) | listed.get("test", set())
    if train and train <= held:
        log.info("The source holds out the same images that it trains on, so those are split anew.")
        listed = {name: paths - train for name, paths in listed.items()} | {UNSPLIT: train}
    return {path: name for name in (UNSPLIT, "train", "validation", "test") for path in listed.get(name, ())}


def _had_lists_in_format_1(collection: Collection, contents: Contents) -> bool:
    """Such runs knew only YOLO's lists, and VOC's where ImageSets lay at the top. Otherwise they drew their splits."""
    if not collection.has_boxes or collection.category_ids:
        return False
    has_image_sets = any((folder / "ImageSets" / "Main").is_dir() for folder in (contents.root, contents.root.parent))
    return has_image_sets or not contents.ending(".xml", ".csv")


def _assign_listed(pictures: list[Picture], contents: Contents) -> None:
    paths = [picture.path for picture in pictures]
    finder, listed, known = Finder(contents.root, None, among=paths), defaultdict(set), set(paths)
    for file, split, spellings in _entries(contents):
        path = next(filter(None, (finder.find(name, file) for name in spellings)), None)
        if path in known:
            listed[split].add(path)
    splits = one_split_each(listed)
    for picture in pictures:
        picture.split = splits.get(picture.path, picture.split)


def _assign_by_path(pictures: list[Picture]) -> None:
    """Only if every path names a split, since `train` may also be a class."""
    folders = {parent_of(picture.path) for picture in pictures}
    common = common_folder(folders) if all(map(os.path.isabs, folders)) else ""
    splits = []
    for picture in pictures:
        names = [*reversed(Path(parent_of(picture.path).removeprefix(common)).parts), stem_of(picture.path)]
        if not (split := next(filter(None, map(split_named_in, names)), None)):
            return
        splits.append(split)
    if "train" in splits and len(set(splits)) > 1:
        for picture, split in zip(pictures, splits, strict=True):
            picture.split = split


def _entries(contents: Contents) -> Iterator[tuple[Path, str, list[str]]]:
    """For each image that a list names: the list, the split, and the ways in which its line can be read as a name."""
    for file, split in _text_lists(contents).items():
        for line in names_in(file):
            match = SPACED.fullmatch(line)
            yield file, split, [match[1]] if match else [line, re.split(r"[\s,;]", line)[0]]
    sheets = [file for file in contents.ending(".csv", ".tsv") if file.stem not in contents.stems]
    for file in sheets[:MAX_LISTS]:
        yield from ((file, split, [name]) for split, name in _rows(file, contents))
    for file in contents.ending(".json"):
        if "split" in file.stem.lower() and file.stem not in contents.stems:
            yield from ((file, split, [name]) for split, name in _names_by_split(file))


def _names_by_split(file: Path) -> Iterator[tuple[str, str]]:
    """From JSON such as {"train": ["a.jpg"], "val": ["b.jpg"]}."""
    lists = read_json(file)
    for key, split in splits_named_in(lists if isinstance(lists, dict) else ()).items():
        if split and isinstance(lists[key], list):
            yield from ((split, name) for name in lists[key] if isinstance(name, str))


def _text_lists(contents: Contents) -> dict[Path, str]:
    by_folder = defaultdict(list)
    for file in [*contents.ending(".txt", ".lst"), *_lists_above(contents.root)]:
        if file.stem not in contents.stems and split_word_in(file.stem):
            by_folder[file.parent].append(file)
    lists: dict[Path, str] = {}
    for folder, files in by_folder.items():
        if folder.parent.name == "ImageSets" and folder.name != "Main" and folder.with_name("Main") in by_folder:
            continue  # VOC's lists for its other tasks
        # VOC also has lists for each class, such as train_val.txt for the class `train`.
        whole = [file for file in files if file.stem.lower() in SPLIT_WORDS] if "ImageSets" in folder.parts else []
        files = whole or files
        if len(files) <= MAX_LISTS and not any({"fold", "folds"}.intersection(words(file.stem)) for file in files):
            splits = splits_named_in(file.stem for file in files)
            lists |= {file: splits[file.stem] or UNSPLIT for file in files}
    return lists


def _lists_above(root: Path) -> list[Path]:
    """Where the source is only the folder of the label files, the lists lie beside it."""
    if root.name.lower() not in ("annotations", "labels"):
        return []
    return sorted([*files_in(root.parent, "ImageSets/**/*.txt"), *files_in(root.parent, "*.txt")])


def _rows(file: Path, contents: Contents) -> Iterator[tuple[str, str]]:
    """The split and the image of each row of a table that states them."""
    try:
        sheet = Sheet(file)
        path = path_column(sheet, contents)
    except InputError:  # some other file
        return
    if path is None:
        return
    stated, default = stated_split(sheet, contents.choice, [path]), split_named_in(file.stem) or UNSPLIT
    if not stated.columns:
        sheet.without_header()  # which may be data, and otherwise names no image
    for line, cells in sheet.rows():
        if (split := stated.of(line, cells, default)) != UNSPLIT:
            yield split, cells[path]
