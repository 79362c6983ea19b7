"""A trained model, as programs use it."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from eblcli.data.arrays.conversion import samples_of, whole_picture
from eblcli.data.pictures.opening import Still
from eblcli.data.queries import stills_of
from eblcli.data.questions import QuestionReader
from eblcli.engine.resources import usable_cores
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor
from eblcli.model import file
from eblcli.tasks.detect.detector import Detector, Search

from .detecting import Detection, detections_of
from .predicting import Prediction, prediction_of

Location = str | os.PathLike[str]


class Model:
    """`load` and `train` return one. Only one thread at a time may use it."""

    def __init__(self, path: Path, threads: int) -> None:
        self.path, self._threads, self._core = path, threads, file.load(path).model
        self._predictors: dict[str | None, Predictor] = {}  # by the node that is the output
        self._questions = QuestionReader(self._core.fields.question)

    @property
    def classes(self) -> list[str]:
        return list(self._core.fields.classes)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Maps, rows and columns."""
        return self._core.net.input.sample_shape

    def predict(
        self, inputs: np.ndarray, question: str | Sequence[str] | None = None, node: str | None = None
    ) -> Prediction:
        """`inputs` are rows of values, signals, or pictures of any one size and any type.

        There is one `question` for all, or one for each. The value of a named `node` becomes the output.
        """
        samples, node = samples_of(as_array(inputs), self._core.net.input, "The inputs"), node or self._core.net.output
        asked = self._questions.read(question, len(samples))
        if node not in self._predictors:
            self._predictors[node] = Predictor(self._core, self._threads, node)
        return prediction_of(self._predictors[node], samples, asked)

    def detect(
        self,
        image: np.ndarray | Location,
        *,
        scales: int | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        threshold: float | None = None,
    ) -> list[Detection]:
        """Searches an array of [row, column] or [row, column, RGB], or each frame of a file in turn.

        Within a frame, the best come first.
        """
        search = Search(min_size, max_size, scales, threshold)

        def found_in(picture: Still | np.ndarray, frame: int | None) -> list[Detection]:
            found = self._detector.detect(whole_picture(picture, self._core.net.input), search)
            return detections_of(found, self._core.fields.classes, frame)

        if not isinstance(image, str | os.PathLike):
            return found_in(as_array(image), None)
        return [detection for still in stills_of(Path(image)) for detection in found_in(still, still.frame)]

    @cached_property
    def _detector(self) -> Detector:
        return Detector(self._core, self._threads)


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
