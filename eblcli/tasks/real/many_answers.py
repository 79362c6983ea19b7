"""The task of an energy over an input and a real answer, which may have several minima."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from eblcli.data.dataset import Arrays, Split
from eblcli.data.fields import INPUT, LABEL, ValuesField
from eblcli.inference.answers import Predictor, Results
from eblcli.inference.real.queries import Effort, Estimates, log_integrals, lowest
from eblcli.inference.real.variable import real_variable
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from ..evaluation import Record, Request, Samples
from ..prediction import Prediction
from ..regress.task import Regress
from .base import LOG_LIKELIHOOD, OverRealVariable

QUICK, THOROUGH = Effort(None, 64), Effort(4096, 4096)  # for each sample
MAX_TOP = 32


class ManyAnswers(OverRealVariable, Regress):
    """Its lowest minimum is measured as a regression's answer is. Under `nll`, the main measure is the likelihood."""

    name = "many_answers"
    measures = (LOG_LIKELIHOOD, *Regress.measures)
    ranks_answers = True

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return real_variable(model) == LABEL

    def with_top(self, prediction: Prediction, predictor: Predictor, arrays: Arrays, top: int) -> Prediction:
        rows = np.arange(len(arrays[INPUT]))
        points, energies = lowest(predictor.landscape, arrays, rows, self.variable.blank(len(rows)), min(top, MAX_TOP))
        points = self.model.fields.require(LABEL, ValuesField).restored(points)
        return replace(prediction, minima=points, minima_energies=energies / self.model.beta)

    def label_energies(self, predictor: Predictor, arrays: Arrays, prediction: Prediction) -> np.ndarray:
        rows = np.arange(len(arrays[INPUT]))
        points = self.variable.points(arrays, rows)
        energies = predictor.landscape.at(arrays, rows, np.nan_to_num(points)) / self.model.beta
        return np.where(np.isnan(points).any(1), np.nan, energies)

    def columns(self, prediction: Prediction, top: int | None) -> dict[str, list[Any] | None]:
        columns = super().columns(prediction, top)
        if prediction.minima is None or prediction.minima_energies is None:
            return columns
        rows = zip(prediction.minima.tolist(), prediction.minima_energies.tolist(), strict=True)
        found = [[{"output": y, "energy": e} for y, e in zip(*row, strict=True) if math.isfinite(e)] for row in rows]
        return columns | {"top": found}

    def log_likelihoods(self, split: Split, is_quick: bool) -> Estimates:
        arrays, rows, variable = split.arrays, split.rows, self.variable
        right = self.landscape.at(arrays, rows, variable.points(arrays, rows))
        effort = QUICK if is_quick else THOROUGH
        integrals, error, method = log_integrals(self.landscape, arrays, rows, variable.blank(len(rows)), effort)
        if is_quick:  # as in training, the right answer counts as a draw, so that a narrow well cannot be missed
            integrals = self._with_right_answers(split, right, integrals, effort.draws)
        return Estimates(-right - integrals, error, method)

    def _with_right_answers(self, split: Split, right: np.ndarray, integrals: np.ndarray, draws: int) -> np.ndarray:
        points, weights = self.variable.points(split.arrays, split.rows), np.zeros(len(split))
        for places, proposal in self.variable.proposals(split.arrays, split.rows, self.variable.blank(len(split)), 1):
            weights[places] = -right[places] - proposal.log_density(points[places, None])[:, 0]
        return np.asarray(np.logaddexp(integrals + math.log(draws), weights) - math.log(draws + 1))

    def scores(self, split: Split) -> Results:
        points, energies = lowest(self.landscape, split.arrays, split.rows, self.variable.blank(len(split)))
        results, targets = {"output": points[:, 0], "energy": energies / self.model.beta}, split.targets[split.rows]
        return self.sample_measures(results, targets) | self.sample_details(results, targets)

    def measure(self, samples: Samples, request: Request) -> Record:
        record = super().measure(samples, request)
        if not self.has_likelihood:
            return record
        of_likelihood = self.likelihood_record(samples.split)
        return of_likelihood | {key: value for key, value in record.items() if key not in of_likelihood}
