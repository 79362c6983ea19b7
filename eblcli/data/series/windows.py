"""Splits a series by time, and cuts each part into windows: a history as the input, and what follows as the label."""

import logging
import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eblcli.errors import InputError

from ..arrays.samples import offsets_for
from ..dataset import Dataset, Split
from ..fields import INPUT, LABEL, Fields, SignalField, ValuesField
from ..fitting import Input
from ..preparation import Preparation
from ..selection import Selection
from ..splits.hashing import checksums, combined
from ..storage import pieces, scratch_array
from .layout import KNOWN, SeriesLayout
from .reading import Series

log = logging.getLogger(__name__)

DEFAULT_VALIDATION, DEFAULT_HORIZON, MIN_WINDOWS = 0.2, 12, 4
MAX_VALUES = 1 << 26  # in the windows of a split. Beyond that, they begin several steps apart
LONGEST_HISTORY, LEAST_CORRELATION = 720, 0.3  # by default; and at a season's distance


def windows_of(series: Series, choice: Selection, input: Input) -> Dataset:
    """A window belongs to the part in which its whole label lies. Its history may reach into earlier ones."""
    if choice.rows and not choice.is_lenient:
        if choice.rows > len(series.values):
            raise choice.error(f"the series has only {len(series.values):,} steps.", "rows")
        series = series.until(choice.rows)
    parts = (
        {"test": (0 if choice.is_new else _first_new_step(series), len(series.values))}
        if choice.is_lenient
        else _parts(series, choice)
    )
    if not choice.is_lenient:
        series = replace(series, layout=_layout(series, choice, parts))
    layout, values = series.layout, series.filled()
    offsets = input.offsets if input.series else offsets_for([values[: parts["train"][1], :, None, None]])
    values -= np.array(offsets or 0)

    splits = {}
    for name, (first, end) in parts.items():
        starts = np.arange(max(first, layout.history), end - layout.horizon + 1)
        if len(starts) < (MIN_WINDOWS if name == "train" else 1):
            raise InputError(
                f"The {end - first:,} {name} steps are too few to forecast {layout.horizon:,} from {layout.history:,}. "
                "Lower `horizon` or `history`, or change `validation` and `test`."
            )
        splits[name] = _split(series, values, starts)
    label = ValuesField(count=layout.horizon * values.shape[1], offsets=offsets and offsets * layout.horizon)
    made = Preparation(sample_type="signal", normalize="standard", offsets=offsets, series=layout)
    return Dataset(splits, Fields(input=SignalField(shape=(values.shape[1], 1, layout.history)), label=label), made)


def latest_window(series: Series, input: Input) -> np.ndarray:
    """Returns the input from which a model continues the series."""
    if len(series.values) < (history := series.layout.history):
        raise InputError(f"The model forecasts from {history:,} steps, and the table has {len(series.values):,}.")
    return np.ascontiguousarray(
        (series.filled()[-history:] - np.array(input.offsets or 0)).T[None, :, None], np.float32
    )


def _parts(series: Series, choice: Selection) -> dict[str, tuple[int, int]]:
    total = len(series.values)
    shares = DEFAULT_VALIDATION if choice.validation is None else choice.validation, choice.test or 0
    validation, test = (int(share) if share >= 1 else round(share * total) for share in shares)
    if validation + test >= total:
        raise choice.error(f"that leaves none of the {total:,} steps to train on.", "test" if test else "validation")
    ends = {"train": total - test - validation, "validation": total - test, "test": total}
    starts = [0, *ends.values()]
    return {name: (first, end) for first, (name, end) in zip(starts, ends.items(), strict=False) if end > first}


def _layout(series: Series, choice: Selection, parts: dict[str, tuple[int, int]]) -> SeriesLayout:
    """Chooses the lengths that the keys leave open. They depend on the training steps alone."""
    steps = parts["train"][1]
    if np.isnan(train := series.values[:steps]).all(0).any():
        raise InputError(
            f"'{series.layout.names[np.isnan(train).all(0).argmax()]}' begins after the training steps. Leave it out."
        )
    season = choice.season or series.layout.clock.season or _season_in(series.filled()[:steps])
    season = season if season and (choice.season or 3 * season <= steps) else None
    horizon = choice.horizon or max(1, min(season or DEFAULT_HORIZON, steps // 6))
    wanted = max(3.5 * horizon, 2 * (season or 0), min(14 * (season or 0), steps // 10))
    history = choice.history or max(
        2, min(int(wanted), max(LONGEST_HISTORY, season or 0), (steps - horizon) // 3), season or 0
    )
    end = parts.get("validation", parts["train"])[1]
    lengths = {"season": season, "horizon": horizon, "history": history}
    return series.layout.model_copy(update=lengths | {"last_seen": _first_number(series) + end - 1})


def _season_in(values: np.ndarray) -> int | None:
    """Returns the distance at which the changes from step to step are most alike, if they clearly are."""
    changes = np.diff(values[-20_000:], axis=0)
    changes = (changes - changes.mean(0)) / (changes.std(0) + 1e-30)
    spectrum = np.square(np.abs(np.fft.rfft(changes, 2 * len(changes), axis=0))).mean(1)
    alike = (np.fft.irfft(spectrum) / len(changes))[: min(len(changes) // 3, LONGEST_HISTORY)]
    peaks = (
        np.flatnonzero((alike[1:-1] > alike[:-2]) & (alike[1:-1] >= alike[2:]) & (alike[1:-1] > LEAST_CORRELATION)) + 1
    )
    return int(peaks[alike[peaks] >= 0.9 * alike[peaks].max()][0]) if len(peaks) else None


def _first_number(series: Series) -> float:
    """Returns the number of the first step on the clock."""
    clock = series.layout.clock
    return float(clock.ticks(np.array([series.last]))[0] / clock.step - len(series.values) + 1)


def _first_new_step(series: Series) -> int:
    """Only what comes after the model's own steps is new. Earlier values may be those same ones, corrected."""
    assert series.layout.last_seen is not None
    seen = max(0, round(series.layout.last_seen - _first_number(series)) + 1)
    if seen + series.layout.horizon > len(series.values):
        raise InputError(
            "The table goes no further than the times that the model has seen, so it cannot test it. "
            "If it holds other series, add --new-data."
        )
    if seen:
        log.info(f"The first {seen:,} steps serve only as history. If they are of other series, add --new-data.")
    return seen


def _split(series: Series, values: np.ndarray, starts: np.ndarray) -> Split:
    """`starts` are the first steps of the labels."""
    history, horizon, channels = series.layout.history, series.layout.horizon, values.shape[1]
    stride = math.ceil(len(starts) * (history + horizon) * channels / MAX_VALUES)
    while math.gcd(stride, series.layout.season or 1) > 1:  # so that they begin at every time of the season
        stride += 1
    starts, is_known = starts[::-1][::stride][::-1], ~np.isnan(series.values)
    known_before = np.r_[0, np.cumsum(is_known.any(1))]
    if not len(starts := starts[known_before[starts + horizon] > known_before[starts]]):
        raise InputError("A part of the series lies in one gap. Change `validation` and `test`.")
    inputs = scratch_array((len(starts), channels, 1, history), np.float32)
    labels, known = (scratch_array((len(starts), horizon * channels), kind) for kind in (np.float32, bool))
    for piece in pieces(inputs):
        inputs[piece, :, 0] = sliding_window_view(values, history, 0)[starts[piece] - history]
        for target, source in ((labels, values), (known, is_known)):
            target[piece] = sliding_window_view(source.ravel(), horizon * channels)[starts[piece] * channels]
    # Equal windows at different times are no copies, as in a series that is often 0.
    marks = combined(checksums(inputs), starts + round(_first_number(series)))
    arrays = {INPUT: inputs, LABEL: labels, KNOWN: known}
    return Split(arrays, np.arange(len(starts)), starts.astype(np.uint64), np.stack([marks, marks], 1))
