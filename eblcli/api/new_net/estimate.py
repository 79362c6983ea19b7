"""Estimates how long a net will train on this computer, from its operations and a quick measure of the processor.

Work is counted in multiply-adds at the processor's peak rate. The constants were fitted to runs of the templates.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from eblcli.data.fields import LABEL
from eblcli.data.names import spread
from eblcli.data.pictures.images import Loader
from eblcli.data.pictures.opening import UnreadableImage
from eblcli.engine.executor import lanes
from eblcli.engine.graph import ancestors
from eblcli.engine.timing import peak_rate
from eblcli.learning.objectives.objective import Objective
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model
from eblcli.model.summary import summarize

from .backbones import ListedBackbone
from .overview import Overview

START_SECONDS, EPOCH_SECONDS = 2, 0.005  # to import and to plan; to validate and to save
TIMED_FILES, TIMING_SECONDS = 12, 0.3
WORK_OF_A_PRODUCT = 3  # of the forward pass: once there, and twice on the way back
WORK_OF_A_VALUE, WORK_OF_A_WEIGHT = 8, 30  # to write one result of an operation and its gradient; to update one weight
WORK_OF_ANY_SAMPLE = 30_000  # to shuffle and to load it
SPEED_OF_A_FURTHER_THREAD = 0.5  # in training, where the threads wait for each other after every batch
WORK_OF_SOLVING = 6000  # for each sample, feature and output
WORK_OF_A_SCANNED_PIXEL = 10  # over all levels, as a multiple of what a pixel of the window costs

_peak_rate = cache(peak_rate)


def seconds_on_backbone(backbone: ListedBackbone, model: Model, data: Overview, threads: int) -> float:
    """The backbone is frozen and runs once for each picture. Then the last layer is solved."""
    outputs = model.shapes[LABEL][0]
    work = backbone.multiply_adds / backbone.share_of_peak + WORK_OF_SOLVING * backbone.features * outputs
    return _seconds_to_begin(model, data, threads) + data.samples * work / _peak_rate() / threads


def seconds_from_scratch(recipe: Recipe, model: Model, data: Overview, threads: int) -> float:
    seconds, samples = _seconds_to_begin(model, data, threads), data.samples
    for number, stage in enumerate(recipe.all_stages):
        staged = recipe.staged(number)
        train = staged.train
        if stage.bootstrap:
            samples += min(stage.bootstrap.most, 20 * len(data.scenes))
            seconds += _work_of_scanning(model, data) / _peak_rate() / threads
        busy_threads = min(threads, -(-train.batch // lanes()))
        rate = _peak_rate() * (1 + SPEED_OF_A_FURTHER_THREAD * (busy_threads - 1))
        work = _work_of_a_sample(staged, model) + WORK_OF_A_WEIGHT * model.layout.size / train.batch
        seconds += train.epochs * (samples * work / rate + EPOCH_SECONDS)
    return seconds


def _work_of_a_sample(recipe: Recipe, model: Model) -> float:
    tensors = ancestors([Objective(model, recipe.loss, recipe.train.distortions).loss])
    values = sum(x.size for x in tensors if not (x.is_view or x.unbatched))
    return WORK_OF_A_PRODUCT * sum(x.multiply_adds for x in tensors) + WORK_OF_A_VALUE * values + WORK_OF_ANY_SAMPLE


def _work_of_scanning(model: Model, data: Overview) -> float:
    """Pictures are enlarged until their small objects fill the window."""
    _, rows, columns = model.net.input.net_shape
    smallest = np.quantile(np.maximum(data.box_sizes[:, 0], data.box_sizes[:, 1] * rows / columns), 0.01)
    pixels = len(data.scenes) * np.prod(data.scene_size, dtype=float) * np.clip(rows / smallest, 1, 8) ** 2
    of_window = sum(row.multiply_adds for row in summarize(model))
    return float(WORK_OF_A_SCANNED_PIXEL * pixels * of_window / (rows * columns))


def _seconds_to_begin(model: Model, data: Overview, threads: int) -> float:
    if not data.files:
        return START_SECONDS
    loader = Loader("rgb") if data.scenes else model.net.input.loader()
    return START_SECONDS + len(data.files) * _seconds_to_decode(loader, data.files) / threads


def _seconds_to_decode(loader: Loader, files: Sequence[str]) -> float:
    """Times a few files. The median leaves out what the first one spends on imports."""
    times = list[float]()
    for file in spread(files, TIMED_FILES):
        began = time.perf_counter()
        with suppress(UnreadableImage):
            loader.load(file)
        times.append(time.perf_counter() - began)
        if len(times) >= 3 and sum(times) > TIMING_SECONDS:
            break
    return float(np.median(times))


def in_words(seconds: float) -> str:
    """Rounds as coarsely as an estimate deserves."""
    if seconds < 95:
        step = 5 if seconds < 30 else 10
        return f"{step * max(1, round(seconds / step))} seconds"
    minutes = seconds / 60
    if minutes < 90:
        return f"{round(minutes) if minutes < 15 else 5 * round(minutes / 5)} minutes"
    return f"{round(minutes / 60):,} hours"
