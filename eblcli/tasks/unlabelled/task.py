"""The task of a net whose factors read no label, such as an autoencoder, sparse coding or k-means."""

from collections.abc import Iterator

import numpy as np

from eblcli.data.dataset import Split
from eblcli.display.content import Section
from eblcli.display.subject import Subject
from eblcli.inference.answers import Predictor, Results, default_output
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.recipes.recipe import Recipe
from eblcli.model.model import Model

from ..base import Task
from .report import codes

SPARSITY = Measure("sparsity", higher_is_better=True, is_share=True)
FLAT_OVER_INPUTS = 0.01  # in nats between training samples and scrambled ones


class Unlabelled(Task):
    """The answer is a code, and the energy says how unlike the training data a sample is."""

    name = "unlabelled"
    measures = (LOSS, SPARSITY)

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return not model.answer

    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        outputs, chain = results["output"], self.model.sites.get(default_output(self.model))
        if chain and outputs.dtype.kind == "i":  # the number of a state stands for a one-hot code
            return {SPARSITY.name: np.full(len(outputs), 1 - 1 / chain[0].states)}
        return {SPARSITY.name: (outputs == 0).mean(1)}

    def flatness_symptom(self, train: Split, scores: Results) -> str | None:
        samples = train.inputs[train.rows].reshape(len(train), -1)
        if samples.shape[1] == 1:
            return None
        scrambled = np.random.default_rng(0).permuted(samples, axis=0)
        given = {name: train.arrays[name][train.rows] for name in self.model.fields.given if name in train.arrays}
        energies = Predictor(self.model, self.threads).all_of("energy", scrambled, given=given)
        if self.model.beta * (energies.mean() - scores["energy"].mean()) < FLAT_OVER_INPUTS:
            return "scrambled inputs have as low an energy as its training samples"
        return None

    def report(self, subject: Subject) -> Iterator[Section]:
        yield from super().report(subject)
        yield from codes(subject)
