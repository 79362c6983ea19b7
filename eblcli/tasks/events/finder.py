"""Scans a recording a part at a time, so that the memory does not grow with its length."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from eblcli.data.arrays.conversion import fitted_signals
from eblcli.data.fields import ClassField
from eblcli.data.recordings.activity import active_stretches
from eblcli.data.recordings.padding import stacked
from eblcli.data.recordings.sounds import as_clip
from eblcli.data.recordings.streams import blocks_of
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor, probabilities
from eblcli.model.model import LENGTHS, Model

DEFAULT_THRESHOLD = 0.5
PART_SECONDS, PART_WINDOWS = 30, 64  # of a recording, that are scanned at once
HOPS = 8  # in a window
MARGIN_SECONDS = 0.03  # of quiet, which a stretch keeps on each side
# The energy of taking some stretches for one event is −log of its class's probability, and two more terms.
GAP_SECONDS, LONGEST_GAP, MOST_JOINED = 0.1, 0.3, 6  # a gap of the first within it costs 1
LEAST_DEVIATION, MOST_DEVIATIONS = (
    0.35,
    3.5,
)  # of the log of its length from the training samples'. It costs half their square

Span = tuple[int, int]  # the first step, and the one after the last


@dataclass(frozen=True)
class Event:
    """`start` and `end` are in seconds for a sound, and otherwise in steps from 0."""

    start: float
    end: float
    label: str
    score: float


class EventFinder:
    """A sound is cut at its pauses. A signal, and a sound without pauses, is labelled by sliding windows."""

    def __init__(self, model: Model, threads: int) -> None:
        input = model.net.input
        if input.sample_type != "signal" or model.fields.given or not isinstance(model.fields.label, ClassField):
            raise InputError("Only a model that gives a signal or a sound one class can find events.")
        self._model, self._rate, self._predictor = model, input.rate, Predictor(model, threads)
        usual = [math.log(max(input.sample_shape[1:])), 0]
        self._log_length, deviation = model.store.fixed.get(LENGTHS, np.array(usual)).tolist()
        self._deviation = max(deviation, LEAST_DEVIATION)
        self._window = min(round(math.exp(self._log_length)), max(input.sample_shape[1:]))
        self._longest = min(round(self._window * math.exp(MOST_DEVIATIONS * self._deviation)), input.sample_shape[2])

    def find(
        self, recording: Path | np.ndarray, threshold: float | None = None, continuous: bool = False
    ) -> Iterator[Event]:
        """Yields the events in the order of time."""
        least, unit = DEFAULT_THRESHOLD if threshold is None else threshold, self._rate or 1
        blocks = blocks_of(recording, self._model.net.input)
        for event in _joined(self._in_parts(blocks, continuous or not self._rate)):
            if event.label != self._model.fields.background and event.score >= least:
                yield replace(event, start=event.start / unit, end=event.end / unit) if self._rate else event

    def _in_parts(self, blocks: Iterable[np.ndarray], continuous: bool) -> Iterator[Event]:
        """The end of each part waits for the next block, so that no event is cut in two."""
        size, kept = max(PART_SECONDS * (self._rate or 0), PART_WINDOWS * self._window), 2 * self._longest
        waiting, offset = list[np.ndarray](), 0
        for block in itertools.chain(blocks, [None]):
            waiting += [] if block is None else [block]
            steps = sum(x.shape[1] for x in waiting)
            if not steps or (block is not None and steps < size + 2 * kept):
                continue
            part, end = np.concatenate(waiting, 1), steps if block is None else steps - kept
            if continuous:
                events = self._by_windows(part, (0, end))
            else:
                events, end = self._between_pauses(part, end)
            yield from (replace(x, start=x.start + offset, end=x.end + offset) for x in events)
            waiting, offset = [part[:, end:]], offset + end

    def _chances(self, part: np.ndarray, spans: list[Span]) -> np.ndarray:
        """Returns [span, class]. A span of digital silence has none."""
        model, clips = self._model, [part[:, first:last] for first, last in spans]
        chances = np.zeros((len(spans), len(model.fields.classes)))
        rows = [row for row, clip in enumerate(clips) if not self._rate or clip.any()]
        if rows:
            signals = stacked([as_clip(clips[row][0]) if self._rate else clips[row] for row in rows], part.dtype.type)
            energies = self._predictor.all_of("scores", fitted_signals(signals, model.net.input, "The recording"))
            chances[rows] = probabilities(energies, model.beta)
        return chances

    def _event(self, span: Span, chances: np.ndarray) -> Event:
        return Event(*span, self._model.fields.classes[chances.argmax()], float(chances.max()))

    def _by_windows(self, part: np.ndarray, span: Span) -> list[Event]:
        """Gives each hop the mean of the windows that cover it, and joins the hops of one class."""
        (first, last), hop = span, max(1, self._window // HOPS)
        starts = np.unique(np.r_[first : last - self._window : hop, max(first, last - self._window)])
        chances = self._chances(part, [(start, min(start + self._window, last)) for start in starts.tolist()])
        edges = np.r_[first:last:hop, last]
        middles, sums = (edges[:-1] + edges[1:]) // 2, np.cumsum(np.r_[0 * chances[:1], chances], 0)
        earliest, latest = (np.searchsorted(starts, limit, "right") for limit in (middles - self._window, middles))
        means = (sums[latest] - sums[earliest]) / (latest - earliest)[:, None]
        cuts = np.r_[0, np.flatnonzero(np.diff(means.argmax(1))) + 1, len(means)]
        runs = [self._event((int(edges[a]), int(edges[b])), means[a:b].mean(0)) for a, b in itertools.pairwise(cuts)]
        # A briefer run is what the windows make of the change from one class to another.
        return [x for x in runs if x.score and x.end - x.start >= min(self._window, last - first) / 2]

    def _between_pauses(self, part: np.ndarray, end: int) -> tuple[list[Event], int]:
        """Returns the events that begin before `end`, and the step up to which the part is then dealt with."""
        assert self._rate
        stretches = active_stretches(part[0], self._rate)
        events = [
            x for x in self._best_reading(part, [s for s in stretches if s[1] - s[0] <= self._longest]) if x.start < end
        ]
        for first, last in stretches:
            if last - first > self._longest and first < end:
                events += self._by_windows(
                    part, (first, last if last < part.shape[1] else max(end, first + self._window))
                )
        return sorted(events, key=lambda event: event.start), max([end, *(int(event.end) for event in events)])

    def _best_reading(self, part: np.ndarray, stretches: list[Span]) -> list[Event]:
        """Groups the stretches into the events of least energy, by dynamic programming. A word may hold a pause."""
        assert self._rate
        gaps = np.array([after[0] - before[1] for before, after in itertools.pairwise(stretches)]) / self._rate
        groups = [
            (first, last)
            for last in range(len(stretches))
            for first in range(max(0, last - MOST_JOINED + 1), last + 1)
            if gaps[first:last].max(initial=0) <= LONGEST_GAP
            and stretches[last][1] - stretches[first][0] <= self._longest
        ]
        spans, margin = [(stretches[a][0], stretches[b][1]) for a, b in groups], round(MARGIN_SECONDS * self._rate)
        heard = [(max(0, first - margin), min(last + margin, first - margin + self._longest)) for first, last in spans]
        best = [(math.inf if count else 0, list[Event]()) for count in range(len(stretches) + 1)]
        for (first, last), span, chances in zip(groups, spans, self._chances(part, heard), strict=True):
            deviations = abs(math.log(span[1] - span[0] + 2 * margin) - self._log_length) / self._deviation
            if deviations > MOST_DEVIATIONS:  # such as a click, which is no event
                energy, events = MOST_DEVIATIONS**2 / 2, []
            else:
                energy, events = deviations**2 / 2 - math.log(chances.max() + 1e-9), [self._event(span, chances)]
            energy += best[first][0] + gaps[first:last].sum() / GAP_SECONDS
            if energy < best[last + 1][0]:
                best[last + 1] = energy, best[first][1] + events
        return best[-1][1]


def _joined(events: Iterable[Event]) -> Iterator[Event]:
    """Joins the events of one class that touch, as they do where a part ends."""
    held = None
    for event in events:
        if held and (held.label, held.end) == (event.label, event.start):
            share = (event.end - event.start) / (event.end - held.start)
            held = replace(held, end=event.end, score=held.score + share * (event.score - held.score))
            continue
        if held:
            yield held
        held = event
    if held:
        yield held
