"""A sliding detector with a screen: a much smaller one that scans, so that the net judges only a few windows."""

import math
from dataclasses import replace

import numpy as np

from eblcli.errors import InputError
from eblcli.model import file
from eblcli.model.model import Model
from eblcli.model.net import Detect

from ..boxes import Found, best_matches, log_odds, scaled, shares_inside, without_doubles
from ..detector import Search, Watcher
from ..pyramid import Pyramid
from .detector import MOVES, WINDOWS_AT_ONCE, SlidingDetector, moved, shares_of
from .levels import Levels
from .windows import detection_refusal, scan_obstacle

SCREEN = "detect.screen."  # begins the names of its arrays
RATIO = math.sqrt(2)  # between the screen's levels
FIRST_LEVEL = 1.1  # times the least size. A screen bridges too little to reach from the middle of its range and below
STRIDES = MOVES * (0.08, 0.08, 0.16)  # shares of a window's size
SETTLED = 0.4  # a window whose move was under this share of a stride moves no more
SAME_PLACE = 0.4  # overlap
# These are in log-odds.
FLOOR = -3  # of the screen, above which a peak is worth the net's look
SOFTNESS = 2.5  # with which a window leans to its better neighbours
DOUBTS = 6, 2, 1  # at first and after each move, a window may be this far below the threshold
PIT = 2  # by which one window's margin usually exceeds the mean of its basin


class Cascade(SlidingDetector):
    """Scores an object as the net alone does. A screen cannot bridge as much, so the net scans any chosen `scales`."""

    def __init__(self, model: Model, screen: Model, threads: int) -> None:
        super().__init__(model, threads)
        screen.weights.flags.writeable = False  # so that they are packed only once
        self.screen = SlidingDetector(screen, threads)

    def levels(self, size: tuple[int, int], search: Search) -> Levels:
        levels = super().levels(size, search)
        if search.scales:
            return levels
        first = min(levels.smallest * FIRST_LEVEL, levels.largest)
        count = math.ceil(math.log(levels.largest / first, RATIO) + 0.5)
        return replace(levels, heights=tuple(first * RATIO**level for level in range(count)), ratio=RATIO)

    def detect(self, image: np.ndarray, search: Search, watch: Watcher | None = None) -> Found:
        if search.scales:
            return super().detect(image, search, watch)
        pyramid, min_margin = Pyramid(image), self.min_margin(search)
        levels = self.levels(pyramid.size, search)
        if watch:  # it is to see the net's energies, and not the screen's
            self.peaks(pyramid, levels, math.inf, watch)
        likely, unlikely = self._sift(pyramid, levels)
        found = self.scored(pyramid, likely)
        if len(unlikely := unlikely[unlikely.margins >= min_margin]):  # only a low threshold asks for them
            others = replace(unlikely, boxes=scaled(unlikely.boxes, self.box_shares[unlikely.labels]))
            others = without_doubles(others, self.settings.overlap)
            is_new = best_matches(others.boxes, found.boxes, shares_inside)[1] <= self.settings.overlap
            found = Found.joined([found, others[is_new]]).best()
        return found[found.margins >= min_margin]

    def _sift(self, pyramid: Pyramid, levels: Levels) -> tuple[Found, Found]:
        """Returns the windows that are worth a score, and those given up, with a guess below the threshold."""
        peaks = self.screen.peaks(pyramid, levels, FLOOR, softness=SOFTNESS)
        windows = scaled(peaks.boxes, self.screen.object_share / self.object_share)
        found, bar = Found(windows, *self._judge_windows(pyramid, windows)), log_odds(self.threshold)
        is_hopeful = found.margins + np.minimum(peaks.margins, 0) > bar - DOUBTS[0]  # the screen's doubt counts too
        settled, dropped, found = [], [found[~is_hopeful]], found[is_hopeful]
        for doubt in DOUBTS[1:]:
            found, is_settled = self._move(pyramid, without_doubles(found, SAME_PLACE), levels)
            is_hopeful = found.margins > bar - doubt
            settled.append(found[is_hopeful & is_settled])
            dropped.append(found[~is_hopeful])
            found = found[is_hopeful & ~is_settled]
        likely, unlikely = without_doubles(Found.joined([*settled, found]), SAME_PLACE), Found.joined(dropped)
        return likely, replace(unlikely, margins=np.minimum(unlikely.margins, bar) - PIT)

    def _move(self, pyramid: Pyramid, found: Found, levels: Levels) -> tuple[Found, np.ndarray]:
        """Moves each window across, down and in size at once, and says which hardly moved.

        The best margin that was tried stands in for that of the new place.
        """
        tried = moved(found.boxes, STRIDES[None])
        margins = self._judge_windows(pyramid, tried)[1]
        margins[~self.is_allowed(tried, pyramid.size, levels)] = -np.inf
        along_axes = np.c_[margins.reshape(-1, 2), found.margins.repeat(3)]
        shares = shares_of(along_axes, SOFTNESS)[:, :2].reshape(-1, len(MOVES))
        best = along_axes.reshape(-1, 9).max(1)
        is_settled = (np.abs(shares @ MOVES) < SETTLED).all(1)
        return Found(moved(found.boxes, (shares @ STRIDES)[:, None]), found.labels, best), is_settled

    def _judge_windows(self, pyramid: Pyramid, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels, margins = np.zeros(len(windows), int), np.zeros(len(windows))
        for start in range(0, len(windows), len(MOVES) * WINDOWS_AT_ONCE):
            some = slice(start, start + len(MOVES) * WINDOWS_AT_ONCE)
            labels[some], margins[some] = self.judge(pyramid.cut(windows[some], self.window))
        return labels, margins


def sliding_detector(model: Model, threads: int) -> SlidingDetector:
    """Returns the model's detector, with its screen if it has one."""
    screen = file.inner_model(model.store.fixed, SCREEN)
    return Cascade(model, screen, threads) if screen else SlidingDetector(model, threads)


def screen_arrays(model: Model, settings: Detect | None) -> dict[str, np.ndarray]:
    """Returns the arrays in which a model keeps the screen that its settings name."""
    if not settings or not settings.screen:
        return {}
    try:
        screen = file.load(settings.screen).model
    except InputError as error:
        raise settings.error(str(error), "screen") from None
    if problem := _screen_problem(model, screen):
        raise settings.error(f"{settings.screen} cannot screen for this net: {problem}", "screen")
    return file.as_inner_model(screen, SCREEN)


def _screen_problem(model: Model, screen: Model) -> str | None:
    if refusal := detection_refusal(screen) or (None if screen.fields.background else "It has no background class."):
        return refusal
    if obstacle := scan_obstacle(screen):
        return f"It would be slow, since {obstacle}."
    ours, theirs = SlidingDetector(model, 1), SlidingDetector(screen, 1)
    if unknown := set(model.fields.classes) - {model.fields.background, *screen.fields.classes}:
        return f"It does not know the class '{min(unknown)}'."
    if model.net.input.color != screen.net.input.color or model.net.input.net_shape[0] != screen.net.input.net_shape[0]:
        return "It takes pictures of another colour."
    if ours.window[0] * theirs.window[1] != ours.window[1] * theirs.window[0]:
        return "Its window needs the same proportions."
    return None
