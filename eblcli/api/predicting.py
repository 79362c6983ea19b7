"""A model's answers, with their names and probabilities."""

from dataclasses import dataclass, replace

import numpy as np

from eblcli.data.fields import LABEL, StringField
from eblcli.data.questions import Asked
from eblcli.inference.answers import Predictor, probabilities


@dataclass(frozen=True)
class Prediction:
    """Arrays with a row for each sample. Those that do not apply to the model are None."""

    energy: np.ndarray  # after inference
    labels: list[str] | None = None
    probability: np.ndarray | None = None  # of each label
    class_energies: np.ndarray | None = None  # [sample, class]
    class_probabilities: np.ndarray | None = None
    output: np.ndarray | None = None  # [sample, value]
    unknown_words: tuple[str, ...] = ()


def prediction_of(predictor: Predictor, samples: np.ndarray, asked: Asked) -> Prediction:
    """For samples that are fitted to the input."""
    fields, beta = predictor.model.fields, predictor.model.beta
    results = predictor.all(samples, given=asked.arrays)
    answer = Prediction(results["energy"].ravel(), output=results.get("output"), unknown_words=asked.unknown)
    if "string" in results:
        chances = np.exp(beta * (results["free_energy"] - results["energy"])).clip(0, 1).ravel()
        return replace(
            answer,
            labels=list(map(fields.require(LABEL, StringField).text, results["string"].tolist())),
            probability=chances,
        )
    if (energies := results.get("scores")) is None:
        return answer
    labels, chances = [fields.classes[k] for k in energies.argmin(1).tolist()], probabilities(energies, beta)
    return replace(
        answer, labels=labels, probability=chances.max(1), class_energies=energies, class_probabilities=chances
    )
