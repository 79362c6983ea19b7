"""Images whose folders or file names say their split and class."""

import logging
import os
import re
from collections import Counter
from pathlib import Path

from eblcli.errors import InputError

from ..names import SPLIT_WORDS, split_named_in
from ..pictures import UNSPLIT, Collection, Picture
from ..selection import Skips
from .finder import IMAGE_FOLDERS

log = logging.getLogger(__name__)

NUMBERED = re.compile(r"(?:(.*?[^\W\d_].*?)[-_. ]*|(\d{1,2})[-_. ]+)\(?\d+\)?")
CAMERA_NAMES = re.compile(r"(img|dscf?|dscn|pxl|image|photo|frame|screenshot|p)([-_ \d].*)?", re.IGNORECASE)


def read_folders(root: Path, images: list[str], labels: str | None, skips: Skips) -> Collection:
    """`images` are the paths below `root`."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for path in images:
        groups.setdefault(tuple(path[len(str(root)) + 1 :].split(os.sep)[:-1]), []).append(path)  # noqa: PTH206
    layout = _layout(list(groups))
    pictures = [Picture(path, *layout[folders]) for folders, paths in groups.items() for path in paths]

    if labels != "folders" and (labels or len({picture.label for picture in pictures} - {None}) < 2):
        names = [None if labels == "none" else _class_in_name(picture.path) for picture in pictures]
        if labels or _are_classes(names):
            for picture, name in zip(pictures, names, strict=True):
                picture.label = name
    if not any(picture.label for picture in pictures):
        if labels in ("names", "folders"):
            raise InputError(f"{root}: found no classes in the {labels}. Expected cat/1.jpg, or cat.1.jpg.")
        return Collection(pictures)
    for picture in pictures:
        if not picture.label:
            skips.add(f"{picture.path} has no class in its folder or its name, as the others do.")
    return Collection([picture for picture in pictures if picture.label])


def _layout(folders: list[tuple[str, ...]]) -> dict[tuple[str, ...], tuple[str, str | None]]:
    """The split and the class for each folder that holds images."""
    depth = 0
    while all(len(parts) > depth + 1 and parts[depth] == folders[0][depth] for parts in folders):
        if folders[0][depth].lower() in SPLIT_WORDS:
            break
        depth += 1  # a wrapper, as from an archive
    tops = {parts[depth] for parts in folders if len(parts) > depth}
    splits = {top: split_named_in(top) for top in tops}
    # A class may be called `train`. Then its neighbours are classes too, and it has no classes inside.
    has_inner = any(len(parts) > depth + 1 and splits[parts[depth]] for parts in folders)
    named = [split for split in splits.values() if split]
    is_split = (len(named) == len(tops) or (has_inner and len(named) > 1)) and len(set(named)) == len(named)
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


def _class_in_name(path: str) -> str | None:
    match = NUMBERED.fullmatch(path[path.rfind(os.sep) + 1 : path.rfind(".")])
    return match and (match[1] or match[2])


def _are_classes(names: list[str | None]) -> bool:
    counts = Counter(filter(None, names))
    is_plausible = 2 <= len(counts) <= counts.total() / 2 and counts.total() >= len(names) / 2
    if not is_plausible or any(map(CAMERA_NAMES.fullmatch, counts)):
        return False
    log.info(f"Classes are taken from the file names: {', '.join(list(counts)[:10])}. `labels: none` ignores them.")
    return True
