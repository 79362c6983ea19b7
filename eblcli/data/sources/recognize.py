"""Tells what a path holds. Where it could be read in two ways, it says so and does not guess."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from ..dataset import Dataset
from ..fitting import Input
from ..formats.matrix import read_matrix
from ..formats.numpy_files import read_npy, read_npz
from ..formats.sheet import Sheet
from ..names import files_in, words
from ..pictures import images
from ..pictures.collection import Collection, Picture, without_repeats
from ..selection import Selection, Skips
from . import amat, arrays, cifar, folders, hugging_face, lists, svmlight, tables, unread, yolo, yolo_yaml
from .box_formats import containing, read_boxes
from .class_sets import as_class_sets
from .coco import read_json
from .contents import Contents
from .entries import read_files_for_many_images
from .image_folders import read_image_folder
from .inspection import read_inspection
from .pairing import read_masks
from .recordings import read_archive, read_recordings
from .split_lists import keep_stated_splits

log = logging.getLogger(__name__)

MATRIX = re.compile(r".*(\.npy|(\.mat|\.idx\d?|idx\d-\w+|ubyte)(\.gz)?)", re.IGNORECASE)
KNOWN = (
    "images in class folders, boxes as VOC, COCO, YOLO and others, CSV, SVMlight, IDX, CIFAR batches, "
    "sounds, .ts, .npy, .npz, .amat or .mat"
)
ADVICE = {".xlsx": "Save it as CSV.", ".xls": "Save it as CSV.", ".zip": "Unpack it.", ".gz": "Unpack it."}
ADVICE |= dict.fromkeys([".json", ".jsonl", ".xml", ".tfrecord", ".record"], unread.CONVERT)

Reader = Callable[[Contents], Dataset | Collection | None]  # None if the source is not of its kind


def read_source(path: Path, choice: Selection, input: Input, skips: Skips) -> Dataset | Collection:
    if path.suffix.lower() in (".names", ".labels") and yolo.NAMES_FILE.fullmatch(path.name):
        path = path.parent
    contents = Contents.of(path, choice, input, skips)
    for read in (*READERS_FOR.get(choice.task or "", ()), *(FOLDER_READERS if contents.is_folder else FILE_READERS)):
        if (found := read(contents)) is not None:
            return _finished(found, contents) if isinstance(found, Collection) else found
    raise _unknown(contents)


def _finished(collection: Collection, contents: Contents) -> Collection:
    """What holds for pictures in every format."""
    pictures, choice = collection.pictures, contents.choice
    keep_stated_splits(collection, contents)
    if choice.task == "multi_label":
        return as_class_sets(collection, contents.skips)
    if choice.is_format_1:  # such a run took background from every image
        collection.pictures = [replace(picture, has_all_boxes=True) for picture in pictures]
    if choice.is_format_1 or not collection.has_boxes:
        return collection
    if not any(picture.boxes or picture.flawed_boxes for picture in pictures) and not choice.is_lenient:
        reason = contents.skips.reasons[0] if contents.skips.reasons else "To use the images alone, add labels=none."
        raise InputError(f"Found no boxes in the labels of {contents.source}. {reason}")
    if incomplete := [picture.path for picture in pictures if not picture.has_all_boxes]:
        log.warning(
            f"{len(incomplete):,} images may show objects whose labels were lost or skipped, "
            f"so they teach no background. One is {incomplete[0]}."
        )
    repeats = 0
    for picture in pictures:
        distinct = without_repeats(picture.boxes or ())
        repeats += len(picture.boxes or ()) - len(distinct)
        if not collection.category_ids:  # COCO's own scores count a repeated box twice
            picture.boxes = distinct
    if repeats:
        log.info(f"{repeats:,} boxes only repeat others, and give no further samples.")
    return collection


def _unknown(contents: Contents) -> InputError:
    source, suffix = contents.source, contents.source.suffix.lower()
    if any(file.name == "data_batch_1" for file in contents.others):
        return InputError(f"{contents.root} holds CIFAR's pickles, which ebl never loads. Use its binary version.")
    if contents.is_folder:
        return InputError(f"Found no data in {source}. ebl reads {KNOWN}.")
    if suffix in (".yaml", ".yml"):
        return InputError(
            f"{source} holds settings. Run `ebl dataset build {source}`, and use the folder that it writes."
        )
    if suffix == ".json":
        read_json(source)  # which says where it is damaged
    return InputError(f"Cannot tell what {source} is. {ADVICE.get(suffix, f'ebl reads {KNOWN}.')}")


def _folders_as_chosen(contents: Contents) -> Collection | None:
    is_chosen = contents.choice.labels or contents.choice.patches
    return folders.read_folders(contents, contents.choice.labels or "none") if is_chosen and contents.images else None


def _boxes(contents: Contents) -> Collection | None:
    is_declined = contents.is_folder and (contents.choice.labels or contents.choice.patches)
    return None if is_declined else read_boxes(contents)


def _data_yaml(contents: Contents) -> Collection | None:
    return yolo_yaml.read_data_yaml(contents) if yolo_yaml.is_data_yaml(contents.source) else None


def _hugging_face(contents: Contents) -> Collection | None:
    files = list(filter(containing(rb'"file_name"', within=4096), contents.ending(".jsonl")))
    return read_files_for_many_images(hugging_face.entries, files, contents) if files else None


def _one_image(contents: Contents) -> Collection | None:
    return Collection([Picture(str(contents.source))]) if contents.source.suffix.lower() in images.SUFFIXES else None


def _sheets(contents: Contents) -> Dataset | Collection | None:
    choice, input = contents.choice, contents.input
    files = contents.ending(".csv", ".tsv") if contents.is_folder else contents.ending(*tables.SUFFIXES)
    if not (files := [file for file in files if file.parent == contents.root]):
        return None
    sheets = {split: Sheet(file, choice.decimal, input.decimal) for split, file in contents.by_split(files).items()}
    if all(lists.lists_images(sheet, contents) for sheet in sheets.values()):
        return lists.read_lists(sheets, contents)
    if choice.images:
        raise choice.error(f"no column of {files[0]} names the images in {choice.images}.", "images")
    return tables.read_tables(sheets, choice, input.columns, contents.skips)


def _svmlight(contents: Contents) -> Dataset | None:
    others = [] if contents.images else contents.others
    files = [file for file in others if file.parent == contents.root and svmlight.is_svmlight(file)]
    return svmlight.read_svmlight(contents.by_split(files), contents.choice, contents.input.columns) if files else None


def _cifar(contents: Contents) -> Dataset | None:
    batches = [file for file in contents.others if cifar.BATCH.fullmatch(file.name)]
    return cifar.read_cifar(batches) if batches else None


def _amat(contents: Contents) -> Dataset | None:
    files = contents.ending(".amat")
    return amat.read_amat(contents.by_split(files), contents.choice) if files else None


def _npz(contents: Contents) -> Dataset | None:
    if len(files := contents.ending(".npz")) != 1:
        return None
    members = {name: partial(np.asarray, array) for name, array in read_npz(files[0]).items()}
    return arrays.assemble(members, str(files[0]), contents.choice, contents.input)


def _matrices_at_the_top(contents: Contents) -> Dataset | None:
    """One matrix beside many images is not the data."""
    files = [file for file in contents.others if MATRIX.fullmatch(file.name) and file.parent == contents.root]
    return _read_matrices(files, contents) if len(files) > 1 or len(contents.images) < 2 else None


def _matrices_anywhere(contents: Contents) -> Dataset | None:
    return _read_matrices([file for file in contents.others if MATRIX.fullmatch(file.name)], contents)


def _matrix_with_companions(contents: Contents) -> Dataset | None:
    if not MATRIX.fullmatch(contents.source.name):
        return None
    return _read_matrices(
        [file for file in {contents.source, *files_in(contents.root)} if _are_companions(file, contents.source)],
        contents,
    )


def _read_matrices(files: list[Path], contents: Contents) -> Dataset | None:
    readers = {
        # A file beside its own archive is one file, and the plain one wins.
        str(file.relative_to(contents.root)).removesuffix(".gz"): partial(
            read_npy if file.suffix.lower() == ".npy" else read_matrix, file
        )
        for file in sorted(files, reverse=True)
    }
    return arrays.assemble(readers, str(contents.source), contents.choice, contents.input) if files else None


def _are_companions(file: Path, named: Path) -> bool:
    """Whether the names differ only in what says inputs, labels or classes, and in the type of their values."""
    telling = {*arrays.ROLES, "dat", "cat", "gz", "idx2", "int", "ubyte"}
    plain = [set(words(path.name)) - telling for path in (file, named)]
    return file == named or (plain[0] == plain[1] and bool(MATRIX.fullmatch(file.name) and arrays.role_of(named.name)))


def _mask_files(contents: Contents) -> Collection | None:
    return None if contents.choice.format else read_masks(contents)


# The first that recognises the source reads it.
READERS_FOR: dict[str, list[Reader]] = {"masks": [_mask_files], "defects": [read_inspection]}
FOLDER_READERS: list[Reader] = [
    _folders_as_chosen,
    _boxes,
    _svmlight,
    _matrices_at_the_top,
    read_archive,
    read_recordings,
    unread.refuse_known_formats,
    _hugging_face,
    read_image_folder,
    _cifar,
    _amat,
    _sheets,
    _npz,
    _matrices_anywhere,
]
FILE_READERS: list[Reader] = [
    _one_image,
    _npz,
    _matrix_with_companions,
    _cifar,
    _amat,
    _data_yaml,
    _svmlight,
    _boxes,
    read_archive,
    read_recordings,
    unread.refuse_known_formats,
    _hugging_face,
    _sheets,
]
