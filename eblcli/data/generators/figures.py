"""Random rectangles, ellipses and triangles, drawn with smooth edges.

Every figure is a linear image of a square, a circle or an equilateral triangle.
"""

import numpy as np

FIGURES = ("rectangle", "ellipse", "triangle")
REGULAR = ("square", "circle", "triangle")
ELLIPSE = FIGURES.index("ellipse")


def _polygon(sides: int) -> np.ndarray:
    """Four corners on the unit circle, [corner, xy]. A triangle repeats its first."""
    angles = 2 * np.pi * (np.arange(4) % sides + 0.5) / sides
    return np.stack([np.cos(angles), np.sin(angles)], 1)


CORNERS = np.stack([_polygon(4), _polygon(4), _polygon(3)])
# Each side, as the n for which n·p ≤ 1 inside.
_MIDDLES = (CORNERS + np.stack([np.roll(CORNERS[0], 1, 0)] * 2 + [CORNERS[2, [2, 0, 1, 2]]])) / 2
SIDES = _MIDDLES / np.square(_MIDDLES).sum(2, keepdims=True)


def random_maps(kinds: np.ndarray, regular: bool, random: np.random.Generator) -> np.ndarray:
    """[figure, 2, 2] linear maps that turn, and unless `regular` stretch, the figures."""
    count = len(kinds)
    stretch = (
        np.eye(2) * np.stack([np.ones(count), np.ones(count) if regular else random.uniform(0.5, 1, count)], 1)[:, None]
    )
    spin = random.uniform(0, 2 * np.pi, count) * (kinds == FIGURES.index("triangle"))  # would skew a rectangle
    return turns(random.uniform(0, 2 * np.pi, count)) @ stretch @ turns(spin)


def turns(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), -np.sin(angles), np.sin(angles), np.cos(angles)], -1).reshape(*angles.shape, 2, 2)


def extents(kinds: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest [figure, xy] that each figure reaches from its centre."""
    corners = CORNERS[kinds] @ maps.swapaxes(1, 2)
    radii, is_round = np.linalg.norm(maps, axis=2), (kinds == ELLIPSE)[:, None]
    return np.where(is_round, -radii, corners.min(1)), np.where(is_round, radii, corners.max(1))


def outline(kind: int, map: np.ndarray) -> np.ndarray:
    """[corner, xy] of one figure, about its centre."""
    circle = turns(np.linspace(0, 2 * np.pi, 48, endpoint=False))[:, :, 0]
    return np.asarray((circle if kind == ELLIPSE else CORNERS[kind]) @ map.T)


def coverage(kinds: np.ndarray, maps: np.ndarray, centers: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[figure, row, column]: the share of each pixel that the figure covers, from its distance to the edge."""
    inverse = np.linalg.inv(maps).astype(np.float32)
    x = (np.arange(size[1]) + 0.5 - centers[:, :1]).astype(np.float32)[:, None, :]
    y = (np.arange(size[0]) + 0.5 - centers[:, 1:]).astype(np.float32)[:, :, None]

    def along(vectors: np.ndarray, which: np.ndarray) -> np.ndarray:
        return vectors[:, 0, None, None] * x[which] + vectors[:, 1, None, None] * y[which]

    outside = np.empty((len(kinds), *size), np.float32)
    is_round = kinds == ELLIPSE
    normals = (SIDES[kinds] @ inverse)[~is_round].astype(np.float32)
    lengths = np.linalg.norm(normals, axis=2)[:, :, None, None]
    outside[~is_round] = np.max([(along(normals[:, k], ~is_round) - 1) / lengths[:, k] for k in range(4)], axis=0)

    form = (inverse.swapaxes(1, 2) @ inverse)[is_round]
    slope_x, slope_y = along(form[:, 0], is_round), along(form[:, 1], is_round)
    radius = np.sqrt(np.maximum(slope_x * x[is_round] + slope_y * y[is_round], 1e-12))
    outside[is_round] = (radius - 1) * radius / np.sqrt(slope_x**2 + slope_y**2 + 1e-18)
    return np.clip(0.5 - outside, 0, 1)
