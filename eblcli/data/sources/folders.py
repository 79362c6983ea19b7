"""Images whose folders or file names say their split and class."""

import logging
import re
from collections import Counter
from pathlib import Path

from eblcli.errors import InputError

from ..names import (
    IMAGE_FOLDERS,
    SPLIT_WORDS,
    parent_of,
    split_named_in,
    splits_named_in,
    stem_of,
    words,
)
from ..pictures.collection import UNSPLIT, Collection, Picture
from .contents import Contents

log = logging.getLogger(__name__)

NUMBERED = re.compile(r"(?:(.*?[^\W\d_].*?)[-_. ]*|(\d{1,2})[-_. ]+)\(?\d+\)?")
CAMERA_NAMES = re.compile(r"(img|dscf?|dscn|pxl|image|photo|frame|screenshot|p)([-_ \d].*)?", re.IGNORECASE)
SPLIT_IN_NAME = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)})(set|\d+(?=[-_. ]))?(?![a-z])[-_. ]*", re.IGNORECASE)


def classes_by_folder(contents: Contents) -> dict[str, str]:
    """The class of each picture. Empty unless the folders are classes, and not parts such as images_1 and images_2."""
    classes = {picture.path: picture.label for picture in by_folders(contents.root, contents.pictures) if picture.label}
    names = set(classes.values())
    are_parts = all(not set(words(name)).isdisjoint(IMAGE_FOLDERS) for name in names)
    if are_parts and len({re.sub(r"\d+", "", name) for name in names}) == 1:
        return {}
    return classes if len(names) > 1 else {}


def read_folders(contents: Contents, labels: str | None) -> Collection:
    """`labels` says where the classes are, if the user did."""
    root, pictures = contents.root, by_folders(contents.root, contents.pictures)
    if labels == "folders" and len({picture.label for picture in pictures}) < 2:
        pictures = by_folders(root, contents.images)  # what looks like masks is a class after all
    classes = {picture.label for picture in pictures if picture.label}
    bare = sorted(name for name in classes if name.lower() in IMAGE_FOLDERS)
    if bare and len(classes) > 1 and not labels and not contents.choice.is_format_1:
        raise InputError(
            f"{root}: cannot tell whether {', '.join(sorted(classes)[:10])} are classes. "
            f"Name the folder {bare[0]} as the source, or add labels=folders if they are."
        )

    if labels != "folders" and (labels or len(classes) < 2):
        paths = [picture.path for picture in pictures]
        names: list[str | None] = [None] * len(paths) if labels == "none" else _classes_in_names(paths)
        if labels or _are_classes(names):
            for picture, name in zip(pictures, names, strict=True):
                picture.label = name
    if not any(picture.label for picture in pictures):
        if labels in ("names", "folders"):
            raise InputError(f"{root}: found no classes in the {labels}. Expected cat/1.jpg, or cat.1.jpg.")
        return Collection(pictures)
    for picture in pictures:
        if not picture.label:
            contents.skips.add(f"{picture.path} has no class in its folder or its name, as the others do.")
    return Collection([picture for picture in pictures if picture.label])


def by_folders(root: Path, images: list[str]) -> list[Picture]:
    groups: dict[str, list[str]] = {}
    for path in images:
        groups.setdefault(parent_of(path), []).append(path)
    parts = {folder: Path(folder).relative_to(root).parts for folder in groups}
    layout = _layout(list(parts.values()))
    return [Picture(path, *layout[parts[folder]]) for folder, paths in groups.items() for path in paths]


def _layout(folders: list[tuple[str, ...]]) -> dict[tuple[str, ...], tuple[str, str | None]]:
    """The split and the class for each folder that holds images."""
    depth = 0
    while all(len(parts) > depth + 1 and parts[depth] == folders[0][depth] for parts in folders):
        if folders[0][depth].lower() in SPLIT_WORDS:
            break
        depth += 1  # a wrapper, as from an archive
    tops = {parts[depth] for parts in folders if len(parts) > depth}
    splits = splits_named_in(tops)
    # A class may be called `train`. Then its neighbours are classes too, and it has no classes inside.
    has_inner = any(len(parts) > depth + 1 and splits[parts[depth]] for parts in folders)
    named = [split for split in splits.values() if split]
    are_distinct = len(set(named)) == len(named) or {"train"} < set(named)  # test_tube and test_strip are classes
    is_split = (len(named) == len(tops) or (has_inner and len(named) > 1)) and are_distinct
    if not is_split and has_inner and "train" in named and len(tops) == 2:
        raise InputError(f"Cannot tell whether {' and '.join(sorted(tops))} are splits. Name them train, val or test.")
    is_split_inside = all(len(parts) > depth + 1 and parts[depth + 1].lower() in SPLIT_WORDS for parts in folders)

    layout: dict[tuple[str, ...], tuple[str, str | None]] = {}
    for parts in folders:
        top, *inner = parts[depth:] or (None,)
        if is_split:  # archives repeat a split's folder, or add one called images
            inner = [name for name in inner if name != top and name.lower() not in IMAGE_FOLDERS]
            split = splits[top] if top else None
            layout[parts] = split or UNSPLIT, inner[0] if inner and split else None
        elif is_split_inside:
            layout[parts] = SPLIT_WORDS[inner[0].lower()], top
        else:
            layout[parts] = UNSPLIT, None if len(tops) == 1 and str(top).lower() in IMAGE_FOLDERS else top
    return layout


def _classes_in_names(paths: list[str]) -> list[str | None]:
    stems = list(map(stem_of, paths))
    if all(map(split_named_in, stems)):  # as in train_cat_1.jpg
        stems = [SPLIT_IN_NAME.sub("", stem, count=1) for stem in stems]
    return [match and (match[1] or match[2]) for match in map(NUMBERED.fullmatch, stems)]


def _are_classes(names: list[str | None]) -> bool:
    counts = Counter(filter(None, names))
    is_plausible = 2 <= len(counts) <= counts.total() / 2 and counts.total() >= len(names) / 2
    if not is_plausible or any(map(CAMERA_NAMES.fullmatch, counts)):
        return False
    log.info(f"Classes are taken from the file names: {', '.join(list(counts)[:10])}. `labels: none` ignores them.")
    return True
