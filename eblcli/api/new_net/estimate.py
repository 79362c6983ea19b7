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
from eblcli.inference.real.variable import real_variable
from eblcli.learning.objectives.objective import Objective
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model
from eblcli.model.net import LAYERS
from eblcli.model.structure import Structure

from .backbones import ListedBackbone
from .overview import Overview

START_SECONDS, EPOCH_SECONDS = 2, 0.005  # to import and to plan; to validate and to save
TIMED_FILES, TIMING_SECONDS = 12, 0.3
WORK_OF_A_PRODUCT = 3  # of the forward pass: once there, and twice on the way back
WORK_OF_A_VALUE, WORK_OF_A_WEIGHT = 8, 30  # to write one result of an operation and its gradient; to update one weight
WORK_OF_ANY_SAMPLE = 30_000  # to shuffle and to load it
WORK_OF_DRAWING_CANDIDATES = 2_000_000  # for a sample of a `value` factor
SPEED_OF_A_FURTHER_THREAD = 0.5  # in training, where the threads wait for each other after every batch
WORK_FOR_A_MEMBER = 400_000  # of a sample, for each thread that shares its tile. The gain is the root of their number
SERIAL_SHARE = 0.07  # of fine-tuning
WORK_OF_SOLVING = 6000  # for each sample, feature and output
WORK_OF_TURNING, WORK_OF_A_FEATURE = 10, 2000  # in solving on random kernels: for each pair of samples, and each output
WORK_OF_A_DETECTORS_PIXEL = 36_000  # in training the net `boxes`, with its validation
WORK_OF_AN_EPOCH_OF_MASKS, WORK_OF_A_GOOD_PICTURE = 7e11, 1.4e10  # in the nets `masks` and `defects`
DEFECTS_SIDE = 280

_peak_rate = cache(peak_rate)


def seconds_on_backbone(backbone: ListedBackbone, model: Model, data: Overview, threads: int) -> float:
    """The backbone is frozen and runs once for each picture. Then the last layer is solved."""
    outputs = model.shapes[LABEL][0]
    work = backbone.multiply_adds / backbone.share_of_peak + WORK_OF_SOLVING * backbone.features * outputs
    return _seconds_to_begin(model, data, threads) + data.samples * work / _peak_rate() / threads


def seconds_of_detector(pixels: float, data: Overview, threads: int) -> float:
    """Each scene is decoded twice."""
    files = [scene.path for scene in data.scenes]
    seconds = START_SECONDS + 2 * len(files) * _seconds_to_decode(Loader("rgb"), files) / threads
    return seconds + WORK_OF_A_DETECTORS_PIXEL * pixels / _peak_rate() / _gain_of_fine_tuning(threads)


def seconds_of_masks(epochs: int, data: Overview, threads: int) -> float:
    seconds = START_SECONDS + 3 * len(data.files) * _seconds_to_decode(Loader("rgb"), data.files)
    return seconds + WORK_OF_AN_EPOCH_OF_MASKS * epochs / _peak_rate() / _gain_of_fine_tuning(threads)


def _gain_of_fine_tuning(threads: int) -> float:
    """Amdahl's law, fitted to `benchmarks/cores.py`."""
    return threads / (1 + SERIAL_SHARE * (threads - 1))


def seconds_of_defects(data: Overview, threads: int) -> float:
    seconds = START_SECONDS + len(data.files) * _seconds_to_decode(Loader("rgb"), data.files) / threads
    return seconds + WORK_OF_A_GOOD_PICTURE * min(data.samples, 1000) / _peak_rate() / threads


def seconds_from_scratch(recipe: Recipe, model: Model, data: Overview, threads: int) -> float:
    seconds, samples = _seconds_to_begin(model, data, threads), data.samples
    if recipe.train.solve:
        views = samples * (1 + (recipe.train.views or 0))
        features = model.graph.states(LAYERS)[-2].size
        solving = features * (WORK_OF_TURNING * min(views, features) + WORK_OF_A_FEATURE * model.shapes[LABEL][0])
        return (
            seconds + views * (_work_of_a_sample(recipe, model) / WORK_OF_A_PRODUCT + solving) / _peak_rate() / threads
        )
    for number in range(len(recipe.all_stages)):
        staged = recipe.staged(number)
        train = staged.train
        busy_threads = min(threads, -(-train.batch // lanes()))
        work = _work_of_a_sample(staged, model) + WORK_OF_A_WEIGHT * model.layout.size / train.batch
        members = np.clip(work / WORK_FOR_A_MEMBER, 1, threads // busy_threads)
        rate = _peak_rate() * (1 + SPEED_OF_A_FURTHER_THREAD * (busy_threads - 1)) * members**0.5
        needs_labels = all(LABEL in Structure(staged).read_by([factor]) for factor in staged.active_factors)
        samples = data.samples + (0 if needs_labels else data.unlabelled)
        seconds += train.epochs * (samples * work / rate + EPOCH_SECONDS)
    return seconds


def _work_of_a_sample(recipe: Recipe, model: Model) -> float:
    tensors = ancestors([Objective(model, recipe.loss, recipe.train.distortions).loss])
    values = sum(x.size for x in tensors if not (x.is_view or x.unbatched))
    drawing = WORK_OF_DRAWING_CANDIDATES if real_variable(model) else 0
    return (
        WORK_OF_A_PRODUCT * sum(x.multiply_adds for x in tensors)
        + WORK_OF_A_VALUE * values
        + WORK_OF_ANY_SAMPLE
        + drawing
    )


def _seconds_to_begin(model: Model, data: Overview, threads: int) -> float:
    if not data.files:
        return START_SECONDS
    return START_SECONDS + len(data.files) * _seconds_to_decode(model.net.input.loader(), data.files) / threads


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
