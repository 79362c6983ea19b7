"""The `data` section: where samples come from, which classes count, and how they are split."""

import logging
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from eblcli.config.options import Count, UserPath
from eblcli.errors import InputError

from .arrays.conversion import converted
from .arrays.encoding import encoded
from .built.folder import is_built, read_built
from .dataset import Dataset, Description, missing_field
from .fetch import CATALOG, Name, fetch
from .fields import QUESTION, CategoricalField, ClassesField, ClassField, ClassSetField, Fields, FieldType, StringField
from .fields.base import MASKS
from .fitting import Input
from .generators.registry import AnyGenerator
from .generators.seasons import Seasons
from .masks.survey import surveyed
from .names import files_below, suffix_of
from .partners import paired
from .pictures.collection import UNSPLIT, Collection, Picture
from .pictures.decoding import decode
from .pictures.images import SUFFIXES
from .pictures.relabelling import BACKGROUND, relabelled
from .selection import Selection, Skips, TaskName, require_field_names
from .series.reading import Series, read_series
from .series.windows import windows_of
from .sources.recognize import read_source
from .splits import splitting
from .splits.identity import marked, with_content_marks
from .splits.splitting import divide_pictures

log = logging.getLogger(__name__)


def _section(source: Any) -> Any:
    return {"path": source} if isinstance(source, str) else source


class Data(Selection):
    alternatives = ("path", "generate", "fetch")
    hints = {**Selection.hints, "source": "path"}

    path: UserPath | None = Field(None, description="anything that `ebl dataset build` reads, or writes")
    generate: AnyGenerator | None = None
    fetch: Name | None = None
    labelled: Count | None = Field(None, description="train with only this many labels, as if the rest had none")
    unlabelled: UserPath | None = Field(None, description="more training samples, whose labels are not used")
    paired: dict[str, Annotated["Data", BeforeValidator(_section)]] | None = Field(
        None, description="{field: path or data section}. Each sample gets one of its class from there, as that field"
    )
    folds: int | None = Field(None, ge=2, le=100, description="cuts the training samples into so many parts")
    fold: Count | None = Field(None, description="the part, from 1, that takes the place of the test split")

    def resolve(self) -> None:
        super().resolve()
        require_field_names(self, self.paired or ())
        if bool(self.folds) != bool(self.fold) or (self.fold or 0) > (self.folds or 0):
            raise self.error(
                "give `folds`, and a `fold` from 1 to that. `ebl sweep --folds K` trains on each in turn.", "folds"
            )

    @property
    def held_out_fold(self) -> tuple[int, int] | None:
        return (self.fold, self.folds) if self.fold and self.folds else None

    @property
    def has_source(self) -> bool:
        return any(getattr(self, key) for key in self.alternatives)

    def elsewhere(self, path: Path, label: FieldType | None) -> "Data":
        """The same way of reading, for other data, which need not have every class."""
        if path.resolve() == self.path:
            return self
        cleared = dict.fromkeys(
            [*self.alternatives, "format", "images", "labels", "max_per_class", "decimal", "scenes", "folds", "fold"]
        )
        task = self.task if self.task in ("masks", "defects", "forecast") else task_name_for(label)
        other = self.model_copy(update=cleared | {"path": path.resolve(), "task": task})
        other.labels = "none" if self.marks_all_blanks else None  # a density reads its own columns, and no target
        other._is_lenient, other._is_format_1 = True, False
        if isinstance(label, ClassSetField):
            other._known_classes = frozenset([*label.classes, *(label.renamed or ())])
        return other

    def describe(self, input: Input, threads: int) -> Description:
        if self.fetch and not self.paired:  # known without a download
            description = CATALOG[self.fetch].description
            label = ClassField(classes=self.chosen(description.fields.classes)[0])
            return replace(description, fields=description.fields.replaced(label=label))
        return self.load(input, threads, divide=False).description

    def load(self, input: Input, threads: int, divide: bool = True) -> Dataset:
        """Without `divide`, the splits are only those that the source itself has."""
        skips = Skips(self.strict)
        return self.prepare(self.open(input, skips), input, threads, skips, divide)

    def open(self, input: Input, skips: Skips) -> Dataset | Collection:
        if self.task == "forecast":
            return windows_of(self.series(input, skips), self, input)
        if self.generate:
            return self.generate.samples()
        if self.fetch:
            return fetch(self.fetch)
        if not self.path:
            raise self.error("say where the samples come from, as in data.path=FOLDER or data.generate=shapes.")
        if is_built(self.path):
            built = read_built(self.path)
            return _scenes_of(built) if self.takes_whole_scenes and built.fields.boxes else built
        if not self.path.exists():
            raise self.error(f"{self.path} does not exist.", "path")
        return read_source(self.path, self.model_copy(update={"further_fields": self._own_fields}), input, skips)

    @property
    def _own_fields(self) -> dict[str, str]:
        """The further fields that the source itself must have."""
        return {name: kind for name, kind in (self.further_fields or {}).items() if name not in (self.paired or ())}

    def series(self, input: Input, skips: Skips) -> Series:
        if self.folds or self.labelled or self.unlabelled:
            raise InputError("A series is split by time, so it takes no folds, and no `labelled` or `unlabelled`.")
        if isinstance(self.generate, Seasons):
            return self.generate.series()
        if not self.path or not self.path.is_file():
            raise self.error("a forecast needs one CSV file with a column of times.", "path")
        return read_series(self.path, self, input.series, skips)

    def boxes(self, found: Dataset | Collection, divide: bool) -> list[Picture]:
        """The whole images of an opened source, if it has boxes. None of them is decoded."""
        if isinstance(found, Dataset):
            scenes = self._from_arrays(found).scenes
            return scenes if any(scene.boxes for scene in scenes) else []
        if not found.has_boxes:
            return []
        found = self.with_scenes(found)
        pictures, _ = relabelled(divide_pictures(found, self) if divide else found, self)
        return [replace(picture, boxes=[box for box in picture.boxes or () if box.label]) for picture in pictures]

    def prepare(self, found: Dataset | Collection, input: Input, threads: int, skips: Skips, divide: bool) -> Dataset:
        if isinstance(found, Dataset) and found.preparation.series:  # which is split already, by time
            return found
        is_divided = divide
        if self.takes_whole_scenes and (isinstance(found, Dataset) or not any(x.boxes for x in found.pictures)):
            raise self.error("this net learns from boxes, and the data has none. docs/boxes.md lists their formats.")
        if self.task == "masks":
            if isinstance(found, Dataset) or not (found.has_boxes or any(x.mask for x in found.pictures)):
                raise self.error(
                    "this net learns from masks, and the data has none. docs/masks.md says how to keep them."
                )
            found, coding = surveyed(found, self, skips)
            dataset = decode(found, self, input, threads, skips)
            dataset = replace(dataset, fields=dataset.fields.replaced(**{MASKS: coding}))
        elif isinstance(found, Dataset):
            dataset = converted(self._from_arrays(found), input)
        else:
            found = self.with_scenes(found)
            if divide and found.pictures and (found.has_boxes or self.patches or self.background or self.scenes):
                found, divide = divide_pictures(found, self), False
            dataset = decode(found, self, input, threads, skips)
        skips.summarize()
        if (self.group or self.query) and not dataset.preparation.grouping and not self._is_lenient:
            raise self.error(
                "only recordings and the rows of a table can be grouped.", "group" if self.group else "query"
            )
        dataset = self._with_asked_fields(dataset)

        dataset = marked(dataset)
        splits, classes = dataset.splits, dataset.fields.classes
        if isinstance(dataset.fields.label, StringField) and (self.max_per_class or self.classes):
            raise self.error("a string has several classes, so samples cannot be chosen by class.")
        if self.max_per_class and dataset.fields.has_class_set:
            raise self.error("this needs one class for each sample, and these may have several.", "max_per_class")
        if self.max_per_class and classes:
            random = np.random.default_rng([self.seed, 1])
            splits = {name: splitting.capped(split, self, random) for name, split in splits.items()}
        if divide:
            splits = splitting.divide(splits, self, dataset.fields)
        if not splits:
            raise self.error("no samples are left after choosing the classes and the splits.")
        if self.background and self.background not in classes and not self._is_lenient:
            raise self.error(
                f"the data has no class '{self.background}', only: {', '.join(classes[:20])}.", "background"
            )
        fields = self._with_roles_of_classes(dataset.fields)
        dataset = replace(dataset, splits=splits, fields=fields, skipped=dataset.skipped + skips.reasons)
        if self.task != "defects":  # whose classes are all in the test split
            _warn_of_odd_classes(dataset)
        if dataset.preparation.columns:
            dataset = with_content_marks(encoded(dataset, input.columns, self.marks_all_blanks), dataset)
        for name, source in (self.paired or {}).items():
            shares = {
                key: getattr(source, key) or getattr(self, key) for key in ("validation", "test", "folds", "fold")
            }
            dataset = paired(
                dataset, name, source.model_copy(update=shares).load(Input(), threads, is_divided), self.seed
            )
        return dataset

    def _with_asked_fields(self, dataset: Dataset) -> Dataset:
        """Drops a built dataset's other further fields, so that a sample is the same as when its source is read."""
        asked = self._own_fields
        for name, type_name in asked.items():
            if name not in dataset.fields:
                raise missing_field(name)
            if dataset.fields[name].name != type_name:
                raise self.error(f"'{name}' was built as a {dataset.fields[name].name}, not a {type_name}.", "fields")
        dropped = dict.fromkeys(dataset.fields.given.keys() - {QUESTION, *asked})
        splits = {name: split.replaced(**dropped) for name, split in dataset.splits.items()}
        return replace(dataset, splits=splits, fields=dataset.fields.replaced(**dropped))

    def _with_roles_of_classes(self, fields: Fields) -> Fields:
        """Records which class is the background, and what the classes were renamed from."""
        label = fields.label
        if isinstance(label, ClassSetField):
            return fields.replaced(label=label.model_copy(update={"renamed": self.rename or label.renamed}))
        if not isinstance(label, CategoricalField):
            return fields
        background = self.background or label.background or (BACKGROUND if BACKGROUND in label.classes else None)
        roles = {"background": background, "renamed": self.rename or label.renamed}
        return fields.replaced(label=label.model_copy(update=roles))

    def with_scenes(self, collection: Collection) -> Collection:
        if collection.has_class_sets and (self.scenes or self.background):
            key = "scenes" if self.scenes else "background"
            raise self.error("with several labels, list such pictures without any label.", key)
        if not self.scenes:
            return collection
        paths = [path for path in files_below(self.scenes) if suffix_of(path) in SUFFIXES]
        if not paths:
            raise self.error(f"there are no images in {self.scenes}.", "scenes")
        if not collection.has_boxes and not any(picture.label for picture in collection.pictures):
            for picture in collection.pictures:  # one folder of crops, which names the object
                picture.label = self.path.stem if self.path else "object"
        split = "train" if any(picture.split == "train" for picture in collection.pictures) else UNSPLIT
        label = None if collection.has_boxes else self.background or BACKGROUND
        scenes = [Picture(path, split, label, None if label else []) for path in paths]
        return replace(collection, pictures=[*collection.pictures, *scenes])

    def _from_arrays(self, dataset: Dataset) -> Dataset:
        for key in ("patches", "scenes"):
            if getattr(self, key):
                raise self.error("this needs a source of image files, and not arrays or a built dataset.", key)
        label = dataset.fields.label
        if self.task == "multi_label" and isinstance(label, ClassField) and not dataset.fields.boxes:
            dataset = _with_sets_of_one(dataset, label)
            label = dataset.fields.label
        if not self.rename and (not self.classes or isinstance(label, StringField)):
            return dataset
        present = dataset.fields.classes
        classes, numbers = self.chosen(present)
        if isinstance(label, ClassSetField) and classes:
            label = label.model_copy(update={"classes": classes})
            columns = {old: numbers[name] for old, name in enumerate(present) if name in numbers}
            merged = {name: x.replaced(label=label.merged(x.targets, columns)) for name, x in dataset.splits.items()}
            return replace(dataset, splits=merged, fields=dataset.fields.replaced(label=label))
        if not isinstance(label, CategoricalField):
            return dataset
        table, splits = np.array([numbers.get(name, -1) for name in present], np.int32), {}
        for name, split in dataset.splits.items():
            renumbered = split.replaced(label=table[split.targets])
            if len(rows := renumbered.labelled_rows):
                splits[name] = replace(renumbered, rows=rows)
        scenes = [
            replace(s, boxes=[b._replace(label=classes[numbers[b.label]]) for b in s.boxes or () if b.label in numbers])
            for s in dataset.scenes
        ]
        background = classes[numbers[old]] if (old := dataset.fields.background) in numbers and old else None
        label = label.model_copy(update={"classes": classes, "background": background})
        return replace(dataset, splits=splits, fields=dataset.fields.replaced(label=label), scenes=scenes)


def _scenes_of(built: Dataset) -> Collection:
    assert built.fields.boxes
    classes = [name for name in built.fields.classes if name != built.fields.background]
    return Collection(built.scenes, classes, built.fields.boxes.category_ids or {})


def _with_sets_of_one(dataset: Dataset, label: ClassField) -> Dataset:
    numbers = np.arange(len(label.classes))
    splits = {
        name: split.replaced(label=(split.targets[:, None] == numbers).astype(np.int8))
        for name, split in dataset.splits.items()
    }
    return replace(dataset, splits=splits, fields=dataset.fields.replaced(label=ClassSetField(classes=label.classes)))


def task_name_for(label: FieldType | None) -> TaskName | None:
    """Returns the value of `data.task` under which a source's targets are read as this type."""
    if label is None:
        return None
    if isinstance(label, ClassSetField):
        return "multi_label"
    return "classification" if label.is_discrete else "regression"


def _warn_of_odd_classes(dataset: Dataset) -> None:
    classes, spellings = dataset.fields.classes, dict[str, str]()
    for name in classes:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if len(name) > 1 and (other := spellings.setdefault(plain, name)) != name:
            log.warning(
                f"{other!r} and {name!r} are two classes. To make them one, use rename: {{{name!r}: {other!r}}}."
            )
    if isinstance(label := dataset.fields.label, ClassesField) and (train := dataset.splits.get("train")):
        counts = label.counts(train.targets[train.rows])
        if absent := [name for name, count in zip(classes, counts, strict=True) if not count]:
            log.warning(f"These classes have no training samples: {', '.join(absent[:20])}.")
