"""Nodes, and the blocks that group layers or nodes into one layer. Each may hold the other."""

import functools
import graphlib
import math
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from eblcli.config.blocks import BLOCK, NAME
from eblcli.config.options import Count, Names, Options, one_of
from eblcli.data.fields import INPUT
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape
from eblcli.errors import InputError, suggest
from eblcli.modules.base import LAYERS, Layer, Scope, Store, show
from eblcli.modules.registry import ADVICE, look_for_installed, look_for_replacement
from eblcli.modules.timeline import Timeline

MAX_LAYERS, MAX_NODES, MAX_LAYERS_IN_ALL = 1000, 200, 5000
NODE_NAME = re.compile(r"\w[\w-]*")


def _look_for_layer(name: str) -> None:
    """Registers the installed layer of this name, if there is one. Such a layer may be called `block` too."""
    if name == BLOCK:
        look_for_replacement(name)
    else:
        look_for_installed(name)


_BLOCK_KIND: dict[str, Any] = {}  # filled below, since a block holds layers and is one
LAYER_KINDS: ChainMap[str, Any] = ChainMap(LAYERS, _BLOCK_KIND)
LayerOrBlock = Annotated[Layer, one_of("layer", LAYER_KINDS, ADVICE, _look_for_layer)]


class Node(Options):
    """Values that are computed from variables and other nodes."""

    hints = {"input": "from", "inputs": "from", "share": "like", "merge": "combine", "join": "combine"}

    sources: Names = Field(alias="from", description="one name or several")
    combine: Literal["concatenate", "add", "multiply"] = Field(
        "concatenate",
        description="maps of one size are stacked, and others flattened; sides of 1 stretch to add or multiply",
    )
    layers: list[LayerOrBlock] = Field(default_factory=list, max_length=MAX_LAYERS)
    like: str | None = Field(None, description="use that node's layers and weights")

    def resolve(self) -> None:
        if self.like and self.layers:
            raise self.error(
                "`like` takes the other node's layers. Put further ones in a node that reads this.", "like"
            )


def node_input(node: Node, inputs: list[Tensor], store: Store) -> Tensor:
    """Returns the values of a node's sources, combined. Signals keep the steps that all of them have."""
    if len(inputs) == 1:
        return inputs[0]
    x = _combined(node, inputs)
    present = [
        store.timelines[part].present for part in inputs if part in store.timelines and part.shape[2] == x.shape[2]
    ]
    if not present or x.shape[1:] == (1, 1):
        return x
    return store.on_timeline(x, Timeline(functools.reduce(ops.multiply, dict.fromkeys(present))))


def _combined(node: Node, inputs: list[Tensor]) -> Tensor:
    if node.combine == "concatenate":
        sides = {x.shape[1:] for x in inputs}
        joined, side = ops.concatenate(inputs), sides.pop() if len(sides) == 1 else (1, 1)
        return reshape(joined, (joined.size // math.prod(side), *side))
    shape = tuple(map(max, *(x.shape for x in inputs)))
    if len({x.size for x in inputs}) == 1 and any(x.size == x.shape[0] for x in inputs):  # flat ones take any shape
        shape = min(x.shape for x in inputs)
        inputs = [reshape(x, shape) for x in inputs]
    if any(side not in (1, full) for x in inputs for side, full in zip(x.shape, shape, strict=True)):
        shapes = " and ".join(f"'{name}' is {show(x.shape)}" for name, x in zip(node.sources, inputs, strict=True))
        raise node.error(f"{shapes}. To {node.combine} them, each side must be equal, or be 1.", "from")
    return functools.reduce(ops.add if node.combine == "add" else ops.multiply, (ops.repeat(x, shape) for x in inputs))


class Block(Layer):
    """One use of a block, with its arguments filled in. A run stores its net in this form."""

    name = BLOCK
    can_scan = False
    alternatives = ("layers", "nodes")

    block_name: str = Field(alias="name", pattern=f"^{NAME.pattern}$", description="a part of its weights' names")
    repeat: Count = Field(1, description="so many copies in a row, each with its own weights")
    layers: list[LayerOrBlock] | None = Field(None, min_length=1, max_length=MAX_LAYERS)
    nodes: dict[str, Node] | None = Field(None, min_length=1, max_length=MAX_NODES)

    def resolve(self) -> None:
        if not self.layers and not self.nodes:
            raise self.error("a block needs `layers` or `nodes`. Add one of them.")
        if self.nodes:
            self.nodes = _in_order(self.nodes)
        for layer in self._members:
            is_special = layer.borrows or layer.export_refusal or layer.is_pretrained or layer.is_fixed
            if is_special or layer.default_energy != Layer.default_energy:
                raise layer.error(f"`{layer.name}` cannot be part of a block. Put it in the net's own layers or nodes.")
        if count_layers([self]) > MAX_LAYERS_IN_ALL:
            raise self.error(f"this expands to more than the {MAX_LAYERS_IN_ALL:,} layers that a net may have.")

    @property
    def _members(self) -> list[Layer]:
        return self.layers or [layer for node in (self.nodes or {}).values() for layer in node.layers]

    @property
    def chooses_outputs(self) -> bool:  # type: ignore[override]
        return self._output_layer is not None

    @property
    def _output_layer(self) -> Layer | None:
        """Returns the member that sets the block's number of outputs, if one does."""
        nodes = self.nodes or {}
        layers = self.layers or []
        node = next(reversed(nodes.values()), None)
        while node:
            layers = node.layers + layers
            node = nodes.get(node.sources[0]) if len(node.sources) == 1 else None
        return _last_to_choose_outputs(layers)

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        return self.build(scope, x)

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        try:
            for copy in range(self.repeat):
                inner = _within(scope, f"{self.block_name}_{copy}")
                inner = replace(inner, outputs=scope.outputs if copy == self.repeat - 1 else None)
                inner = replace(inner, parts=() if copy else scope.parts)
                x = self._build_layers(self.layers, inner, x) if self.layers else self._build_nodes(inner, x)
        except InputError as error:  # its line is in the definition, which all uses share
            raise self.error(f"in this block: {error}") from None
        return x

    def _build_layers(self, layers: Sequence[Layer], scope: Scope, first: Tensor) -> Tensor:
        x, output_layer = first, self._output_layer if scope.outputs else None
        for index, layer in enumerate(layers):
            outputs = scope.outputs if layer is output_layer else None
            inner = replace(_within(scope, str(index)), outputs=outputs, parts=scope.parts if x is first else ())
            x = layer.applied(inner, x)
            layer.check_size(x.shape)
        return x

    def _build_nodes(self, scope: Scope, x: Tensor) -> Tensor:
        values = {INPUT: x}
        for name, node in (self.nodes or {}).items():
            inputs = [values[source] for source in node.sources]
            parts = inputs if node.combine == "concatenate" else []
            inner = replace(_within(scope, name), parts=scope.parts if node.sources == [INPUT] else parts)
            x = node_input(node, inputs, scope.store)
            self.check_size(x.shape)
            x = values[name] = self._build_layers(node.layers, inner, x)
        return x


_BLOCK_KIND[BLOCK] = Block


def count_layers(layers: Iterable[Layer]) -> int:
    """Counts layers with all blocks written out. A node within a block counts as one too."""
    return sum(
        layer.repeat * (count_layers(layer._members) + len(layer.nodes or ())) if isinstance(layer, Block) else 1
        for layer in layers
    )


def unpacked(layers: Iterable[Layer]) -> Iterator[Layer]:
    """Yields the layers, with each block replaced by its members."""
    for layer in layers:
        yield from unpacked(layer._members) if isinstance(layer, Block) else [layer]


def output_layer_of(layers: Sequence[Layer]) -> Layer | None:
    """Returns the layer that sets the number of outputs, looking inside blocks."""
    layer = _last_to_choose_outputs(layers)
    while isinstance(layer, Block):
        layer = layer._output_layer
    return layer


def _last_to_choose_outputs(layers: Sequence[Layer]) -> Layer | None:
    return next((layer for layer in reversed(layers) if layer.chooses_outputs), None)


def building_order(nodes: dict[str, Node], needs: dict[str, list[str]], remedy: str) -> list[str]:
    """Returns the nodes' names, each after those that it needs. A cycle is refused, with the `remedy`."""
    try:
        return [name for name in graphlib.TopologicalSorter(needs).static_order() if name in nodes]
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise nodes[cycle[0]].error(f"the nodes form a cycle: {' → '.join(cycle)}. {remedy}") from None


def _within(scope: Scope, part: str) -> Scope:
    return replace(scope, name=f"{scope.name}.{part}", place=f"{scope.place}.{part}")


def _in_order(nodes: dict[str, Node]) -> dict[str, Node]:
    """Checks a block's nodes, and returns them with each after those that it reads, and so the output last."""
    for name, node in nodes.items():
        if name == INPUT or not NODE_NAME.fullmatch(name):
            raise node.error("a name may have only letters, digits, _ and -, and may not be `input`.")
        if node.like:
            raise node.error("nodes within a block cannot share weights. Use `like` on the net's own nodes.", "like")
        for source in node.sources:
            if source != INPUT and source not in nodes:
                raise node.error(f"this block has no node '{source}'. {suggest(source, [INPUT, *nodes])}", "from")
    # Sorted, so that a stored net is built in the same order as the file was.
    order = building_order(nodes, {name: nodes[name].sources for name in sorted(nodes)}, "Break it.")
    read = {source for node in nodes.values() for source in node.sources}
    unread = [name for name in nodes if name not in read]
    if len(unread) > 1:
        raise nodes[unread[0]].error(
            f"no node reads '{unread[0]}' or '{unread[1]}', and a block has one output. Combine them, or remove one."
        )
    return {name: nodes[name] for name in order}
