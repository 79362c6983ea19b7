"""`dataset.yaml`: a source, and the form that its built dataset is to have."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from eblcli.config import document
from eblcli.config.options import Options, Size, UserPath
from eblcli.config.overrides import from_assignments
from eblcli.errors import InputError

from ..dataset import Dataset
from ..fields import PictureField
from ..fitting import Input
from ..pictures.collection import UNSPLIT, Collection
from ..pictures.images import CHANNELS, probe
from ..preparation import Color, Fit, Normalize
from ..selection import Selection, Share, Skips
from ..source import Data
from ..sources.yolo_yaml import is_data_yaml
from ..splits.hashing import checksums

log = logging.getLogger(__name__)

DEFAULT_TEST = 0.1
EXAMPLE = """\
source: photos            # a folder for each class; or boxes, a CSV file, arrays
size: [64, 64]            # rows, columns
fit: resize               # or crop, pad
color: rgb                # or grey, yuv
splits: {validation: 0.1, test: 0.1}
# classes: [cat, dog]
# rename: {kitten: cat}
# max_per_class: 1000"""


class Splits(Options):
    hints = {"val": "validation", "valid": "validation"}

    train: Annotated[Share, BeforeValidator(lambda share: 1 if share == "100%" else share)] | None = None
    validation: Share | None = None
    test: Share | None = None

    def resolve(self) -> None:
        if self.train is not None:
            self.validation, self.test = self.validation or 0, self.test or 0
            if abs(self.train + self.validation + self.test - 1) > 0.011:
                raise self.error("with `train`, give fractions that add up to 1. Or leave it out: it is the rest.")


class Build(Selection):
    hints = {**Selection.hints, "path": "source", "shape": "size"}

    source: UserPath = Field(description="a folder or a file")
    out: UserPath | None = Field(None, description="by default, datasets/NAME")
    size: Size | None = Field(None, description="by default, the pictures' own if they share a small one")
    fit: Fit | None = Field(None, description="by default, `resize`")
    color: Color | None = Field(None, description="by default, as the pictures are")
    normalize: Normalize | None = Field(None, description="recorded for the nets that train on it; samples stay raw")
    backdrop: float | None = Field(
        None, ge=0, le=1, description="the grey behind transparency; by default white, unless that hides a drawing"
    )
    white: float | None = Field(None, gt=0, description="white in pictures of over 8 bits; by default, from the data")
    splits: Splits = Field(default_factory=Splits, description="`validation` and `test` may also be given in here")

    def _open(self) -> tuple[Data, Input, Skips, Dataset | Collection]:
        keys: dict[str, Any] = {key: getattr(self, key) for key in Selection.model_fields}
        keys |= {key: getattr(self.splits, key) for key in ("validation", "test") if keys[key] is None}
        if self.task in ("masks", "defects"):
            raise self.error("masks are read from their own files, so train on the folder itself.", "task")
        if self.task == "forecast":
            raise self.error("a series is cut into windows as it is read, so train on the table itself.", "task")
        data = Data.model_construct(path=self.source, **keys)
        data._origin, data._origins = self._origin, self.splits._origins | self._origins
        data._origins["path"] = self._origins["source"]
        data.resolve()
        input = Input(size=self.size, fit=self.fit, color=self.color, backdrop=self.backdrop, white=self.white)
        skips = Skips(self.strict)
        found = data.open(input, skips)
        if isinstance(found, Dataset) and data.further_fields is None:  # a built dataset keeps those that it has
            kinds = found.fields.given
            data = data.model_copy(update={"further_fields": {name: kinds[name].name for name in kinds}})
        return data, input, skips, found

    def inspect(self, threads: int) -> tuple[Dataset, list[tuple[float, float]]]:
        """The source with only its own splits, and the width and height of its image files."""
        data, input, skips, found = self._open()
        dataset = data.prepare(found, input, threads, skips, divide=False)
        pictures = found.pictures if isinstance(found, Collection) else found.scenes
        return dataset, [size[:2] for picture in pictures if (size := picture.size or probe(picture.path))]

    def dataset(self, threads: int) -> Dataset:
        data, input, skips, found = self._open()
        given = set(found.splits) if isinstance(found, Dataset) else {picture.split for picture in found.pictures}
        if data.test is None and given == {UNSPLIT}:
            data.test = DEFAULT_TEST
        if isinstance(found, Dataset):  # keeps categories and blanks that only held-out rows have, for other models
            input.columns = found.preparation.columns
        dataset = data.prepare(found, input, threads, skips, divide=True)
        if isinstance(found, Dataset) and (self.size or self.color):
            dataset = self._refitted(dataset, input)
        if len(given) > 1 and (count := straddling(dataset)):
            log.info(f"{count:,} pictures are in more than one of the source's own splits. Scores leave them out.")
        stated = {key: value for key in ("fit", "normalize") if (value := getattr(self, key))}
        return replace(dataset, preparation=dataset.preparation.model_copy(update=stated))

    def _refitted(self, dataset: Dataset, input: Input) -> Dataset:
        (maps, *size), color = dataset.description.shape, dataset.preparation.color
        if self.color and not color:
            raise self.error("the samples are not grey or colour pictures.", "color")
        input.shape = (CHANNELS[self.color] if self.color else maps, *(self.size or size))
        preparation = dataset.preparation.model_copy(update={"color": self.color or color})
        return replace(input.fit_dataset(dataset), preparation=preparation)


def read_build(arguments: Sequence[str]) -> Build:
    """From a command's arguments: perhaps a source or a YAML file, then assignments."""
    has_source = bool(arguments) and ("=" not in arguments[0] or Path(arguments[0]).exists())
    source, assignments = Path(arguments[0] if has_source else "dataset.yaml"), arguments[has_source:]
    if source.suffix.lower() in (".yaml", ".yml") and source.exists() and not is_data_yaml(source):
        return Build.model_validate(from_assignments(assignments, document.read(source)))
    settings = from_assignments(assignments)
    if has_source:
        settings["source"] = source.resolve()
    if "source" not in settings:
        raise InputError(
            "There is no dataset.yaml here. Name a source, as in `ebl dataset build photos`, "
            f"or write a dataset.yaml like this:\n\n{EXAMPLE}"
        )
    return Build.model_validate(settings)


def identities(dataset: Dataset) -> dict[str, np.ndarray]:
    """For each split, a number for each sample that only identical ones share."""
    arrays = {id(split.inputs): split.inputs for split in dataset.splits.values()}
    sums = {key: checksums(inputs) for key, inputs in arrays.items()}
    return {name: sums[id(split.inputs)][split.rows] for name, split in dataset.splits.items()}


def straddling(dataset: Dataset) -> int:
    """How many different pictures occur in more than one split."""
    if dataset.fields.boxes or not isinstance(dataset.fields.input, PictureField):
        return 0
    _, counts = np.unique(
        np.concatenate([np.unique(sums) for sums in identities(dataset).values()]), return_counts=True
    )
    return int((counts > 1).sum())
