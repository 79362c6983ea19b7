"""The task of learning the density of a table's rows: how likely a row is, what its blanks hold, and new rows."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from eblcli.data.arrays.column import Column
from eblcli.data.dataset import Arrays, Split
from eblcli.data.fields import INPUT
from eblcli.display.content import Section, Table
from eblcli.display.subject import Subject
from eblcli.inference.answers import Predictor, Results
from eblcli.inference.real.queries import NO_ARRAYS, Effort, Estimates, drawn, log_integrals, lowest
from eblcli.inference.real.variable import VALUES_AT_ONCE, real_variable
from eblcli.learning.measuring.measures import LOSS
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from ..evaluation import Record, Request, Samples
from ..prediction import Prediction
from .base import LOG_LIKELIHOOD, OverRealVariable

QUICK_DRAWS, DRAWS, GRID_POINTS = 1 << 12, 1 << 18, 1 << 17  # for the integral over all rows
QUICK_FOR_BLANKS, FOR_BLANKS = Effort(None, 32), Effort(None, 2048)
UNUSUAL_ROWS, SHOWN_COLUMNS = 10, 12
Row = dict[str, float | str]


class RowDensity(OverRealVariable):
    name = "row_density"
    measures = (LOG_LIKELIHOOD, LOSS)

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return real_variable(model) == INPUT

    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        return {}

    def _log_normalizer(self, draws: int, grid: int | None) -> Estimates:
        variable = self.variable
        each = min(
            draws, max(1, VALUES_AT_ONCE // max(variable.size, len(variable.mixture.weights) * variable.dimensions))
        )
        effort = Effort(grid, each, math.ceil(draws / each))
        return log_integrals(self.landscape, NO_ARRAYS, np.arange(1), variable.blank(1), effort)

    @cached_property
    def _thorough_normalizer(self) -> Estimates:
        return self._log_normalizer(DRAWS, GRID_POINTS)

    def log_likelihoods(self, split: Split, is_quick: bool) -> Estimates:
        """A row with blanks has the likelihood of its other cells."""
        normalizer = self._log_normalizer(QUICK_DRAWS, None) if is_quick else self._thorough_normalizer
        points, effort = self.variable.points(split.arrays, split.rows), QUICK_FOR_BLANKS if is_quick else FOR_BLANKS
        of_rows = log_integrals(self.landscape, split.arrays, split.rows, points, effort)
        return normalizer._replace(values=of_rows.values - normalizer.values)

    def measure(self, samples: Samples, request: Request) -> Record:
        if self.has_likelihood:
            record = self.likelihood_record(samples.split)
            return record | {LOSS.name: -record[LOG_LIKELIHOOD.name] / self.model.beta}
        return {LOSS.name: float(self.losses(samples.split)().mean(dtype=np.float64))}

    def predict(self, predictor: Predictor, arrays: Arrays, unknown_words: tuple[str, ...] = ()) -> Prediction:
        """Blanks are filled to the least energy. Under `nll`, the energy is normalised: it is −log p / β."""
        rows = np.arange(len(arrays[INPUT]))
        points = self.variable.points(arrays, rows)
        whole, energies = (found[:, 0] for found in lowest(self.landscape, arrays, rows, points))
        whole = np.where(np.isnan(points), np.maximum(whole, self.variable.space.least), whole)
        energies = (energies + (self._thorough_normalizer.values if self.has_likelihood else 0)) / self.model.beta
        filled: list[Row] = [{} for _ in rows]
        for row in np.flatnonzero(np.isnan(points).any(1)):
            cells = zip(self._row(whole[row]).items(), np.isnan(points[row]), strict=True)
            filled[row] = {name: cell for (name, cell), is_blank in cells if is_blank}
        output = predictor.all_of("output", self.variable.samples(whole)) if predictor.node else None
        return Prediction(energies, output=output, filled=filled)

    def columns(self, prediction: Prediction, top: int | None) -> dict[str, list[Any] | None]:
        return super().columns(prediction, top) | {"filled": [cells or None for cells in prediction.filled or ()]}

    @cached_property
    def headings(self) -> list[str]:
        names = [column.name for column in self.variable.columns or ()]
        return names or [f"column {number}" for number in range(1, self.variable.size + 1)]

    @property
    def occasional_columns(self) -> list[str]:
        return [f"filled_{column.name}" for column in self.variable.columns or ()]

    def new_points(self, count: int, seed: int) -> np.ndarray:
        """Draws rows, each as a number for every column, rounded as the training rows were."""
        points = self.variable.space.rounded(drawn(self.landscape, count, seed))
        return np.asarray(points + np.array(self.model.net.input.offsets or 0))

    def rows_of(self, points: np.ndarray) -> list[Row]:
        return [self._row(point) for point in points]

    def _row(self, point: np.ndarray) -> Row:
        """Returns the cells as a table has them."""
        space = self.variable.space
        columns = self.variable.columns or [Column(name=name) for name in self.headings]
        values = space.rounded(point).tolist()
        cells = zip(columns, values, np.where(space.step > 0, space.step, space.width / 1e6).tolist(), strict=True)
        return {column.name: _cell(column, value, precision) for column, value, precision in cells}

    def report(self, subject: Subject) -> Iterator[Section]:
        yield from super().report(subject)
        split = subject.split
        points = self.variable.points(split.arrays, split.rows)
        energies = lowest(self.landscape, split.arrays, split.rows, points)[1][:, 0]
        worst = np.argsort(-energies, kind="stable")[:UNUSUAL_ROWS]
        above = energies - np.median(energies)
        rows = [[f"{above[row]:.1f}", *self._row(points[row]).values()][: 1 + SHOWN_COLUMNS] for row in worst]
        table = Table(["nats above the median", *self.headings[:SHOWN_COLUMNS]], rows)
        yield Section(f"The most unusual {subject.split_name} rows", [table])


def _cell(column: Column, value: float, precision: float) -> float | str:
    if math.isnan(value):
        return ""
    if column.categories:
        return column.categories[round(value)] if value >= 0 else "(unseen)"
    if column.dates:
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(86400 * np.clip(value, -719_162, 2_932_896)))
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    rounded = round(value, max(0, -math.floor(math.log10(precision))))
    return int(rounded) if rounded % 1 == 0 and abs(rounded) < 1e15 else rounded
