"""Lays out a net's variables, layers and factors as a diagram."""

from collections.abc import Sequence

from eblcli.model.summary import Row
from eblcli.modules.base import show

from .content import Diagram, Node


def net_diagram(parts: Sequence[Row]) -> Diagram:
    """Places each part below all that it reads, and keeps a node's layers in one column."""
    nodes: list[Node] = []
    places: dict[str, tuple[int, int]] = {}
    last_rows: dict[int, int] = {}  # the lowest row that is taken in each column
    previous: list[str] = []
    for part in parts:
        source_names = part.sources or ([] if _is_variable(part) else previous)
        sources = [places[name] for name in source_names if name in places]
        column = min((column for column, _ in sources), default=0)
        row = max((row + 1 for _, row in sources), default=0)
        while last_rows.get(column, -1) >= row:
            column += 1
        last_rows[column] = row
        places[part.name] = column, row
        places[part.name.partition(".")[0]] = column, row  # a node stands for its last layer
        previous = [part.name]

        kind, _, remark = part.layer.partition(", ")  # as in "full, like encoder"
        title = part.name if part.name == kind else f"{part.name}: {kind}"
        details = show(part.shape)
        if part.parameters:
            details += f", {part.parameters:,} weights"
        if remark:
            details += f", {remark}"
        nodes.append(Node(title, details, _color(part), column, row, sources))
    return Diagram("The net", nodes)


def _is_variable(part: Row) -> bool:
    return part.name == "input" or part.layer in ("latent", "label", "partner", "question")


def _color(part: Row) -> str:
    """Factors are orange, variables green, layers with weights blue, and other layers grey."""
    if part.name == "energy" or part.name.startswith("factors."):
        return "#fde9d9"
    if _is_variable(part):
        return "#e3f2e6"
    return "#e4edf8" if part.parameters else "#f4f6f8"
