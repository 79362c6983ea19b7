"""The task of reading a string of classes, such as the digits of a number."""

from dataclasses import replace

import numpy as np

from eblcli.data.fields import LABEL, StringField
from eblcli.inference.answers import Results
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from ..classify.categorical import ERROR, CategoricalTask
from ..prediction import Prediction

SYMBOL_ERROR = Measure("symbol_error", is_share=True)


class Strings(CategoricalTask):
    """The answer is the string of least energy. It is wrong if any of its symbols is."""

    name = "strings"
    measures = (ERROR, SYMBOL_ERROR, LOSS)

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return bool(model.answer) and isinstance(model.fields.label, StringField)

    def answers(self, results: Results) -> np.ndarray:
        return results["string"]

    def score(self, answers: np.ndarray, targets: np.ndarray) -> Results:
        is_wrong = answers != targets
        return {ERROR.name: is_wrong.any(1), SYMBOL_ERROR.name: is_wrong.mean(1)}

    def decode(self, results: Results) -> Prediction:
        label = self.model.fields.require(LABEL, StringField)
        chances = np.exp(self.model.beta * (results["free_energy"] - results["energy"])).clip(0, 1).ravel()
        return replace(super().decode(results), labels=list(map(label.text, results["string"])), probability=chances)
