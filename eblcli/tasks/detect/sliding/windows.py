"""Chooses how to find the energy of every window: by a scan where that is exact, and otherwise one by one."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eblcli.data.fields import ClassField
from eblcli.engine.graph import Pair, Tensor, ancestors
from eblcli.inference.answers import Predictor
from eblcli.model.model import Model
from eblcli.model.net import LAYERS
from eblcli.modules.base import is_built_in

from .scanner import Scanner

log = logging.getLogger(__name__)

STEPS_IN_A_WINDOW = 8  # windows that are judged one by one lie an eighth of their size apart
VALUES_AT_ONCE = 1 << 22
TOLERANCE = 1e-4  # of the largest energy. Rounding stays well below it


def detection_refusal(model: Model) -> str | None:
    """Says why the model cannot search an image, if it cannot."""
    if not model.net.energy:
        return "Only a list of `layers` with an `energy` can scan an image."
    if not isinstance(model.fields.label, ClassField) or min(model.net.input.net_shape[1:]) == 1:
        return "Only a classifier of pictures can scan an image."
    return None


def scan_obstacle(model: Model) -> str | None:
    """Says why neighbouring windows cannot share their work, as far as that shows without running the net."""
    if model.net.input.normalize in ("global", "local"):
        return f"`normalize: {model.net.input.normalize}` depends on the whole window"
    states = model.graph.states(LAYERS)
    for layer, x, y in zip(model.net.layers or (), states, states[1:], strict=False):
        if not layer.scans_exactly(x.shape) or not (is_built_in(type(layer)) or _keeps_positions(x, y)):
            return f"the layer '{layer.name}' depends on the window's edges or on all of it"
    if states[-1].shape[1:] != (1, 1):
        return "the last layer has several positions"
    return None


def _keeps_positions(x: Tensor, y: Tensor) -> bool:
    """Says whether every step from x to y has x's rows and columns, which no pooling or mean over them has."""
    return all(step.unbatched or step.shape[1:] == x.shape[1:] for step in ancestors([y], after=x.serial))


class OneByOne:
    """Does a `Scanner`'s job for any net, by running it on each window alone."""

    margin = 0

    def __init__(self, predictor: Predictor, stride: Pair | None = None) -> None:
        self._predictor, self._shape = predictor, predictor.model.net.input.net_shape
        _, rows, columns = self._shape
        self.stride = stride or (-(-rows // STEPS_IN_A_WINDOW), -(-columns // STEPS_IN_A_WINDOW))

    def energies(self, pictures: Sequence[np.ndarray], overhang: Pair = (0, 0)) -> list[np.ndarray]:
        """Returns [class, row, column] for each [map, row, column] picture, whose edges are repeated outwards."""
        down, across = np.multiply(overhang, self.stride)
        return [self._of_picture(np.pad(each, [(0, 0), (down, down), (across, across)], "edge")) for each in pictures]

    def _of_picture(self, picture: np.ndarray) -> np.ndarray:
        if np.less(picture.shape, self._shape).any():
            return np.empty((len(self._predictor.model.fields.classes), 0, 0), np.float32)
        windows = sliding_window_view(picture, self._shape)[0, :: self.stride[0], :: self.stride[1]]
        grid, parts = windows.shape[:2], []
        count, at_once = grid[0] * grid[1], max(64, VALUES_AT_ONCE // windows[0, 0].size)
        for start in range(0, count, at_once):
            places = np.unravel_index(np.arange(start, min(start + at_once, count)), grid)
            parts.append(self._predictor.all_of("scores", np.ascontiguousarray(windows[places])))
        return np.concatenate(parts).T.reshape(-1, *grid)


def exact_scanner(predictor: Predictor, threads: int) -> Scanner | OneByOne:
    """Returns the faster way that gives each window the energy that the net gives it alone."""
    obstacle = scan_obstacle(predictor.model)
    if not obstacle and (scanner := _tested_scanner(predictor, threads)):
        return scanner
    log.info(f"Windows are judged one by one, which is slower, since {obstacle or 'a scan gives other energies'}.")
    return OneByOne(predictor)


def _tested_scanner(predictor: Predictor, threads: int) -> Scanner | None:
    """Returns a scanner if it agrees with the net on noise, since a layer may mix positions and keep its shape."""
    maps, rows, columns = predictor.model.net.input.net_shape
    try:
        scanner = Scanner(predictor.model, threads)
        size = rows + 3 * scanner.stride[0], columns + 3 * scanner.stride[1]
        picture = np.random.default_rng(0).integers(0, 256, (maps, *size), np.uint8)
        (scanned,) = scanner.energies([picture])
    except Exception:  # a layer that was written for one size of input may fail on a strip in any way
        return None
    (alone,) = OneByOne(predictor, scanner.stride).energies([picture])
    return scanner if np.abs(scanned - alone).max() <= TOLERANCE * np.abs(alone).max(initial=1) else None
