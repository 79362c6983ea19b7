"""A net's diagram and a run's curves, as SVG."""

import math
from collections.abc import Sequence

import numpy as np

from eblcli.model.summary import Row
from eblcli.modules.base import show

from .drawing import ink
from .markup import Markup, tag

WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 330, 220, 56, 26, 36
BOX, BOX_HEIGHT, ACROSS, DOWN = 226, 36, 246, 52


def curves(title: str, lines: Sequence[list[tuple[float, float]]]) -> Markup:
    """A line of (epoch, value) for each run."""
    epochs, values = np.array([point for line in lines for point in line]).T
    across, up = _ticks(epochs.min(), epochs.max(), least_step=1), _ticks(values.min(), values.max())

    def x(epoch: float) -> float:
        return round(float(np.interp(epoch, across[[0, -1]], [LEFT, WIDTH - 14])), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, up[[0, -1]], [HEIGHT - BOTTOM, TOP])), 1)

    parts = [tag("text", title, x=LEFT, y=14, font_weight=600), tag("text", "epoch", x=WIDTH / 2, y=HEIGHT - 3)]
    for tick in up:
        parts.append(tag("line", x1=LEFT, x2=WIDTH - 14, y1=y(tick), y2=y(tick), stroke="#e3e7eb"))
        parts.append(tag("text", f"{tick:.6g}", x=LEFT - 6, y=y(tick) + 4, text_anchor="end"))
    parts += [tag("text", f"{tick:g}", x=x(tick), y=HEIGHT - BOTTOM + 16, text_anchor="middle") for tick in across]
    for number, line in enumerate(lines):
        points = " ".join(f"{x(epoch)},{y(value)}" for epoch, value in line)
        parts.append(tag("polyline", points=points, fill="none", stroke=ink(number), stroke_width=2))
        parts += [tag("circle", cx=x(epoch), cy=y(value), r=3, fill=ink(number)) for epoch, value in line[-1:]]
    return tag("svg", *parts, width=WIDTH, height=HEIGHT, role="img", aria_label=title)


def _ticks(low: float, high: float, least_step: float = 0) -> np.ndarray:
    rough = max((high - low) / 4, least_step, abs(high) * 1e-4) or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = power * next(factor for factor in (1, 2, 5, 10) if factor * power >= rough * 0.999)
    first = math.floor(low / step)
    return step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)


def diagram(rows: Sequence[Row]) -> Markup:
    """Each part lies below all that it reads, and a node's layers keep to one column."""
    places: dict[str, tuple[int, int]] = {}
    taken, edges, boxes, above = set[tuple[int, int]](), list[Markup](), list[Markup](), list[str]()
    for row in rows:
        is_variable = row.name == "input" or row.layer in ("latent", "label", "partner", "question")
        sources = [places[name] for name in row.sources or ([] if is_variable else above) if name in places]
        column, level = min((c for c, _ in sources), default=0), max((k + 1 for _, k in sources), default=0)
        while any((column, k) in taken for k in range(level, level + len(rows))):
            column += 1
        places[row.name], above = (column, level), [row.name]
        places[row.name.partition(".")[0]] = column, level  # a node stands for its last layer
        taken.add((column, level))
        left, top = column * ACROSS + 1, level * DOWN + 1
        for c, k in sources:
            start, end = (c * ACROSS + BOX / 2, k * DOWN + BOX_HEIGHT), (left + BOX / 2, top)
            path = "M{},{} C{},{} {},{} {},{}".format(*start, start[0], start[1] + 20, end[0], end[1] - 20, *end)
            edges.append(tag("path", d=path, fill="none", stroke="#8794a1"))
        is_factor = row.name == "energy" or row.name.startswith("factors.")
        fill = "#fde9d9" if is_factor else "#e3f2e6" if is_variable else "#e4edf8" if row.parameters else "#f4f6f8"
        details = show(row.shape) + f", {row.parameters:,} weights" * bool(row.parameters)
        boxes.append(tag("rect", x=left, y=top, width=BOX, height=BOX_HEIGHT, rx=6, fill=fill, stroke="#b9c3cd"))
        title = row.name if row.name == row.layer else f"{row.name}  {row.layer}"
        boxes.append(tag("text", title[:34], x=left + 8, y=top + 15, font_weight=600))
        boxes.append(tag("text", details, x=left + 8, y=top + 30))
    width, height = (1 + max(place[axis] for place in taken) for axis in (0, 1))
    return tag(
        "div",
        tag("svg", *edges, *boxes, width=width * ACROSS, height=height * DOWN, role="img", aria_label="The net"),
        class_="wide",
    )
