"""Compares a net's gradients with finite differences of its loss."""

import copy
import math
from collections.abc import Sequence

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.distortions import Distortions
from eblcli.engine.executor import Executor
from eblcli.engine.memory import Layout
from eblcli.engine.resources import require_memory
from eblcli.model.model import Model
from eblcli.model.summary import summarize

from ..objectives.feed import Feed
from ..objectives.losses import Loss
from ..objectives.objective import Objective

TOLERANCE = 0.02
SAMPLES, DIRECTIONS = 4, 3
STEPS = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)
COPIES_OF_WEIGHTS = 6  # in memory at once, with their gradients
# Each array costs some passes through the whole net. So beyond this many arrays, or this many multiply-adds in
# one pass for each of them, they are checked in a few groups.
MAX_ARRAYS, MAX_MULTIPLY_ADDS, GROUPS = 100, 2e10, 8
MAX_MOVED = 1 << 16  # values of one array in a direction


def random_split(model: Model, count: int, random: np.random.Generator) -> Split:
    """Returns made-up samples with all of the model's fields."""
    fields = model.fields.in_arrays
    return Split({name: kind.random(count, random) for name, kind in reversed(fields.items())}, np.arange(count))


def gradient_errors(model: Model, loss: Loss, threads: int) -> dict[str, float]:
    """Returns each parameter's error of the slope along random directions, relative to a typical slope.

    In float32, long steps cross kinks and short ones drown in rounding, so each direction counts its best step.
    A wrong gradient is wrong at every step. Each direction has samples of its own, since one may sit on a kink.
    Continuous latent variables are held at random values, because inference is not exact enough for differences.
    In a very deep or costly net, neighbouring arrays move together and share their error, to bound the time.
    """
    require_memory(4 * COPIES_OF_WEIGHTS * model.layout.size)
    random, count = np.random.default_rng(0), SAMPLES * DIRECTIONS
    split = random_split(model, count, random)
    model = copy.copy(model)
    objective = Objective(model, loss.for_gradient_check(), Distortions(), infers=False)
    backward = Executor(model.layout, {}, threads, objective.derivatives(1), SAMPLES)
    forward = Executor(model.layout, {"loss": objective.loss}, threads, batch=SAMPLES)
    weights = model.weights = model.layout.pack(model.parameters)
    for values in model.layout.views(weights).values():  # off the kinks, where biases of zero would sit
        values += np.float32(0.1 * (values.std() or 1)) * random.standard_normal(values.shape, np.float32)
    feed = Feed(model, split)

    def mean_loss(rows: np.ndarray) -> float:
        return float(feed.run(forward, rows, rows)["loss"].mean(dtype=np.float64))

    def loss_at(rows: np.ndarray, places: np.ndarray, moved: np.ndarray) -> float:
        weights[places] = moved
        return mean_loss(rows)

    def errors_of(groups: list[tuple[str, ...]]) -> dict[str, float]:
        misses: dict[tuple[str, ...], list[float]] = {group: [] for group in groups}
        for rows in np.arange(count).reshape(DIRECTIONS, SAMPLES):
            feed.run(backward, rows, rows)
            rounding = 1e-7 * max(1, abs(mean_loss(rows))) / STEPS[0]
            for group in groups:
                places = _places(model.layout, group, random)
                gradient, start = backward.total[places].astype(np.float64), weights[places]
                typical = np.linalg.norm(gradient) + rounding / TOLERANCE * 4
                direction, best = random.choice([-1.0, 1.0], len(places)), np.inf
                for step in STEPS:
                    ahead, behind = (loss_at(rows, places, start + way * step * direction) for way in (1, -1))
                    best = min(best, abs((ahead - behind) / (2 * step) - (gradient * direction).sum()) / typical)
                    if best < TOLERANCE / 20:
                        break
                misses[group].append(best)
                weights[places] = start
        return {name: float(np.median(found)) for group, found in misses.items() for name in group}

    names = [name for name in model.layout.shapes if name not in model.store.tracked]
    work = len(names) * sum(row.multiply_adds for row in summarize(model))
    if len(names) <= MAX_ARRAYS and work <= MAX_MULTIPLY_ADDS:
        return errors_of([(name,) for name in names])
    errors = errors_of(_in_groups(names))
    # Arrays that move together cross more kinks, so a failed group has a second chance in smaller ones.
    failed = [name for name in names if errors[name] > TOLERANCE]
    return errors | errors_of(_in_groups(failed)) if failed else errors


def _in_groups(names: Sequence[str]) -> list[tuple[str, ...]]:
    together = math.ceil(len(names) / GROUPS)
    return [tuple(names[first : first + together]) for first in range(0, len(names), together)]


def _places(layout: Layout, names: Sequence[str], random: np.random.Generator) -> np.ndarray:
    """Returns where the values of these arrays lie among the weights. Of a large array, it draws only some."""
    places = []
    for name in names:
        size = math.prod(layout.shapes[name])
        chosen = np.arange(size) if size <= MAX_MOVED else np.unique(random.integers(0, size, MAX_MOVED))
        places.append(layout.offsets[name] + chosen)
    return np.concatenate(places)
