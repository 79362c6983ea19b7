"""From a collection of pictures to arrays of samples."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from eblcli import progress
from eblcli.errors import InputError

from .cutting import Cuts, Cutter, window_round
from .dataset import Color, Dataset, Preparation, Split, Task
from .fitting import Input
from .images import COLORS, Loader, probe
from .language import Language, Questions
from .names import class_order
from .pictures import Collection, Picture
from .selection import Selection, Skips
from .splitting import divide
from .storage import PIECE_BYTES, Pile
from .workers import results_of

log = logging.getLogger(__name__)

BACKGROUND = "background"
PROBED = 64  # pictures that decide the size and colour, when they are not given
LARGEST_KEPT, USUAL_SIDE, USUAL_CROP_SIDE, USUAL_PATCH = 128, 64, 36, (12, 12)


def decode(collection: Collection, choice: Selection, input: Input, threads: int, skips: Skips) -> Dataset:
    pictures, task = relabelled(collection, choice)
    if not pictures:
        raise InputError(f"There are no pictures to read. {skips.reasons[0] if skips.reasons else ''}".strip())
    loader = _loader(pictures, input, choice)
    boxes = [box for picture in pictures for box in picture.boxes or ()]
    heights = tuple(
        window_round(box, loader.size or (1, 1), choice.context)[3] for box in boxes[:: len(boxes) // 200 + 1]
    )
    cutter = Cutter(loader, choice.seed, choice.context, choice.negatives, task.background or "", heights)

    number_of = {name: number for number, name in enumerate(task.classes)}
    pile, scenes, targets, rows = Pile(), [], list[float](), defaultdict[str, list[int]](list)
    owners: list[Picture] = []
    for picture, cuts in zip(pictures, _cut_all(pictures, cutter, choice.patches, threads), strict=True):
        for problem in cuts.problems:
            skips.add(problem)
        scenes += [cuts.scene] if cuts.scene else []
        for sample, label in zip(cuts.samples, cuts.labels, strict=True):
            rows[picture.split].append(len(pile))
            targets.append(number_of[label or ""] if task.classes else float(label or 0))
            pile.add(sample[None])
            owners.append(picture)
    if not len(pile):
        raise InputError(f"No samples could be read. {skips.reasons[0] if skips.reasons else ''}".strip())

    inputs = pile.finish()
    values = np.array(targets, np.int32) if task.classes else np.array(targets, np.float32)[:, None][:, : task.outputs]
    task.language, questions = _questions(owners) if owners[0].question else (None, None)
    splits = {name: Split(inputs, values, np.array(numbers), questions) for name, numbers in rows.items()}
    made = Preparation(color=loader.color, fit=loader.fit, backdrop=loader.backdrop, white=loader.white)
    return Dataset(splits, task, made, scenes)


def _questions(pictures: list[Picture]) -> tuple[Language, Questions]:
    texts = [picture.question or "" for picture in pictures]
    language = Language.of(texts, (picture.topic for picture in pictures if picture.topic))
    number_of: dict[str | None, int] = {topic: number for number, topic in enumerate(language.topics)}
    topics = np.array([number_of.get(picture.topic, -1) for picture in pictures], np.int32)
    return language, Questions(language.encode(texts)[0], topics)


def divide_pictures(collection: Collection, choice: Selection) -> Collection:
    """Splits whole pictures, before they are cut, so that no photograph has crops on both sides."""
    pictures = collection.pictures
    digests = np.zeros((len(pictures), 1, 4, 4), np.uint8)  # as tiny pictures, which `divide` keeps with their twins
    for digest, picture in zip(digests, pictures, strict=True):
        with suppress(OSError):
            content = hashlib.blake2b(Path(picture.path).read_bytes(), digest_size=16).digest()
            digest[...] = np.frombuffer(content, np.uint8).reshape(digest.shape)
    _, labels = np.unique([picture.label or "" for picture in pictures], return_inverse=True)
    names = np.array([picture.split for picture in pictures])
    splits = {name: Split(digests, labels, np.flatnonzero(names == name)) for name in dict.fromkeys(names.tolist())}
    placed = {
        row: name
        for name, split in divide(splits, choice, not collection.are_values).items()
        for row in split.rows.tolist()
    }
    return replace(collection, pictures=[replace(pictures[row], split=placed[row]) for row in sorted(placed)])


def relabelled(collection: Collection, choice: Selection) -> tuple[list[Picture], Task]:
    """Renames and chooses classes first, which spares decoding the rest."""
    pictures = collection.pictures
    if choice.patches:
        return [Picture(picture.path, picture.split) for picture in pictures], Task()
    if collection.are_values:
        return pictures, Task(outputs=1)
    used = {picture.label for picture in pictures if picture.label}
    if used and choice.task == "regression":
        raise choice.error("folders and file names give classes. For values, list the images in a CSV file.", "task")
    used |= {box.label for picture in pictures for box in picture.boxes or ()}
    classes, numbers = choice.chosen([name for name in collection.classes if name in used] or class_order(used))
    renamed: dict[str | None, str] = {name: classes[number] for name, number in numbers.items()}
    if not collection.has_boxes:
        named = choice.background or (BACKGROUND if choice.scenes else None)
        for picture in pictures:
            picture.label = renamed.get(picture.label)
            picture.boxes = [] if named and picture.label == named else None  # a scene with no objects
        task = Task(classes=classes, background=named if named in classes else None)
        return [picture for picture in pictures if picture.label or not used], task

    for picture in pictures:
        picture.boxes = [box._replace(label=renamed.get(box.label, "")) for box in picture.boxes or ()]
    background = (choice.background or BACKGROUND) if choice.negatives else None
    classes += [background] if background and background not in classes else []
    ids = {
        name: collection.category_ids[name] for name in classes if isinstance(collection.category_ids.get(name), int)
    }
    return pictures, Task(classes=classes, background=background, context=choice.context, category_ids=ids or None)


def _loader(pictures: list[Picture], input: Input, choice: Selection) -> Loader:
    shape = input.sample_shape if input.shape and len(input.picture or input.shape) == 3 else None
    size = (shape[1], shape[2]) if shape else input.size
    color: Color | None = input.color or (COLORS.get(shape[0]) if shape and not input.channels else None)
    if size and color:
        return input.loader_for(color, size)
    found = list(filter(None, (probe(picture.path) for picture in pictures[:: len(pictures) // PROBED + 1])))
    color = color or ("rgb" if any(has_color for *_, has_color in found) else "grey")
    if not size:
        size = USUAL_PATCH if choice.patches else _usual_size(pictures, found)
        if {(height, width) for width, height, _ in found} != {size}:
            log.info(f"Samples are {size[0]}×{size[1]} {color}. A build's `size`, or a net's input.size, sets another.")
    return input.loader_for(color, size)


def _usual_size(pictures: list[Picture], found: list[tuple[int, int, bool]]) -> tuple[int, int]:
    """The pictures' own size if most share a small one; otherwise a small one in their typical proportions."""
    boxes = [(box.width, box.height) for picture in pictures for box in picture.boxes or () if box.label]
    sizes = [(width, height) for width, height, _ in found] or [(USUAL_SIDE, USUAL_SIDE)]
    ((width, height), count), *_ = Counter(sizes).most_common()
    if not boxes and count > len(sizes) / 2 and width * height <= LARGEST_KEPT**2:
        return height, width
    stretch = float(np.median([width / height for width, height in boxes or sizes]).clip(1 / 4, 4)) ** 0.5
    side = USUAL_CROP_SIDE if boxes else USUAL_SIDE
    return 4 * round(side / stretch / 4), 4 * round(side * stretch / 4)


def _cut_all(pictures: list[Picture], cutter: Cutter, patches: int | None, threads: int) -> Iterator[Cuts]:
    count = len(pictures)
    sample_bytes = 3 * cutter.size[0] * cutter.size[1] * (1 + (patches or 0) // count)
    step = max(1, min(256, count // (16 * threads), PIECE_BYTES // sample_bytes))

    def job(number: int) -> tuple[int, Picture, int | None]:
        return number, pictures[number], patches and patches * (number + 1) // count - patches * number // count

    jobs = ([job(number) for number in range(start, min(start + step, count))] for start in range(0, count, step))
    with results_of(cutter, jobs, min(threads, count)) as results, progress.meter("Reading images", count) as advance:
        for result in results:
            yield from result
            advance(len(result))
