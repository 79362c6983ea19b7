"""Finds the image that a label file names. Such names are often bare, or from another computer."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PureWindowsPath

from ..formats.text import names_in
from ..images import SUFFIXES
from ..names import files_below, split_named_in, suffix_of
from ..pictures import Picture
from ..selection import Skips

IMAGE_FOLDERS = ("images", "jpegimages", "imgs", "img")


class Finder:
    def __init__(self, root: Path, images: Path | None) -> None:
        """`root` holds the labels. Images are in `images` if that is given, and else in or beside `root`."""
        self._root, self._images = root.absolute(), images

    def find(self, name: str, label_file: Path) -> str | None:
        written, label_file = name.replace("\\", "/"), label_file.absolute()
        for folder in [self._images] if self._images else [label_file.parent, self._root]:
            if os.path.isfile(path := os.path.join(folder, written)):  # noqa: PTH113, PTH118
                return os.path.normpath(path)
        named = PureWindowsPath(name)
        has_suffix = named.suffix.lower() in SUFFIXES
        candidates = self._by_stem.get(_key(named.stem if has_suffix else named.name), [])
        if _key(named.parent.name) in self._folder_names:  # dog/7.png is not cat/7.png
            candidates = [path for path in candidates if _key(Path(path).parent.name) == _key(named.parent.name)]
        # Of several, the one whose path shares the most names with the written path and with the label file's.
        hints = {*named.parts, *label_file.parts, split_named_in(label_file.name)}
        scores = [
            sum(part in hints or split_named_in(part) in hints - {None} for part in Path(p).parts) for p in candidates
        ]
        best = [path for path, score in zip(candidates, scores, strict=True) if score == max(scores)]
        return best[0] if len(best) == 1 else None

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        for folders in self._places():
            index = defaultdict(list)
            for path in (path for folder in folders for path in files_below(folder) if suffix_of(path) in SUFFIXES):
                index[_key(Path(path).stem)].append(path)
            if index:
                return index
        return {}

    @cached_property
    def _folder_names(self) -> set[str]:
        """Those that can tell images apart."""
        names = {_key(Path(path).parent.name) for paths in self._by_stem.values() for path in paths}
        return names - set(IMAGE_FOLDERS)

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


def stems_in(listing: Path) -> list[str]:
    """The images that a list of a split names, whether by path, file name or stem."""
    named = map(PureWindowsPath, names_in(listing))
    return [path.stem if path.suffix.lower() in SUFFIXES else path.name for path in named]
