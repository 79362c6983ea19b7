"""What pictures share: colours, captions, contact sheets, and boxes on images."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eblcli.data.fitting import Input
from eblcli.data.pictures.collection import Box
from eblcli.data.pictures.images import PLAIN, FloatImage, recolor
from eblcli.data.pictures.opening import ImageFile
from eblcli.data.preparation import Color

from .output import printable

# Series are lines and points on white. Boxes are brighter, to stand out on photographs.
SERIES_COLORS = [
    "#1f77b4",
    "#ff7f0e",
    "#2ca02c",
    "#d62728",
    "#9467bd",
    "#8c564b",
    "#e377c2",
    "#7f7f7f",
    "#bcbd22",
    "#17becf",
]
BOX_COLORS = ["#00e676", "#ff5252", "#40c4ff", "#ffd740", "#e040fb", "#ff9100", "#18ffff", "#eeff41"]
CELL, GAP, CAPTION, PAPER = 72, 4, 130, "#d8d8d8"


def series_color(index: int) -> str:
    """Returns the colour of a chart's series, which tables use too."""
    return SERIES_COLORS[index % len(SERIES_COLORS)]


def one_line(name: str, max_length: int | None = None) -> str:
    """Returns a name from a user's files as one line, with its control characters spelt out."""
    return printable(name).replace("\n", " ")[:max_length]


def as_image(sample: np.ndarray, color: Color | None) -> Image.Image:
    """Returns a sample as RGB. Floats beyond 0 to 1 are scaled to fit, and maps that are no colours stand in a row."""
    if sample.dtype != np.uint8:
        sample = np.nan_to_num(sample)  # a signal's padding
        low, high = min(float(sample.min()), 0), max(float(sample.max()), 1)
        sample = np.rint((sample - low) / (high - low) * 255).astype(np.uint8)
    planes = recolor(sample, color, "rgb") if color else np.repeat(np.hstack(list(sample[:4]))[None], 3, 0)
    return Image.fromarray(planes.transpose(1, 2, 0))


def in_color(input: Input, file: ImageFile, side: int | None = None) -> Image.Image:
    """Returns a whole picture, upright and in RGB, with the white and the backdrop that the net's input has.

    If `side` pixels are all that is needed, a large JPEG is decoded at a fraction of its size.
    """
    loader = replace(input.loader_for("rgb", (side, side) if side else None), resampling=PLAIN)
    image = loader.open(file)
    if isinstance(image, FloatImage):
        return as_image(replace(loader, size=None).planes(image), "rgb")
    return image.convert("RGB")


def contact_sheet(rows: Sequence[tuple[str, Sequence[Image.Image]]], cell: int = CELL) -> Image.Image:
    """Returns a sheet with a line for each (caption, pictures). Each picture is scaled to about `cell` pixels."""
    longest = max(max(image.size) for _, images in rows for image in images)
    zoom = cell // longest or cell / longest
    width, height = (round(zoom * max(image.size[axis] for _, line in rows for image in line)) + GAP for axis in (0, 1))
    height = max(height, 18)
    left = CAPTION if any(caption for caption, _ in rows) else GAP
    sheet = Image.new("RGB", (left + width * max(len(images) for _, images in rows), height * len(rows) + GAP), PAPER)
    for row, (caption, images) in enumerate(rows):
        text = one_line(caption, 17)
        ImageDraw.Draw(sheet).text((GAP, (row + 0.5) * height), text, "black", ImageFont.load_default(13), anchor="lm")
        for column, image in enumerate(images):
            size = max(1, round(image.width * zoom)), max(1, round(image.height * zoom))
            method = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.LANCZOS
            sheet.paste(image.resize(size, method), (left + column * width, row * height + GAP))
    return sheet


def draw_boxes(image: Image.Image, boxes: Iterable[tuple[Box, str]], classes: list[str], scale: float = 1) -> None:
    """Draws each box on the image with its caption, in its class's colour."""
    pen, thickness = ImageDraw.Draw(image), max(1, round(max(image.size) / 400))
    font = ImageFont.load_default(max(10, 7 * thickness))
    for box, caption in boxes:
        color = BOX_COLORS[classes.index(box.label) % len(BOX_COLORS)]
        left, top, width, height = (scale * value for value in box[1:5])
        pen.rectangle((left, top, left + width, top + height), outline=color, width=thickness)
        text, corner = one_line(caption), (max(left, 0), max(top, 8 * thickness + 3))
        pen.rectangle(pen.textbbox(corner, text, font, anchor="ld"), fill=color)
        pen.text(corner, text, "black", font, anchor="ld")
