"""The layer that brings a whole pretrained net into another."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, PrivateAttr

from eblcli.config.document import origin_of
from eblcli.config.options import Positive, Size, spelling
from eblcli.engine import ops
from eblcli.engine.graph import Shape, Tensor, constant
from eblcli.errors import InputError, suggest
from eblcli.extensions import BACKBONE_READERS
from eblcli.modules.base import Layer, Scope, register_layer, show
from eblcli.modules.tokens import Tokens

from .backbone import EMBEDDING, LOGITS, MAPS, Backbone, Source, count_in_bytes, read_source

log = logging.getLogger(__name__)

HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?")
_known: ContextVar[tuple[Mapping[str, Backbone], bool]] = ContextVar("backbones", default=(MappingProxyType({}), False))


@contextmanager
def using_backbones(backbones: Mapping[str, Backbone], only: bool = False) -> Iterator[None]:
    """Makes the nets that are read meanwhile take these backbones, by their `model`, and leave their sources alone.

    With `only`, any other is refused, so that reading a model file never opens another file or the network.
    """
    token = _known.set((backbones, only))
    try:
        yield
    finally:
        _known.reset(token)


def hub_name_or_path(value: Any) -> Any:
    """Makes a path absolute. What could be a hub name is one, unless a model's folder or file has that name."""
    if not isinstance(value, str) or value in _known.get()[0]:
        return value
    path = origin_of(value).folder / os.path.expanduser(value)  # noqa: PTH111 (pathlib's fails on a name such as ~old)
    is_file = path.suffix.lower() in filter(None, BACKBONE_READERS) or path.is_file()
    # A run that is named after a model holds no config.json, and must not hide the hub's model.
    is_folder = path.is_dir() and any((path / name).exists() for name in ("config.json", "model.safetensors"))
    name = re.sub(r"^hf[-_]hub:", "", value.strip())
    return name if HUB_NAME.fullmatch(name) and not is_file and not is_folder else str(path.resolve())


def _numbers(value: Any) -> Any:
    """Takes a number, a list, or text with commas. A number may be a fraction, such as 1/255."""
    items = re.split(r"\s*,\s*|\s+", value.strip("[]() ")) if isinstance(value, str) else value
    return [_number(item) for item in items] if isinstance(items, list | tuple) else [items]


def _number(value: Any) -> Any:
    is_fraction = isinstance(value, str) and re.fullmatch(r"\d{1,9}/[1-9]\d{0,8}", value)
    return float(Fraction(value)) if is_fraction else value


@register_layer
class Pretrained(Layer):
    """A net that others have trained, with its weights, input size, mean and deviation. See docs/pretrained.md."""

    name = "pretrained"
    shorthand = "model"
    can_scan = False
    is_replaceable = True
    is_pretrained = True
    hints = dict.fromkeys(["name", "path", "source", "backbone"], "model") | {"level": "output", "pool": "output"}
    hints |= {"std": "deviation"}

    model: Annotated[str, BeforeValidator(hub_name_or_path)] = Field(
        description="a name on the Hugging Face hub, perhaps with `@REVISION`; a folder; or an .onnx file"
    )
    output: str = Field(
        MAPS, description="`maps`, the net's own pooled `embedding`, its classifier's `logits`, or a level's name"
    )
    mean: Annotated[list[float], BeforeValidator(_numbers)] | None = Field(
        None, description="subtracted from each map, where white is 1; by default, the model's"
    )
    deviation: Annotated[list[Positive], BeforeValidator(_numbers)] | None = Field(
        None, description="then divides each map; 1/255 suits a net in which white is 255"
    )
    size: Size | None = Field(
        None, description="the rows and columns to read an ONNX file for; by default, the input's"
    )

    _backbone: Backbone = PrivateAttr()
    _source: Source | None = PrivateAttr(None)

    def resolve(self) -> None:
        known, are_all = _known.get()
        if are_all and self.model not in known:
            raise self.error(f"the layers of {self.model} are not stored.")
        self._backbone = known.get(self.model) or self.source.backbone
        self._check_statistics()
        outputs = [MAPS, *self.backbone.all_levels]
        self.output = self.output if self.output in outputs else spelling(self.output)
        if self.output == LOGITS and LOGITS not in outputs:
            raise self.error(f"{self.model} has no classifier. Use `embedding`, and then a `full` layer.", "output")
        if self.output not in outputs:
            raise self.error(f"{self.model} has no level '{self.output}'. {suggest(self.output, outputs)}", "output")

    def _check_statistics(self) -> None:
        maps, *sides = self.backbone.shape
        for key, numbers in {"mean": self.mean, "deviation": self.deviation}.items():
            if numbers is not None and len(numbers) not in (1, maps):
                raise self.error(f"{self.model} takes {maps} maps. Give one number, or one for each.", key)
        if maps <= 3 and min(sides) > 1 and count_in_bytes(self.mean, self.deviation):
            key = "mean" if self.mean else "deviation"
            raise self.error("white is 1 here. Divide the mean and the deviation by 255.", key)

    def adapt_to(self, input_size: Shape | None) -> None:
        """Reads a net of one size again if another is wanted, and says what its source has left open."""
        size = self.size or input_size
        if size and not self.backbone.takes_any_size and size != self.backbone.shape[1:] and not _known.get()[1]:
            self._source = self._opened(self.model, size)
            self._backbone = self._source.backbone
        mean, deviation = (
            ", ".join(f"{n:.4g}" for n in (each if len(set(each)) > 1 else each[:1])) for each in self._statistics
        )
        guesses = {
            "size": not size and f"the size {show(self.backbone.shape[1:])}",
            "mean": not self.mean and f"the mean {mean}",
            "deviation": not self.deviation and f"the deviation {deviation}",
        }
        assumed = self._source.assumed if self._source else ()
        if keys := [key for key, guess in guesses.items() if guess and key in assumed]:
            log.info(
                f"{Path(self.model).name} does not say how its pictures were prepared. With white as 1, ebl assumes "
                f"{' and '.join(str(guesses[key]) for key in keys)}. "
                f"If that is wrong, give the options: {', '.join(keys)}."
            )
        if "output" in assumed:
            log.info(f"{Path(self.model).name} has several outputs, and ebl takes the first.")

    @property
    def _statistics(self) -> tuple[list[float], list[float]]:
        return self.mean or self.backbone.mean, self.deviation or self.backbone.deviation

    @property
    def backbone(self) -> Backbone:
        return self._backbone

    @property
    def source(self) -> Source:
        """Opens the source. A stored model needs that only for weights that it lacks, and takes the same revision."""
        if self._source is None:
            known = getattr(self, "_backbone", None)
            is_pinned = known and known.revision and not Path(self.model).is_absolute()
            model = f"{known.source}@{known.revision}" if known and is_pinned else self.model
            source = self._opened(model, known.shape[1:] if known else self.size)
            if known and not known.has_layers_of(source.backbone):
                raise self.error(f"{self.model} now has other layers than the trained model. Train anew.", "model")
            self._source = source
        return self._source

    def _opened(self, model: str, size: Shape | None) -> Source:
        try:
            return read_source(model, size)
        except InputError as error:
            raise self.error(str(error), "model") from None

    @property
    def levels(self) -> tuple[str, ...]:
        names = list(self.backbone.all_levels)
        last = names.index(EMBEDDING) - 1 if self.output == MAPS else names.index(self.output)
        return tuple(names[: last + 1])

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        known, picture = len(scope.store.parameters), x.shape
        if not self.backbone.takes_any_size and picture[1:] != (size := self.backbone.shape[1:]):
            raise self.error(
                f"{self.model} was read for {show(size)}, and {show(picture)} arrive. Give it that `size`."
            )
        x, grid = self._standardized(x), None
        for level in self.levels:
            for index, layer in enumerate(self.backbone.all_levels[level]):
                grid = x.shape if isinstance(layer, Tokens) else grid
                name, place = f"{scope.name}.{level}.{index}", f"{scope.place}.{level}.{index}"
                try:
                    x = layer.build(replace(scope, name=name, place=place, outputs=None, parts=()), x)
                    layer.check_size(x.shape)
                except InputError as error:
                    raise self.error(f"{self.model} cannot take {show(picture)}: {error}") from None
            grid = (x.shape[0], *self.backbone.grid) if self.backbone.grid else grid
            scope.levels[level] = Tokens.as_grid(x, grid) if grid and level in self.backbone.levels else x
        for name, tensor in list(scope.store.parameters.items())[known:]:
            scope.store.draws[name] = partial(self._weight, name.removeprefix(f"{scope.name}."), tensor.shape)
        return scope.levels[self.levels[-1]]

    def _weight(self, name: str, shape: Shape, _: np.random.Generator) -> np.ndarray:
        return self.source.weight(name, shape)

    def _standardized(self, x: Tensor) -> Tensor:
        maps = self.backbone.shape[0]
        if x.shape[0] not in (1, maps):
            raise self.error(
                f"{self.model} takes {maps} maps or 1, and {show(x.shape)} arrive. "
                "Give it pictures, or choose among the data's channels with input.channels."
            )
        mean, deviation = (np.resize(numbers, maps) for numbers in self._statistics)
        x = ops.repeat(x, (maps, *x.shape[1:]))
        if not mean.any() and (deviation == 1).all():
            return x
        return ops.scale_and_shift(x, constant(1 / deviation), constant(-mean / deviation))
