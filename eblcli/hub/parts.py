"""The pieces that families are put together from: layers as YAML would state them, each with its weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from eblcli.engine.graph import Shape
from eblcli.errors import InputError

from .weights import WeightFile

Read = Callable[[Shape], np.ndarray]  # returns a parameter's values, in the shape that its layer has


@dataclass
class Part:
    """One layer, and how to read each of its parameters."""

    layer: Any
    weights: dict[str, Read] = field(default_factory=dict)


@dataclass
class Architecture:
    levels: dict[str, list[Part]]
    embedding: list[Part]
    classifier: list[Part] | None


def layers_of(parts: Sequence[Part]) -> list[Any]:
    return [part.layer for part in parts]


def weights_of(parts: Sequence[Part], prefix: str) -> dict[str, Read]:
    return {f"{prefix}.{i}.{name}": read for i, part in enumerate(parts) for name, read in part.weights.items()}


def residual(branch: Sequence[Part], shortcut: Sequence[Part] = (), after: Sequence[Part] = ()) -> Part:
    """Returns a block that adds a branch to its input, or to a shortcut from it, and then applies `after`."""
    nodes: dict[str, Any] = {"branch": {"from": "input", "layers": layers_of(branch)}}
    if shortcut:
        nodes["shortcut"] = {"from": "input", "layers": layers_of(shortcut)}
    summed = ["branch", "shortcut" if shortcut else "input"]
    nodes["sum"] = {"from": summed, "combine": "add", "layers": layers_of(after)}
    weights: dict[str, Read] = {}
    for node, parts in (("branch", branch), ("shortcut", shortcut), ("sum", after)):
        weights |= weights_of(parts, f"residual_0.{node}")
    return Part({"block": {"name": "residual", "nodes": nodes}}, weights)


class Parts:
    """Makes the layers for the modules of one file, with sizes from their weights."""

    def __init__(self, file: WeightFile, epsilon: float = 1e-5, pads_as_tensorflow: bool = False) -> None:
        self.file, self._epsilon, self._pads_as_tensorflow = file, epsilon, pads_as_tensorflow

    def has(self, module: str) -> bool:
        return f"{module}.weight" in self.file

    def outputs(self, module: str) -> int:
        return self.file.shape(f"{module}.weight")[0]

    def inputs(self, module: str) -> int:
        """Returns the number of maps that each output reads."""
        return self.file.shape(f"{module}.weight")[1]

    def with_weights(self, layer: Any, **names: str) -> Part:
        """Returns the layer with each of its parameters as the named array."""
        return Part(layer, {own: partial(self._read, name, self.file.shape(name)) for own, name in names.items()})

    def _read(self, name: str, stored: Shape, shape: Shape) -> np.ndarray:
        if math.prod(stored) != math.prod(shape):
            raise InputError(f"The pretrained weights {name} have the shape {list(stored)}, which fits no layer.")
        return self.file.read(name).reshape(shape)

    def _linear(self, kind: str, module: str, **options: Any) -> Part:
        names = {own: f"{module}.{own}" for own in ("weight", "bias") if f"{module}.{own}" in self.file}
        return self.with_weights({kind: options | {"bias": "bias" in names}}, **names)

    def full(self, module: str) -> Part:
        return self._linear("full", module, outputs=self.outputs(module))

    def convolution(self, module: str, stride: int | Shape = 1, padding: int = 0, groups: int = 1) -> Part:
        """A linear module becomes a 1×1 convolution."""
        maps, _, *kernel = self.file.shape(f"{module}.weight")
        options = {"maps": maps, "kernel": kernel or 1, "stride": stride, "padding": padding}
        return self._linear("convolution", module, **options, groups=groups if groups > 1 else None)

    def batch_norm(self, module: str) -> Part:
        names = {own: f"{module}.{own}" for own in ("weight", "bias", "running_mean", "running_var")}
        return self.with_weights({"batch_norm": {"statistics": "stored", "epsilon": self._epsilon}}, **names)

    def layer_norm(self, module: str) -> Part:
        layer = {"layer_norm": {"epsilon": self._epsilon}}
        return self.with_weights(layer, weight=f"{module}.weight", bias=f"{module}.bias")

    def unit(self, module: str, norm: str, activation: str | None, stride: int = 1, groups: int = 1) -> list[Part]:
        """Returns a padded convolution, its batch normalisation, and the activation if there is one."""
        kernel = self.file.shape(f"{module}.weight")[2]
        if self._pads_as_tensorflow and stride > 1:
            parts = [Part({"same_pad": {"window": kernel, "stride": stride}})]
            parts.append(self.convolution(module, stride, 0, groups))
        else:
            parts = [self.convolution(module, stride, kernel // 2, groups)]
        return [*parts, self.batch_norm(norm), *([Part(activation)] if activation else [])]

    def depthwise(self, module: str, norm: str, activation: str | None, stride: int) -> list[Part]:
        return self.unit(module, norm, activation, stride, self.outputs(module))

    def squeeze_excite(self, reduce: str, expand: str, activation: str, gate: str) -> list[Part]:
        """Returns no layer if the file has no such modules."""
        if not self.has(reduce):
            return []
        modules = {"reduce": reduce, "expand": expand}
        names = {f"{own}_{key}": f"{module}.{key}" for own, module in modules.items() for key in ("weight", "bias")}
        options = {"hidden": self.outputs(reduce), "activation": activation, "gate": gate}
        return [self.with_weights({"squeeze_excite": options}, **names)]

    def classifier(self, module: str) -> list[Part] | None:
        return [self.full(module)] if self.has(module) else None
