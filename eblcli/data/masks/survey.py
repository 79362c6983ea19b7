"""Reads every mask once, to check it against its picture and to decide what its values mean."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from eblcli import progress
from eblcli.errors import InputError

from ..fields.masks import COLOUR, IGNORED, MAX_CLASSES, MasksField, name_of
from ..names import class_order, suffix_of
from ..pictures.collection import Collection, Mask, Picture, RunLengths
from ..pictures.images import probe
from ..pictures.opening import Still, UnreadableImage
from ..pictures.relabelling import BACKGROUND
from ..selection import Selection, Skips
from ..splits.hashing import file_digest
from .files import as_colours, read_values
from .outlines import inside_of
from .reading import distinct_values, numbers_of

log = logging.getLogger(__name__)

LOSSY = {".jpg", ".jpeg", ".jfif", ".avif"}
MANY_VALUES = 32  # more than classes usually have
APART, PEAK_SHARE = 40, 0.4  # in a blurred mask, of two classes' colours; and of the pixels near one, that have it
MIN_PEAK = 1e-5  # of all pixels
Reading = Literal["exact", "nearest", "instances"]


class Found(NamedTuple):
    """What one picture's mask files hold."""

    counts: Counter[int]
    colours: dict[int, int] | None  # of each place that is used, if the files have a palette

    def by_colour(self) -> "Found":
        counts = Counter[int]()
        for value, count in self.counts.items():
            counts[self.colours[value] if self.colours else value] += count
        return Found(counts, None)


def surveyed(collection: Collection, choice: Selection, skips: Skips) -> tuple[Collection, MasksField]:
    """Returns the sound pictures, each labelled with the classes that its mask has, and the meaning of the values."""
    if choice.classes:
        raise choice.error("masks keep all their classes. `rename` can merge some.", "classes")
    if collection.has_boxes:
        return _of_outlines(collection, choice, skips)
    pictures, found = list[Picture](), list[Found]()
    with progress.meter("Reading masks", len(collection.pictures)) as advance:
        for picture in collection.pictures:
            assert picture.mask
            try:
                found.append(_examined(picture, picture.mask))
                digest = sum(file_digest(Still.of(file).name) for file in picture.mask.files)
                pictures.append(replace(picture, mask=picture.mask._replace(digest=digest)))
            except InputError as error:
                skips.add(str(error))
            advance(1)
    if not pictures:
        raise InputError(f"No picture has a mask that can be used. {''.join(skips.reasons[:1])}".strip())
    coding, found = _coding(pictures, found, choice)
    names = [name_of(value) for value, number in zip(coding.values, coding.numbers, strict=True) if number != IGNORED]
    for picture, own in zip(pictures, found, strict=True):
        numbers = set(numbers_of(np.array(list(own.counts)), coding, picture.path).tolist()) - {IGNORED}
        picture.labels = tuple(names[number] for number in numbers)
    return Collection(pictures, names), _renamed(coding, names, choice)


def _renamed(coding: MasksField, names: list[str], choice: Selection) -> MasksField:
    new = choice.chosen(names)[1]
    return coding.model_copy(update={"numbers": [n if n == IGNORED else new[names[n]] for n in coding.numbers]})


def _size_of(picture: Picture) -> tuple[int, int]:
    if not (probed := probe(picture.path)):
        raise UnreadableImage(f"Cannot read {picture.path}: it is empty, damaged, or not an image.")
    return probed[:2]


def _examined(picture: Picture, mask: Mask) -> Found:
    size, counts, colours = _size_of(picture), Counter[int](), dict[int, int]()
    for file in mask.files:
        values = read_values(file)
        if values.pixels.shape[::-1] != size:
            sizes = "{1}×{0}".format(*values.pixels.shape), "{}×{}".format(*size)
            raise InputError(
                f"The mask {Still.of(file).name} has {sizes[0]} pixels, and {picture.path} has {sizes[1]}."
            )
        has_places = values.palette is not None and len(mask.files) == 1
        distinct, how_often = distinct_values(values.pixels if has_places else values.without_palette)
        counts.update(dict(zip(distinct.tolist(), how_often.tolist(), strict=True)))
        if values.palette is not None and has_places:
            colours = dict(zip(distinct.tolist(), values.palette[distinct].tolist(), strict=True))
    return Found(counts, colours or None)


def _coding(pictures: list[Picture], found: list[Found], choice: Selection) -> tuple[MasksField, list[Found]]:
    """Places in a palette are the values, unless the files disagree on their colours, as optimised PNGs do."""
    pairs = {pair for own in found for pair in (own.colours or {}).items()}
    has_palette = all(own.colours for own in found) and len(pairs) == len(dict(pairs)) == len({c for _, c in pairs})
    palette = as_colours(np.array([dict(pairs).get(place, 0) for place in range(256)])).ravel().tolist()
    found = found if has_palette else [own.by_colour() for own in found]
    totals = Counter[int]()
    for own in found:
        totals.update(own.counts)
    files = [Still.of(file).name for picture in pictures if picture.mask for file in picture.mask.files]
    is_lossy = any(suffix_of(file) in LOSSY for file in files)
    ignored = None if is_lossy else _ignored(found, totals, choice)
    del totals[-1 if ignored is None else ignored]
    reading = _reading(found, totals, is_lossy, choice)

    if reading == "instances":
        values = [0, 255] if ignored != 255 else [0, 1]
    else:
        values = sorted(_peaks(totals) if reading == "nearest" else totals)
    if not 2 <= len(values) <= MAX_CLASSES and not choice.is_lenient:
        advice = "If they number objects, add mask_values=instances." if len(values) > 1 else "Are they empty?"
        raise InputError(f"Masks such as {files[0]} have {len(values):,} values, and need 2 to {MAX_CLASSES}. {advice}")
    if not choice.is_lenient:
        _say(reading, values, ignored)
    values, numbers = values[:MAX_CLASSES], list(range(min(len(values), MAX_CLASSES)))
    extra = [] if ignored is None else [ignored]
    coding = MasksField(reading=reading, values=values + extra, numbers=numbers + [IGNORED] * len(extra))
    coding.palette = palette if has_palette else None
    return coding, found


def _say(reading: Reading, values: list[int], ignored: int | None) -> None:
    names = ", ".join(map(name_of, values[:12])) + (" and more" if len(values) > 12 else "")
    meanings = {
        "exact": f"Each value in the masks is a class: {names}",
        "nearest": f"The masks are blurred, so each pixel has the nearest of these classes: {names}",
        "instances": "The masks' values number the objects, which are all one class",
    }
    rest = "" if ignored is None else f", and {name_of(ignored)} is ignored"
    log.info(f"{meanings[reading]}{rest}. The keys `mask_values` and `ignore_value` can say otherwise.")


def _ignored(found: list[Found], totals: Counter[int], choice: Selection) -> int | None:
    """255 is the usual value for unlabelled pixels, where it stands beside a few low numbers in one mask."""
    if choice.ignore_value is not None:
        return None if choice.ignore_value == "none" else choice.ignore_value
    others = totals.keys() - {0, 255}
    is_beside = any(255 in own.counts and own.counts.keys() - {0, 255} for own in found)
    return 255 if is_beside and max(others) <= max(2 * len(others), MANY_VALUES) and len(others) < 200 else None


def _reading(found: list[Found], totals: Counter[int], is_lossy: bool, choice: Selection) -> Reading:
    if choice.mask_values == "instances":
        return "instances"
    if is_lossy:
        return "nearest"
    if choice.mask_values == "classes":
        return "exact"
    sets = [objects for own in found if (objects := own.counts.keys() & totals.keys() - {0})]
    are_counted = sum(max(objects) == len(objects) for objects in sets) >= 0.9 * len(sets)
    if max(totals, default=0) < 255 and are_counted and len(set(map(len, sets))) > 2:
        return "instances"
    if totals.keys() == {0, 1, 255} and all(len(objects) == 1 for objects in sets):  # two tools' ways to say one thing
        return "instances"
    if len(totals) > MANY_VALUES and max(totals) > 254:
        is_deep = any(255 < value < COLOUR for value in totals)
        peaks = [] if is_deep else _peaks(totals)
        is_blurred = 2 <= len(peaks) <= MANY_VALUES and sum(totals[peak] for peak in peaks) > 0.8 * totals.total()
        return "nearest" if is_blurred else "instances"
    return "exact"


def _peaks(totals: Counter[int]) -> list[int]:
    """Returns the values that blurred ones stem from. Each is far commoner than the shades round it."""
    values, counts = np.array(totals.most_common()).T
    colours, peaks, is_free = as_colours(values), list[int](), np.ones(len(values), bool)
    while is_free.any() and len(peaks) <= MAX_CLASSES and counts[first := is_free.argmax()] >= MIN_PEAK * counts.sum():
        distances = np.abs(colours - colours[first]).max(1)
        if counts[distances <= 3].sum() >= PEAK_SHARE * counts[distances < APART].sum():
            peaks.append(int(first))
        is_free &= distances >= APART
    return values[peaks].tolist()


def _of_outlines(collection: Collection, choice: Selection, skips: Skips) -> tuple[Collection, MasksField]:
    if not any(box.outline for picture in collection.pictures for box in picture.boxes or ()):
        raise choice.error("this net learns from masks or polygons, and the data has only boxes. Use the net `boxes`.")
    pictures = []
    for picture in collection.pictures:
        try:
            _check_outlines(picture)
        except (InputError, ValueError) as error:
            skips.add(str(error) if isinstance(error, InputError) else f"A mask of {picture.path} is damaged: {error}.")
            continue
        objects = tuple(picture.boxes or ())
        labels = BACKGROUND, *{box.label for box in objects if box.outline}
        pictures.append(replace(picture, boxes=None, labels=labels, mask=Mask(objects=objects)))
    used = {name for picture in pictures for name in picture.labels or ()} - {BACKGROUND}
    names = [BACKGROUND, *([name for name in collection.classes if name in used] or class_order(used))]
    if len(names) > MAX_CLASSES:
        raise InputError(f"Masks can have at most {MAX_CLASSES} classes.")
    values = [0, 255] if len(names) == 2 else list(range(len(names)))
    coding = MasksField(reading="outlines", values=values, numbers=list(range(len(names))))
    return Collection(pictures, names), _renamed(coding, names, choice)


def _check_outlines(picture: Picture) -> None:
    size = _size_of(picture)
    if picture.size not in (None, size):
        stated, found = ("{}×{}".format(*each) for each in (picture.size, size))
        raise InputError(f"The outlines of {picture.path} are for {stated} pixels, but it has {found}.")
    if not picture.has_all_boxes:
        raise InputError(f"Some of the objects in {picture.path} were lost, so its mask is incomplete.")
    for box in picture.boxes or ():
        if isinstance(box.outline, RunLengths):
            inside_of(box.outline, size)
