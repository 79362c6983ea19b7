"""Tells what a path holds. Where it could be read in two ways, it says so and does not guess."""

import logging
import os
import re
from functools import partial
from pathlib import Path

import numpy as np

from eblcli.errors import InputError

from .. import images
from ..dataset import Dataset
from ..fitting import Input
from ..formats.matrix import read_matrix
from ..formats.numpy_files import read_npy, read_npz
from ..formats.sheet import Sheet
from ..names import files_below, split_in_path, split_named_in, suffix_of, words
from ..pictures import UNSPLIT, Collection, Picture
from ..selection import Selection, Skips
from . import amat, arrays, cifar, coco, folders, lists, tables, voc, yolo
from .finder import Finder

log = logging.getLogger(__name__)

MATRIX = re.compile(r".*(\.npy|(\.mat|\.idx\d?|idx\d-\w+|ubyte)(\.gz)?)", re.IGNORECASE)
KNOWN = "images in class folders, VOC, COCO or YOLO boxes, CSV, IDX, CIFAR batches, .npy, .npz, .amat or .mat"
FILES_TO_SNIFF = 50


def read_source(path: Path, choice: Selection, input: Input, skips: Skips) -> Dataset | Collection:
    if path.is_dir():
        return _Folder(path, choice, input, skips).read()
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return arrays.assemble({k: partial(np.asarray, a) for k, a in read_npz(path).items()}, str(path), choice.task)
    if MATRIX.fullmatch(path.name):
        return _matrices([file for file in path.parent.iterdir() if _are_companions(file, path)], path, choice)
    if cifar.BATCH.fullmatch(path.name):
        return cifar.read_cifar([path])
    if suffix == ".amat":
        return amat.read_amat({UNSPLIT: path}, choice.task)
    if suffix == ".json":
        return coco.read_coco({UNSPLIT: path}, Finder(path.parent, choice.images), skips)
    if suffix == ".xml":
        return voc.read_voc(path.parent, [path], Finder(path.parent, choice.images), skips)
    if suffix in tables.SUFFIXES:
        return _sheets({UNSPLIT: path}, choice, input, skips)
    if suffix in images.SUFFIXES:
        return Collection([Picture(str(path))])
    if yolo.is_names_file(str(path)):
        return _Folder(path.parent, choice, input, skips).read()
    if suffix in (".yaml", ".yml"):
        raise InputError(f"{path} holds settings. Run `ebl dataset build {path}`, and use the folder that it writes.")
    advice = {".xlsx": "Save it as CSV.", ".xls": "Save it as CSV.", ".zip": "Unpack it.", ".gz": "Unpack it."}
    raise InputError(f"Cannot tell what {path} is. {advice.get(suffix, f'ebl reads {KNOWN}.')}")


class _Folder:
    def __init__(self, root: Path, choice: Selection, input: Input, skips: Skips) -> None:
        self.root, self.choice, self.input, self.skips = root, choice, input, skips
        self.images, self.others = list[str](), list[Path]()
        for path in files_below(root):
            if suffix_of(path) in images.SUFFIXES:
                self.images.append(path)
            else:
                self.others.append(Path(path))

    def read(self) -> Dataset | Collection:
        root, choice = self.root, self.choice
        if choice.labels or choice.patches:
            found = (
                folders.read_folders(root, self.images, choice.labels or "none", self.skips) if self.images else None
            )
        else:
            found = self._boxes()
        if found:
            return found
        matrices = [file for file in self.others if MATRIX.fullmatch(file.name) and file.parent == root]
        if matrices and (len(matrices) > 1 or len(self.images) < 2):
            return _matrices(matrices, root, choice)
        sheets = [file for file in self._ending(".csv", ".tsv") if file.parent == root]
        if self.images:
            has_folders = len({path[: path.rfind(os.sep)] for path in self.images}) > len(sheets)
            listing = [] if has_folders else [file for file in sheets if lists.lists_images(Sheet(file), choice)]
            if listing:
                return _sheets(self._by_split(listing), choice, self.input, self.skips)
            collection = folders.read_folders(root, self.images, None, self.skips)
            if not any(picture.label for picture in collection.pictures):
                if unread := self._ending(".json", ".xml", *tables.SUFFIXES):
                    log.warning(f"Found no labels for the images. If {unread[0]} has them, name it as the source.")
            elif sheets:
                log.info(f"Labels come from folders and file names. To use {sheets[0].name}, name it as the source.")
            return collection
        if batches := [file for file in self.others if cifar.BATCH.fullmatch(file.name)]:
            return cifar.read_cifar(batches)
        if files := self._ending(".amat"):
            return amat.read_amat(self._by_split(files), choice.task)
        if sheets:
            return _sheets(self._by_split(sheets), choice, self.input, self.skips)
        if len(files := self._ending(".npz")) == 1:
            return read_source(files[0], choice, self.input, self.skips)
        if matrices := [file for file in self.others if MATRIX.fullmatch(file.name)]:
            return _matrices(matrices, root, choice)
        if any(file.name == "data_batch_1" for file in self.others):
            raise InputError(f"{root} holds CIFAR's pickles, which ebl never loads. Use its binary version.")
        raise InputError(f"Found no data in {root}. ebl reads {KNOWN}.")

    def _boxes(self) -> Collection | None:
        texts = [file for file in self.others if file.suffix.lower() == ".txt" or yolo.is_names_file(str(file))]
        xml, spread = self._ending(".xml"), texts[:: len(texts) // FILES_TO_SNIFF + 1]
        found = {
            "voc": xml if any(voc.is_voc(file) for file in xml[:FILES_TO_SNIFF]) else [],
            "coco": [file for file in self._ending(".json")[:FILES_TO_SNIFF] if coco.is_coco(file)],
            "yolo": texts if any(map(yolo.is_label_file, spread)) else [],
        }
        formats = [name for name, files in found.items() if files and self.choice.format in (None, name)]
        if len(formats) > 1:
            raise InputError(
                f"{self.root} has boxes as {' and '.join(formats)}. Choose with format={formats[0]}, "
                f"or name the labels themselves, such as {found[formats[0]][0].parent}."
            )
        if not formats:
            if self.choice.format:
                raise self.choice.error(f"found no {self.choice.format} labels in {self.root}.", "format")
            return None

        finder, files = Finder(self.root, self.choice.images), found[formats[0]]
        if formats == ["voc"]:
            collection = voc.read_voc(self.root, files, finder, self.skips)
        elif formats == ["coco"]:
            instances = [file for file in files if file.name.startswith("instances_")]  # beside keypoints and captions
            collection = coco.read_coco(self._by_split(instances or files), finder, self.skips)
        else:
            collection = yolo.read_yolo(self.root, files, self.images, finder, self.skips)
        if unused := set(self.images) - {picture.path for picture in collection.pictures}:
            log.warning(
                f"{len(unused):,} images have no {formats[0]} labels and are not used, such as {min(unused)}. "
                "`labels: folders` reads class folders instead of boxes."
            )
        return collection

    def _ending(self, *suffixes: str) -> list[Path]:
        return [file for file in self.others if file.suffix.lower() in suffixes]

    def _by_split(self, files: list[Path]) -> dict[str, Path]:
        named = {split_named_in(file.stem) or split_in_path(file, self.root): file for file in files}
        if len(named) < len(files) or (UNSPLIT in named and len(named) > 1):
            choices = ", ".join(str(file.relative_to(self.root)) for file in files[:10])
            raise InputError(f"{self.root} has several files that could be the data: {choices}. Name one of them.")
        return named


def _sheets(files: dict[str, Path], choice: Selection, input: Input, skips: Skips) -> Dataset | Collection:
    sheets = {split: Sheet(file, choice.decimal, input.decimal) for split, file in files.items()}
    if all(lists.lists_images(sheet, choice) for sheet in sheets.values()):
        return lists.read_lists(sheets, choice, skips)
    return tables.read_tables(sheets, choice, input.columns, skips)


def _matrices(files: list[Path], source: Path, choice: Selection) -> Dataset:
    root = source if source.is_dir() else source.parent
    readers = {
        # A file beside its own archive is one file, and the plain one wins.
        str(file.relative_to(root)).removesuffix(".gz"): partial(
            read_npy if file.suffix.lower() == ".npy" else read_matrix, file
        )
        for file in sorted(files, reverse=True)
    }
    return arrays.assemble(readers, str(source), choice.task)


def _are_companions(file: Path, named: Path) -> bool:
    """Whether the names differ only in what says inputs, labels or classes."""
    plain = [set(words(path.name)) - {*arrays.ROLES, "dat", "cat", "gz"} for path in (file, named)]
    return file == named or (plain[0] == plain[1] and bool(MATRIX.fullmatch(file.name) and arrays.role_of(named.name)))
