"""Scenes that fit a plan. Lengths are shares of the picture's side, and areas of its area."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, fields

import numpy as np

from .. import figures
from .plan import AREA, COLOR, COLORS, PLACE, RELATIVE, SHAPE, UNSAID, Plan

MAX_OBJECTS = 3
AREAS = np.array([28, 50, 67, 120]) / 1024  # small from the first to the second, and big from the third to the last
MARGIN = 2 / 32  # a centre that is nearer to the middle line is on neither side of it
MIN_RATIO = 1.4  # of the areas of figures that are compared
MAX_ELONGATION = 2.5
GAP = 1 / 32
UNIT_AREAS = np.array([2, np.pi, 3 * 3**0.5 / 4])
_ANGLES = np.arange(16) * np.pi / 8
DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])  # each lies opposite the eighth after it


@dataclass(frozen=True)
class Layout:
    """Arrays of [scene, figure, ...]."""

    is_drawn: np.ndarray
    colors: np.ndarray
    shapes: np.ndarray
    areas: np.ndarray
    centers: np.ndarray  # x and y
    maps: np.ndarray  # as in `figures`

    def part(self, scenes: slice) -> "Layout":
        return Layout(*(getattr(self, field.name)[scenes] for field in fields(self)))

    def pictures(self, side: int) -> np.ndarray:
        drawn, covered = self.is_drawn, np.zeros((*self.is_drawn.shape, side * side), np.float32)
        each = figures.coverage(self.shapes[drawn], side * self.maps[drawn], side * self.centers[drawn], (side, side))
        covered[drawn] = each.reshape(len(each), -1)
        paints = np.array(list(COLORS.values()), np.float32)[self.colors].swapaxes(1, 2)
        return np.minimum(paints @ covered + 0.5, 255).astype(np.uint8).reshape(-1, 3, side, side)


def draw_layout(plan: Plan, varied: Collection[str], random: np.random.Generator) -> Layout:
    waiting = np.arange(len(plan.objects))
    result = _attempt(plan, waiting, varied, random)[0]
    while len(waiting):
        tried = np.resize(waiting, max(len(waiting), 300))  # the last few take many attempts
        layout, fits = _attempt(plan, tried, varied, random)
        for field in fields(Layout):
            getattr(result, field.name)[tried[fits]] = getattr(layout, field.name)[fits]
        waiting = np.setdiff1d(waiting, tried[fits])
    return result


def _attempt(
    plan: Plan, rows: np.ndarray, varied: Collection[str], random: np.random.Generator
) -> tuple[Layout, np.ndarray]:
    """Figures with the traits that the question and the answer state, and which scenes then happen to be sound."""
    size, said = (len(rows), MAX_OBJECTS), plan.said[rows]
    is_pair, values = plan.topics[rows] == RELATIVE, plan.values[rows]
    fixed = np.concatenate([said, np.full_like(said[:, :1], UNSAID)], 1)
    fixed[np.arange(len(rows)), 0, plan.traits[rows]] = np.where(is_pair, UNSAID, values)

    def chosen(name: str, trait: int, count: int, default: int) -> np.ndarray:
        free = random.integers(0, count, size) if name in varied else default
        return np.where(fixed[..., trait] == UNSAID, free, fixed[..., trait])

    colors, shapes = chosen("color", COLOR, len(COLORS), len(COLORS) - 1), chosen("shape", SHAPE, 3, 0)
    low, high = np.log(AREAS)[np.array([[0, 1], [2, 3], [0, 3]])[fixed[..., AREA]]].transpose(2, 0, 1)
    areas = np.exp(random.uniform(low, high) if "area" in varied else (low + high) / 2)
    is_swapped = is_pair & ((areas[:, 0] > areas[:, 1]) != values)
    areas[is_swapped, :2] = areas[is_swapped, 1::-1]
    is_long = (random.random(size) < 0.85) & ~np.pad(plan.is_regular[rows], [(0, 0), (0, 1)]) & ("elongation" in varied)
    stretch = np.where(is_long, MAX_ELONGATION ** random.uniform(-0.5, 0.5, size), 1)
    sides = np.stack([stretch, 1 / stretch], 2) * np.sqrt(areas / UNIT_AREAS[shapes])[..., None]
    angle, skew = random.uniform(0, 2 * np.pi, (2, *size)) * ("rotation" in varied)
    maps = figures.turns(angle) @ (sides[..., None] * figures.turns((skew + np.pi / 6) * (shapes == 2)))
    extents = _extents(shapes, maps)
    centers = _centers(fixed[..., PLACE], extents, random) if "place" in varied else _slots(plan.objects[rows])
    layout = Layout(np.arange(MAX_OBJECTS) < plan.objects[rows, None], colors, shapes, areas, centers, maps)

    ratio = (areas[:, 0] / areas[:, 1]) ** (2.0 * values - 1)
    fits = _are_apart(layout, extents) & _is_only(layout, 0, said[:, 0])
    return layout, fits & (~is_pair | (_is_only(layout, 1, said[:, 1]) & (ratio >= MIN_RATIO)))


def _extents(shapes: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """[scene, figure, direction]: how far it extends from its centre."""
    maps, directions = maps.astype(np.float32), DIRECTIONS.astype(np.float32)
    x, y = ((maps[..., axis].reshape(-1, 2) @ directions).reshape(*shapes.shape, -1) for axis in (0, 1))
    corners = figures.CORNERS.astype(np.float32)[shapes, :, :, None]
    furthest = functools.reduce(np.maximum, (corners[:, :, k, 0] * x + corners[:, :, k, 1] * y for k in range(4)))
    return np.where((shapes == figures.ELLIPSE)[..., None], np.sqrt(x * x + y * y), furthest)


def _centers(places: np.ndarray, extents: np.ndarray, random: np.random.Generator) -> np.ndarray:
    low = np.maximum(extents[..., [8, 12]], (0.5 + MARGIN) * (places[..., None] == [1, 3]))
    high = np.minimum(1 - extents[..., [0, 4]], np.where(places[..., None] == [0, 2], 0.5 - MARGIN, 1))
    return np.where(low <= high, low + (high - low) * random.random(low.shape), -1)


def _slots(objects: np.ndarray) -> np.ndarray:
    angles = 2 * np.pi * (np.arange(MAX_OBJECTS) / objects[:, None] + 1 / 8)
    return 0.5 + 0.25 * np.stack([np.cos(angles), np.sin(angles)], 2) * (objects > 1)[:, None, None]


def _are_apart(layout: Layout, extents: np.ndarray) -> np.ndarray:
    """All figures lie inside the picture, and some straight line runs between any two."""
    fronts = (layout.centers.reshape(-1, 2) @ DIRECTIONS).reshape(extents.shape) + extents
    is_sound = ((fronts[..., ::4] <= [1, 1, 0, 0]).all(2) | ~layout.is_drawn).all(1)
    for one, other in zip(*np.triu_indices(MAX_OBJECTS, 1), strict=True):
        is_sound &= (fronts[:, one] + np.roll(fronts[:, other], 8, 1) <= -GAP).any(1) | ~layout.is_drawn[:, other]
    return np.asarray(is_sound)


def _is_only(layout: Layout, figure: int, said: np.ndarray) -> np.ndarray:
    """Every other figure plainly fails the description. One of middling size or place could be meant."""
    color, shape, area, place = said.T[..., None]
    fails = ((color != UNSAID) & (layout.colors != color)) | ((shape != UNSAID) & (layout.shapes != shape))
    fails |= ((area == 0) & (layout.areas >= AREAS[2])) | ((area == 1) & (layout.areas <= AREAS[1]))
    offsets = np.where(place < 2, layout.centers[..., 0], layout.centers[..., 1]) - 0.5
    fails |= (place != UNSAID) & (offsets * (1 - 2 * (place % 2)) >= MARGIN)
    return np.asarray(np.delete(fails | ~layout.is_drawn, figure, 1).all(1))
