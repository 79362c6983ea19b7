"""The task of giving each sample some real values."""

import numpy as np

from eblcli.data.fields import ValuesField
from eblcli.inference.answers import Results
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from ..supervised import SupervisedTask

MSE = Measure("mse")


class Regress(SupervisedTask):
    """The answer is the vector of least energy, and it is measured by its mean squared error in the data's units."""

    name = "regress"
    measures: tuple[Measure, ...] = (MSE, LOSS)

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return bool(model.answer) and isinstance(model.fields.label, ValuesField)

    def answers(self, results: Results) -> np.ndarray:
        return results["output"]

    def score(self, answers: np.ndarray, targets: np.ndarray) -> Results:
        return {MSE.name: np.square(answers - targets, dtype=np.float64).mean(1)}

    def trivial_answer(self, targets: np.ndarray) -> np.ndarray:
        return targets.mean(0, dtype=np.float64)
