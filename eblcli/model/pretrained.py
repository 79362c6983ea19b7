"""The layer that brings a whole pretrained net into another."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, PrivateAttr

from eblcli.config.document import origin_of
from eblcli.config.options import spelling
from eblcli.engine import ops
from eblcli.engine.graph import Shape, Tensor, constant
from eblcli.errors import InputError, suggest
from eblcli.extensions import BACKBONE_READERS
from eblcli.modules.base import Layer, Scope, register_layer, show
from eblcli.modules.tokens import Tokens

from .backbone import EMBEDDING, LOGITS, MAPS, Backbone, Source, read_source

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


@register_layer
class Pretrained(Layer):
    """A net that others have trained, with its weights, input size, mean and deviation. See docs/pretrained.md."""

    name = "pretrained"
    shorthand = "model"
    can_scan = False
    is_replaceable = True
    is_pretrained = True
    hints = dict.fromkeys(["name", "path", "source", "backbone"], "model") | {"level": "output", "pool": "output"}

    model: Annotated[str, BeforeValidator(hub_name_or_path)] = Field(
        description="a name on the Hugging Face hub, perhaps with `@REVISION`; a folder; or an .onnx file"
    )
    output: str = Field(
        MAPS, description="`maps`, the net's own pooled `embedding`, its classifier's `logits`, or a level's name"
    )

    _backbone: Backbone = PrivateAttr()
    _source: Source | None = PrivateAttr(None)

    def resolve(self) -> None:
        known, are_all = _known.get()
        if are_all and self.model not in known:
            raise self.error(f"the layers of {self.model} are not stored.")
        self._backbone = known.get(self.model) or self.source.backbone
        outputs = [MAPS, *self.backbone.all_levels]
        self.output = self.output if self.output in outputs else spelling(self.output)
        if self.output == LOGITS and LOGITS not in outputs:
            raise self.error(f"{self.model} has no classifier. Use `embedding`, and then a `full` layer.", "output")
        if self.output not in outputs:
            raise self.error(f"{self.model} has no level '{self.output}'. {suggest(self.output, outputs)}", "output")

    @property
    def backbone(self) -> Backbone:
        return self._backbone

    @property
    def source(self) -> Source:
        """Opens the source. A stored model needs that only for weights that it lacks, and takes the same revision."""
        if self._source is None:
            known = getattr(self, "_backbone", None)
            is_pinned = known and known.revision and not Path(self.model).is_absolute()
            try:
                source = read_source(f"{known.source}@{known.revision}" if known and is_pinned else self.model)
            except InputError as error:
                raise self.error(str(error), "model") from None
            if known and not known.has_layers_of(source.backbone):
                raise self.error(f"{self.model} now has other layers than the trained model. Train anew.", "model")
            self._source = source
        return self._source

    @property
    def levels(self) -> tuple[str, ...]:
        names = list(self.backbone.all_levels)
        last = names.index(EMBEDDING) - 1 if self.output == MAPS else names.index(self.output)
        return tuple(names[: last + 1])

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        known, picture = len(scope.store.parameters), x.shape
        x, grid = self._standardized(x), None
        for level in self.levels:
            for index, layer in enumerate(self.backbone.all_levels[level]):
                grid = x.shape if isinstance(layer, Tokens) else grid
                names = {key: f"{getattr(scope, key)}.{level}.{index}" for key in ("name", "place")}
                try:
                    x = layer.build(replace(scope, **names, outputs=None, parts=()), x)
                    layer.check_size(x.shape)
                except InputError as error:
                    raise self.error(f"{self.model} cannot take {show(picture)}: {error}") from None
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
        mean, deviation = np.array(self.backbone.mean), np.array(self.backbone.deviation)
        x = ops.repeat(x, (maps, *x.shape[1:]))
        if not mean.any() and (deviation == 1).all():
            return x
        return ops.scale_and_shift(x, constant(1 / deviation), constant(-mean / deviation))
