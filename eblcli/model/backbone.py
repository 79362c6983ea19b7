"""A pretrained net as a model stores it, and the way to the modules that read one from its source."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from eblcli.config.options import Count, Options, Positive
from eblcli.data.preparation import Fit, Interpolation
from eblcli.engine.graph import Shape
from eblcli.errors import InputError
from eblcli.extensions import BACKBONE_READERS
from eblcli.modules.base import Layer, is_built_in

from .nodes import MAX_LAYERS_IN_ALL, MAX_NODES, NODE_NAME, LayerOrBlock, count_layers, unpacked

MAPS, EMBEDDING, LOGITS = "maps", "embedding", "logits"
AnswerKind = Literal["class", "class_set", "values"]


class Backbone(Options):
    """Says where a pretrained net came from, what pictures it takes, and every layer that it has."""

    source: str
    revision: str | None = None
    license: str | None = None
    architecture: str

    shape: tuple[Count, Count, Count]
    takes_any_size: bool = True  # and not only the rows and columns of `shape`
    color: Literal["yuv"] | None = None  # if it is not what the number of maps implies
    mean: list[float]  # of each map, where white is 1
    deviation: list[Positive]
    fit: Fit = "crop"
    interpolation: Interpolation = "bilinear"
    crop_share: float = Field(1, ge=0.1, le=1)

    levels: dict[str, list[LayerOrBlock]] = Field(min_length=1, max_length=MAX_NODES)  # each reads the one before
    grid: tuple[Count, Count] | None = None  # of the patches, if the levels are tokens that no `tokens` layer made
    embedding: list[LayerOrBlock] = Field(default_factory=list)
    classifier: list[LayerOrBlock] | None = None

    def resolve(self) -> None:
        if not len(self.mean) == len(self.deviation) == self.shape[0]:
            raise InputError(f"{self.source} takes {self.shape[0]} maps, and needs a mean and a deviation for each.")
        for name in self.levels:
            if name in (MAPS, EMBEDDING, LOGITS) or not NODE_NAME.fullmatch(name):
                raise InputError(f"{self.source} cannot have a level with the name '{name}'.")
        layers = [layer for layers in self.all_levels.values() for layer in layers]
        if count_layers(layers) > MAX_LAYERS_IN_ALL:
            raise InputError(f"{self.source} has more than the {MAX_LAYERS_IN_ALL:,} layers that a net may have.")
        for layer in unpacked(layers):
            if not is_built_in(type(layer)):
                raise InputError(f"{self.source} needs the built-in layer `{layer.name}`. Rename your own.")

    @property
    def all_levels(self) -> dict[str, list[Layer]]:
        """The levels of maps, then the embedding, and then the logits if there is a classifier."""
        return (
            self.levels | {EMBEDDING: self.embedding} | ({} if self.classifier is None else {LOGITS: self.classifier})
        )

    def has_layers_of(self, other: "Backbone") -> bool:
        mine, theirs = self.plain(), other.plain()
        return all(mine.get(key) == theirs.get(key) for key in ("levels", "embedding", "classifier"))

    @property
    def provenance(self) -> dict[str, str | None]:
        return {key: getattr(self, key) for key in ("source", "architecture", "revision", "license")}

    @property
    def credit(self) -> str:
        revision = f", revision {self.revision[:12]}" if self.revision else ""
        return f"{self.source} ({self.architecture}{revision}), licence: {self.license or 'not stated'}"


@dataclass(frozen=True)
class Answers:
    """What a net's last values mean, as far as its source says."""

    kind: AnswerKind | None = None  # the type of the label
    beta: float = 1
    background: str | None = None
    offsets: list[float] | None = None  # added to real values


@dataclass(frozen=True)
class Source:
    """A pretrained net, opened where it is published."""

    backbone: Backbone
    weight: Callable[[str, Shape], np.ndarray]  # reads a parameter, by a name such as stride4.0.weight
    classes: list[str] | None = None
    assumed: Sequence[str] = ()  # what the source leaves open, among: size, mean, deviation, output
    input: dict[str, Any] = field(
        default_factory=dict
    )  # the section `input` of the net alone, if that is not the usual
    answers: Answers = Answers()


def count_in_bytes(mean: list[float] | None, deviation: list[float] | None) -> bool:
    """Says whether the statistics of pictures are too large for a white of 1, and so are meant for one of 255."""
    return max(mean or [0]) > 1 or max(deviation or [0]) > 10


def read_source(model: str, size: Shape | None = None) -> Source:
    """Opens a hub name, or the absolute path of a folder or a file, for pictures of this size or of its own."""
    path = Path(model)
    suffix = path.suffix.lower() if path.is_absolute() and not path.is_dir() else ""
    return importlib.import_module(BACKBONE_READERS.get(suffix, BACKBONE_READERS[""])).read(model, size)
