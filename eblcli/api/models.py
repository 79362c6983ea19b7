"""A trained model, as programs and commands use it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from eblcli.data.language import warn_of_unknown
from eblcli.data.queries import samples_of
from eblcli.detection.detector import Band, Detector, Search
from eblcli.engine.machine import usable_cores
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor, probabilities
from eblcli.model import file

Location = str | os.PathLike[str]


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


@dataclass(frozen=True)
class Detection:
    label: str
    score: float  # from 0 to 1
    box: tuple[float, float, float, float]  # x, y, width, height


class Model:
    """`load` and `train` return one. Only one thread at a time may use it."""

    def __init__(self, path: Path, threads: int) -> None:
        self.path, self._threads, self._core = path, threads, file.load(path).model
        self._predictors: dict[tuple[str | None, bool], Predictor] = {}
        self._unknown_words: set[str] = set()

    @property
    def classes(self) -> list[str]:
        return list(self._core.task.classes)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Maps, rows and columns."""
        return self._core.net.input.sample_shape

    def predict(
        self, inputs: np.ndarray, question: str | Sequence[str] | None = None, node: str | None = None
    ) -> Prediction:
        """`inputs` are rows of values, or pictures of any one size. Bytes are divided by 255.

        There is one `question` for all, or one for each. The value of a named `node` becomes the output.
        """
        return self._answer(samples_of(as_array(inputs), self._core.net.input, "The inputs"), question, node)

    def detect(
        self,
        image: np.ndarray | Location,
        *,
        scales: int | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
    ) -> list[Detection]:
        """In a file, or in an array of [row, column] or [row, column, RGB]. The best come first."""
        detector, search = self._detector, Search(min_size, max_size, scales, threshold)
        pixels = detector.open(Path(image)) if isinstance(image, str | os.PathLike) else detector.take(as_array(image))
        return self._find(pixels, search)

    @cached_property
    def _detector(self) -> Detector:
        return Detector(self._core, self._threads)

    def _find(self, image: np.ndarray, search: Search, watch: Callable[[Band], None] | None = None) -> list[Detection]:
        found, classes = self._detector.detect(image, search, watch), self._core.task.classes
        columns = found.labels.tolist(), found.scores.tolist(), found.boxes.round(1).tolist()
        return [Detection(classes[label], score, tuple(box)) for label, score, box in zip(*columns, strict=True)]

    def _predictor(self, node: str | None, alone: bool = False) -> Predictor:
        if (node, alone) not in self._predictors:
            self._predictors[node, alone] = Predictor(self._core, self._threads, node, alone)
        return self._predictors[node, alone]

    def _answer(self, samples: np.ndarray, question: str | Sequence[str] | None, node: str | None) -> Prediction:
        """For samples that are fitted to the input."""
        core, (words, unknown) = self._core, self._words(question, len(samples))
        results = self._predictor(node or core.net.output).all(samples, questions=words)
        answer = Prediction(results["energy"].ravel(), output=results.get("output"), unknown_words=tuple(unknown))
        if "string" in results:
            chances = np.exp(core.beta * (results["free_energy"] - results["energy"])).clip(0, 1).ravel()
            return replace(answer, labels=list(map(core.task.spelt, results["string"].tolist())), probability=chances)
        if (energies := results.get("scores")) is None:
            return answer
        labels, chances = (
            [core.task.classes[k] for k in energies.argmin(1).tolist()],
            probabilities(energies, core.beta),
        )
        return replace(
            answer, labels=labels, probability=chances.max(1), class_energies=energies, class_probabilities=chances
        )

    def _words(self, question: str | Sequence[str] | None, count: int) -> tuple[np.ndarray | None, list[str]]:
        language = self._core.task.language
        if not language:
            if question is not None:
                raise InputError("This model reads no questions.")
            return None, []
        if question is None:
            raise InputError('This model answers questions. Ask one, as in --question "What color is the triangle?"')
        words, unknown = language.encode([question] * count if isinstance(question, str) else question)
        if len(words) != count:
            raise InputError(f"There are {count:,} inputs and {len(words):,} questions. Give one, or one for each.")
        if not words.any(1).all():
            raise InputError(
                f"The model knows no word of the question. It knows: {', '.join(language.vocabulary[:60])}."
            )
        warn_of_unknown([word for word in unknown if word not in self._unknown_words])
        self._unknown_words.update(unknown)
        return words, unknown


def load(model: Location = "faces", threads: int | None = None) -> Model:
    """A run folder, which stands for its best model, a model file, or `faces`. By default, it uses all cores."""
    return Model(Path(model), thread_count(threads))


def thread_count(threads: int | None) -> int:
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}.")
    return threads or usable_cores()


def as_array(values: object) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError("The samples differ in size, so they make no array. Bring them to one size.") from None
