"""Pictures of a model's kernels and connection tables."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from eblcli.model.model import Model
from eblcli.modules.base import show
from eblcli.modules.convolution import ConvolutionBase
from eblcli.rbm.layers import Rbm

from .panels import BACKGROUND, MAX_TILES, Panel, mosaic, signed

MAX_OUTPUT_MAPS = 48  # output maps whose kernels are drawn by their connections
CONNECTED, UNCONNECTED = 40, 235  # greys of a table's cells


def kernel_panels(model: Model) -> Iterator[Panel]:
    """Yields a panel for the weights of each layer and factor, and for each sparse connection table."""
    picture, parameters = model.net.input.sample_shape, model.parameters
    for name, layer in model.layers.items():
        if layer.is_pretrained:
            yield from _first_kernels(model, name)
        if (weight := parameters.get(f"{name}.weight")) is None or weight.ndim == 1:
            continue
        node, _, index = name.partition(".")
        before, after = (state.shape for state in model.graph.states(node)[int(index) : int(index) + 2])
        if isinstance(layer, ConvolutionBase):
            yield from _convolution_panels(
                f"{name} {layer.name}", weight, model.store.connectivity[name].pairs(), before
            )
            continue
        matrix, size = weight.T if isinstance(layer, Rbm) else weight, math.prod(picture)
        if min(picture[1:]) > 1 and size in (math.prod(before), math.prod(after)) and size in matrix.shape:
            atoms = matrix if matrix.shape[1] == size else matrix.T
            caption = f"{name} {layer.name}: {_count_shown(len(atoms), MAX_TILES)} units' weights, as pictures"
            yield caption, _pictures(atoms, picture)
        else:
            caption = f"{name} {layer.name}: {show(matrix.shape)} weights"
            yield caption, mosaic(signed(matrix[None]), side=min(240, 8 * max(matrix.shape)))
    for name, values in parameters.items():
        if name.endswith(".prototypes") or (name.startswith("factors.") and values.ndim == 2):
            is_picture = min(picture[1:]) > 1 and values.shape[1] == math.prod(picture)
            yield name, _pictures(values, picture) if is_picture else mosaic(signed(values[None]), side=240)


def _first_kernels(model: Model, layer: str) -> Iterator[Panel]:
    """Yields the kernels with which a pretrained net reads the picture. Those of its other layers are too many."""
    for name, connectivity in model.store.connectivity.items():
        if name.startswith(f"{layer}."):
            weight, table = model.parameters[f"{name}.weight"], connectivity.pairs()
            yield from _convolution_panels(f"{name} convolution", weight, table, (int(table[:, 0].max()) + 1,))
            break


def _count_shown(count: int, limit: int) -> str:
    return f"{count:,}" if count <= limit else f"{limit} of {count:,}"


def _pictures(weights: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    """Returns a tile for each filter, at full contrast. Three maps are shown as colour, and others side by side."""
    tiles = weights[:MAX_TILES].reshape(-1, *shape)
    tiles = tiles / np.abs(tiles).max((1, 2, 3), keepdims=True).clip(1e-30)
    if shape[0] == 3:
        return mosaic((127.5 + 127.5 * np.nan_to_num(tiles)).astype(np.uint8).transpose(0, 2, 3, 1))
    return mosaic(signed(np.concatenate(list(tiles.swapaxes(0, 1)[:4]), 2)))


def _convolution_panels(title: str, weight: np.ndarray, table: np.ndarray, before: tuple[int, ...]) -> Iterator[Panel]:
    inputs, outputs, kernel = before[0], int(table[:, 1].max()) + 1, weight.shape[1:]
    if inputs in (1, 3) and len(table) == inputs * outputs:
        by_output = weight[np.lexsort(table.T)]
        caption = f"{title}: {_count_shown(outputs, MAX_TILES)} kernels of {show(kernel)}"
        yield caption, _pictures(by_output.reshape(outputs, -1), (inputs, *kernel))
        return
    rows, columns = min(inputs, MAX_OUTPUT_MAPS // 2), min(outputs, MAX_OUTPUT_MAPS)
    tiles, is_shown = np.full((rows, columns, *kernel, 3), BACKGROUND, np.uint8), (table < (rows, columns)).all(1)
    tiles[table[is_shown, 0], table[is_shown, 1]] = signed(weight)[is_shown]
    layout = f"a row for each of {_count_shown(inputs, rows)} inputs, "
    layout += f"a column for each of {_count_shown(outputs, columns)} outputs"
    yield f"{title}: kernels of {show(kernel)}; {layout}", mosaic(tiles.reshape(-1, *kernel, 3), columns, 30)
    if len(table) < inputs * outputs:
        links = np.full((1, inputs, outputs, 3), UNCONNECTED, np.uint8)
        links[0, table[:, 0], table[:, 1]] = CONNECTED
        caption = f"{title}: its table, with {len(table):,} of {inputs * outputs:,} connections"
        yield caption, mosaic(links, side=min(400, 10 * outputs))
