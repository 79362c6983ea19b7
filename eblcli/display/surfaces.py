"""Pictures of an energy surface."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eblcli.learning.diagnostics.surface import Sheet, Surface
from eblcli.model.model import Model

from .drawing import one_line

SIDE, MARGIN, CONTOURS, ACROSS = 320, 24, 14, 4
SHADES = np.array([(13, 8, 60), (70, 20, 140), (175, 50, 130), (240, 130, 70), (252, 235, 150)])


def surface_picture(surface: Surface, model: Model) -> Image.Image:
    return surface_pictures([("", surface.sheets(model))], surface.ranges)[0]


def surface_pictures(frames: Sequence[tuple[str, list[Sheet]]], ranges: np.ndarray) -> list[Image.Image]:
    """Dark is low. All frames have one scale, so a surface that collapses is seen to go flat."""
    spans = np.array(
        [np.quantile(np.nan_to_num([sheet.values for sheet in sheets]), [0, 0.95]) for _, sheets in frames]
    )
    height = max(float(np.diff(spans[[0, -1]]).max()), 1e-6)
    axes = ", ".join(
        f"{name} from {low:.3g} to {high:.3g}" for name, (low, high) in zip(("across", "up"), ranges, strict=False)
    )
    return [
        _picture(sheets, low, height, f"{caption}dark is {low:.3g}, and light {low + height:.3g}\n{axes}")
        for (caption, sheets), (low, _) in zip(frames, spans, strict=True)
    ]


def _picture(sheets: list[Sheet], low: float, height: float, caption: str) -> Image.Image:
    step, font = SIDE + MARGIN, ImageFont.load_default(13)
    size = step * min(len(sheets), ACROSS) + MARGIN, step * -(-len(sheets) // ACROSS) + 2 * MARGIN
    image = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(image)
    for number, (title, values, points) in enumerate(sheets):
        left, top = MARGIN + step * (number % ACROSS), MARGIN + step * (number // ACROSS)
        coarse = Image.fromarray(np.nan_to_num(values).astype(np.float32))
        smooth = coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        level = np.floor(np.sqrt(((np.asarray(smooth) - low) / height).clip(0, 1)) * CONTOURS) / CONTOURS
        colors = [np.interp(level, np.linspace(0, 1, len(SHADES)), channel) for channel in SHADES.T]
        image.paste(Image.fromarray(np.stack(colors, 2).astype(np.uint8)), (left, top))
        for x, y in np.nan_to_num(points) * (SIDE, -SIDE) + (left, top + SIDE):
            pen.ellipse((x - 1.5, y - 1.5, x + 1.5, y + 1.5), "#7fffd4")
        pen.text((left, top - 17), one_line(title, 40), "black", font)
    pen.text((MARGIN, size[1] - 2 * MARGIN + 6), caption, "black", font)
    return image
