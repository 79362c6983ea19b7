"""YOLO's data.yaml, which names the classes and says where the images of each split are."""

import logging
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from eblcli.config import document
from eblcli.errors import InputError

from ..formats.text import names_in
from ..names import SPLIT_WORDS, files_below, files_in, parent_of, split_in_path, split_named_in, suffix_of
from ..pictures.collection import UNSPLIT, Collection, Picture
from ..pictures.images import SUFFIXES
from .contents import Contents
from .finder import Finder
from .split_lists import one_split_each
from .yolo import Legend, label_folder, legends_in, read_yolo

log = logging.getLogger(__name__)

MAX_CLASSES = 100_000


def is_data_yaml(file: Path) -> bool:
    """Whether it names YOLO's classes, or its splits. The YAML files of ebl itself do neither."""
    if file.suffix.lower() not in (".yaml", ".yml"):
        return False
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        text = opened.read(document.MAX_BYTES)
    keys = set(re.findall(r"""^["']?(\w+)["']? *:""", text, re.MULTILINE))
    has_splits = (
        "train" in keys and not keys.isdisjoint({"nc", "val"}) and keys.isdisjoint({"source", "layers", "data"})
    )
    return has_splits or bool(re.search(r"""^[ \t{"']*names["' ]*:""", text, re.MULTILINE))


def read_folder(files: list[Path], contents: Contents) -> Collection:
    """A folder of YOLO labels, among the text `files`. Its data.yaml files count where they lead to images."""
    root = contents.root
    beside = files_in(root.parent, "*.*") if root.name.lower() == "labels" else []
    sets = [_Set.read(file) for file in contents.ending(".yaml", ".yml") if is_data_yaml(file)]
    if _follows_splits(contents) and (found := [each for each in sets if "train" in each.images]):
        listed = {path for each in found for paths in each.images.values() for path in paths}
        if not listed.isdisjoint(contents.pictures):
            return _joined(found, contents)
    sets += [_Set.read(file) for file in beside if is_data_yaml(file)]
    legends = {each.file: each.legend for each in sets if each.legend.names} | legends_in([*contents.others, *beside])
    for each in sets:  # which says whether there are keypoints
        if each.legend.has_keypoints:
            legends = {file: Legend(legend.names, True) for file, legend in legends.items()} or {each.file: each.legend}
    return read_yolo(files, contents.pictures, legends, contents.finder, contents)


def read_data_yaml(contents: Contents) -> Collection:
    """The set that the source, a data.yaml, describes. One that only names the classes stands for its folder."""
    described = _Set.read(contents.source)
    if described.images and _follows_splits(contents):
        return described.collection(contents)
    if described.missing and _follows_splits(contents):
        raise InputError(f"{described.file}: found no images in {described.missing[0]}. Correct it, or the `path`.")
    folder = Contents.of(contents.root, contents.choice, contents.input, contents.skips)
    legends = {described.file: described.legend} | ({} if described.legend.names else legends_in(folder.others))
    return read_yolo(folder.ending(".txt"), folder.pictures, legends, folder.finder, folder)


def _follows_splits(contents: Contents) -> bool:
    """Not if the user says where the images are, nor for a run of format 1, which read the whole folder."""
    return not contents.choice.images and not contents.choice.is_format_1


@dataclass(frozen=True)
class _Set:
    file: Path
    legend: Legend
    images: dict[str, set[str]]  # by split
    missing: list[str]  # the entries that lead to no images

    @classmethod
    def read(cls, file: Path) -> "_Set":
        settings = document.read(file)
        images, missing = defaultdict[str, set[str]](set), []
        bases = _bases(file, settings.get("path"))
        for key in ("train", "val", "valid", "validation", "test"):
            value = settings.get(key)
            for entry in value if isinstance(value, list) else [value]:
                if isinstance(entry, str) and not document.is_null(entry):
                    if found := _images_at(entry, bases):
                        images[SPLIT_WORDS[key]].update(found)
                    else:
                        missing.append(f"`{key}: {entry}`")
        return cls(file, Legend(_class_names(file, settings), "kpt_shape" in settings), dict(images), missing)

    def collection(self, contents: Contents, unlisted: list[str] | None = None) -> Collection:
        """`unlisted` are further images, whose folders name a split that this set lacks."""
        for entry in self.missing:
            if entry.startswith("`train"):
                raise InputError(f"{self.file}: found no images in {entry}. Correct it, or the `path`.")
            log.warning(f"{self.file}: found no images in {entry}.")
        splits = one_split_each(self.images)
        splits |= {path: split_in_path(Path(path), contents.root) for path in unlisted or ()}
        # A list may name only some images of a folder. The label files of the others are not lost.
        folders = sorted(set(map(parent_of, splits)))
        images = [path for folder in folders for path in _files_in(folder) if suffix_of(path) in SUFFIXES]
        places = dict.fromkeys(place for folder in folders for place in (label_folder(folder), folder))
        others = [Path(path) for place in places for path in _files_in(place)]
        if not any(file.suffix.lower() == ".txt" for file in others):  # in folders that YOLO itself would not find
            others = [Path(path) for path in files_below(self.file.parent)]
        legends = legends_in([*others, *files_in(self.file.parent, "*.*")])
        files = [file for file in others if file.suffix.lower() == ".txt" and file not in legends]
        names = self.legend.names
        if legends and (not names or all(number == name for number, name in names.items())):
            names = next(iter(legends.values())).names
        legend = {self.file: Legend(names, self.legend.has_keypoints)}
        found = read_yolo(files, images, legend, Finder(self.file.parent, None, among=images), contents)
        found.pictures = [picture for picture in found.pictures if picture.path in splits]
        for picture in found.pictures:
            picture.split = splits[picture.path]
        found.has_settled_splits = True
        return found


def _joined(sets: list[_Set], contents: Contents) -> Collection:
    """Several files may describe separate sets, or the same one alike."""
    listed = {path for each in sets for paths in each.images.values() for path in paths}
    lacking = {"validation", "test"} - set(sets[0].images) if len(sets) == 1 else set()
    unlisted = [p for p in contents.pictures if p not in listed and split_in_path(Path(p), contents.root) in lacking]
    known, classes = dict[str, Picture](), list[str]()
    for each in sets:
        found = each.collection(contents, unlisted)
        classes += found.classes
        if any(known.setdefault(picture.path, picture) != picture for picture in found.pictures):
            raise contents.several([each.file for each in sets])
    pictures = list(known.values())
    if any(picture.split == "train" for picture in pictures):
        for picture in pictures:
            picture.split = "train" if picture.split == UNSPLIT else picture.split
    return Collection(pictures, list(dict.fromkeys(classes)), has_settled_splits=True)


def _class_names(file: Path, settings: document.YamlMap) -> dict[str, str] | None:
    names, count = settings.get("names"), str(settings.get("nc", ""))
    if names is None or document.is_null(names):
        has_count = count.isdecimal() and len(count) < 10 and int(count) <= MAX_CLASSES
        return {str(number): str(number) for number in range(int(count))} if has_count else None
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(numbered, dict) or not all(isinstance(name, str) and name for name in numbered.values()):
        raise InputError(f"{file}: `names` must list a name for each class.")
    return {str(number): str(name) for number, name in numbered.items()}


def _bases(file: Path, path: object) -> list[Path]:
    """The folders from which the entries may start. `path` is often one on another computer."""
    folder = file.parent
    if not isinstance(path, str) or document.is_null(path):
        return [folder]
    found = _resolved(path, [folder, folder / "datasets", folder.parent / "datasets"])
    return [found, folder] if found else [folder]


def _resolved(entry: str, bases: list[Path]) -> Path | None:
    """The file or folder as it is written, or else with ever more of its leading folders left off."""
    parts = PureWindowsPath(entry).parts
    tails = [Path(entry.replace("\\", "/"))]
    for start in range(1, len(parts)):
        if split_named_in(parts[start - 1]) and len(parts) - start <= 1:  # test/images is not images
            break
        tails.append(Path(*parts[start:]))
    if parts[:1] == ("..",) and len(tails) > 1 and split_named_in(parts[1]):  # Roboflow's ../train means ./train
        tails[:2] = tails[1], tails[0]
    places = (base / tail for tail in tails for base in bases)
    return next((Path(os.path.normpath(place)) for place in places if os.path.exists(place)), None)  # noqa: PTH110


def _images_at(entry: str, bases: list[Path]) -> list[str]:
    """An entry is a folder, or a file that lists images."""
    place = _resolved(entry, bases)
    if place is None:
        return []
    if place.is_dir() or suffix_of(place.name) in SUFFIXES:
        paths = list(files_below(place)) if place.is_dir() else [str(place)]
    else:
        paths = [str(found) for line in names_in(place) if (found := _resolved(line, [place.parent, *bases]))]
    return [path for path in paths if suffix_of(path) in SUFFIXES]


def _files_in(folder: str) -> list[str]:
    return [path for path in files_below(folder) if parent_of(path) == folder] if Path(folder).is_dir() else []
