"""HTML and SVG in which all text stays text."""

import base64
import html
import io
from collections.abc import Iterable, Sequence

from PIL import Image

from .output import printable


class Markup(str):
    """Text that is HTML already. Any other is escaped wherever it goes."""


def joined(parts: Iterable[object]) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else html.escape(printable(str(part))) for part in parts))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`_` in an attribute's name stands for `-`, and is dropped at its end."""
    written = "".join(f' {key.rstrip("_").replace("_", "-")}="{joined([value])}"' for key, value in attributes.items())
    return Markup(f"<{name}{written}>" + ("" if name in ("img", "meta") else f"{joined(children)}</{name}>"))


def picture(image: Image.Image, description: str) -> Markup:
    png = io.BytesIO()
    image.save(png, "PNG")
    return tag("img", src=f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}", alt=description)


def table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    """A cell that is Markup brings its own element."""
    lines = (tag("tr", *(cell if isinstance(cell, Markup) else tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", tag("tr", *(tag("th", heading) for heading in headings)), *lines), class_="wide")


STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2530; max-width: 1040px; margin: 2em auto; padding: 0 1em }
h1, h2 { font-weight: 600; overflow-wrap: anywhere } h2 { margin-top: 1.8em; border-bottom: 1px solid #d5dbe1 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
.wide { overflow-x: auto; margin: 1em 0 }
th, td { padding: .2em .45em; text-align: right } th { border-bottom: 1px solid #d5dbe1 }
th:first-child, td:first-child { text-align: left }
img { max-width: 100% } figure { margin: 1em 0 } figcaption, .aside { color: #5a6673; font-size: 13px }
.gallery { display: flex; flex-wrap: wrap; gap: 12px }
.gallery figure { margin: 0; width: 150px; overflow-wrap: anywhere }
svg text { font-size: 12px; fill: #1c2530 } pre { white-space: pre-wrap; background: #f4f6f8; padding: 1em }
"""


def page(title: str, *body: object) -> str:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    head = [tag("meta", charset="utf-8"), tag("meta", http_equiv="Content-Security-Policy", content=policy)]
    head += [
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", title),
        tag("style", Markup(STYLE)),
    ]
    return "<!doctype html>\n" + tag("html", tag("head", *head), tag("body", tag("h1", title), *body), lang="en")
