"""What the formats of labelling tools share: their entries name an image, and give its boxes or its class."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from eblcli.errors import InputError

from ..names import split_in_path, split_named_in, stem_of
from ..pictures.collection import UNSPLIT, Box, Collection, Picture
from ..selection import Selection, Skips
from .class_sets import Listed, settled
from .contents import Contents
from .finder import one_for_each_image

UNNAMED_CLASS = "object"
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError)


@dataclass
class Entry:
    """One image as a label file describes it, before anything is checked."""

    names: list[str]  # under which to look for the image, the best first
    boxes: list[Box] = field(default_factory=list)
    size: tuple[int, int] | None = None
    labels: list[str] = field(default_factory=list)  # of the whole image, which count where no image has boxes
    split: str | None = None


Parser = Callable[[Path, Selection], Iterable[Entry]]


def read_file_for_each_image(parse: Parser, files: list[Path], contents: Contents) -> Collection:
    """A damaged file costs only its own image."""
    found = []
    for file in files:
        try:
            entries = _parsed(parse, file, contents.choice)
        except InputError as error:
            contents.skips.add(str(error))
            continue
        for entry in entries:
            # The file's own name comes first: renaming a pair of files leaves the name inside stale.
            is_same = any(PureWindowsPath(name).stem == file.stem for name in entry.names)
            entry.names.insert(len(entry.names) if is_same else 0, file.stem)
            found.append((file, entry))
    by_file = dict(_pictures(found, contents))
    files_of = {picture.path: file for file, picture in by_file.items()}
    return _collection(one_for_each_image(by_file, contents.skips), files_of, contents)


def read_files_for_many_images(parse: Parser, files: list[Path], contents: Contents) -> Collection:
    """The files may be those of the splits, or repeat each other, but must not contradict each other."""
    found = [(file, entry) for file in files for entry in _parsed(parse, file, contents.choice)]
    known, repeats = dict[str, tuple[Path, Picture]](), list[Picture]()
    for file, picture in _pictures(found, contents):
        if contents.is_folder and picture.split == UNSPLIT and file.stem != stem_of(picture.path):
            picture.split = split_named_in(file.stem) or UNSPLIT
        first_file, first = known.setdefault(picture.path, (file, picture))
        if first is picture:
            continue
        if first_file == file and first.boxes is not None:
            first.boxes += picture.boxes or []
            first.has_all_boxes &= picture.has_all_boxes
        elif first_file == file and first.labels != picture.labels:
            repeats.append(picture)
        elif (set(first.labels or ()), first.boxes) != (set(picture.labels or ()), picture.boxes):
            raise contents.several([first_file, file])
        elif first.split in (UNSPLIT, "train") and picture.split != UNSPLIT:
            first.split = picture.split
    files_of = {path: file for path, (file, _) in known.items()}
    return _collection([picture for _, picture in known.values()] + repeats, files_of, contents)


def _collection(pictures: list[Picture], files_of: dict[str, Path], contents: Contents) -> Collection:
    """`files_of` has the label file of each image."""
    if any(picture.labels for picture in pictures):
        listed = [Listed(files_of[picture.path], None, picture) for picture in pictures]
        pictures = settled(listed, contents.choice, contents.skips, may_be_empty=False)
    return Collection(pictures)


def size_from(width: object, height: object) -> tuple[int, int] | None:
    """None unless both are given, as numbers or as text."""
    try:
        sides = float(str(width)), float(str(height))
    except ValueError:
        return None
    return (round(sides[0]), round(sides[1])) if all(0 < side < math.inf for side in sides) else None


def without_keypoints(boxes: list[Box]) -> list[Box]:
    """A point inside a box marks a part of that object. Any other point is an object that lacks its box."""

    def is_keypoint(point: Box) -> bool:
        return point.width == point.height == 0 and any(
            0 <= point.x - box.x <= box.width and 0 <= point.y - box.y <= box.height for box in whole
        )

    whole = [box for box in boxes if not box.defect()]
    return [box for box in boxes if not is_keypoint(box)]


def _parsed(parse: Parser, file: Path, choice: Selection) -> list[Entry]:
    try:
        return list(parse(file, choice))
    except MALFORMED as error:
        problem = f"lacks {error}" if isinstance(error, KeyError) else "has another form than its format prescribes"
        raise InputError(f"{file}: a record {problem}.") from None


def _pictures(found: list[tuple[Path, Entry]], contents: Contents) -> Iterator[tuple[Path, Picture]]:
    are_classes = any(entry.labels for _, entry in found) and not any(entry.boxes for _, entry in found)
    for file, entry in found:
        path = next(filter(None, (contents.finder.find(name, file) for name in entry.names if name)), None)
        if not path:
            contents.skips.add(
                f"{file}: cannot find the image '{entry.names[0]}'. Say where the images are with `images`."
            )
            continue
        picture = Picture(path, entry.split or split_in_path(file, contents.root), size=entry.size)
        if not are_classes:
            picture.boxes = _sound(entry.boxes, file, path, contents.skips)
            picture.has_all_boxes = len(picture.boxes) == len(entry.boxes)
        else:
            picture.labels = tuple(entry.labels)
        yield file, picture


def _sound(boxes: list[Box], file: Path, image: str, skips: Skips) -> list[Box]:
    for box in boxes:
        if defect := box.defect():
            corners = ", ".join(f"{value:g}" for value in (box.x, box.y, box.x + box.width, box.y + box.height))
            skips.add(f"{file}: the box '{box.label}' with the corners {corners} in {Path(image).name} {defect}.")
    return [box for box in boxes if not box.defect()]
