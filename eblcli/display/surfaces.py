"""Charts of an energy surface: as it is, and as it changed in training."""

from collections.abc import Sequence

import numpy as np

from eblcli.learning.diagnostics.surface import Sheet, Surface
from eblcli.model.model import Model

from .content import ContourChart, Heatmap, Range

MIN_HEIGHT = 1e-6  # of the colour scale, for a surface that is flat


def surface_chart(surface: Surface, model: Model) -> ContourChart:
    """Returns the model's energy over the plane, with the samples marked on it."""
    sheets = surface.sheets(model)
    low, height = _low_and_height(sheets)
    return _chart("", sheets, surface, (low, low + height))


def film_charts(surface: Surface, frames: Sequence[tuple[float, list[Sheet]]]) -> list[ContourChart]:
    """Returns a chart for each (epoch, sheets). All have one scale, so a surface that collapses is seen to go flat."""
    height = max(_low_and_height(sheets)[1] for _, sheets in (frames[0], frames[-1]))
    charts = []
    for epoch, sheets in frames:
        low, _ = _low_and_height(sheets)
        lowered = [sheet._replace(values=sheet.values - low) for sheet in sheets]
        title = f"epoch {epoch:.2f}, minimum {low:.3g}"
        charts.append(_chart(title, lowered, surface, (0, height), "height above the minimum"))
    return charts


def _low_and_height(sheets: list[Sheet]) -> tuple[float, float]:
    """Returns the minimum, and how far the values rise above it. The top 5% would crowd out the detail below."""
    low, high = np.quantile(np.nan_to_num([sheet.values for sheet in sheets]).astype(np.float64), [0, 0.95])
    return float(low), float(max(high - low, MIN_HEIGHT * max(1, abs(low))))


def _chart(
    title: str, sheets: list[Sheet], surface: Surface, value_range: Range, value_label: str = ""
) -> ContourChart:
    x_range = tuple(surface.ranges[0])
    y_range = tuple(surface.ranges[1]) if len(surface.ranges) > 1 else None
    x_label, y_label = surface.labels
    low, high = np.transpose([x_range, y_range or (0, 1)])
    heatmaps = [Heatmap(sheet.title, sheet.values, low + sheet.points * (high - low)) for sheet in sheets]
    return ContourChart(title, heatmaps, value_range, x_range, y_range, x_label, y_label, value_label)
