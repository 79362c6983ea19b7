"""The records that a report is made of. They say what to show, and know nothing of markup or of matplotlib.

A part of the report is a function that returns sections. `page.render` turns sections into HTML, and `charts.to_image`
turns a chart into a picture. Every string is shown as it is, so a user's text needs no escaping.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.typing import ArrayLike
    from PIL.Image import Image

Range = tuple[float, float]


@dataclass(frozen=True)
class Series:
    """Points that share a colour, which follows from the series' place in its chart. A name puts it in the legend."""

    x: ArrayLike
    y: ArrayLike
    name: str = ""


@dataclass(frozen=True)
class LineChart:
    """A line for each series. Axes without a range fit the data, and small charts fit three to a row of a gallery."""

    title: str
    series: Sequence[Series]
    x_label: str = ""
    y_label: str = ""
    x_range: Range | None = None
    y_range: Range | None = None
    small: bool = False


@dataclass(frozen=True)
class ScatterChart:
    """Points in a plane whose two axes have the same scale."""

    title: str
    series: Sequence[Series]


@dataclass(frozen=True)
class BarChart:
    """A horizontal bar for each name, drawn from `base`. The bar at the index `highlighted` stands out."""

    title: str
    names: Sequence[str]
    values: Sequence[float]
    base: float = 0
    highlighted: int | None = None


@dataclass(frozen=True)
class Heatmap:
    """Values on a grid whose first row is the top, with points to mark on it as [point, (x, y)]."""

    title: str
    values: ndarray
    points: ndarray


@dataclass(frozen=True)
class ContourChart:
    """Heatmaps side by side, on the same axes and colour scale. Without a `y_range`, y runs from 0 to 1 unmarked."""

    title: str
    heatmaps: Sequence[Heatmap]
    value_range: Range
    x_range: Range
    y_range: Range | None
    x_label: str = ""
    y_label: str = ""
    value_label: str = ""


@dataclass(frozen=True)
class Node:
    """A box at its place in a diagram's grid. `sources` holds the (column, row) of each box with an arrow to it."""

    title: str
    details: str
    color: str
    column: int
    row: int
    sources: Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Diagram:
    """Boxes and arrows that read from top to bottom. The title is not drawn, and serves screen readers."""

    title: str
    nodes: Sequence[Node]


@dataclass(frozen=True)
class ForecastChart:
    """The known values of a series, and a forecast in its band. Times are numbers, or NumPy's dates."""

    title: str
    known_times: ndarray
    known: ndarray
    times: ndarray
    forecast: ndarray
    low: ndarray
    high: ndarray


Chart = ForecastChart | LineChart | ScatterChart | BarChart | ContourChart | Diagram


@dataclass(frozen=True)
class Paragraph:
    """Running text. An aside is set smaller and in grey."""

    text: str
    aside: bool = False


@dataclass(frozen=True)
class Code:
    """Text whose lines and indentation are kept."""

    text: str


@dataclass(frozen=True)
class Cell:
    """A table's cell with colour.

    `shade` runs from -1 (red, for bad) to 1 (green, for good). `series` adds a mark in the colour that charts give to
    the series of that index.
    """

    value: object
    shade: float = 0
    series: int | None = None


@dataclass(frozen=True)
class Table:
    """Rows of values, each of which is a `Cell` or is shown as `str` gives it."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Figure:
    """A chart, a picture, or a short text that stands in for a picture, above its caption and its file's name."""

    content: Chart | Image | str
    caption: str = ""
    source: str = ""


@dataclass(frozen=True)
class Gallery:
    """Small figures side by side, in as many rows as they need."""

    figures: Sequence[Figure]


Element = Paragraph | Code | Table | Figure | Gallery


@dataclass(frozen=True)
class Section:
    """Elements under a heading. A section without elements is left out of the page."""

    title: str
    elements: Sequence[Element]
