"""Each part's shape and cost."""

import math
from dataclasses import dataclass

from eblcli.data.fields import INPUT
from eblcli.engine.graph import Shape, Tensor, ancestors
from eblcli.modules.batch_norm import RUNNING_AVERAGES

from .model import Model
from .net import LAYERS
from .nodes import Block


@dataclass(frozen=True)
class Row:
    """One line of the summary describes a variable, a layer or a factor."""

    name: str
    layer: str
    sources: list[str]
    shape: Shape
    parameters: int
    multiply_adds: int  # in the weighted sums of one sample's forward pass


def parts_of(model: Model) -> list[tuple[str, str, list[str], list[Tensor]]]:
    """Returns the name, kind, sources and results of each variable, layer and factor, in the order of building."""
    structure, graph = model.structure, model.graph
    shown = [name for name in model.shapes if name == INPUT or (name in structure.variables and not model.net.energy)]
    parts = [(name, "latent" if name in structure.latent else name, list[str](), [graph[name]]) for name in shown]
    for name in structure.order:
        node, (first, *outputs) = structure.nodes[name], graph.states(name)
        sources = node.sources
        if name != LAYERS and (len(sources) > 1 or not outputs):
            parts.append((name, node.combine if len(sources) > 1 else "copy", sources, [first]))
            sources = []
        for index, (layer, output) in enumerate(zip(structure.layers(name), outputs, strict=True)):
            kind = layer.name
            if isinstance(layer, Block):
                kind = layer.block_name if layer.repeat == 1 else f"{layer.block_name} × {layer.repeat}"
            if node.like:
                kind += f", like {node.like}"
            elif layer.borrows:
                kind += f" {layer.borrows}"
            parts.append((f"{name}.{index}", kind, [] if index else sources, [output]))
    for index, factor in enumerate(structure.factors):
        name = "energy" if model.net.energy else f"factors.{index}"
        kind = factor.name if factor.weight == 1 else f"{factor.name} × {factor.weight:g}"
        parts.append((name, kind, factor.variables, [table.energies for table in graph.terms(factor)]))
    return parts


def summarize(model: Model) -> list[Row]:
    rows, seen = [], set[Tensor]()
    for name, kind, sources, results in parts_of(model):
        new = set(ancestors(results, known=seen))
        seen |= new
        weights = sum(t.size for t in new if t.parameter and not t.parameter.endswith(RUNNING_AVERAGES))
        work = sum(t.multiply_adds for t in new)
        rows.append(Row(name, kind, sources, (*results[0].shape, 1, 1)[:3], weights, work))
    return rows


def weight_count(model: Model) -> int:
    return sum(math.prod(shape) for name, shape in model.layout.shapes.items() if not name.endswith(RUNNING_AVERAGES))
