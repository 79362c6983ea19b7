"""A quick look at some data: its fields, its sizes and its counts. It decodes no picture, and converts few rows."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eblcli.data.dataset import Dataset, Description, Split
from eblcli.data.fields import ClassSetField, Fields, PictureField, RowField, SignalField, ValuesField, WordsField
from eblcli.data.fitting import Input
from eblcli.data.formats.sheet import Sheet
from eblcli.data.masks.survey import surveyed
from eblcli.data.names import spread
from eblcli.data.partners import MOST_USES
from eblcli.data.pictures.collection import UNSPLIT, Collection, Picture
from eblcli.data.pictures.images import probe
from eblcli.data.pictures.relabelling import relabelled
from eblcli.data.preparation import Preparation
from eblcli.data.recordings.padding import lengths_of
from eblcli.data.selection import Skips, TaskName
from eblcli.data.series.times import time_columns
from eblcli.data.source import Data
from eblcli.data.sources import tables
from eblcli.data.sources.columns import NoTargetError, are_numbers, usual_target
from eblcli.data.sources.masks import HasMasksError
from eblcli.errors import InputError

PROBED_FILES = 64
MIN_STEPS, MAX_BLANKS = 24, 0.3  # of a table that is taken for a series unasked
FEW_COLUMNS = 60  # of which a density can be learnt well
MIN_ROWS, MAX_VALUES = 16, 1 << 20  # that are converted, in each split
USED_SPLITS = ("train", "validation", UNSPLIT)


@dataclass(frozen=True)
class Overview:
    """The input's shape is the typical one of the data itself. Counts leave out a test split."""

    description: Description
    samples: int  # with boxes, the crops
    files: Sequence[str] = ()  # the pictures that a run must decode, including those for testing
    scenes: Sequence[Picture] = ()  # the whole pictures, if they have boxes
    scene_size: tuple[int, int] = (0, 0)  # their typical rows and columns
    task: TaskName | None = None  # under which the data must be read to give these fields
    some_rows: Split | None = None  # of the training samples, if they are arrays
    unpaired: int = 0  # the samples before they were paired with others
    unlabelled: int = 0  # further samples, which `samples` leaves out
    kept_labels: int | None = None  # if the user set `labelled`
    advice: str = ""  # on how to have the data read otherwise

    @cached_property
    def box_sizes(self) -> np.ndarray:
        """The height and the width of each box."""
        boxes = (box for scene in self.scenes for box in scene.boxes or () if box.label and not box.is_crowd)
        return np.array([(box.height, box.width) for box in boxes]).reshape(-1, 2)

    @property
    def fields(self) -> Fields:
        return self.description.fields

    @property
    def shape(self) -> tuple[int, ...]:
        return self.description.shape

    @property
    def has_pictures(self) -> bool:
        return isinstance(self.fields.input, PictureField)

    @property
    def has_photographs(self) -> bool:
        """Whether the inputs are grey or colour pictures with values from black to white."""
        made = self.description.preparation
        return self.has_pictures and made.color is not None and made.sample_type != "raw"

    @property
    def has_signals(self) -> bool:
        return isinstance(self.fields.input, SignalField)

    @property
    def usual_length(self) -> int:
        """The steps of a signal that is longer than most."""
        if not self.description.preparation.any_length or not self.some_rows:
            return self.shape[2]
        return int(np.quantile(lengths_of(self.some_rows.inputs[self.some_rows.rows]), 0.75))

    @property
    def has_rows(self) -> bool:
        return isinstance(self.fields.input, RowField)

    @property
    def has_few_columns(self) -> bool:
        return self.has_rows and (len(self.description.preparation.columns or ()) or self.shape[0]) <= FEW_COLUMNS

    @property
    def has_queries(self) -> bool:
        return self.description.preparation.grouping == "query"

    @property
    def has_values(self) -> bool:
        return isinstance(self.fields.label, ValuesField)

    @property
    def summary(self) -> str:
        maps, rows, columns = self.shape
        if series := self.description.preparation.series:
            return f"{maps:,} series, and {self.samples:,} windows in which {series.horizon:,} steps follow {columns:,}"
        if self.scenes:
            classes = len(set(self.fields.classes) - {self.fields.background})
            boxes = f"{_counted(len(self.box_sizes), 'box')} of {_counted(classes, 'class')}"
            return f"{_counted(len(self.scenes), 'picture')} to learn from, with {boxes}"
        if self.has_pictures:
            kind = {1: "grey pictures", 3: "colour pictures"}.get(maps, f"pictures with {maps} channels")
            inputs = f"{kind} of {'about ' * bool(self.files)}{columns}×{rows} pixels"
            inputs = f"questions on {inputs}" if self.fields.question else inputs
        elif rate := self.description.preparation.rate:
            inputs = f"sounds of up to {columns / rate:.3g} seconds at {rate:,} Hz"
        elif self.has_signals:
            up_to = "up to " if self.description.preparation.any_length else ""
            inputs = f"signals of {_counted(maps, 'channel')} and {up_to}{columns:,} steps"
        else:
            inputs = f"rows of {_counted(len(self.description.preparation.columns or ()) or maps, 'input')}"
        label = self.fields.label
        answers = _counted(label.count, "real target") if isinstance(label, ValuesField) else label and label.summary
        answers = f"masks of {len(self.fields.classes)} classes" if self.task == "masks" else answers
        answers = "a query and a grade for each" if self.has_queries else answers
        return f"{self.samples:,} {inputs} to learn from, with {answers or 'no labels'}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith(("s", "x")) else "s")


def overview_of(data: Data) -> Overview:
    skips = Skips(data.strict)
    if data.paired:
        return _of_pairs(data)
    if data.labelled or data.unlabelled:
        return _with_unlabelled(data)
    data = data.model_copy()
    data._looks_for_query = True
    sheet = _timed_sheet(data)
    if data.task == "forecast" or (sheet and _is_series(sheet, data)):
        windows = data.model_copy(update={"task": "forecast"}).open(Input(), skips)
        assert isinstance(windows, Dataset)
        advice = "The keys `horizon` and `history` set those lengths. To take the rows one by one, add task=regression."
        return Overview(windows.description, len(windows.splits["train"]), task="forecast", advice=advice)
    try:
        found = data.open(Input(), skips)
    except NoTargetError as error:
        overview = overview_of(data.model_copy(update={"labels": "none"}))
        if not overview.has_few_columns or data.task or data.query:
            raise
        return replace(
            overview, advice=f"To predict a column instead, add target=NAME. {error.columns} {overview.advice}".strip()
        )
    except HasMasksError:
        inspected = _tried(data, "defects")
        task: TaskName | None = "defects" if inspected and inspected.is_inspection else "masks"
        return overview_of(data.model_copy(update={"task": task}))
    if isinstance(found, Collection) and not (data.task or data.labels) and (task := _other_work(data, found)):
        return overview_of(data.model_copy(update={"task": task}))
    splits = set(found.splits) if isinstance(found, Dataset) else {picture.split for picture in found.pictures}
    if not splits & {"train", UNSPLIT}:
        reason = f"only: {', '.join(sorted(splits))}." if splits else "".join(skips.reasons[:1]) or "and no others."
        raise InputError(f"{data.path} has no training samples, {reason}")
    if isinstance(found, Collection):
        has_masks_too = found.has_boxes and not data.task and _has_masks(_tried(data, "masks"))
        return replace(
            _of_files(found, data), advice="It has masks too. To learn those, add task=masks." * has_masks_too
        )
    if not data.task and _are_flags(found):
        data = data.model_copy(update={"task": "multi_label"})
        with _quietly():
            found = data.open(Input(), Skips(False))
        assert isinstance(found, Dataset)
    advice = "It has a column of times. To forecast, add task=forecast, and for several series also group=COLUMN."
    return replace(_of_arrays(found, data), advice=advice * bool(sheet))


def _with_unlabelled(data: Data) -> Overview:
    own = overview_of(data.model_copy(update={"labelled": None, "unlabelled": None}))
    others = overview_of(Data(path=data.unlabelled, labels="none")).samples if data.unlabelled else 0
    labelled = min(data.labelled or own.samples, own.samples)
    return replace(own, samples=labelled, unlabelled=own.samples - labelled + others, kept_labels=data.labelled)


def _of_pairs(data: Data) -> Overview:
    assert data.paired
    own, (name, source) = overview_of(data.model_copy(update={"paired": None})), [*data.paired.items()][-1]
    other = overview_of(source)
    if (len(data.paired), name, other.fields.input.name) != (1, "sound", "sound") or not own.has_pictures:
        raise InputError("ebl chooses a net only for pictures with paired.sound. Start from `picture-and-sound`.")
    sound = other.fields.input.model_copy(update={"shape": (1, 1, other.usual_length)})
    description, pairs = replace(own.description, fields=own.fields.replaced(sound=sound)), MOST_USES * other.samples
    return replace(own, description=description, samples=min(own.samples, pairs), unpaired=own.samples)


def _timed_sheet(data: Data) -> Sheet | None:
    """Returns the source, if it is one table with a column of times."""
    if (
        data.task
        or data.query
        or not data.path
        or not data.path.is_file()
        or data.path.suffix.lower() not in tables.SUFFIXES
    ):
        return None
    sheet = Sheet(data.path, data.decimal)
    return sheet if time_columns(sheet) else None


def _is_series(sheet: Sheet, data: Data) -> bool:
    """A table with a target beside other columns, or with words, is more likely meant to be learnt row by row."""
    left_out = [
        *time_columns(sheet),
        *(sheet.find(name) for name in [*(data.ignore or ()), data.group or "", "id", "index"]),
    ]
    others = [column for column in range(sheet.width) if column not in left_out and sheet.cells_of(column)]
    if data.labels or not all(are_numbers(sheet, column) for column in others):
        return False
    if len(others) > len(data.target or [0]) and (data.target or usual_target(sheet) is not None):
        return False
    with _quietly(), suppress(InputError):
        values = data.series(Input(), Skips(False)).values
        return len(values) >= MIN_STEPS and bool(np.isnan(values).mean() < MAX_BLANKS)
    return False


def _tried(data: Data, task: TaskName) -> Collection | None:
    with _quietly(), suppress(InputError):
        found = data.model_copy(update={"task": task}).open(Input(), Skips(False))
        return found if isinstance(found, Collection) else None
    return None


def _has_masks(found: Collection | None) -> bool:
    return any(x.mask or any(box.outline for box in x.boxes or ()) for x in (found.pictures if found else ()))


def _other_work(data: Data, found: Collection) -> TaskName | None:
    """Someone who drew nothing but polygons wants masks. COCO states boxes beside them, and is taken at its word."""
    if not found.has_boxes:
        is_plain = not found.has_class_sets and len({x.label for x in found.pictures if x.split != "test"}) == 1
        return "defects" if is_plain and (tried := _tried(data, "defects")) and tried.is_inspection else None
    tried = None if found.category_ids else _tried(data, "masks")
    boxes = [box for picture in (tried.pictures if tried else ()) for box in picture.boxes or ()]
    corners = [np.size(box.outline) / 2 if box.outline else 0 for box in boxes]  # a turned box has four
    return "masks" if corners and all(corners) and np.median(corners) > 4 else None


def _are_flags(dataset: Dataset) -> bool:
    """Whether the targets are a column of 0 and 1 for each class. A built dataset has said what they are."""
    label = dataset.fields.label
    is_unsettled = isinstance(label, ValuesField) and label.count > 1 and not dataset.preparation.sample_type
    return is_unsettled and all(np.isin(split.targets, (0, 1)).all() for split in dataset.splits.values())


def _of_files(collection: Collection, data: Data) -> Overview:
    if data.task == "masks":
        some = replace(collection, pictures=list(spread(collection.pictures, PROBED_FILES)))
        classes = data.chosen(surveyed(some, data, Skips(False))[0].classes)[0]
        pictures, fields = collection.pictures, Fields(label=ClassSetField(classes=classes))
    else:
        pictures, fields = relabelled(data.with_scenes(collection), data)
    fields = Fields() if data.task == "defects" else fields
    files = [picture.path for picture in pictures]
    probes = list(filter(None, map(probe, spread(files, PROBED_FILES))))
    if not probes:
        raise InputError(f"The pictures in {data.path} cannot be read. `ebl dataset show` says why.")
    columns, rows = (round(side) for side in np.median([found[:2] for found in probes], 0))
    has_color = any(found[2] for found in probes)
    fields = Fields(input=PictureField(shape=(3 if has_color else 1, rows, columns)), **fields)
    if questions := [picture.question for picture in pictures if picture.question]:
        fields = fields.replaced(question=WordsField.of(questions))
    description = Description(fields, Preparation(color="rgb" if has_color else "grey"))

    used = [picture for picture in pictures if picture.split in USED_SPLITS]
    if not fields.boxes:
        return Overview(description, data.patches or len(used), files, task=data.task)
    crops = sum(len(picture.boxes or ()) + data.negatives for picture in used)
    return Overview(description, crops, files, used, (rows, columns), data.task)


def _of_arrays(dataset: Dataset, data: Data) -> Overview:
    count = max(MIN_ROWS, MAX_VALUES // math.prod(dataset.description.shape))
    few = {name: _spread_rows(split, count) for name, split in dataset.splits.items()}
    with _quietly():  # what is odd about a few rows need not be so of all
        prepared = data.prepare(replace(dataset, splits=few), Input(), 1, Skips(False), divide=False)
    samples = sum(len(split) for name, split in dataset.splits.items() if name in USED_SPLITS)
    scenes = [scene for scene in prepared.scenes if scene.split in USED_SPLITS] if prepared.fields.boxes else []
    columns, rows = np.median([scene.size for scene in scenes if scene.size] or [(0, 0)], 0)
    description = prepared.description
    if (
        isinstance(description.fields.input, SignalField) and description.shape[1] > 1
    ):  # as [channel, 1, length], however they are stored
        length = max(description.shape[1:])
        signal = SignalField(shape=(math.prod(description.shape) // length, 1, length))
        description = replace(description, fields=description.fields.replaced(input=signal))
    return Overview(
        description,
        samples,
        (),
        scenes,
        (round(rows), round(columns)),
        data.task,
        prepared.splits.get("train") or prepared.splits.get(UNSPLIT),
    )


def _spread_rows(split: Split, count: int) -> Split:
    rows = split.rows[:: len(split) // count + 1]
    origins = None if split.origins is None else split.origins[rows]
    return Split({name: array[rows] for name, array in split.arrays.items()}, np.arange(len(rows)), origins)


@contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
