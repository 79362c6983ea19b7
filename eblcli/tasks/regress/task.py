"""The task of giving each sample some real values."""

import math
from collections.abc import Callable

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import ValuesField
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.inference.answers import Results
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from ..evaluation import Record, Samples
from ..supervised import SupervisedTask

MSE, RMSE = Measure("mse"), Measure("rmse", meaning="its root, in the target's units")
MAE = Measure("mae", meaning="the mean absolute error")
R2 = Measure("r2", higher_is_better=True, meaning="the share of the targets' variance that is explained")


class Regress(SupervisedTask):
    """The answer is the vector of least energy, and it is measured by its mean squared error in the data's units."""

    name = "regress"
    measures: tuple[Measure, ...] = (MSE, RMSE, MAE, R2, LOSS)

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return bool(model.answer) and isinstance(model.fields.label, ValuesField)

    def answers(self, results: Results) -> np.ndarray:
        return results["output"]

    def score(self, answers: np.ndarray, targets: np.ndarray) -> Results:
        misses = np.subtract(answers, targets, dtype=np.float64)
        return {MSE.name: np.square(misses).mean(1), MAE.name: np.abs(misses).mean(1)}

    def trivial_answer(self, targets: np.ndarray) -> np.ndarray:
        return targets.mean(0, dtype=np.float64)

    def validator(self, split: Split, train: Split | None, ranks: Ranks = ALONE) -> Callable[[], dict[str, float]]:
        means = super().validator(split, train, ranks)
        return lambda: (values := means()) | {RMSE.name: math.sqrt(values[MSE.name])}

    def breakdown(self, samples: Samples, scores: Results) -> Record:
        """With several targets, r2 is the mean of theirs. That of a constant target is 1 if it is met, and else 0."""
        targets = samples.split.targets[samples.split.rows].astype(np.float64)
        errors, variances = np.square(scores["answer"] - targets).mean(0), targets.var(0)
        shares = np.where(variances > 0, 1 - errors / np.where(variances > 0, variances, 1), errors == 0)
        return {RMSE.name: math.sqrt(errors.mean()), R2.name: float(shares.mean())}
