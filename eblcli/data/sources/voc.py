"""Pascal VOC: an XML file for each image, and lists of names in ImageSets/Main for the splits."""

import math
from pathlib import Path
from xml.etree import ElementTree

from eblcli.errors import InputError

from ..names import SPLIT_WORDS, split_in_path
from ..pictures import Box, Collection, Picture
from ..selection import Skips
from .finder import Finder, one_for_each_image, stems_in

MOST_BYTES = 20_000_000


def is_voc(file: Path) -> bool:
    with file.open("rb") as opened:
        return b"annotation" in opened.read(4096).replace(b"\0", b"").lower()


def read_voc(root: Path, files: list[Path], finder: Finder, skips: Skips) -> Collection:
    listed, pictures = _image_sets(root), dict[Path, Picture]()
    for file in files:
        try:
            annotation = _parse(file)
        except InputError as error:
            skips.add(str(error))
            continue
        if annotation.tag == "annotations":
            raise InputError(f"{file} is in CVAT's own format. Export it as Pascal VOC, COCO or YOLO.")
        if annotation.tag != "annotation":
            continue
        # The file's own name comes first: renaming a pair of files leaves the name inside stale.
        path = finder.find(file.stem, file) or finder.find(_text(annotation, "filename"), file)
        if not path:
            skips.add(f"{file}: cannot find its image. Say where the images are with `images`.")
            continue
        width, height = (_number(annotation, f"size/{side}") for side in ("width", "height"))
        size = (round(width), round(height)) if width > 0 and height > 0 else None
        boxes = [box for element in annotation.findall("object") if (box := _box(element, file, skips))]
        pictures[file] = Picture(path, listed.get(file.stem) or split_in_path(file, root), boxes=boxes, size=size)
    return Collection(one_for_each_image(pictures, skips))


def _parse(file: Path) -> ElementTree.Element:
    if file.stat().st_size > MOST_BYTES:
        raise InputError(f"{file} is over the limit of {MOST_BYTES // 10**6} MB.")
    content = file.read_bytes()
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise InputError(f"{file} defines XML entities, which labels do not need and ebl does not expand.")
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file} is not valid XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: ElementTree.Element, path: str) -> float:
    try:
        return value if math.isfinite(value := float(_text(element, path).replace(",", "."))) else math.nan
    except ValueError:
        return math.nan


def _box(element: ElementTree.Element, file: Path, skips: Skips) -> Box | None:
    """VOC counts from 1 and includes both ends. Files that count from 0 then overhang by a pixel, which is clipped."""
    name = _text(element, "name")
    corners = left, top, right, bottom = [_number(element, f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
    is_difficult = _text(element, "difficult").lower() in ("1", "true")
    box = Box(name, left - 1, top - 1, right - left + 1, bottom - top + 1, is_difficult)
    if flaw := Box(name, left, top, right - left, bottom - top).flaw():  # as written: equal corners are a stray click
        written = ", ".join(f"{value:g}" for value in corners)
        skips.add(f"{file}: the box '{name}' with the corners {written} {flaw}.")
    return None if flaw else box


def _image_sets(root: Path) -> dict[str, str]:
    folder = next((path for base in (root, root.parent) if (path := base / "ImageSets" / "Main").is_dir()), None)
    lists = {file.stem.lower(): file for file in folder.glob("*.txt")} if folder else {}
    splits = {"trainval": "train", **SPLIT_WORDS}  # the later lists win
    return {key: split for stem, split in splits.items() if stem in lists for key in stems_in(lists[stem])}
