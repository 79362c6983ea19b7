"""Compares a net's gradients with finite differences of its loss."""

import copy
import itertools
import math
from collections.abc import Collection, Sequence

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.distortions import Distortions
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.memory import Layout
from eblcli.engine.resources import require_memory
from eblcli.model.model import Model
from eblcli.model.summary import summarize
from eblcli.modules.dense import Pixels, dense_factors

from ..frozen.cut import Cut, replaced
from ..objectives.candidates import VALUES, Candidates
from ..objectives.feed import Feed
from ..objectives.losses import Loss
from ..objectives.objective import Objective

TOLERANCE = 0.02
SAMPLES, DIRECTIONS = 4, 3
STEPS = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)
JITTER, MAX_STEP = 1e-6, 0.1  # a move that shows the loss's rounding error, and the longest step that is then taken
POINTS = (4, 16, 64)  # at which the gradient is taken along such a step
COPIES_OF_WEIGHTS = 7  # in memory at once, with their gradients
# Each array costs some passes through the whole net. So beyond this many arrays, or this many multiply-adds in
# one pass for each of them, they are checked in a few groups.
MAX_ARRAYS, MAX_MULTIPLY_ADDS, GROUPS = 100, 2e10, 8
MAX_MOVED = 1 << 16  # values of one array in a direction


def random_split(model: Model, count: int, random: np.random.Generator) -> Split:
    """Returns made-up samples with all of the model's fields."""
    fields = model.fields.in_arrays
    arrays = {name: kind.random(count, random) for name, kind in reversed(fields.items())}
    for factor in dense_factors(model.structure.factors):
        arrays[factor.targets] = random.random((count, *factor.targets_shape(model.graph[factor.node])), np.float32)
        if isinstance(factor, Pixels):
            arrays[factor.targets] = np.floor(arrays[factor.targets] * len(model.fields.classes))
    if candidates := Candidates.of(model):
        arrays |= candidates.plain_arrays(random.normal(size=(count, *candidates.shapes[VALUES])))
    return Split(arrays, np.arange(count))


def gradient_errors(model: Model, loss: Loss, threads: int, frozen: Collection[str] = ()) -> dict[str, float]:
    """Returns each parameter's error of the slope along random directions, relative to a typical slope.

    A wrong gradient is wrong at every step. Each direction has samples of its own, since one may sit on a kink.
    Continuous latent variables are held at random values, because inference is not exact enough for differences.
    In a very deep or costly net, neighbouring arrays move together and share their error, to bound the time.
    The `frozen` parameters are not checked, and random values stand in for what is computed from them and the input.
    """
    require_memory(4 * COPIES_OF_WEIGHTS * model.layout.size)
    random, count = np.random.default_rng(0), SAMPLES * DIRECTIONS
    split = random_split(model, count, random)
    model = copy.copy(model)
    objective = Objective(model, loss.for_gradient_check(), Distortions(), infers=False, frozen=frozen)
    gradients, outputs = objective.derivatives(1), {"loss": objective.loss}
    if frozen:
        features = Cut.under([objective.loss, *gradients.values()], frozen).features
        stand_ins = {tensor: ops.noise(name, tensor.shape, normal=True) for name, tensor in features.items()}
        gradients, outputs = replaced(stand_ins, gradients, outputs)
    backward = Executor(model.layout, {}, threads, gradients, SAMPLES)
    forward = Executor(model.layout, outputs, threads, batch=SAMPLES)
    weights = model.weights = model.layout.pack(model.parameters)
    kept = {*frozen, *(name for name in model.store.tracked if name.endswith(".running_var"))}  # it must stay positive
    moving = {name: values for name, values in model.layout.views(weights).items() if name not in kept}
    for values in moving.values():  # off the kinks, where biases of zero would sit
        values += np.float32(0.1 * (values.std() or 1)) * random.standard_normal(values.shape, np.float32)
    feed = Feed(model, split)

    def errors_of(groups: list[tuple[str, ...]]) -> dict[str, float]:
        misses: dict[tuple[str, ...], list[float]] = {group: [] for group in groups}
        for rows in np.arange(count).reshape(DIRECTIONS, SAMPLES):
            surface = _Surface(weights, feed, forward, backward, rows)
            for group in groups:
                places = _places(model.layout, group, random)
                misses[group].append(surface.slope_error(places, random.choice([-1.0, 1.0], len(places))))
        return {name: float(np.median(found)) for group, found in misses.items() for name in group}

    names = [name for name in moving if name not in model.store.tracked]
    work = len(names) * sum(row.multiply_adds for row in summarize(model))
    if len(names) <= MAX_ARRAYS and work <= MAX_MULTIPLY_ADDS:
        return errors_of([(name,) for name in names])
    errors = errors_of(_in_groups(names))
    # Arrays that move together cross more kinks, so a failed group has a second chance in smaller ones.
    failed = [name for name in names if errors[name] > TOLERANCE]
    return errors | errors_of(_in_groups(failed)) if failed else errors


class _Surface:
    """The loss of some samples, as a function of the weights around their present values."""

    def __init__(
        self, weights: np.ndarray, feed: Feed, forward: Executor, backward: Executor, rows: np.ndarray
    ) -> None:
        self._weights, self._feed, self._forward, self._backward, self._rows = weights, feed, forward, backward, rows
        feed.run(backward, rows, rows)
        self._gradient = backward.total.copy()
        self._rounding = 1e-7 * max(1, abs(self._loss(np.arange(0), np.zeros(0)))) / STEPS[0]

    def slope_error(self, places: np.ndarray, direction: np.ndarray) -> float:
        """In float32, long steps cross kinks and short ones drown in rounding, so this counts the best steps.

        One of many rough steps may come near a wrong slope by luck, so the step beside it must agree too.
        """
        gradient = self._gradient[places].astype(np.float64)
        slope, typical = gradient @ direction, float(np.linalg.norm(gradient)) + self._rounding / TOLERANCE * 4
        errors = []
        for step in STEPS:
            errors.append(abs(self._difference(places, direction, step) - slope) / typical)
            if errors[-1] < TOLERANCE / 20:
                return errors[-1]
        best = min(map(max, itertools.pairwise(errors)))
        if best > TOLERANCE / 2:
            best = min(best, self._error_across_kinks(places, direction, slope, typical))
        return best

    def _error_across_kinks(self, places: np.ndarray, direction: np.ndarray, slope: float, typical: float) -> float:
        """In a deep net, even the shortest step that rounding allows crosses kinks.

        A difference is the mean slope over its step, so this compares it with the mean gradient at ever more points.
        """
        tiny = np.linspace(-JITTER, JITTER, 6)
        noise = np.std([self._loss(places, distance * direction) - distance * slope for distance in tiny], ddof=1)
        step = float(np.clip(noise / (typical * TOLERANCE / 8), STEPS[-1], MAX_STEP))
        difference = self._difference(places, direction, step)
        for points in POINTS:
            distances = step * ((2 * np.arange(points) + 1) / points - 1)
            slopes = [self._slope(places, direction, distance) for distance in distances]
            error, uncertainty = abs(difference - np.mean(slopes)), np.ptp(slopes) / points
            if error < typical * TOLERANCE / 2 or error > 4 * uncertainty + typical * TOLERANCE:
                break
        return float(error / typical)

    def _difference(self, places: np.ndarray, direction: np.ndarray, step: float) -> float:
        return (self._loss(places, step * direction) - self._loss(places, -step * direction)) / (2 * step)

    def _loss(self, places: np.ndarray, moves: np.ndarray) -> float:
        return float(self._run(self._forward, places, moves)["loss"].mean(dtype=np.float64))

    def _slope(self, places: np.ndarray, direction: np.ndarray, distance: float) -> float:
        self._run(self._backward, places, distance * direction)
        return float(self._backward.total[places] @ direction)

    def _run(self, executor: Executor, places: np.ndarray, moves: np.ndarray) -> dict[str, np.ndarray]:
        start = self._weights[places]
        self._weights[places] = start + moves
        results = self._feed.run(executor, self._rows, self._rows)
        self._weights[places] = start
        return results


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
