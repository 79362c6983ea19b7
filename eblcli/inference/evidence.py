"""Spreads a classifier's energies over the places of its picture.

The top of the net, from its last maps on, is taken to be linear, which it usually is. Each place then gets the output
that the picture would have if it were alike everywhere. Over average pooling that is a class activation map, and
otherwise its generalisation by gradient × activation. A transformer's head is applied to each patch's token if those
mean something, and otherwise its top begins at the last attention. No derivative passes through the layers below.
"""

from collections.abc import Iterator

import numpy as np

from eblcli.data.dataset import Arrays
from eblcli.data.fields import INPUT, PictureField, array_name
from eblcli.engine import ops
from eblcli.engine.autodiff import derivatives
from eblcli.engine.executor import Executor
from eblcli.engine.graph import Tensor, ancestors, reshape
from eblcli.engine.rewrites.rewriter import copied
from eblcli.errors import InputError
from eblcli.model.model import FLOATS, Model

from .answers import VALUES_AT_ONCE, Inference
from .places import Places, last_places

PLACES, DIRECTION = "last places", "direction"  # the arrays that the top of the net reads
DIRECTION_ROWS = "direction rows"
MIN_SMOOTHED_SIDE = 10  # patches. In a coarser grid, one patch is as large as an object's part


def output_of(model: Model, x: Tensor) -> Tensor:
    """Returns a classifier's *output*: the energy of each class, or the embedding of a siamese net."""
    answers = Inference(model.build(x)).answers()
    return answers.get("scores") or answers["embedding"]


class Evidence:
    """Runs the net up to its last places once for each picture, and its top once for each direction asked about."""

    def __init__(self, model: Model, threads: int) -> None:
        if not isinstance(model.fields.input, PictureField):
            raise InputError(f"The model takes {model.fields.input.summary}, and only pictures have heat maps.")
        self._model, self._threads = model, threads
        self._weights = model.weights.view()
        self._weights.flags.writeable = False  # so the executors pack them only once
        self._executors: dict[np.dtype, tuple[Executor, Executor]] = {}
        self.places, _ = self._graph(FLOATS)

    def _graph(self, dtype: np.dtype) -> tuple[Places, Tensor]:
        input = self._model.net.input
        picture = ops.samples(array_name(INPUT), input.sample_shape, dtype)
        output = output_of(self._model, reshape(picture, input.net_shape))
        # Backbones without a classifier, such as DINOv2, have learnt to describe each patch as they do the whole.
        is_dense = any(backbone.classifier is None for backbone in self._model.net.backbones.values())
        if not (places := last_places(picture, output, is_dense)):
            raise InputError("The model's answer does not depend on the picture.")
        return places, output

    def along(self, arrays: Arrays, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Measures the output along [sample, direction, output] vectors, for samples that are fitted to the model.

        Returns that as [sample, direction] for the whole pictures, and as [sample, direction, row, column] for places.
        """
        wholes, maps = zip(*self._pieces(arrays, directions), strict=True)
        shape = directions.shape[:2]
        places = np.concatenate(maps).reshape(*shape, *self.places.grid)
        return np.concatenate(wholes).reshape(shape), _smoothed(places) if self.places.attended else places

    def _pieces(self, arrays: Arrays, directions: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        dtype, count = arrays[INPUT].dtype, directions.shape[1]
        if dtype not in self._executors:
            places, output = self._graph(dtype)
            graphs = {PLACES: places.tensor}, _top(places, output)
            below, top = (Executor(self._model.layout, outputs, self._threads) for outputs in graphs)
            self._executors[dtype] = below, top
        below, top = self._executors[dtype]
        step = max(1, VALUES_AT_ONCE // max(self.places.tensor.size, directions[0].size))
        for start in range(0, len(directions), step):
            piece = slice(start, start + step)
            fed = self._model.fed({name: np.ascontiguousarray(array[piece]) for name, array in arrays.items()})
            fed["weights"] = self._weights
            rows = np.arange(len(directions[piece]))
            fed[PLACES] = np.ascontiguousarray(below.run(fed, rows)[PLACES])
            fed[DIRECTION] = np.ascontiguousarray(directions[piece], np.float32)
            results = top.run(fed, rows.repeat(count), other_rows={DIRECTION_ROWS: np.arange(len(rows) * count)})
            yield results["whole"], results["places"]


def _smoothed(maps: np.ndarray) -> np.ndarray:
    """Attention picks single patches, which stand for their surroundings. The mean of each map stays."""
    for _ in range(2 if min(maps.shape[-2:]) >= MIN_SMOOTHED_SIDE else 0):
        padded = np.concatenate([maps[..., :1], maps, maps[..., -1:]], -1)
        maps = ((padded[..., :-2] + maps + padded[..., 2:]) / 3).swapaxes(-1, -2)
    return maps


def _top(places: Places, output: Tensor) -> dict[str, Tensor]:
    """Returns the graph from the places' array to the output along one direction, for the whole and for each place."""
    x = ops.samples(PLACES, places.tensor.shape, FLOATS)
    copies = {places.tensor: x}
    for tensor in ancestors([output], known=[places.tensor]):
        copies[tensor] = copied(tensor, copies)
    whole = ops.dot(copies[output], ops.samples(DIRECTION, output.shape, FLOATS, DIRECTION_ROWS))
    x = copies[places.attended or places.tensor]
    slope = derivatives(whole, ops.fixed(1), [x]).get(x) or ops.fixed(np.zeros(x.shape))
    cells = places.grid[0] * places.grid[1]
    row = x.shape if places.are_tokens else (x.size // cells, 1, cells)
    x, slope = reshape(x, row), reshape(slope, row)
    applies_head = places.are_tokens and not places.attended  # to each token, though it may read only one
    weights = ops.repeat(ops.sum_over(slope, 2), row) if applies_head else ops.affine(slope, cells)
    shares = ops.part(ops.sum_over(ops.multiply(x, weights), 0), row[2] - cells, (1, 1, cells))
    bias = ops.subtract(whole, ops.dot(slope, x) if applies_head else ops.mean_over(shares, 2))
    return {"whole": whole, "places": ops.add(shares, ops.repeat(bias, shares.shape))}
