"""A model's energy over a plane, for problems of one or two dimensions, and how it changed in training."""

import math
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eblcli.data.dataset import Arrays, Split
from eblcli.data.fields import INPUT, LABEL, ValuesField
from eblcli.data.storage import as_floats
from eblcli.engine.executor import Executor
from eblcli.errors import Collapsed
from eblcli.inference.answers import Predictor
from eblcli.inference.real.integral import GRID, method_for
from eblcli.inference.real.landscape import Landscape
from eblcli.inference.real.variable import Variable, real_variable
from eblcli.model.model import Model

from ..objectives.feed import Feed
from ..objectives.losses import EnergyLoss
from ..objectives.objective import Objective
from ..recipes.recipe import Recipe
from ..records.run import Run
from ..training.start import begin
from ..training.task import TaskChooser
from ..training.trainer import Trainer

CELLS, MAX_POINTS, MAX_CLASSES, MAX_SLICES = 96, 400, 8, 3
FRAMES = 40


def has_surface(model: Model) -> bool:
    """Says whether the energy can be drawn: the input has at most two numbers, and the answer at most one.

    For a `value` factor, its variable must have at most two.
    """
    if real_variable(model):
        return method_for(Variable(model).space) == GRID
    label = model.fields.label
    answer_size = math.prod(label.stored_shape) if label and model.answer == LABEL else 0
    return model.input().size <= 2 and answer_size <= 1 and not (model.fields.given or model.fields.has_class_set)


class Sheet(NamedTuple):
    """Values on a grid whose first row is the top, and the samples that belong to them, from 0 to 1 on both axes."""

    title: str
    values: np.ndarray
    points: np.ndarray


class Surface:
    def __init__(self, model: Model, split: Split, threads: int) -> None:
        rows = np.random.default_rng(0).permutation(split.rows)[:MAX_POINTS]
        self._threads, self._targets = threads, split.targets[rows]
        points = as_floats(split.inputs[rows]).reshape(len(rows), -1)
        self._is_joint = model.answer == LABEL and isinstance(model.fields.label, ValuesField) and points.shape[1] == 1
        points = np.c_[points, self._targets] if self._is_joint else points
        self.labels = ("input 1", "input 2") if model.input().size == 2 else ("input", "answer")
        self._lay_out(points)

    def _lay_out(self, points: np.ndarray) -> None:
        low, high = np.nanmin(points, 0), np.nanmax(points, 0)
        margin = np.where(high > low, 0.25 * (high - low), 1)
        self.ranges = np.stack([low - margin, high + margin], 1)
        shares = (points - self.ranges[:, 0]) / np.ptp(self.ranges, axis=1)
        self._points = np.c_[shares, np.full(len(points), 0.5)][:, :2]
        axes = [np.linspace(start, stop, CELLS) for start, stop in (self.ranges[0], self.ranges[-1][::-1])]
        self._grid = np.stack(np.meshgrid(*axes), 2).reshape(-1, 2).astype(np.float32)

    def sheets(self, model: Model) -> list[Sheet]:
        inputs, shape = np.ascontiguousarray(self._grid[:, : model.input().size]), (CELLS, CELLS)
        if self._is_joint:
            executor = Executor(model.layout, {"energy": Objective(model, EnergyLoss(), None).loss}, self._threads)
            rows = np.arange(len(inputs))
            energies = Feed(model, Split.whole(inputs, self._grid[:, 1:])).run(executor, rows, rows)["energy"]
            return [Sheet("E(x, y)", energies.reshape(shape), self._points)]
        results = Predictor(model, self._threads).all(inputs)
        if "scores" in results:
            scores, names = results["scores"].T.reshape(-1, *shape), model.fields.classes[:MAX_CLASSES]
            return [Sheet(f"E(x, {name})", scores[k], self._points[self._targets == k]) for k, name in enumerate(names)]
        title, key = ("the answer of least energy", "output") if model.answer else ("E(x)", "energy")
        return [Sheet(title, results[key].reshape(shape), self._points)]

    def film(self, recipe: Recipe, samples: int, task_of: TaskChooser) -> tuple[list[tuple[float, list[Sheet]]], Model]:
        """Trains again from the seed, which takes the same steps. Returns sheets by epoch, and the last model."""
        epochs, frames = sum(stage.train.epochs for stage in recipe.all_stages), list[tuple[float, list[Sheet]]]()
        with tempfile.TemporaryDirectory() as folder, ExitStack() as held:
            start = begin(recipe, [], Run(Path(folder)), None, self._threads, task_of)
            held.enter_context(start.claim)  # also after a failure, Windows removes the folder only without its lock
            trainer = Trainer(start, self._threads)

            def look(_: object = None, is_last: bool = False) -> None:
                if is_last or trainer.epochs_done >= epochs * (len(frames) / FRAMES) ** 2.5:  # closest at the start
                    frames.append((trainer.epochs_done, self.sheets(trainer.checkpoint.model)))

            look()
            trainer.longest_turn = max(1, epochs * samples // recipe.train.batch // 2000)
            with suppress(Collapsed):  # which is worth watching
                list(trainer.epochs(look))
            look(is_last=True)
        return frames, trainer.checkpoint.model


class RealSurface(Surface):
    """The energy of a `value` factor: over the input and the answer, a density's row, or a few samples' answers."""

    def __init__(self, model: Model, split: Split, threads: int) -> None:
        self._threads, self._split, variable = threads, split, Variable(model)
        self._rows = np.random.default_rng(0).permutation(split.rows)[:MAX_POINTS]
        points = variable.points(split.arrays, self._rows)
        self._is_joint = variable.name == LABEL and model.input().size == variable.size == 1 and not model.fields.given
        names = [column.name for column in variable.columns or ()]
        names = names or [f"{'answer' if variable.name == LABEL else INPUT} {number}" for number in (1, 2)]
        self.labels = ("input", "answer") if self._is_joint else (names[0], names[-1])
        self._lay_out(np.c_[as_floats(split.inputs[self._rows]).ravel(), points] if self._is_joint else points)

    def sheets(self, model: Model) -> list[Sheet]:
        landscape, cells, shape = Landscape(model, self._threads), np.arange(CELLS**2), (CELLS, CELLS)
        grid = self._grid.astype(np.float64)[:, : len(self.ranges)]

        def energies(arrays: Arrays, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
            return landscape.at(arrays, rows, points).reshape(shape) / model.beta

        if landscape.variable.name == INPUT:
            return [Sheet("E(x)", energies({}, cells, grid), self._points)]
        if self._is_joint:  # only the differences between the answers to one input mean anything
            joint = energies({INPUT: np.ascontiguousarray(self._grid[:, :1])}, cells, grid[:, 1:])
            return [Sheet("E(x, y), above the least for each x", joint - joint.min(0), self._points)]
        slices = [energies(self._split.arrays, np.full(len(cells), row), grid) for row in self._rows[:MAX_SLICES]]
        return [
            Sheet(f"E(x, y) for sample {n + 1}", x - x.min(), self._points[n : n + 1]) for n, x in enumerate(slices)
        ]


def surface_of(model: Model, split: Split, threads: int) -> Surface:
    return (RealSurface if real_variable(model) else Surface)(model, split, threads)
