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

    if labels in ("names", "none") or (labels is None and not any(picture.label for picture in pictures)):
        for picture in pictures:
            picture.label = None if labels == "none" else _class_in_name(picture.path)
        if labels is None and not _names_are_classes(pictures):
            for picture in pictures:
                picture.label = None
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
    is_split_inside = all(len(parts) > depth + 1 and parts[depth + 1].lower() in SPLIT_WORDS for parts in folders)

    layout: dict[tuple[str, ...], tuple[str, str | None]] = {}
    for parts in folders:
        first, second, *_ = (*parts[depth:], None, None)
        if is_split:
            layout[parts] = (first and splits[first]) or UNSPLIT, second
        else:
            layout[parts] = SPLIT_WORDS[second.lower()] if is_split_inside and second else UNSPLIT, first
    is_one_folder = len({label for _, label in layout.values()}) == 1  # such as images/, which names no class
    return {parts: (split, None if is_one_folder else label) for parts, (split, label) in layout.items()}


def _class_in_name(path: str) -> str | None:
    match = NUMBERED.fullmatch(path[path.rfind(os.sep) + 1 : path.rfind(".")])
    return match and (match[1] or match[2])


def _names_are_classes(pictures: list[Picture]) -> bool:
    counts = Counter(picture.label for picture in pictures if picture.label)
    is_plausible = 2 <= len(counts) <= counts.total() / 2 and counts.total() >= len(pictures) / 2
    if not is_plausible or any(map(CAMERA_NAMES.fullmatch, counts)):
        return False
    log.info(f"Classes are taken from the file names: {', '.join(list(counts)[:10])}. `labels: none` ignores them.")
    return True
