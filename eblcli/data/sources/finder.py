"""Finds the image that a label file names. Such names are often bare, or from another computer."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path, PureWindowsPath

from ..names import IMAGE_FOLDERS, files_below, parent_of, split_named_in, stem_of, suffix_of
from ..pictures.collection import Picture
from ..pictures.images import SUFFIXES
from ..selection import Skips
from .masks import has_mask_word, masks_among


class Finder:
    def __init__(
        self, root: Path, images: Path | None, among: list[str] | None = None, suffixes: Collection[str] = SUFFIXES
    ) -> None:
        """`root` holds the labels. Images are in `images` if that is given, and else in or beside `root`.

        With `among`, only those paths are searched for a name that leads nowhere as it is written.
        """
        self._root, self._images, self._among = root.absolute(), images, among
        self._suffixes = suffixes

    def find(self, name: str, label_file: Path) -> str | None:
        """The one image that fits the name best. The name may lack its suffix."""
        written, label_file = name.replace("\\", "/"), label_file.absolute()
        named = PureWindowsPath(name)
        suffix = named.suffix.lower() if named.suffix.lower() in self._suffixes else ""
        for folder in [self._images] if self._images else [label_file.parent, self._root]:
            if suffix and os.path.isfile(path := os.path.join(folder, written)):  # noqa: PTH113, PTH118
                return os.path.normpath(path)
        by_folder = self._index.get(_key(named.stem if suffix else named.name), {})
        if (folder_name := _key(named.parent.name)) in self._folder_names:  # dog/7.png is not cat/7.png
            candidates = by_folder.get(folder_name, [])
        else:
            candidates = [path for paths in by_folder.values() for path in paths]
        if len(candidates) < 2:
            return next(iter(candidates), None)
        # Of several, the one whose path shares the most names with the written path and with the label file's.
        names = {*named.parts, *label_file.parts}
        splits = {split_named_in(part) for part in names} - {None}

        def fit(path: str) -> tuple[int, bool, bool]:
            folders = parent_of(path)
            shared = sum(part in names or split_named_in(part) in splits for part in Path(folders).parts)
            return shared, suffix_of(path) == suffix, folders == str(label_file.parent)

        *_, second, best = sorted(candidates, key=fit)
        return best if fit(best) > fit(second) else None

    @cached_property
    def _index(self) -> dict[str, dict[str, list[str]]]:
        """The paths by their stem, and then by the name of their folder."""
        index: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for path in self._search() if self._among is None else self._among:
            folder_name = parent_of(path).rpartition(os.sep)[2]
            index[_key(stem_of(path))].setdefault(_key(folder_name), []).append(path)
        return index

    def _search(self) -> list[str]:
        """The images of the nearest place that has any. Masks bear their pictures' names, but are not meant."""
        paths: list[str] = []
        top = self._root.parent if self._root.name.lower() in ("annotations", "labels") else self._root
        for folders in self._places():
            paths += [path for folder in folders for path in files_below(folder) if suffix_of(path) in SUFFIXES]
            inside = {parent_of(path).removeprefix(str(top)) for path in paths}
            if not all(map(has_mask_word, inside)):  # otherwise the pictures may lie further out
                break
        masks = masks_among(paths)
        return [path for path in dict.fromkeys(paths) if path not in masks]

    @cached_property
    def _folder_names(self) -> set[str]:
        """Those that can tell images apart."""
        return {name for by_folder in self._index.values() for name in by_folder} - set(IMAGE_FOLDERS)

    def _places(self) -> list[list[Path]]:
        if self._images:
            return [[self._images]]
        places = [[self._root]]
        for parent in self._root.parents[:2]:
            beside = [path for path in parent.glob("*/") if path.is_dir()]
            places.append([path for path in beside if path.name.lower() in IMAGE_FOLDERS])
            if self._root.name.lower() == "annotations" and parent == self._root.parent:  # COCO's own layout
                places.append([path for path in beside if split_named_in(path.name)])
        return places


def one_for_each_image(pictures: dict[Path, Picture], skips: Skips) -> list[Picture]:
    """`pictures` by label file. One whose own image is gone may have found another's, which its boxes do not fit."""
    claims = defaultdict(list)
    for file, picture in pictures.items():
        claims[picture.path].append(file)
    kept = []
    for image, files in claims.items():
        if len(files) > 1:
            closeness = [_closeness(file, Path(image)) for file in files]
            closest = [file for file, close in zip(files, closeness, strict=True) if close == max(closeness)]
            for file in files:
                if [file] != closest:
                    rival = next(other for other in closest if other != file)
                    skips.add(f"{file} and {rival} both lead to {image}. Is the first one's image missing?")
            files = closest
        kept += [pictures[files[0]]] if len(files) == 1 else []
    return kept


def _closeness(file: Path, image: Path) -> tuple[bool, int]:
    return file.stem == image.stem, len({*file.absolute().parent.parts} & {*image.parent.parts})


def _key(name: str) -> str:
    """macOS stores an accented letter as two characters, and a keyboard types it as one."""
    return unicodedata.normalize("NFC", name).lower()
