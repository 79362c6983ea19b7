"""YOLO: a text file for each image, with lines of class number, centre and size as fractions of the image."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..formats.text import lines_of, names_in
from ..names import common_folder, parent_of, split_in_path, stem_of
from ..pictures.collection import Box, Collection, Picture
from ..pictures.images import probe
from ..selection import Skips
from .contents import Contents
from .finder import Finder, one_for_each_image

NAMES_FILE = re.compile(
    r".*\.(names|labels)|(_|predefined_)?(classes|labels|label_list|class_names)\.txt", re.IGNORECASE
)
IMAGE_FOLDER = re.compile(r"images|Images|JPEGImages")
VISIBILITIES = (0, 1, 2)  # of a keypoint


@dataclass(frozen=True)
class Legend:
    """What the lines of label files mean. Without `names`, the classes are their numbers."""

    names: dict[str, str] | None = None
    has_keypoints: bool = False


def is_label_file(file: Path) -> bool:
    """Whether it begins with a class number and at least four more numbers, the first two of them fractions."""
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        first_line = opened.read(1000).strip().partition("\n")[0]
    try:
        number, x, y, _, _ = map(float, _fields(first_line)[:5])
    except ValueError:
        return False
    return number % 1 == 0 and 0 <= x < 2 and 0 <= y < 2


def legends_in(files: Iterable[Path]) -> dict[Path, Legend]:
    """From those of the files that list the names of the classes, one on each line."""
    lists = [file for file in files if NAMES_FILE.fullmatch(file.name) and not is_label_file(file)]
    return {file: Legend({str(number): name for number, name in enumerate(names_in(file))}) for file in lists}


def label_folder(image_folder: str) -> str:
    """YOLO puts `labels` for the last `images` in the path."""
    parts = list(Path(image_folder).parts)
    for place in reversed(range(len(parts))):
        if IMAGE_FOLDER.fullmatch(parts[place]):
            parts[place] = "labels"
            break
    return str(Path(*parts))


def read_yolo(
    files: list[Path], images: list[str], legends: dict[Path, Legend], finder: Finder, contents: Contents
) -> Collection:
    """`files` are text files, and `legends` go by the file that gave them. An image without a file has no objects."""
    skips, root = contents.skips, contents.root
    by_folder: dict[str, dict[str, str]] = defaultdict(dict)  # images by their stem, for each folder of labels
    label_folders = {folder: label_folder(folder) for folder in set(map(parent_of, images))}
    for path in images:
        by_folder[label_folders[parent_of(path)]][stem_of(path)] = path

    pictures, has_lost_files = dict[Path, Picture](), False
    for file in (file for file in files if file not in legends):
        own = by_folder.get(str(file.parent), {})
        path = own.get(file.stem) or finder.find(file.stem, file) or ""
        is_foreign = own and stem_of(path) == file.stem and path != own.get(file.stem)
        if not path or is_foreign:
            if is_label_file(file):
                skips.add(f"{file}: cannot find its image. Is the image missing? `images` says where the images are.")
                has_lost_files = True
        elif found := probe(path):
            # Labelling tools write a list into each folder, and their orders may differ.
            nearest = max(legends, key=lambda other: len(common_folder([other, file])), default=None)
            pictures[file] = Picture(path, split_in_path(file, root), size=found[:2])
            _add_boxes(
                pictures[file], file, legends[nearest] if nearest else Legend(), skips, contents.choice.task == "masks"
            )
        else:
            skips.add(f"Cannot read {path}: it is empty, damaged, or not an image.")

    kept, labelled = one_for_each_image(pictures, skips), {picture.path for picture in pictures.values()}
    # A label file that found no image may belong to any image that has no label file.
    is_background = not has_lost_files and len(kept) == len(pictures)
    twins = {path.rpartition(".")[0] for path in labelled}  # a.png beside a.jpg shares its label file
    for path in images:
        if path not in labelled:
            is_complete = is_background and path.rpartition(".")[0] not in twins
            kept.append(Picture(path, split_in_path(Path(path), root), boxes=[], has_all_boxes=is_complete))
    classes = dict.fromkeys(name for legend in legends.values() for name in (legend.names or {}).values())
    return Collection(kept, list(classes))


def _add_boxes(picture: Picture, file: Path, legend: Legend, skips: Skips, with_outlines: bool) -> None:
    assert picture.size
    picture.boxes = []
    for number, line in enumerate(lines_of(file), 1):
        if line.strip() and not line.startswith("#"):
            box = _box(_fields(line), legend, picture.size)
            if isinstance(box, Box):
                picture.boxes.append(_outlined(box, _fields(line), legend, picture.size) if with_outlines else box)
            else:
                skips.add(f"{file}, line {number}: {box}.")
                picture.has_all_boxes = False


def _fields(line: str) -> list[str]:
    """Commas are decimal marks where spaces already part the numbers, and otherwise they part them."""
    fields = re.split(r"\s*;\s*|\s+", line.strip())
    if len(fields) >= 5 and not any(field.endswith(",") for field in fields):
        return [field.replace(",", ".") for field in fields]
    return re.findall(r"[^\s,]+", line)


def _box(fields: list[str], legend: Legend, size: tuple[int, int]) -> Box | str:
    """The box, or else what is wrong with the line."""
    try:
        number, *values = map(float, fields)
        x, y, width, height = _centre_and_size(values, legend.has_keypoints)
    except ValueError:
        return "expected a class number, then the centre's x and y, the width and the height"
    label = legend.names.get(f"{number:g}") if legend.names else f"{number:g}"
    if label is None:
        return f"there is no class {fields[0]} among the {len(legend.names or ())} names"
    if not (0 <= x <= 1 and 0 <= y <= 1 and 0 < width <= 1.5 and 0 < height <= 1.5):
        return f"the box {' '.join(fields[1:5])} is empty, or is not in fractions of the image"
    return Box(label, (x - width / 2) * size[0], (y - height / 2) * size[1], width * size[0], height * size[1])


def _outlined(box: Box, fields: list[str], legend: Legend, size: tuple[int, int]) -> Box:
    values = list(map(float, fields[1:]))
    polygon = tuple(value * size[place % 2] for place, value in enumerate(values[: len(values) // 2 * 2]))
    return box if _is_box(values, legend.has_keypoints) else box._replace(outline=(polygon,))


def _is_box(values: list[float], has_keypoints: bool) -> bool:
    """A box may be followed by keypoints, a confidence or a track's number. An outline, by a confidence."""
    has_visibilities = len(values) % 3 == 1 and all(value in VISIBILITIES for value in values[6::3])
    is_tracked = len(values) == 6 and values[5] >= 2
    return has_keypoints or len(values) < 6 or is_tracked or (has_visibilities and values[6:] != [1])


def _centre_and_size(values: list[float], has_keypoints: bool) -> list[float]:
    if _is_box(values, has_keypoints):
        return values[:4]
    points = zip(values[::2], values[1::2], strict=False)  # leaves out an odd value at the end
    box = Box.around("", points)
    return [box.x + box.width / 2, box.y + box.height / 2, box.width, box.height]
