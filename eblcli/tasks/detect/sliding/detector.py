"""Finds objects: scans every level, keeps the peaks, and moves each to its least energy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eblcli.data.pictures.collection import Picture
from eblcli.engine.pool import side_by_side
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor
from eblcli.model.model import Model
from eblcli.model.net import Detect

from ..boxes import Found, log_odds, scaled, suppress
from ..detector import SIZE_SLACK, Detector, Grid, Search, Watcher
from ..pyramid import Pyramid
from .levels import Levels, plan_levels
from .scanner import Scanner
from .sizes import needed_min_size, warn_of_unreachable
from .windows import OneByOne, detection_refusal, exact_scanner

OVERHANG = 0.25  # of the window, beyond each edge
PIXELS_AT_ONCE = 1 << 22
MAX_LEVEL_PIXELS = 1 << 31
DOUBT = 9  # in log-odds. A scanned window may be this far below the threshold, and still be worth refining
CANDIDATES = 40  # doubtful ones for each image, and as many more for each megapixel that is scanned
WINDOWS_AT_ONCE = 500
MAX_PEAKS = 20_000
UNMEASURED_RATIO = 1.4
MOVES = np.array([(-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)])
NEIGHBOURS = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])
REFINING_STEPS = 5
BASIN = MOVES * (0.05, 0.05, 0.1)  # shares of a window's size

# A region of the image, its rows and columns in a level, and the rows of windows that no other band has.
Cut = tuple[tuple[float, ...], tuple[int, int], slice]


@dataclass(frozen=True)
class Band:
    """Rows of one level, and the margin of each of its windows."""

    origin: tuple[float, float]  # x and y of the first window, in the image
    zoom: tuple[float, float]  # pixels of the image in one of the level's, across and down
    labels: np.ndarray
    margins: np.ndarray

    def peaks(self, floor: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the rows and columns of the peaks above `floor`, and the margins of each one's `NEIGHBOURS`."""
        rows, columns = np.nonzero(self.margins > floor)
        padded = np.full(np.add(self.margins.shape, 2), -np.inf, self.margins.dtype)
        padded[1:-1, 1:-1] = self.margins
        around = padded[rows[:, None] + (1 + NEIGHBOURS[:, 1]), columns[:, None] + (1 + NEIGHBOURS[:, 0])]
        is_peak = self.margins[rows, columns] >= around.max(1)
        return rows[is_peak], columns[is_peak], around[is_peak]


class SlidingDetector(Detector):
    def __init__(self, model: Model, threads: int, settings: Detect | None = None) -> None:
        if refusal := detection_refusal(model):
            raise InputError(refusal)
        super().__init__(model)
        self.settings, self._threads = settings or self.settings, threads
        self._predictor, (_, rows, columns) = Predictor(model, threads), model.net.input.net_shape
        self.window = rows, columns
        classes, background = model.fields.classes, model.fields.background
        self._background = classes.index(background) if background else None
        self.context = model.fields.boxes.context if model.fields.boxes else 0
        plain = 1 / (1 + 2 * self.context)
        self.box_shares = np.array([(self.settings.boxes or {}).get(name, (plain, plain)) for name in classes])
        self.object_share = plain  # of the window, that an object fills along its longer side

    @cached_property
    def scanner(self) -> Scanner | OneByOne:
        return exact_scanner(self._predictor, self._threads)

    @property
    def min_size(self) -> float:
        return self.settings.min_size or self.window[0] * self.object_share

    def levels(self, size: tuple[int, int], search: Search) -> Levels:
        """For an image of this width and height."""
        whole = min(size[1], size[0] * self.window[0] / self.window[1])
        largest = min(search.max_size or whole, 2 * whole)
        smallest = search.min_size or min(self.min_size, largest)
        levels = plan_levels(smallest, largest, search.scales, self.settings.widest_ratio or UNMEASURED_RATIO)
        if size[0] * size[1] * self._enlargement(levels.heights[0]) ** 2 > MAX_LEVEL_PIXELS:
            raise InputError(f"Objects of {smallest:g} pixels need a level of over 2 gigapixels. Raise --min-size.")
        return levels

    def coverage(self, size: tuple[int, int], search: Search) -> str:
        return self.levels(size, search).in_words()

    def pixels(self, size: tuple[int, int], search: Search) -> float:
        return sum(size[0] * size[1] * self._enlargement(height) ** 2 for height in self.levels(size, search).heights)

    def measured_min_size(self, scenes: Sequence[Picture]) -> float | None:
        """Returns the `min_size` that reaches the scenes' boxes, if none is stated and the window's does not."""
        return None if self.settings.min_size else needed_min_size(self.window, scenes, self.min_size)

    def warn_of_unreachable(self, scenes: Sequence[Picture], search: Search, remedy: str) -> None:
        warn_of_unreachable(self.window, scenes, search.min_size or self.min_size, search.max_size, remedy)

    def detect_roughly(self, image: np.ndarray, search: Search, most: int) -> Found:
        """Returns the scan's best peaks as they are, which takes a bounded time also for an untrained net."""
        pyramid = Pyramid(image)
        peaks = self.peaks(pyramid, self.levels(pyramid.size, search), log_odds(search.threshold or 0)).best(20 * most)
        return self.objects(peaks, most)

    def min_margin(self, search: Search) -> float:
        return log_odds(self.threshold if search.threshold is None else search.threshold)

    def objects(self, windows: Found, most: int | None = None) -> Found:
        """Returns one box for each object in the windows."""
        boxes = scaled(windows.boxes, self.box_shares[windows.labels])
        return suppress(Found(boxes, windows.labels, windows.margins), self.settings.overlap, most)

    def detect(self, image: np.ndarray, search: Search, watch: Watcher | None = None) -> Found:
        pyramid = Pyramid(image)
        levels = self.levels(pyramid.size, search)
        min_margin, default_margin = self.min_margin(search), log_odds(self.threshold)
        peaks = self.peaks(
            pyramid, levels, max(min(min_margin, default_margin) - DOUBT, default_margin - 2 * DOUBT), watch
        )
        megapixels = math.prod(pyramid.size) * self._enlargement(levels.heights[0]) ** 2 / 1e6
        max_candidates = int(
            (peaks.margins >= max(min_margin, default_margin - 2)).sum() + CANDIDATES * (1 + megapixels)
        )
        candidates = suppress(peaks, max(self.settings.overlap, 0.4), max_candidates, nested=False)
        found = self.scored(pyramid, self._refine(pyramid, candidates, levels))
        return found[found.margins >= min_margin]

    def scored(self, pyramid: Pyramid, windows: Found) -> Found:
        """Returns the objects in some refined windows, with their final margins."""
        margins = self.basin_margins(pyramid, windows.boxes, windows.labels)
        return self.objects(Found(windows.boxes, windows.labels, margins))

    def peaks(
        self, pyramid: Pyramid, levels: Levels, floor: float, watch: Watcher | None = None, softness: float = 0
    ) -> Found:
        """The windows above `floor` that are no worse than their neighbours on the same level.

        With a `softness` in log-odds, each moves towards those neighbours that are about as good.
        """
        parts = []
        for band in self.scan(pyramid, levels):
            if watch:
                first = band.origin + np.multiply(self.window[::-1], band.zoom) / 2
                watch(Grid(tuple(first), tuple(np.multiply(self.scanner.stride[::-1], band.zoom)), band.margins))
            rows, columns, around = band.peaks(floor)
            cells = np.stack([columns, rows], 1) + (shares_of(around, softness) @ NEIGHBOURS if softness else 0)
            windows = np.empty((len(rows), 4))
            windows[:, :2] = band.origin + cells * self.scanner.stride[::-1] * band.zoom
            windows[:, 2:] = np.multiply(self.window[::-1], band.zoom)
            parts.append(Found(windows, band.labels[rows, columns], band.margins[rows, columns]).best(MAX_PEAKS))
        return Found.joined(parts).best(MAX_PEAKS)

    def scan(self, pyramid: Pyramid, levels: Levels) -> Iterator[Band]:
        """A few megapixels at a time, however large the image."""
        stride = self.scanner.stride
        overhang = round(OVERHANG * self.window[0] / stride[0]), round(OVERHANG * self.window[1] / stride[1])
        pyramid.halve()
        for group in self._groups(pyramid.size, levels):
            pictures = side_by_side(lambda cut: pyramid.cut(np.array([cut[0]]), cut[1])[0], group, self._threads)
            for (region, size, wanted), energies in zip(group, self.scanner.energies(pictures, overhang), strict=True):
                first = wanted.start + overhang[0] if wanted.start else 0
                energies = energies[:, first : wanted.stop and wanted.stop + overhang[0]]
                zoom = region[2] / size[1], region[3] / size[0]
                origin = -overhang[1] * stride[1] * zoom[0], region[1] + (first - overhang[0]) * stride[0] * zoom[1]
                if energies.size:
                    yield Band(origin, zoom, *self.margins(energies))

    def _groups(self, size: tuple[int, int], levels: Levels) -> Iterator[list[Cut]]:
        """The levels, in bands that overlap by all that a window can depend on."""
        (width, height), down = size, self.scanner.stride[0]
        spare = -(-self.scanner.margin // down) + 1
        group, pixels = list[Cut](), 0
        for level in levels.heights:
            rows, columns = (max(1, round(side * self._enlargement(level))) for side in (height, width))
            cells, step = (rows - self.window[0]) // down + 1, max(1, PIXELS_AT_ONCE // columns // down)
            for start in range(0, max(cells, 1), step):
                is_last, lead = start + step >= cells, min(start, spare)
                top = (start - lead) * down
                bottom = rows if is_last else min(rows, (start + step + spare) * down + self.window[0])
                region = (0, top * height / rows, width, (bottom - top) * height / rows)
                group.append((region, (bottom - top, columns), slice(lead, None if is_last else lead + step)))
                pixels += (bottom - top) * columns
                if pixels >= PIXELS_AT_ONCE:
                    yield group
                    group, pixels = [], 0
        if group:
            yield group

    def _enlargement(self, object_height: float) -> float:
        return self.window[0] * self.object_share / object_height

    def margins(self, energies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For [class, ...] energies, the best class other than the background, and its log-odds against that."""
        objects = [label for label in range(len(energies)) if label != self._background]
        if len(objects) == 1:
            labels, best_energy = np.full(energies.shape[1:], objects[0], np.int32), energies[objects[0]]
        else:
            labels, best_energy = np.array(objects)[energies[objects].argmin(0)], energies[objects].min(0)
        return labels, self.model.beta * (self._against(energies) - best_energy)

    def judge(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class and the margin of each sample, taken alone as in training."""
        return self.margins(self._energies(samples).T)

    def _energies(self, samples: np.ndarray) -> np.ndarray:
        return self._predictor.all_of("scores", samples)

    def basin_margins(self, pyramid: Pyramid, windows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The mean over each window's neighbours. Objects lie in wide basins of energy, and false alarms in pits."""
        margins = np.zeros(len(windows))
        for start in range(0, len(windows), WINDOWS_AT_ONCE):
            chunk = slice(start, start + WINDOWS_AT_ONCE)
            samples = pyramid.cut(moved(windows[chunk], BASIN[None]), self.window)
            views = [samples, samples[..., ::-1]] if self.settings.mirror else [samples]
            energies = self._energies(np.concatenate(views))
            energies = energies.reshape(len(views), -1, len(BASIN), energies.shape[1]).mean(0).mean(1).T
            margins[chunk] = self._against(energies) - energies[labels[chunk], np.arange(energies.shape[1])]
        return self.model.beta * margins

    def _against(self, energies: np.ndarray) -> np.ndarray | float:
        return self.model.structure.factors[0].neutral if self._background is None else energies[self._background]

    def _refine(self, pyramid: Pyramid, found: Found, levels: Levels) -> Found:
        """Place and size are latent variables. Each window takes its best move, or else halves its steps."""
        if not len(found):
            return found
        windows = found.boxes.copy()
        labels, margins = (np.array(values) for values in self.judge(pyramid.cut(windows, self.window)))
        cells = np.minimum(np.array(self.scanner.stride[::-1]) / self.window[::-1] / 2, 0.2)
        steps = np.tile([*cells, max(math.log(levels.ratio) / 2.5, 0.07)], (len(found), 1))
        hopeless = log_odds(self.threshold) - DOUBT
        for step in range(REFINING_STEPS):
            moving = np.flatnonzero((margins > hopeless + step) | (step == 0))
            for chunk in np.array_split(moving, -(-len(moving) // WINDOWS_AT_ONCE)) if len(moving) else ():
                tried = moved(windows[chunk], steps[chunk, None] * MOVES)
                tried_labels, tried_margins = self.judge(pyramid.cut(tried, self.window))
                tried_margins[~self.is_allowed(tried, pyramid.size, levels)] = -np.inf
                best = tried_margins.reshape(len(chunk), -1).argmax(1) + np.arange(len(chunk)) * len(MOVES)
                gains = tried_margins[best] > margins[chunk]
                better, best = chunk[gains], best[gains]
                windows[better], labels[better], margins[better] = tried[best], tried_labels[best], tried_margins[best]
                steps[chunk[~gains]] /= 2
        return Found(windows, labels, margins.astype(np.float64))

    def is_allowed(self, windows: np.ndarray, size: tuple[int, int], levels: Levels) -> np.ndarray:
        heights = windows[:, 3] * self.object_share
        inner = scaled(windows, 1 - 2.4 * OVERHANG)
        is_inside = (inner[:, :2] >= 0).all(1) & (inner[:, :2] + inner[:, 2:] <= size).all(1)
        return is_inside & (heights >= levels.smallest / SIZE_SLACK) & (heights <= levels.largest * SIZE_SLACK)


def shares_of(margins: np.ndarray, softness: float) -> np.ndarray:
    """Returns weights that add up to 1 in each row, and fall by e with every `softness` below its best margin."""
    weights = np.exp((margins - margins.max(1, keepdims=True)) / softness)
    return weights / weights.sum(1, keepdims=True)


def moved(windows: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Each window after each of its [window, move] shifts in x and y and changes of log size."""
    moves = np.broadcast_to(moves, (len(windows), *moves.shape[1:]))
    copies, moves = np.repeat(windows, moves.shape[1], 0).astype(np.float64), moves.reshape(-1, 3)
    copies[:, :2] += moves[:, :2] * copies[:, 2:]
    return scaled(copies, np.exp(moves[:, 2:]))
