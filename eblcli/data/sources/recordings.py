"""Sources of signals and sounds: a file for each recording, or an archive's files with a line for each."""

import logging
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..dataset import Dataset
from ..formats.sheet import Sheet, share
from ..names import files_below, split_in_path, split_named_in, spread, suffix_of
from ..pictures.collection import Collection
from ..recordings import archives, sheets, sounds
from ..recordings.decoding import decode_recordings, prepared, with_signals
from ..recordings.naming import classes_in_names, part_of_names
from ..recordings.padding import stacked
from . import folders, lists
from .box_formats import containing
from .class_sets import as_class_sets
from .contents import Contents
from .finder import Finder
from .targets import labelled

log = logging.getLogger(__name__)

MIN_SHEETS = 4  # fewer are the splits of a table
MAX_LISTS, SNIFFED_CELLS = 8, 20
LIST_FOLDERS = ("meta", "label", "annot", "list", "csv")  # beside those of the recordings
NO_CLASS = re.compile(r"(fold|part|session|subject|speaker|actor|user|participant|patient)[-_ ]?\d+", re.IGNORECASE)


def read_archive(contents: Contents) -> Dataset | None:
    choice, input = contents.choice, contents.input
    files = [file for file in contents.ending(".ts") if containing(rb"(?im)^\W*@data|@\x00d\x00a\x00t\x00a")(file)]
    if not (
        files or choice.target or choice.is_format_1 or choice.labels == "none" or input.columns or contents.images
    ):
        if contents.is_folder and len(contents.others) > 4 * MIN_SHEETS:
            return None
        files = [file for file in contents.others if archives.is_ucr(file)]
        files = [file for file in files if file.suffix.lower() == files[0].suffix.lower()]
    if not files or choice.target:
        return None
    parts = {split: archives.read_cases(file) for split, file in contents.by_split(files).items()}
    if len({(len(cases.signals[0]), bool(cases.labels)) for cases in parts.values()}) > 1:
        raise InputError(f"{contents.source}: its files differ in their channels, or in having labels.")
    signals, made = prepared(stacked([signal for cases in parts.values() for signal in cases.signals]), input)
    ends = np.cumsum([len(cases.signals) for cases in parts.values()])
    inputs, targets = dict(zip(parts, np.split(signals, ends[:-1]), strict=True)), {}
    for split, cases in parts.items():
        has_labels = cases.labels and choice.labels != "none"
        targets[split] = np.array(cases.labels) if has_labels else np.zeros((len(cases.signals), 0))
        if cases.are_values or choice.task == "regression":
            try:
                targets[split] = targets[split].astype(np.float64)
            except ValueError as error:
                raise InputError(f"{contents.source} has a target that is no number: {error}.") from None
    task = None if choice.task == "multi_label" else choice.task
    return with_signals(labelled(inputs, targets, str(contents.source), task), made)


def read_recordings(contents: Contents) -> Dataset | None:
    if not (paths := _recordings_in(contents)):
        return None
    choice, finder = contents.choice, Finder(contents.root, None, paths, {suffix_of(path) for path in paths})
    listed = _lists(contents, set(paths), finder)
    if not listed and not contents.is_folder and str(contents.source) not in paths:
        return None
    paths = [path for path in paths if Path(path) not in listed]
    contents = replace(contents, images=paths, recordings=finder)
    labelling = {file: sheet for file, sheet in listed.items() if lists.labels_images(sheet, contents)}
    if (labelling and not choice.labels) or (listed and not contents.is_folder):
        collection, groups = _from_lists(labelling or listed, contents)
        own = [name for name in choice.ignore or () if all(sheet.find(name) is None for sheet in listed.values())]
        choice = choice.model_copy(update={"ignore": own})
    elif choice.target and not choice.target[0].isdecimal() and suffix_of(paths[0]) in sheets.SUFFIXES:
        return None  # they are tables
    else:
        collection = _from_paths(contents)
        paths = [file.path for file in collection.pictures]
        groups = dict(zip(paths, part_of_names(paths, choice.group, "group"), strict=True)) if choice.group else {}
    if choice.task == "multi_label":
        collection = as_class_sets(collection, contents.skips)
    if not collection.pictures:
        raise InputError(f"{contents.source} names no recording that is there. {''.join(contents.skips.reasons[:1])}")
    return decode_recordings(collection, groups, choice, contents.input, contents.skips)


def _recordings_in(contents: Contents) -> list[str]:
    """Returns the sounds, or else the sheets, if the source is made of them. For a list, they are those near it."""
    if contents.choice.is_format_1 or contents.input.columns:
        return []
    if not contents.is_folder:
        is_recording = suffix_of(name := str(contents.source)) in sounds.SUFFIXES
        return [name] if is_recording else _near_list(contents)
    heard, read = (list(map(str, contents.ending(*suffixes))) for suffixes in (sounds.SUFFIXES, sheets.SUFFIXES))
    if heard and len(heard) >= len(contents.images):
        return heard
    are_splits = all(split_named_in(Path(path).stem) and Path(path).parent == contents.root for path in read)
    is_many = len(read) >= (1 if contents.input.channel_names else MIN_SHEETS)
    are_most = len(read) > (len(contents.images) + len(contents.others)) / 2 and 2 * len(contents.images) < len(read)
    return read if is_many and are_most and not are_splits else []


def _near_list(contents: Contents) -> list[str]:
    if contents.source.suffix.lower() not in sheets.SUFFIXES:
        return []
    sheet = Sheet(contents.source, contents.choice.decimal, contents.input.decimal)
    ignored = [sheet.find(name) for name in contents.choice.ignore or ()]
    for suffixes in (sounds.SUFFIXES, sheets.SUFFIXES):
        columns = (sheet.cells_of(column) for column in range(sheet.width) if column not in ignored)
        if any(share(suffix_of(cell) in suffixes for cell in cells) > 0.5 for cells in columns):
            root = contents.root.absolute()
            near = [root, root.parent] if root.name.lower().startswith(LIST_FOLDERS) else [root]
            for folder in [contents.choice.images] if contents.choice.images else near:
                found = [path for path in files_below(folder) if suffix_of(path) in suffixes]
                if found := [path for path in found if not Path(path).samefile(contents.source)]:
                    return found
    return []


def _lists(contents: Contents, paths: set[str], finder: Finder) -> dict[Path, Sheet]:
    """Returns the sheets that name the recordings. Among recordings that are sheets too, the topmost are tried."""
    files = sorted(
        contents.ending(*sheets.SUFFIXES), key=lambda file: (len(file.parts), any(map(str.isdigit, file.stem)))
    )
    counts = Counter(Path(path).parent for path in paths)
    crowded, found = {folder for folder, count in counts.items() if count >= MIN_SHEETS or folder != contents.root}, {}
    for file in files[:MAX_LISTS]:
        with suppress(InputError):
            sheet = Sheet(file, contents.choice.decimal, contents.input.decimal)
            for cells in (spread(sheet.cells_of(column), SNIFFED_CELLS) for column in range(sheet.width)):
                may_be_values = all(map(str.isdecimal, cells)) and str(file) in paths and file.parent in crowded
                are_names = len(set(cells)) > len(cells) / 2 and not may_be_values
                if are_names and share(finder.find(cell, file) for cell in cells) > 0.5:
                    found[file] = sheet
    return found


def _from_lists(listed: dict[Path, Sheet], contents: Contents) -> tuple[Collection, dict[str, str]]:
    by_split = {split: listed[file] for split, file in contents.by_split([*listed]).items()}
    group, groups = contents.choice.group, dict[str, str]()
    for sheet in by_split.values() if group else ():
        names, column = lists.path_column(sheet, contents) or 0, sheet.require(group or "")
        groups |= {contents.finder.find(cells[names], sheet.path) or "": cells[column] for _, cells in sheet.rows()}
    ignored = [name for name in (group, *(contents.choice.ignore or ())) if name]
    ignored = [name for name in ignored if all(sheet.find(name) is not None for sheet in by_split.values())]
    choice = contents.choice.model_copy(update={"ignore": ignored})
    log.info(f"The labels are those in {', '.join(file.name for file in listed)}.")
    collection = lists.read_lists(by_split, replace(contents, choice=choice))
    for file in collection.pictures if not collection.has_settled_splits else ():
        file.split = split_in_path(Path(file.path), contents.root)
    return collection, groups


def _from_paths(contents: Contents) -> Collection:
    """The classes are the folders, or else a part of the names."""
    choice, files = contents.choice, folders.by_folders(contents.root, contents.images)
    paths, in_folders = [file.path for file in files], {file.label for file in files if file.label}
    if choice.task == "regression" and not choice.target:
        raise choice.error("folders give classes. For values, list the recordings in a CSV file.", "task")
    names: list[str] | list[None] | None = None
    if choice.labels == "none":
        names = [None] * len(files)
    elif choice.target:
        names = part_of_names(paths, choice.target[0], "target")
    elif choice.labels == "names" or (
        not choice.labels and (len(in_folders) < 2 or all(map(NO_CLASS.fullmatch, in_folders)))
    ):
        names = classes_in_names(paths)
    if not names and len(in_folders) > 1:
        log.info(f"Classes are taken from the folders: {', '.join(sorted(in_folders)[:10])}.")
    for file, name in zip(files, names or (), strict=False):
        file.label = name
    if any(file.label for file in files):
        for file in (file for file in files if not file.label):
            contents.skips.add(f"{file.path} has no class in its folder or its name, as the others do.")
        files = [file for file in files if file.label]
    if choice.task == "regression" and not all((file.label or "").isdecimal() for file in files):
        raise choice.error("that part of the names is not always a number.", "target")
    return Collection(files, are_values=choice.task == "regression")
