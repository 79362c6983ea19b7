"""Pictures of a model's kernels and connection tables, and of its states for one input."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from eblcli.engine.machine import Machine
from eblcli.inference.answers import Inference, finished
from eblcli.model.model import Model
from eblcli.model.summary import parts_of
from eblcli.modules.base import show
from eblcli.modules.convolution import Convolution
from eblcli.modules.rbm import Rbm

from .drawing import as_image
from .output import printable

WIDTH, MARGIN, GAP, LINE = 960, 16, 2, 22
MOST_TILES, MOST_LINKED, MOST_BARS, MOST_PANELS = 256, 48, 20, 200
POSITIVE, NEGATIVE, GROUND = np.array([178, 24, 43]), np.array([33, 102, 172]), 235
Panel = tuple[str, Image.Image]


def signed(values: np.ndarray) -> np.ndarray:
    """[..., RGB]: red above zero, and blue below."""
    values = np.nan_to_num(values)
    share = np.clip(values / max(float(np.quantile(np.abs(values), 0.995)), 1e-30), -1, 1)[..., None]
    return (255 + np.abs(share) * (np.where(share > 0, POSITIVE, NEGATIVE) - 255)).astype(np.uint8)


def mosaic(tiles: np.ndarray, columns: int | None = None, side: int = 64) -> Image.Image:
    """Of [tile, row, column, RGB] bytes, each enlarged or shrunk towards `side`."""
    _, rows, width, _ = tiles.shape
    room = WIDTH // columns - GAP if columns else WIDTH
    zoom = min(max(1, side // max(rows, width)), room // width or room / width, 4 * side / rows)
    size = max(1, int(width * zoom)), max(1, int(rows * zoom))
    columns = columns or min(len(tiles), max(1, WIDTH // (size[0] + GAP)))
    whole = columns * (size[0] + GAP) + GAP, -(-len(tiles) // columns) * (size[1] + GAP) + GAP
    sheet = Image.new("RGB", whole, (GROUND - 15,) * 3)
    for number, tile in enumerate(tiles):
        corner = GAP + number % columns * (size[0] + GAP), GAP + number // columns * (size[1] + GAP)
        sheet.paste(
            Image.fromarray(tile).resize(size, Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX), corner
        )
    return sheet


def stacked(panels: Sequence[Panel]) -> Image.Image:
    """One below the other, each under its caption."""
    panels = panels[:MOST_PANELS]
    width = max(640, *(image.width for _, image in panels))
    page = Image.new(
        "RGB", (width + 2 * MARGIN, sum(image.height + LINE + MARGIN for _, image in panels) + MARGIN), "white"
    )
    top = MARGIN
    for caption, image in panels:
        ImageDraw.Draw(page).text(
            (MARGIN, top), printable(caption).replace("×", "x"), "black", ImageFont.load_default(14)
        )
        page.paste(image, (MARGIN, top + LINE))
        top += LINE + image.height + MARGIN
    return page


def kernel_panels(model: Model) -> Iterator[Panel]:
    picture, parameters = model.net.input.sample_shape, model.parameters
    for name, layer in model.layers.items():
        if (weight := parameters.get(f"{name}.weight")) is None or weight.ndim == 1:
            continue
        node, _, index = name.partition(".")
        before, after = (state.shape for state in model.trial.states(node)[int(index) : int(index) + 2])
        if isinstance(layer, Convolution):
            yield from _convolution_panels(f"{name} {layer.name}", weight, model.store.fixed[f"{name}.table"], before)
            continue
        matrix, size = weight.T if isinstance(layer, Rbm) else weight, math.prod(picture)
        if min(picture[1:]) > 1 and size in (math.prod(before), math.prod(after)) and size in matrix.shape:
            atoms = matrix if matrix.shape[1] == size else matrix.T
            yield (
                f"{name} {layer.name}: {_some(len(atoms), MOST_TILES)} units' weights, as pictures",
                _pictures(atoms, picture),
            )
        else:
            yield (
                f"{name} {layer.name}: {show(matrix.shape)} weights",
                mosaic(signed(matrix[None]), side=min(240, 8 * max(matrix.shape))),
            )
    for name, values in parameters.items():
        if name.endswith(".prototypes") or (name.startswith("factors.") and values.ndim == 2):
            is_picture = min(picture[1:]) > 1 and values.shape[1] == math.prod(picture)
            yield name, _pictures(values, picture) if is_picture else mosaic(signed(values[None]), side=240)


def _some(count: int, most: int) -> str:
    return f"{count:,}" if count <= most else f"{most} of {count:,}"


def _pictures(weights: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    """Each at full contrast. Colour filters are shown in colour, and other maps side by side."""
    tiles = weights[:MOST_TILES].reshape(-1, *shape)
    tiles = tiles / np.abs(tiles).max((1, 2, 3), keepdims=True).clip(1e-30)
    if shape[0] == 3:
        return mosaic((127.5 + 127.5 * np.nan_to_num(tiles)).astype(np.uint8).transpose(0, 2, 3, 1))
    return mosaic(signed(np.concatenate(list(tiles.swapaxes(0, 1)[:4]), 2)))


def _convolution_panels(title: str, weight: np.ndarray, table: np.ndarray, before: tuple[int, ...]) -> Iterator[Panel]:
    inputs, outputs, kernel = before[0], int(table[:, 1].max()) + 1, weight.shape[1:]
    if inputs in (1, 3) and len(table) == inputs * outputs:
        by_output = weight[np.lexsort(table.T)]
        yield (
            f"{title}: {_some(outputs, MOST_TILES)} kernels of {show(kernel)}",
            _pictures(by_output.reshape(outputs, -1), (inputs, *kernel)),
        )
        return
    rows, columns = min(inputs, MOST_LINKED // 2), min(outputs, MOST_LINKED)
    tiles, is_shown = np.full((rows, columns, *kernel, 3), GROUND - 15, np.uint8), (table < (rows, columns)).all(1)
    tiles[table[is_shown, 0], table[is_shown, 1]] = signed(weight)[is_shown]
    layout = f"a row for each of {_some(inputs, rows)} inputs, a column for each of {_some(outputs, columns)} outputs"
    yield f"{title}: kernels of {show(kernel)}; {layout}", mosaic(tiles.reshape(-1, *kernel, 3), columns, 30)
    if len(table) < inputs * outputs:
        links = np.full((1, inputs, outputs, 3), GROUND, np.uint8)
        links[0, table[:, 0], table[:, 1]] = 40
        yield (
            f"{title}: its table, with {len(table):,} of {inputs * outputs:,} connections",
            mosaic(links, side=min(400, 10 * outputs)),
        )


def state_panels(model: Model, sample: np.ndarray, words: np.ndarray | None) -> Iterator[Panel]:
    """`sample` is an array of one. Variables that are inferred have their best values."""
    inference = Inference(model.wire(model.input(sample.dtype)))
    factors = {"energy", *(f"factors.{number}" for number in range(len(model.structure.factors)))}
    kinds = {name: kind for name, kind, *_ in parts_of(model) if name not in factors}
    known = [name for name in kinds if model.structure.reads([name]) <= inference.best.values.keys()]
    outputs = {f"state {name}": inference.best[name] for name in known}
    arrays = {"weights": model.weights, "inputs": sample} | (
        {} if words is None else {"questions": words.astype(np.float32)}
    )
    results = Machine(model.layout, outputs | inference.answers(), 1).run(arrays, np.arange(1))
    if min(sample.shape[2:]) > 1:
        yield "the picture", mosaic(np.asarray(as_image(sample[0], model.net.input.color))[None], side=128)
    for name in known:
        state = results.pop(f"state {name}")[0].reshape((*outputs[f"state {name}"].shape, 1, 1)[:3])
        caption = f"{name} {kinds[name] * (kinds[name] != name)}  {show(state.shape)}"
        caption += f"  from {state.min():.3g} to {state.max():.3g}"
        if state.shape[1] == 1:  # a line of cells for each place
            yield caption, mosaic(signed(state[:, 0].T[None]), side=min(WIDTH, 16 * len(state)))
        else:
            yield caption, mosaic(signed(state[:MOST_TILES]))
    answers = finished(model, results)
    if "scores" in answers:
        yield "the energy of each answer: the least wins", _bars(model.task.classes, answers["scores"][0])
    else:
        yield "the energy", _bars(["energy"], answers["energy"][0])


def _bars(names: list[str], energies: np.ndarray) -> Image.Image:
    shown = np.sort(np.argsort(energies)[:MOST_BARS])
    image, font = Image.new("RGB", (640, 18 * len(shown)), "white"), ImageFont.load_default(13)
    pen, values = ImageDraw.Draw(image), np.nan_to_num(energies[shown].astype(np.float64))
    lengths = 4 + 400 * (values - values.min()) / max(np.ptp(values), 1e-30)
    for row, (number, length) in enumerate(zip(shown, lengths, strict=True)):
        pen.text((0, 18 * row), printable(names[number]).replace("\n", " ")[:18], "black", font)
        pen.rectangle((140, 18 * row + 2, 140 + length, 18 * row + 14), "#2e7d32" if length == 4 else "#90a4ae")
        pen.text((146 + length, 18 * row), f"{energies[number]:.4g}", "black", font)
    return image
