"""Arrays as tiles of colour, and a page of such panels."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .drawing import one_line

WIDTH, MARGIN, GAP, LINE = 960, 16, 2, 22
MAX_TILES, MAX_PANELS = 256, 200
POSITIVE, NEGATIVE, BACKGROUND = np.array([178, 24, 43]), np.array([33, 102, 172]), 220
Panel = tuple[str, Image.Image]


def signed(values: np.ndarray) -> np.ndarray:
    """Returns the values as [..., RGB] bytes: red above zero, and blue below."""
    values = np.nan_to_num(values)
    share = np.clip(values / max(float(np.quantile(np.abs(values), 0.995)), 1e-30), -1, 1)[..., None]
    return (255 + np.abs(share) * (np.where(share > 0, POSITIVE, NEGATIVE) - 255)).astype(np.uint8)


def mosaic(tiles: np.ndarray, columns: int | None = None, side: int = 64) -> Image.Image:
    """Returns a sheet of the [tile, row, column, RGB] bytes, with each tile enlarged or shrunk towards `side`."""
    _, rows, width, _ = tiles.shape
    max_width = WIDTH // columns - GAP if columns else WIDTH
    zoom = min(max(1, side // max(rows, width)), max_width // width or max_width / width, 4 * side / rows)
    size = max(1, int(width * zoom)), max(1, int(rows * zoom))
    if not columns:  # as few lines as fit, of even lengths
        lines = -(-len(tiles) // max(1, WIDTH // (size[0] + GAP)))
        columns = -(-len(tiles) // lines)
    sheet_size = columns * (size[0] + GAP) + GAP, -(-len(tiles) // columns) * (size[1] + GAP) + GAP
    sheet = Image.new("RGB", sheet_size, (BACKGROUND,) * 3)
    method = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX
    for number, tile in enumerate(tiles):
        corner = GAP + number % columns * (size[0] + GAP), GAP + number // columns * (size[1] + GAP)
        sheet.paste(Image.fromarray(tile).resize(size, method), corner)
    return sheet


def stacked(panels: Sequence[Panel]) -> Image.Image:
    """Returns the panels one below the other, each under its caption."""
    panels = panels[:MAX_PANELS]
    width = max(640, *(image.width for _, image in panels))
    height = sum(image.height + LINE + MARGIN for _, image in panels)
    page, top = Image.new("RGB", (width + 2 * MARGIN, height + MARGIN), "white"), MARGIN
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(14)
    for caption, image in panels:
        pen.text((MARGIN, top), one_line(caption).replace("×", "x"), "black", font)  # which the font lacks
        page.paste(image, (MARGIN, top + LINE))
        top += LINE + image.height + MARGIN
    return page
