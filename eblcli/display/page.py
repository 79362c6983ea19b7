"""Turns sections into one HTML file that has no scripts and loads nothing else."""

import base64
import io
from collections.abc import Sequence

import jinja2
from PIL import Image

from . import charts
from .content import Chart, Section
from .drawing import series_color
from .output import printable


def render(title: str, sections: Sequence[Section]) -> str:
    """Returns the page. Every string in it is escaped, and its control characters are spelt out."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("eblcli.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        text=lambda value: printable(str(value)),
        kind=lambda record: type(record).__name__,
        data_uri=_data_uri,
        series_color=series_color,
    )
    return environment.get_template("report.html").render(title=title, sections=sections)


def _data_uri(content: Chart | Image.Image) -> str:
    if isinstance(content, Image.Image):
        file = io.BytesIO()
        content.save(file, "PNG")
        media_type, data = "image/png", file.getvalue()
    else:
        media_type, data = "image/svg+xml", charts.to_svg(content)
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
