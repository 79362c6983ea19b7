"""What training asks of a task. The tasks themselves are in `eblcli.tasks`, where `base.Task` explains each method."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from eblcli.data.dataset import Dataset, Split
from eblcli.engine.ranks import Ranks
from eblcli.model.model import Model

from ..measuring.measures import Measure
from ..recipes.recipe import Recipe
from ..records.checkpoint import Checkpoint


class TrainedTask(Protocol):
    needs_calibration: bool

    def check(self) -> None: ...

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]: ...

    def before_training(self, dataset: Dataset) -> None: ...

    def training_data(self, checkpoint: Checkpoint, dataset: Dataset) -> Dataset: ...

    def fit(self, train: Split) -> dict[str, Any]: ...

    def after_epoch(self, train: Split) -> None: ...

    def after_stage(self, checkpoint: Checkpoint, dataset: Dataset) -> None: ...

    def calibrate(self, dataset: Dataset) -> None: ...

    def validator(self, split: Split, train: Split | None, ranks: Ranks) -> Callable[[], dict[str, float]]: ...

    def main_measure(self, values: Mapping[str, float]) -> Measure: ...

    def progress_measure(self, values: Mapping[str, float]) -> Measure: ...

    def main_scores(self, split: Split) -> tuple[Measure, np.ndarray] | None: ...

    def main_interval(self, split: Split) -> tuple[float, float] | None: ...

    def collapse_symptom(self, train: Split) -> str | None: ...


# Takes a model, the recipe of its stage and a number of threads.
TaskChooser = Callable[[Model, Recipe, int], TrainedTask]
