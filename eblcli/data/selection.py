"""The choices of how to read a source, which the `data` section and `dataset.yaml` share."""

import logging
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PrivateAttr

from eblcli.config.options import Count, Index, Names, NonNegative, Options, Seed, UserPath
from eblcli.errors import InputError, suggest

from .fields import BOXES, INPUT, LABEL, QUESTION, TOPIC
from .formats.sheet import Decimal
from .names import SPLIT_WORDS, words

log = logging.getLogger(__name__)

TaskName = Literal["classification", "multi_label", "regression", "masks", "defects", "forecast"]
BoxFormat = Literal[
    "voc", "coco", "yolo", "labelme", "via", "cvat", "dlib", "label_studio", "createml", "supervisely", "kitti", "dota"
]
FurtherFields = dict[str, Literal["picture", "signal", "sound", "row", "class"]]
RESERVED_FIELD_NAMES = (INPUT, LABEL, QUESTION, TOPIC, BOXES, "output", "inputs", "targets", "x", "y", "self", "cls")
MAX_NAMED = 20


def _from_percent(value: Any) -> Any:
    if not (isinstance(value, str) and value.endswith("%")):
        return value
    if not re.fullmatch(r"(\d?\d(\.\d*)?|\.\d+) ?%", value):  # 100% would become 1, which is a count
        raise ValueError("expected a percentage below 100, such as 12.5%")
    return float(value[:-1]) / 100


Share = Annotated[NonNegative, BeforeValidator(_from_percent)]


def require_field_names(section: Options, names: Iterable[str]) -> None:
    """A field's name is part of the names of files and of stored arrays, so it must be plain, and not yet in use."""
    for name in names:
        if name in RESERVED_FIELD_NAMES or SPLIT_WORDS.keys() & words(name):
            raise section.error(f"the name '{name}' is taken. Choose another.", "fields")
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise section.error(f"'{name}' must have only lower-case letters, digits and _.", "fields")


class Selection(Options):
    hints = {"cap": "max_per_class", "cap_per_class": "max_per_class", "margin": "context", "val": "validation"}

    task: TaskName | None = Field(None, description="by default, as the targets imply")
    rename: dict[str, str] | None = Field(None, description="{old: new} class names; equal new names merge classes")
    classes: Names | None = Field(None, description="keep only these, in this order, after renaming")
    max_per_class: Count | None = Field(None, description="at most this many of each, in each of the source's splits")
    validation: Share | None = Field(None, description="a fraction or a count; 0.1, unless the data has such a split")
    test: Share | None = Field(None, description="a fraction or a count, if the data has no such split")
    seed: Seed = Field(0, description="draws the splits, patches and background")
    strict: bool = Field(False, description="an unreadable file, row or box is an error, and not skipped")
    labels: Literal["folders", "names", "none"] | None = Field(None, description="where a folder's labels are")
    label_separator: Literal["comma", "semicolon", "bar", "space", "none"] | None = Field(
        None, description="what parts several labels in one cell of a list, where that is unclear"
    )
    mask_values: Literal["classes", "instances"] | None = Field(
        None, description="what masks hold, where that is unclear"
    )
    ignore_value: Index | Literal["none"] | None = Field(None, description="of pixels in masks that have no class")
    format: BoxFormat | None = Field(None, description="of boxes, if a folder has several")
    images: UserPath | None = Field(None, description="the folder of the images that labels refer to, if not nearby")
    context: NonNegative = Field(0.1, le=4, description="the margin round a cropped box, as a share of its size")
    negatives: Index = Field(8, le=10_000, description="background crops to take from each image with boxes")
    background: str | None = Field(None, description="the class that is no object. Its pictures may be whole scenes")
    scenes: UserPath | None = Field(None, description="a folder of pictures without the object, as more background")
    patches: Count | None = Field(None, description="take this many random patches, without labels")
    target: Names | None = Field(None, description="the column or columns of a table to predict")
    ignore: Names | None = Field(None, description="columns of a table that are not inputs")
    group: str | None = Field(None, description="a column, such as a patient, whose rows stay in one split or series")
    query: str | None = Field(None, description="a table's column that says which rows are ranked against each other")
    time: str | None = Field(None, description="for a forecast, the column of times; by default, the first with dates")
    horizon: Count | None = Field(None, le=10_000, description="the steps to forecast; by default, a season")
    history: Count | None = Field(None, le=5000, description="the steps that a forecast is made from")
    season: Count | None = Field(
        None, description="the steps after which a series repeats; by default, as its times imply"
    )
    rows: Count | None = Field(None, description="use only so many first steps of a series")
    further_fields: FurtherFields | None = Field(
        None, alias="fields", description="{name: type} of further arrays to read; by default, the net's `fields`"
    )
    decimal: Decimal | None = Field(None, description="of a table's numbers, where that is unclear")

    _is_lenient: bool = PrivateAttr(False)
    _is_format_1: bool = PrivateAttr(False)
    _is_cross_validated: bool = PrivateAttr(False)

    @property
    def is_cross_validated(self) -> bool:
        """Whether training scores itself by cross-validation, so that no validation split is drawn unasked."""
        return self._is_cross_validated

    _takes_whole_scenes: bool = PrivateAttr(False)

    @property
    def takes_whole_scenes(self) -> bool:
        """Whether a picture with boxes is one sample, labelled with its set of classes, and is not cut into crops."""
        return self._takes_whole_scenes

    _looks_for_query: bool = PrivateAttr(False)

    @property
    def looks_for_query(self) -> bool:
        """Whether a column with a name such as `qid` is taken for `query` unasked."""
        return self._looks_for_query

    _marks_all_blanks: bool = PrivateAttr(False)

    @property
    def marks_all_blanks(self) -> bool:
        """Whether every column gets the input that marks a blank, so that a model can tell blanks in new rows."""
        return self._marks_all_blanks

    _known_classes: frozenset[str] = PrivateAttr(frozenset())

    @property
    def known_classes(self) -> frozenset[str]:
        """The classes of the trained model that this reads sets of classes for. They show where a list parts."""
        return self._known_classes

    @property
    def held_out_fold(self) -> tuple[int, int] | None:
        """The number of the fold to test on, and how many there are. Only a net's `data` can have one."""
        return None

    @property
    def is_lenient(self) -> bool:
        """Whether this reads other data for a trained model, so that the classes that are named need not be there."""
        return self._is_lenient

    _is_new: bool = PrivateAttr(False)

    @property
    def is_new(self) -> bool:
        """Whether the user vouches that the model has seen none of this data."""
        return self._is_new

    @property
    def is_format_1(self) -> bool:
        """Whether the data is read for a run of format 1, which must find the samples and the splits that it had."""
        return self._is_format_1

    def resolve(self) -> None:
        require_field_names(self, self.further_fields or ())
        if stated := [key for key in ("time", "horizon", "history", "season", "rows") if getattr(self, key)]:
            if self.task not in (None, "forecast"):
                raise self.error(f"this is for forecasts, which task={self.task} rules out.", stated[0])
            self.task = "forecast"
        if self.label_separator not in (None, "none") and self.task not in (None, "multi_label"):
            raise self.error(f"this gives several labels, which task={self.task} rules out.", "label_separator")
        if self.query and (self.group or self.task not in (None, "regression")):
            raise self.error(
                "queries are the groups of a ranking, whose grades are numbers. Remove `group` and `task`.", "query"
            )
        for key in ("validation", "test"):
            if (share := getattr(self, key)) and share > 1 and share % 1:
                raise self.error("give a fraction below 1, or a whole number of samples.", key)

    def chosen(self, present: list[str]) -> tuple[list[str], dict[str, int]]:
        """The classes after renaming and choosing, and the number among them of each present class that stays."""
        for name in self.rename or ():
            if name not in present and not self._is_lenient:
                raise self.error(f"the data has no class '{name}'. {suggest(name, present[:200])}", "rename")
        renamed = {name: (self.rename or {}).get(name, name) for name in present}
        for name in self.classes or ():
            if name not in renamed.values() and not self._is_lenient:
                remedy = suggest(name, set(renamed.values())) if present else "It has no classes."
                raise self.error(f"the data has no class '{name}'. {remedy}", "classes")
        numbers = {name: number for number, name in enumerate(dict.fromkeys(self.classes or renamed.values()))}
        return list(numbers), {old: numbers[new] for old, new in renamed.items() if new in numbers}


class Skips:
    """Names and counts what had to be left out."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self.reasons: list[str] = []

    def add(self, reason: str) -> None:
        if self._strict:
            raise InputError(reason)
        self.reasons.append(reason)
        if len(self.reasons) <= MAX_NAMED:
            log.warning(f"{reason} Skipped.")

    def summarize(self) -> None:
        if self.reasons:
            where = " `ebl dataset build` lists them all in its manifest." if len(self.reasons) > MAX_NAMED else ""
            log.warning(f"Skipped {len(self.reasons):,} in all.{where}")
