# ruff: noqa: E402
"""Draws the charts of `content` with matplotlib. It is slow to import, so import it only when there is one to draw."""

import logging
import os

# Both must precede the import. A notebook names a backend that may not be installed here, and matplotlib would refuse
# to load. Its log speaks of its font cache and its settings folder, which are not the user's concern.
os.environ.pop("MPLBACKEND", None)
logging.getLogger("matplotlib").setLevel(logging.ERROR)

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, assert_never

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from PIL import Image

from .content import BarChart, Chart, ContourChart, Diagram, ForecastChart, LineChart, ScatterChart, Series
from .drawing import SERIES_COLORS, one_line, series_color

TEXT, MUTED, RULE = "#1c2530", "#5a6673", "#b9c3cd"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "svg.fonttype": "none",  # the browser sets the text, so it can use any font that it has
    "svg.hashsalt": "ebl",  # the same chart gives the same bytes
    "figure.dpi": 96,  # as in CSS
    "font.size": 9,
    "text.color": TEXT,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebef",
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
}
# Where one of these is installed, it supplies the scripts that matplotlib's own font lacks.
FALLBACK_FONTS = ["Noto Sans CJK JP", "WenQuanYi Zen Hei", "Arial Unicode MS", "Microsoft YaHei", "Nirmala UI"]

MAX_LEGEND_ENTRIES, MAX_LABEL_LENGTH = 24, 32
LINE_STYLES, MARKERS = ["-", "--", ":"], ["o", "^", "s"]  # they tell series apart once the colours repeat
CONTOUR_BANDS, MAX_HEATMAP_COLUMNS = 14, 4
BOX_WIDTH, BOX_HEIGHT, COLUMN_WIDTH, ROW_HEIGHT = 2.6, 0.42, 2.98, 0.66  # in inches


def to_image(chart: Chart) -> Image.Image:
    """Returns the chart as an RGB picture."""
    with _style():
        canvas = FigureCanvasAgg(_figure(chart))
        canvas.draw()
        return _pixels(canvas)


def to_svg(chart: Chart) -> bytes:
    """Returns the chart as an SVG file, in which text is still text."""
    with _style():
        file = io.BytesIO()
        _figure(chart).savefig(file, format="svg", dpi=192, metadata={"Date": None, "Creator": None})
        return file.getvalue()


def to_frames(charts: Sequence[ContourChart]) -> list[Image.Image]:
    """Returns a GIF frame for each chart. The axes and the colour scale are the first chart's, and are drawn once."""
    with _style():
        figure, all_axes = _contour_axes(charts[0])
        title = figure.suptitle(one_line(charts[0].title))
        canvas = FigureCanvasAgg(figure)
        title.set_alpha(0)  # the layout leaves room for it, but it stays out of the background
        canvas.draw()
        background = canvas.copy_from_bbox(figure.bbox)
        title.set_alpha(1)

        frames = []
        for chart in charts:
            canvas.restore_region(background)
            title.set_text(one_line(chart.title))
            figure.draw_artist(title)
            for artist in _add_contours(all_axes, chart):
                figure.draw_artist(artist)
                artist.remove()
            frames.append(_pixels(canvas).quantize(method=Image.Quantize.FASTOCTREE))
        return frames


@contextmanager
def _style() -> Iterator[None]:
    """Applies our style in place of the user's matplotlibrc, and silences the warnings about missing glyphs."""
    installed = set(fontManager.get_font_names())
    fonts = ["sans-serif", *(name for name in FALLBACK_FONTS if name in installed)]
    with matplotlib.style.context(["default", STYLE | {"font.family": fonts}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


def _pixels(canvas: FigureCanvasAgg) -> Image.Image:
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _label(text: str) -> str:
    """Shortens a long name in its middle, since names often differ only at the end."""
    text, half = one_line(text), MAX_LABEL_LENGTH // 2
    return text if len(text) <= MAX_LABEL_LENGTH else f"{text[: half - 1]}…{text[-half:]}"


def _figure(chart: Chart) -> Figure:
    match chart:
        case LineChart():
            return _line_figure(chart)
        case ForecastChart():
            return _forecast_figure(chart)
        case ScatterChart():
            return _scatter_figure(chart)
        case BarChart():
            return _bar_figure(chart)
        case ContourChart():
            return _contour_figure(chart)
        case Diagram():
            return _diagram_figure(chart)
        case _:
            assert_never(chart)


def _single_axes(title: str, size: tuple[float, float]) -> tuple[Figure, Axes]:
    figure = Figure(size, layout="constrained")
    axes = figure.add_subplot()
    axes.set_title(one_line(title))
    return figure, axes


def _variant(choices: list[str], series_index: int) -> str:
    return choices[series_index // len(SERIES_COLORS) % len(choices)]


def _add_legend(figure: Figure, series: Sequence[Series], lines: Sequence[Line2D], marker_scale: float = 1) -> None:
    """Widens the figure by a legend of the named series, so that long names do not squeeze the axes."""
    named = [(line, _label(one.name)) for line, one in zip(lines, series, strict=True) if one.name]
    if not named:
        return
    handles, labels = zip(*named[:MAX_LEGEND_ENTRIES], strict=True)
    title = f"{len(labels)} of {len(named):,}" if len(labels) < len(named) else None
    legend = figure.legend(handles, labels, loc="outside right upper", title=title, markerscale=marker_scale)
    figure.set_figwidth(figure.get_figwidth() + legend.get_window_extent().width / figure.dpi)


def _line_figure(chart: LineChart) -> Figure:
    figure, axes = _single_axes(chart.title, (3.4, 2.4) if chart.small else (5.6, 5.4))
    lines = []
    for index, series in enumerate(chart.series):
        last_point = [-1] if np.size(series.x) else []  # its marker also shows a line of one point
        (line,) = axes.plot(series.x, series.y, marker="o", markersize=4, markevery=last_point)
        line.set(color=series_color(index), linestyle=_variant(LINE_STYLES, index))
        lines.append(line)
    if all(np.all(np.mod(np.asarray(series.x), 1) == 0) for series in chart.series) and not chart.x_range:
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    if chart.x_range:
        axes.set_xlim(chart.x_range)
    if chart.y_range:
        axes.set_ylim(chart.y_range)
    axes.set(xlabel=one_line(chart.x_label), ylabel=one_line(chart.y_label))
    axes.grid()
    _add_legend(figure, chart.series, lines)
    return figure


def _forecast_figure(chart: ForecastChart) -> Figure:
    with matplotlib.rc_context({"date.converter": "concise"}):
        figure, axes = _single_axes(chart.title, (7.5, 2.4))
        axes.fill_between(chart.times, chart.low, chart.high, color=series_color(1), alpha=0.2, linewidth=0)
        series = [Series(chart.known_times, chart.known, "known"), Series(chart.times, chart.forecast, "forecast")]
        lines = [axes.plot(one.x, one.y, color=series_color(index))[0] for index, one in enumerate(series)]
    axes.grid()
    _add_legend(figure, series, lines)
    return figure


def _scatter_figure(chart: ScatterChart) -> Figure:
    figure, axes = _single_axes(chart.title, (6.4, 6.2))
    is_crowded = sum(np.size(series.x) for series in chart.series) > 500
    size = 3 if is_crowded else 5
    lines = []
    for index, series in enumerate(chart.series):
        # Thousands of points take less room in an SVG file as pixels.
        (line,) = axes.plot(series.x, series.y, linestyle="", markeredgewidth=0, alpha=0.8, rasterized=True)
        line.set(color=series_color(index), marker=_variant(MARKERS, index), markersize=size)
        lines.append(line)
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid()
    _add_legend(figure, chart.series, lines, marker_scale=7 / size)
    return figure


def _bar_figure(chart: BarChart) -> Figure:
    figure, axes = _single_axes(chart.title, (6.6, 0.7 + 0.24 * len(chart.names)))
    places = range(len(chart.names))
    lengths = np.nan_to_num(np.subtract(chart.values, chart.base), posinf=0, neginf=0)
    colors = ["#2e7d32" if place == chart.highlighted else "#a7b6c2" for place in places]
    bars = axes.barh(places, lengths, height=0.7, left=chart.base, color=colors)
    axes.bar_label(bars, [f"{value:.4g}" for value in chart.values], padding=4)
    axes.set_yticks(places, [_label(name) for name in chart.names], color=TEXT)
    axes.margins(x=0.14)
    axes.invert_yaxis()
    return figure


def _contour_figure(chart: ContourChart) -> Figure:
    figure, all_axes = _contour_axes(chart)
    if chart.title:
        figure.suptitle(one_line(chart.title))
    _add_contours(all_axes, chart)
    return figure


def _contour_colors(chart: ContourChart) -> tuple[np.ndarray, ScalarMappable]:
    """Returns the bounds of the bands and their colours. Bands are narrowest at the low end, where the minima are."""
    low, high = chart.value_range
    levels = low + (high - low) * np.linspace(0, 1, CONTOUR_BANDS + 1) ** 2
    return levels, ScalarMappable(BoundaryNorm(levels, 256), "magma")


def _contour_axes(chart: ContourChart) -> tuple[Figure, list[Axes]]:
    """Returns a figure with its colour bar, and empty axes for each heatmap."""
    columns = min(len(chart.heatmaps), MAX_HEATMAP_COLUMNS)
    rows = math.ceil(len(chart.heatmaps) / columns)
    side = 3.8 if columns <= 2 else 2.6
    figure = Figure((side * columns + 1.1, side * rows + 0.4), layout="constrained")
    all_axes = [figure.add_subplot(rows, columns, index + 1) for index in range(len(chart.heatmaps))]
    for axes, heatmap in zip(all_axes, chart.heatmaps, strict=True):
        axes.set_title(_label(heatmap.title))
        axes.set(xlim=chart.x_range, ylim=chart.y_range or (0, 1))
        axes.set(xlabel=one_line(chart.x_label), ylabel=one_line(chart.y_label))
        axes.yaxis.set_visible(chart.y_range is not None)
        axes.spines[:].set_visible(False)
        axes.set_rasterization_zorder(0.1)  # as shapes, the bands would show seams in a browser
    levels, colors = _contour_colors(chart)
    bar = figure.colorbar(colors, ax=all_axes, ticks=levels[::2], format="%.3g", label=one_line(chart.value_label))
    bar.minorticks_off()
    bar.ax.spines[:].set_visible(False)
    return figure, all_axes


def _add_contours(all_axes: Sequence[Axes], chart: ContourChart) -> list[Artist]:
    """Fills the axes with the chart's heatmaps, and returns what it added."""
    levels, colors = _contour_colors(chart)
    artists: list[Artist] = []
    for axes, heatmap in zip(all_axes, chart.heatmaps, strict=True):
        rows, columns = heatmap.values.shape
        x, y = np.linspace(*axes.get_xlim(), columns), np.linspace(*axes.get_ylim(), rows)[::-1]
        values = heatmap.values.astype(np.float64).clip(levels[0], levels[-1])
        artists.append(axes.contourf(x, y, values, levels, cmap=colors.cmap, norm=colors.norm, zorder=0))
        artists += axes.plot(*heatmap.points.T, "o", color="#7fffd4", markersize=2.6, markeredgewidth=0)
    return artists


def _diagram_figure(chart: Diagram) -> Figure:
    margin = 0.3  # for arrows that pass to the left of the first column
    width = max(node.column for node in chart.nodes) * COLUMN_WIDTH + BOX_WIDTH + 2 * margin
    height = max(node.row for node in chart.nodes) * ROW_HEIGHT + BOX_HEIGHT + 0.1
    figure = Figure((width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-margin, width - margin), ylim=(height - 0.05, -0.05))
    axes.set_axis_off()
    for node in chart.nodes:
        left, top = node.column * COLUMN_WIDTH, node.row * ROW_HEIGHT
        box = FancyBboxPatch((left, top), BOX_WIDTH, BOX_HEIGHT, "round,pad=0,rounding_size=0.06", zorder=2)
        box.set(facecolor=node.color, edgecolor=RULE)
        axes.add_artist(box)
        axes.text(left + 0.09, top + 0.18, _label(node.title), fontweight="bold", fontsize=8.5)
        axes.text(left + 0.09, top + 0.35, one_line(node.details), color=MUTED, fontsize=8.5)
        for source in node.sources:
            axes.add_artist(_arrow(source, (node.column, node.row)))
    return figure


def _arrow(source: tuple[int, int], target: tuple[int, int]) -> FancyArrowPatch:
    """Returns an arrow between two places of a diagram's grid. It keeps to the gaps, so it passes behind no box."""
    (x0, y0), (x1, y1) = ((column * COLUMN_WIDTH + BOX_WIDTH / 2, row * ROW_HEIGHT) for column, row in (source, target))
    y0 += BOX_HEIGHT
    points = [(x0, y0)]
    if target[1] > source[1] + 1:
        side = 1 if x1 > x0 else -1
        lane = x0 + side * (BOX_WIDTH / 2 + 0.06 + 0.045 * (sum(source) % 3))  # so that few arrows share a line
        turn = (ROW_HEIGHT - BOX_HEIGHT) * 0.8
        points = [(x0 + side * BOX_WIDTH / 3, y0), (lane, y0 + turn), (lane, y1 - turn)]
    elif x1 != x0:
        points = [(x0 + np.sign(x1 - x0) * BOX_WIDTH / 3, y0)]
    points.append((x1 + np.sign(points[-1][0] - x1) * BOX_WIDTH / 3, y1))
    return FancyArrowPatch(path=Path(points), arrowstyle="-|>", mutation_scale=9, color=MUTED, linewidth=0.7)
