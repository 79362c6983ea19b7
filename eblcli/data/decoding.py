"""From a collection of pictures to arrays of samples."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from eblcli import progress
from eblcli.errors import InputError

from .cutting import Cuts, Cutter, window_round
from .dataset import Color, Dataset, Preparation, Split
from .fitting import Input
from .identity import origins_of
from .images import COLORS, Loader, probe
from .language import Language, Questions
from .pictures import Collection, Picture
from .relabelling import relabelled
from .selection import Selection, Skips
from .storage import PIECE_BYTES, Pile
from .workers import results_of

log = logging.getLogger(__name__)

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
    owners, digests = list[Picture](), list[int]()
    for picture, cuts in zip(pictures, _cut_all(pictures, cutter, choice.patches, threads), strict=True):
        for problem in cuts.problems:
            skips.add(problem)
        scenes += [cuts.scene] if cuts.scene else []
        for sample, label in zip(cuts.samples, cuts.labels, strict=True):
            rows[picture.split].append(len(pile))
            targets.append(number_of[label or ""] if task.classes else float(label or 0))
            pile.add(sample[None])
            owners.append(picture)
            digests.append(cuts.digest)
    if not len(pile):
        raise InputError(f"No samples could be read. {skips.reasons[0] if skips.reasons else ''}".strip())

    inputs = pile.finish()
    values = np.array(targets, np.int32) if task.classes else np.array(targets, np.float32)[:, None][:, : task.outputs]
    task.language, questions = _questions(owners) if owners[0].question else (None, None)
    origins = origins_of(owners, digests)
    splits = {name: Split(inputs, values, np.array(numbers), questions, origins) for name, numbers in rows.items()}
    made = Preparation(color=loader.color, fit=loader.fit, backdrop=loader.backdrop, white=loader.white)
    return Dataset(splits, task, made, scenes)


def _questions(pictures: list[Picture]) -> tuple[Language, Questions]:
    texts = [picture.question or "" for picture in pictures]
    language = Language.of(texts, (picture.topic for picture in pictures if picture.topic))
    number_of: dict[str | None, int] = {topic: number for number, topic in enumerate(language.topics)}
    topics = np.array([number_of.get(picture.topic, -1) for picture in pictures], np.int32)
    return language, Questions(language.encode(texts)[0], topics)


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
