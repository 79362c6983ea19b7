"""From a collection of pictures to arrays of samples."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from eblcli import progress
from eblcli.errors import InputError

from ..dataset import Dataset, Split
from ..fields import INPUT, LABEL, QUESTION, TOPIC, ClassField, ClassSetField, Fields, PictureField, WordsField
from ..fitting import Input
from ..preparation import Color, Preparation
from ..selection import Selection, Skips
from ..splits.identity import origins_of
from ..storage import PIECE_BYTES, Pile
from .collection import Collection, Picture
from .cutting import Cuts, Cutter, window_round
from .depth import Scale
from .images import COLORS, Assumption, Loader, WrongAssumption, probe
from .relabelling import relabelled
from .survey import Survey, survey_of
from .workers import results_of

log = logging.getLogger(__name__)

PROBED = 64  # pictures that decide the size, when it is not given
MAX_FILES_IN_A_JOB = 256
LARGEST_KEPT, DEFAULT_SIDE, DEFAULT_CROP_SIDE, DEFAULT_PATCH = 128, 64, 36, (12, 12)


def decode(collection: Collection, choice: Selection, input: Input, threads: int, skips: Skips) -> Dataset:
    """Most sets are plain 8-bit pictures, so that is tried first. One picture that is not has all of them surveyed."""
    pictures, fields = relabelled(collection, choice)
    if not pictures:
        raise InputError(f"There are no pictures to read. {skips.reasons[0] if skips.reasons else ''}".strip())
    loader, scale = _loader(pictures, input, choice), Scale(input.sample_type or "bytes", input.white)
    try:
        dataset = _decoded(pictures, fields, loader, choice, threads, skips)
    except WrongAssumption:
        survey = _surveyed(pictures, threads)
        loader, scale = _informed(loader, survey), survey.scale(input.scale)
        if scale.white and scale != input.scale:
            log.info(f"White is {scale.white:.10g} in these pictures. The key `white` sets another.")
        dataset = _decoded(_with_frames(pictures, survey.frames), fields, loader, choice, threads, skips)
    made = Preparation(
        color=loader.color, fit=loader.fit, backdrop=loader.backdrop, white=scale.white, sample_type=scale.type
    )
    return replace(dataset, preparation=made)


def _surveyed(pictures: list[Picture], threads: int) -> Survey:
    paths = list(dict.fromkeys(picture.path for picture in pictures))
    step = max(1, min(MAX_FILES_IN_A_JOB, len(paths) // (16 * threads)))
    jobs = (paths[start : start + step] for start in range(0, len(paths), step))
    survey = Survey()
    with (
        results_of(survey_of, jobs, min(threads, len(paths))) as results,
        progress.meter("Surveying images", len(paths)) as advance,
    ):
        for part in results:
            survey.add(part)
            advance(len(part.frames))
    return survey


def _informed(loader: Loader, survey: Survey) -> Loader:
    """Returns the loader with the survey's findings in place of its assumptions."""
    if "grey" in loader.assumed and survey.has_color:
        loader = replace(loader, color="rgb")
    if "opaque" in loader.assumed and survey.backdrop != loader.backdrop:
        loader = replace(loader, backdrop=survey.backdrop)
        log.info(f"White would hide some drawings, so transparency shows the grey {loader.backdrop:g} (`backdrop`).")
    given = Scale(loader.sample_type, loader.white)
    whites = {levels.type: given.for_set(levels).white or 1 for levels in survey.levels}
    return replace(loader, set_whites=whites, assumed=())


def _with_frames(pictures: list[Picture], frames: list[int]) -> list[Picture]:
    """Returns a picture for each frame. `frames` has a count for each different file, in the order of the pictures."""
    counts = dict(zip(dict.fromkeys(picture.path for picture in pictures), frames, strict=True))
    expanded, boxed = list[Picture](), list[str]()
    for picture in pictures:
        if counts[picture.path] == 1 or picture.frame is not None:
            expanded.append(picture)
        elif picture.boxes is None:
            expanded += [replace(picture, frame=frame) for frame in range(counts[picture.path])]
        else:
            expanded.append(picture)
            boxed.append(picture.path)
    if boxed:
        log.info(
            f"Boxes belong to a file's first frame, so the others are left out in {len(boxed):,}, as in {boxed[0]}."
        )
    return expanded


def _decoded(
    pictures: list[Picture], fields: Fields, loader: Loader, choice: Selection, threads: int, skips: Skips
) -> Dataset:
    boxes = [box for picture in pictures for box in picture.boxes or () if not box.is_crowd]
    heights = tuple(
        window_round(box, loader.size or (1, 1), choice.context)[3] for box in boxes[:: len(boxes) // 200 + 1]
    )
    cutter = Cutter(
        loader,
        choice.seed,
        choice.context,
        choice.negatives,
        fields.background or "",
        heights,
        choice.takes_whole_scenes,
    )

    number_of = {name: number for number, name in enumerate(fields.classes)}
    pile, scenes, targets, rows = Pile(), [], list[float](), defaultdict[str, list[int]](list)
    owners, digests = list[Picture](), list[int]()
    known_problems = set(skips.reasons)  # from an earlier attempt
    for picture, cuts in zip(pictures, _cut_all(pictures, cutter, choice.patches, threads), strict=True):
        for problem in cuts.problems:
            if problem not in known_problems:
                skips.add(problem)
        scenes += [cuts.scene] if cuts.scene else []
        for sample, label in zip(cuts.samples, cuts.labels, strict=True):
            rows[picture.split].append(len(pile))
            targets.append(number_of[label] if number_of and label else float(label or 0))
            pile.add(sample[None])
            owners.append(picture)
            digests.append(cuts.digest)
    if not len(pile):
        raise InputError(f"No samples could be read. {skips.reasons[0] if skips.reasons else ''}".strip())

    arrays = {INPUT: pile.finish()}
    fields = Fields(input=PictureField(shape=arrays[INPUT].shape[1:]), **fields)
    if isinstance(fields.label, ClassSetField):
        arrays[LABEL] = fields.label.encode(map(_classes_in, scenes or owners))
    elif fields.label:
        arrays[LABEL] = np.array(targets, fields.label.dtypes[0]).reshape(-1, *fields.label.stored_shape)
    if owners[0].question:
        fields = _add_questions(owners, fields, arrays)
    origins = origins_of(owners, digests)
    are_whole = not choice.patches and all(picture.boxes is None for picture in pictures)
    files = np.fromiter((picture.file for picture in owners), object) if are_whole else None
    masks = np.fromiter((x.mask for x in owners), object) if any(x.mask for x in owners) else None
    splits = {
        name: Split(arrays, np.array(numbers), origins, files=files, masks=masks) for name, numbers in rows.items()
    }
    return Dataset(splits, fields, scenes=scenes)


def _classes_in(picture: Picture) -> Iterable[str]:
    return picture.labels or (box.label for box in picture.boxes or ())


def _add_questions(pictures: list[Picture], fields: Fields, arrays: dict[str, np.ndarray]) -> Fields:
    """Adds the arrays of the pictures' questions and of their topics, and returns the fields with their types."""
    texts = [picture.question or "" for picture in pictures]
    question = WordsField.of(texts)
    arrays[QUESTION] = question.encode(texts)[0]
    topics = sorted({picture.topic for picture in pictures if picture.topic})
    if not topics:
        return fields.replaced(question=question)
    number_of: dict[str | None, int] = {topic: number for number, topic in enumerate(topics)}
    arrays[TOPIC] = np.array([number_of.get(picture.topic, -1) for picture in pictures], np.int32)
    return fields.replaced(question=question, topic=ClassField(classes=topics))


def _loader(pictures: list[Picture], input: Input, choice: Selection) -> Loader:
    shape = input.sample_shape if input.shape and len(input.picture or input.shape) == 3 else None
    size = (shape[1], shape[2]) if shape else input.size
    color: Color | None = input.color or (COLORS.get(shape[0]) if shape and not input.channels else None)
    assumed: list[Assumption] = ["bytes", "one frame"]
    if input.backdrop is None:
        assumed.append("opaque")
    spread = [] if size and color else pictures[:: len(pictures) // PROBED + 1]
    found = list(filter(None, (probe(picture.path) for picture in spread)))
    if not color:
        color = "rgb" if any(has_color for *_, has_color in found) else "grey"
        if color == "grey":
            assumed.append("grey")
    if not size:
        size = DEFAULT_PATCH if choice.patches else _default_size(pictures, found)
        if {(height, width) for width, height, _ in found} != {size}:
            log.info(f"Samples are {size[0]}×{size[1]}. A build's `size`, or a net's input.size, sets another.")
    return replace(input.loader_for(color, size), assumed=tuple(assumed))


def _default_size(pictures: list[Picture], found: list[tuple[int, int, bool]]) -> tuple[int, int]:
    """The pictures' own size if most share a small one; otherwise a small one in their typical proportions."""
    objects = (box for picture in pictures for box in picture.boxes or () if box.label and not box.is_crowd)
    boxes = [(box.width, box.height) for box in objects]
    sizes = [(width, height) for width, height, _ in found] or [(DEFAULT_SIDE, DEFAULT_SIDE)]
    ((width, height), count), *_ = Counter(sizes).most_common()
    if not boxes and count > len(sizes) / 2 and width * height <= LARGEST_KEPT**2:
        return height, width
    stretch = float(np.median([width / height for width, height in boxes or sizes]).clip(1 / 4, 4)) ** 0.5
    side = DEFAULT_CROP_SIDE if boxes else DEFAULT_SIDE
    return 4 * round(side / stretch / 4), 4 * round(side * stretch / 4)


def _cut_all(pictures: list[Picture], cutter: Cutter, patches: int | None, threads: int) -> Iterator[Cuts]:
    count = len(pictures)
    sample_bytes = 3 * cutter.size[0] * cutter.size[1] * (1 + (patches or 0) // count)
    step = max(1, min(MAX_FILES_IN_A_JOB, count // (16 * threads), PIECE_BYTES // sample_bytes))

    def job(number: int) -> tuple[int, Picture, int | None]:
        return number, pictures[number], patches and patches * (number + 1) // count - patches * number // count

    jobs = ([job(number) for number in range(start, min(start + step, count))] for start in range(0, count, step))
    with results_of(cutter, jobs, min(threads, count)) as results, progress.meter("Reading images", count) as advance:
        for result in results:
            yield from result
            advance(len(result))
