"""The table of the formats in which labelling tools write boxes, and the choice among them."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from eblcli.errors import InputError

from ..names import spread
from ..pictures.collection import Collection
from . import coco, createml, cvat, dlib, dota, kitti, label_studio, labelme, supervisely, via, voc, yolo, yolo_yaml
from .contents import Contents
from .entries import Parser, read_file_for_each_image, read_files_for_many_images

log = logging.getLogger(__name__)

MAX_SNIFFED = 50
Reader = Callable[[list[Path], Contents], Collection]


@dataclass(frozen=True)
class Format:
    name: str  # as the key `format` takes it
    suffixes: tuple[str, ...]
    matches: Callable[[Path], bool]
    read: Reader
    has_file_for_each_image: bool
    is_export: bool = False  # tools convert their own files into it, and leave both in the folder

    def files_in(self, contents: Contents) -> list[Path]:
        files = contents.ending(*self.suffixes)
        if self.has_file_for_each_image:  # of which some may be empty or damaged
            filled = [file for file in files if file.is_file() and file.stat().st_size]
            return files if any(map(self.matches, spread(filled, MAX_SNIFFED))) else []
        files.sort(key=lambda file: file.stem in contents.stems)
        return list(filter(self.matches, files)) if any(map(self.matches, files[:MAX_SNIFFED])) else []


def containing(*patterns: bytes, within: int = -1) -> Callable[[Path], bool]:
    """A test of whether all these regular expressions occur in a file, or in its first bytes."""

    def matches(file: Path) -> bool:
        with file.open("rb") as opened:
            content = opened.read(within).replace(b"\0", b"").removeprefix(b"\xef\xbb\xbf")  # as UTF-16 has them
        return all(re.search(pattern, content) for pattern in patterns)

    return matches


def _read_coco(files: list[Path], contents: Contents) -> Collection:
    instances = [file for file in files if file.name.startswith("instances_")]  # beside keypoints and captions
    return coco.read_coco(
        contents.by_split(instances or files),
        contents.finder,
        contents.skips,
        with_outlines=contents.choice.task == "masks",
    )


def _for_each_image(name: str, suffix: str, matches: Callable[[Path], bool], parse: Parser) -> Format:
    return Format(name, (suffix,), matches, partial(read_file_for_each_image, parse), has_file_for_each_image=True)


def _for_many_images(name: str, suffix: str, matches: Callable[[Path], bool], parse: Parser) -> Format:
    return Format(name, (suffix,), matches, partial(read_files_for_many_images, parse), has_file_for_each_image=False)


IS_VOC = containing(rb"(?i)<(\w+:)?annotation[\s>]", within=4096)
IS_KITTI = containing(rb"\A\s*[A-Za-z]\S*(?: +[-\d.]+){14,15}\s*(\n|\Z)", within=1000)
IS_DOTA = containing(rb"(?m)^(?:[-\d.]+ +){8}[A-Za-z]\S*(?: +\d)?\s*$", within=1000)
IS_LABEL_STUDIO = containing(rb'"(from_name|annotation_id|original_width)"', rb'"(data|annotator|lead_time|\w+labels)"')

FORMATS = [
    replace(_for_each_image("voc", ".xml", IS_VOC, voc.entries), is_export=True),
    Format("coco", (".json",), coco.is_coco, _read_coco, has_file_for_each_image=False, is_export=True),
    Format("yolo", (".txt",), yolo.is_label_file, yolo_yaml.read_folder, has_file_for_each_image=True, is_export=True),
    _for_each_image("labelme", ".json", containing(rb'"shapes"', rb'"image(Path|Height|Data)"'), labelme.entries),
    _for_each_image("supervisely", ".json", containing(rb'"classTitle"', rb'"size"'), supervisely.entries),
    _for_each_image("kitti", ".txt", IS_KITTI, kitti.entries),
    _for_each_image("dota", ".txt", IS_DOTA, dota.entries),
    _for_many_images("via", ".json", containing(rb'"regions"', rb'"(shape|file)_attributes"'), via.entries),
    _for_many_images("via", ".csv", containing(rb"(?i)region.shape.attributes", within=4096), via.entries),
    _for_many_images("cvat", ".xml", containing(rb"<annotations[\s>]", within=4096), cvat.entries),
    _for_many_images("dlib", ".xml", containing(rb"<dataset[\s>]", rb"<images[\s>]", within=65536), dlib.entries),
    _for_many_images("label_studio", ".json", IS_LABEL_STUDIO, label_studio.entries),
    _for_many_images(
        "createml", ".json", containing(rb'"annotations?"', rb'"coordinates"', rb'"image'), createml.entries
    ),
]


def read_boxes(contents: Contents) -> Collection | None:
    """None if no file of the source is in one of the formats."""
    root, choice = contents.root, contents.choice
    formats = [format for format in FORMATS if choice.format in (None, format.name)]
    found = {format: files for format in formats if format.is_export and (files := format.files_in(contents))}
    found = found or {f: files for f in formats if not f.is_export and (files := f.files_in(contents))}
    if not found:
        if choice.format:
            raise choice.error(f"found no {choice.format} labels in {contents.source}.", "format")
        return None
    format, files = next(iter(found.items()))
    if len(names := dict.fromkeys(other.name for other in found)) > 1:
        raise InputError(
            f"{root} has boxes as {' and '.join(names)}. Choose with format={format.name}, "
            f"or name the labels themselves, such as {files[0].parent}."
        )
    collection = format.read(files, contents)
    if unused := set(contents.pictures) - {picture.path for picture in collection.pictures}:
        log.warning(
            f"{len(unused):,} images have no {format.name} labels and are not used, such as {min(unused)}. "
            "`labels: folders` reads class folders instead of boxes."
        )
    return collection
