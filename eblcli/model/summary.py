"""Each layer's shape and cost."""

from dataclasses import dataclass

from eblcli.engine.graph import Shape, Tensor, ancestors

from .model import Model


@dataclass(frozen=True)
class Row:
    name: str
    layer: str
    shape: Shape
    parameters: int
    multiply_adds: int  # in the weighted sums of one sample's forward pass


def summarize(model: Model) -> list[Row]:
    wiring = model.wire(model.input())
    steps = [("input", "input", wiring.input)]
    steps += [(f"layers.{i}", layer.name, wiring.layers[i]) for i, layer in enumerate(model.net.layers)]
    steps += [("energy", model.net.energy.name, wiring.energies or wiring.output)]
    rows, seen = [], set[Tensor]()
    for name, layer, output in steps:
        own = set(ancestors([output])) - seen
        seen |= own
        weights = sum(tensor.size for tensor in own if tensor.parameter)
        rows.append(Row(name, layer, output.shape, weights, sum(tensor.multiply_adds for tensor in own)))
    return rows
