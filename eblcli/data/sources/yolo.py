"""YOLO: a text file for each image, with lines of class number, centre and size as fractions of the image."""

import os
import re
from collections import defaultdict
from pathlib import Path

from eblcli.config import document
from eblcli.errors import InputError

from ..formats.text import lines_of, names_in
from ..images import probe
from ..names import SPLIT_WORDS, split_in_path
from ..pictures import Box, Collection, Picture
from ..selection import Skips
from .finder import Finder, one_for_each_image, stems_in


def is_names_file(path: str) -> bool:
    name = path[path.rfind(os.sep) + 1 :].lower()
    if name.endswith((".yaml", ".yml")):
        return bool(re.search(rb"(^|[\r\n])\W*names\W*:", Path(path).read_bytes()))
    return name.endswith(".names") or name == "classes.txt"


def is_label_file(file: Path) -> bool:
    with file.open("rb") as opened:
        fields = opened.read(400).removeprefix(b"\xef\xbb\xbf").strip().split(b"\n")[0].split()
    return (
        len(fields) >= 5
        and fields[0].isdigit()
        and all(field[:2] in (b"0.", b"0,", b"1.", b"0", b"1") for field in fields[1:3])
    )


def read_yolo(root: Path, files: list[Path], images: list[str], finder: Finder, skips: Skips) -> Collection:
    """`files` are the text files below `root`. Images there without one have no objects, as in YOLO itself."""
    beside = [file for file in root.parent.glob("*") if root.name.lower() == "labels"]
    lists = {file: _class_names(file) for file in [*files, *beside] if is_names_file(str(file))}
    has_keypoints = any(b"kpt_shape" in file.read_bytes() for file in lists)
    listed, pictures = _listed_splits(files), dict[Path, Picture]()

    def split_of(file: Path) -> str:
        return listed.get(file.stem) or split_in_path(file, root)

    for file in files:
        if file.suffix.lower() != ".txt" or file in lists:
            continue
        if not (path := finder.find(file.stem, file)):
            if is_label_file(file):
                skips.add(f"{file}: cannot find its image. Say where the images are with `images`.")
        elif not (found := probe(path)):
            skips.add(f"Cannot read {path}: it is empty, damaged, or not an image.")
        else:
            # Labelling tools write a list into each folder, and their orders may differ.
            nearest = max(lists, key=lambda other: len(os.path.commonpath([other, file])), default=None)
            names = lists[nearest] if nearest else None
            lines = ((number, line.split()) for number, line in enumerate(lines_of(file), 1) if line.strip())
            boxes = [
                _box(fields[: 5 if has_keypoints else None], names, found[:2], f"{file}, line {number}", skips)
                for number, fields in lines
            ]
            pictures[file] = Picture(path, split_of(file), None, list(filter(None, boxes)), found[:2])
    labelled = {picture.path for picture in pictures.values()}
    empty = [Picture(path, split_of(Path(path)), None, []) for path in images if path not in labelled]
    classes = dict.fromkeys(name for names in lists.values() for name in names.values())
    return Collection(one_for_each_image(pictures, skips) + empty, list(classes))


def _listed_splits(files: list[Path]) -> dict[str, str]:
    """By stem, from lists such as train.txt. A stem that is in several is left to its folders."""
    splits = defaultdict(set)
    for file in files:
        if split := SPLIT_WORDS.get(file.stem.lower()):
            for stem in stems_in(file):
                splits[stem].add(split)
    return {stem: named.pop() for stem, named in splits.items() if len(named) == 1}


def _class_names(file: Path) -> dict[str, str]:
    names = names_in(file) if file.suffix.lower() in (".names", ".txt") else document.read(file).get("names")
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(numbered, dict) or not all(isinstance(name, str) and name for name in numbered.values()):
        raise InputError(f"{file}: `names` must list a name for each class.")
    return {str(number): str(name) for number, name in numbered.items()}


def _box(
    fields: list[str], names: dict[str, str] | None, size: tuple[int, int], place: str, skips: Skips
) -> Box | None:
    try:
        number, *values = (float(field.replace(",", ".")) for field in fields)
        label = names[f"{number:g}"] if names else f"{number:g}"
        if len(values) >= 6 and len(values) % 2 == 0:  # the outline of a segment
            xs, ys = values[::2], values[1::2]
            values = [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)]
        x, y, width, height = values[:4]
    except ValueError:
        skips.add(f"{place}: expected a class number, then the centre's x and y, the width and the height.")
    except KeyError:
        skips.add(f"{place}: there is no class {fields[0]} among the {len(names or ())} names.")
    else:
        if 0 <= x <= 1 and 0 <= y <= 1 and 0 < width <= 1.5 and 0 < height <= 1.5:
            return Box(label, (x - width / 2) * size[0], (y - height / 2) * size[1], width * size[0], height * size[1])
        skips.add(f"{place}: the box {' '.join(fields[1:5])} is empty, or is not in fractions of the image.")
    return None
