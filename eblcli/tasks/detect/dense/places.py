"""The places of a dense detector's levels: what each is to learn from a tile's boxes, and which box it answers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eblcli.model.model import Model
from eblcli.modules.boxes import BEHIND, PRIOR, SIDES, START, Boxes, boxes_factors

from ..boxes import Found

CELLS = 8  # an object goes to the finest level in which it spans no more than so many
SHARED = 1.25  # an object that is so near the limit between two levels goes to both
SPREAD = 0.15  # of an object's Gaussian, as a share of its width and height
MIN_SPREAD = 0.4  # in cells
FAINTEST = 0.05  # of the Gaussian, beyond which a place is plain background
MASS = 3  # in places. Gaussians are weighted towards this, so that large objects do not drown small ones


class Objects(NamedTuple):
    """What a tile shows."""

    corners: np.ndarray  # [object, (left, top, right, bottom)]
    labels: np.ndarray
    is_unsure: np.ndarray  # a crowd, a difficult object or a scrap of one: no place is blamed for its answer there


@dataclass(frozen=True)
class Places:
    """The places of one factor's node, which lie evenly over the tile."""

    factor: Boxes
    shape: tuple[int, ...]  # of the node
    cell: tuple[float, float]  # width and height
    sizes: tuple[float, float]  # of the objects that it learns

    @cached_property
    def middles(self) -> tuple[np.ndarray, np.ndarray]:
        """The x of each column, and the y of each row."""
        return (np.arange(self.shape[2]) + 0.5) * self.cell[0], (np.arange(self.shape[1]) + 0.5) * self.cell[1]

    def targets(self, objects: Objects, has_all_boxes: bool) -> np.ndarray:
        """Returns the factor's targets. A class fades from its object's middle as a Gaussian, which weights the box.

        Where two objects meet, a place goes to the one whose Gaussian is higher.
        """
        maps, *grid = self.shape
        targets, (xs, ys) = np.zeros((maps + 2, *grid), np.float32), self.middles
        unsure = objects.corners[objects.is_unsure].T[..., None]
        targets[maps] = has_all_boxes & ~(self._touches(1, *unsure[1::2]).T @ self._touches(0, *unsure[::2]))

        sizes = np.sqrt(np.prod(objects.corners[:, 2:] - objects.corners[:, :2], 1))
        is_ours = ~objects.is_unsure & (sizes * SHARED > self.sizes[0]) & (sizes <= self.sizes[1] * SHARED)
        if not is_ours.any():
            return targets
        corners, labels = objects.corners[is_ours].T, objects.labels[is_ours]
        across, down = self._gaussians(0, *corners[::2, :, None]), self._gaussians(1, *corners[1::2, :, None])
        all_heights = down[:, :, None] * across[:, None]
        rows, columns = np.nonzero(all_heights.max(0) > FAINTEST)
        owners = all_heights[:, rows, columns].argmax(0)
        heights, masses = all_heights[owners, rows, columns], (across.sum(1) * down.sum(1))[owners]
        places = np.array([xs[columns], ys[rows]])
        distances = (
            np.vstack([places - corners[:2, owners], corners[2:, owners] - places]) / np.tile(self.cell, 2)[:, None]
        )
        targets[labels[owners], rows, columns] = heights
        targets[maps - SIDES : maps, rows, columns] = np.log(np.maximum(distances + BEHIND, 0.05)) - START
        targets[maps:, rows, columns] = np.sqrt(MASS / masses), heights / masses
        return targets

    def _touches(self, axis: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Says for each stretch along x or y which cells it touches."""
        return np.abs(self.middles[axis] - (starts + ends) / 2) < (ends - starts + self.cell[axis]) / 2

    def _gaussians(self, axis: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Each is 1 at the place nearest to its stretch's middle, so that every object has a place of its own."""
        spreads = np.maximum(SPREAD * (ends - starts), MIN_SPREAD * self.cell[axis])
        squares = np.square((self.middles[axis] - (starts + ends) / 2) / spreads)
        heights = np.exp((squares.min(1, keepdims=True) - squares) / 2) * self._touches(axis, starts, ends)
        return heights.astype(np.float32)

    def margins(self, output: np.ndarray) -> np.ndarray:
        """Returns the log-odds of each place's best class."""
        return -PRIOR - output[:-SIDES].min(0)

    def answers(self, output: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Found:
        """Returns the best class and the box of some places."""
        values = output[:, rows, columns].T.astype(np.float64)
        distances = (np.exp(np.minimum(values[:, -SIDES:] + START, 20)) - BEHIND) * (*self.cell, *self.cell)
        corners = np.stack([self.middles[0][columns], self.middles[1][rows]], 1) - distances[:, :2]
        boxes = np.hstack([corners, distances[:, :2] + distances[:, 2:]])
        return Found(boxes, values[:, :-SIDES].argmin(1), -PRIOR - values[:, :-SIDES].min(1))


def places_of(model: Model) -> list[Places]:
    """Returns the model's levels, the finest first."""
    _, rows, columns = model.net.input.net_shape
    factors = sorted(boxes_factors(model.structure.factors), key=lambda x: -math.prod(model.graph[x.node].shape[1:]))
    levels, least = [], 0.0
    for factor in factors:
        shape = model.graph[factor.node].shape
        cell = columns / shape[2], rows / shape[1]
        most = factor.max_size or (math.inf if factor is factors[-1] else CELLS * max(cell))
        levels.append(Places(factor, shape, cell, (least, most)))
        least = most
    return levels
