"""The three matrices of Winograd's method along one axis, for m outputs and a kernel of r.

Each leads from values to a polynomial's m + r − 1 points, and is given as two stages. The second takes the sum and the
difference for opposite points, which halves the operations of the first.
"""

from functools import cache

import numpy as np

POINTS = np.array([1, -1, 0, 2, -2, 0.5, -0.5, 4 / 3, -4 / 3])  # and infinity. A bias goes to 1
MAX_POINTS = len(POINTS) + 1

Stages = tuple[np.ndarray, ...]  # matrices that are applied one after another


@cache
def of_inputs(points: int) -> Stages:
    nodes = POINTS[: points - 1]
    others = [np.r_[0, np.poly(np.delete(nodes, j))] for j in range(len(nodes))]
    return _staged(np.array([*others, np.poly(nodes)])[:, ::-1])


@cache
def of_weights(points: int, r: int) -> Stages:
    nodes = POINTS[: points - 1]
    scales = [np.prod(node - np.delete(nodes, j)) for j, node in enumerate(nodes)]
    return _staged(_powers(points, r) / np.r_[scales, 1][:, None])


@cache
def of_outputs(points: int, m: int) -> Stages:
    """This is the way of their derivatives. The outputs themselves come from its transpose."""
    return _staged(_powers(points, m))


def transposed(stages: Stages) -> Stages:
    return tuple(matrix.T for matrix in reversed(stages))


def _powers(points: int, count: int) -> np.ndarray:
    """Returns [point, power]. At infinity, only the highest power counts."""
    return np.vstack([POINTS[: points - 1, None] ** np.arange(count), np.arange(count) == count - 1])


def _staged(matrix: np.ndarray) -> Stages:
    nodes, butterflies = POINTS[: len(matrix) - 1], np.eye(len(matrix))
    for pair in np.argwhere((nodes[:, None] == -nodes) & (nodes[:, None] > 0)):
        butterflies[np.ix_(pair, pair)] = [[1, 1], [1, -1]]
    return butterflies @ matrix / np.abs(butterflies).sum(1)[:, None], butterflies
