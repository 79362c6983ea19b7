"""A trained model, as programs use it."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from eblcli.data.arrays.conversion import samples_of
from eblcli.data.fields import INPUT
from eblcli.data.pictures.opening import Still
from eblcli.data.queries import stills_of
from eblcli.data.questions import QuestionReader
from eblcli.data.recordings.padding import stacked
from eblcli.data.sources.further_fields import fitted_field
from eblcli.engine.resources import usable_cores
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor
from eblcli.learning.recipes.recipe import recipe_of
from eblcli.model import file
from eblcli.tasks.detect.detection import Detection, detections_of
from eblcli.tasks.detect.detector import Detector, Search
from eblcli.tasks.detect.kinds import detector_of
from eblcli.tasks.events.finder import Event, EventFinder
from eblcli.tasks.prediction import Prediction
from eblcli.tasks.registry import task_of

Location = str | os.PathLike[str]


class Model:
    """`load` and `train` return one. Only one thread at a time may use it."""

    def __init__(self, path: Path, threads: int) -> None:
        stored = file.load(path)
        self.path, self._threads, self._core = path, threads, stored.model
        stored.model.weights.flags.writeable = False  # so that they are packed only once
        self._task = task_of(stored.model, recipe_of(stored), threads)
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
        self,
        inputs: np.ndarray,
        question: str | Sequence[str] | None = None,
        node: str | None = None,
        fields: Mapping[str, np.ndarray] | None = None,
    ) -> Prediction:
        """`inputs` are rows of values, signals, or pictures of any one size and any type.

        There is one `question` for all, or one for each. The value of a named `node` becomes the output.
        `fields` has an array for each further field that the net reads, with a row for each input.
        """
        input, node = self._core.net.input, node or self._core.net.output
        samples = samples_of(_padded(inputs) if input.any_length else as_array(inputs), input, "The inputs")
        asked = self._questions.read(question, len(samples))
        if node not in self._predictors:
            self._predictors[node] = Predictor(self._core, self._threads, node)
        arrays = {INPUT: samples, **asked.arrays, **self._fitted_fields(fields or {}, len(samples))}
        return self._task.predict(self._predictors[node], arrays, asked.unknown)

    def _fitted_fields(self, arrays: Mapping[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
        wanted = self._core.further_fields
        if arrays.keys() != wanted.keys():
            raise InputError(f"The model reads the further fields {list(wanted)}, and `fields` has {list(arrays)}.")
        return {name: fitted_field(as_array(arrays[name]), kind, count, f"'{name}'") for name, kind in wanted.items()}

    def segment(self, image: np.ndarray | Location) -> np.ndarray:
        """Returns each pixel's place in `classes`, for an array of [row, column] or [row, column, RGB], or a file."""
        return self._task.segmenter()(Path(image) if isinstance(image, str | os.PathLike) else as_array(image))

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
            found = self._detector.detect(self._detector.open(picture), search)
            return detections_of(found, self._core.fields.classes, frame)

        if not isinstance(image, str | os.PathLike):
            return found_in(as_array(image), None)
        return [detection for still in stills_of(Path(image)) for detection in found_in(still, still.frame)]

    def events(
        self, recording: np.ndarray | Location, *, threshold: float | None = None, continuous: bool = False
    ) -> list[Event]:
        """Searches a long sound or signal: a file, or an array of [channel, step] at the model's own rate."""
        source = Path(recording) if isinstance(recording, str | os.PathLike) else as_array(recording)
        return list(self._event_finder.find(source, threshold, continuous))

    @cached_property
    def _event_finder(self) -> EventFinder:
        return EventFinder(self._core, self._threads)

    @cached_property
    def _detector(self) -> Detector:
        return detector_of(self._core, self._threads)


def load(model: Location = "faces", threads: int | None = None) -> Model:
    """A run folder, which stands for its best model, a model file, or `faces`. By default, it uses all cores."""
    return Model(Path(model), thread_count(threads))


def thread_count(threads: int | None) -> int:
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}.")
    return threads or usable_cores()


def _padded(signals: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """A list may hold signals of different lengths, each as [step] or [channel, step]."""
    if isinstance(signals, np.ndarray) or len({np.shape(signal) for signal in signals}) < 2:
        return as_array(signals)
    parts = [np.atleast_2d(signal) for signal in signals]
    if len({part.shape[:-1] for part in parts}) > 1 or parts[0].ndim > 2:
        raise InputError("Signals of different lengths must each be [step], or [channel, step] with as many channels.")
    return stacked(parts)[:, :, 0]


def as_array(values: object) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError("The samples differ in size, so they make no array. Bring them to one size.") from None
