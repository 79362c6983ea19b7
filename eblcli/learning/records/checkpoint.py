"""Everything that a run needs to go on exactly as if it had not stopped."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from eblcli.config.options import Options
from eblcli.engine.memory import aligned_zeros
from eblcli.errors import InputError
from eblcli.model import file
from eblcli.model.model import Model

from ..frozen.weights import frozen_weights
from ..recipes.recipe import Override, Recipe, Train, whole_recipe_of

# The data and the teacher themselves are compared by the fingerprint.
MAY_CHANGE: tuple[str, ...] = (
    "train.epochs",
    "train.patience",
    "data.path",
    "data.scenes",
    "data.images",
    "data.unlabelled",
)
MAY_CHANGE += ("train.teacher",)
EXTRA = "extra."


class Progress(Options):
    """Records how far a run has come."""

    epochs: int = Field(0, ge=0)  # finished
    batches: int = Field(0, ge=0)  # finished in the next epoch
    loss_sum: float = 0  # of those batches' samples
    stage: int = Field(0, ge=0)
    stage_start: int = Field(0, ge=0)  # the epochs of earlier stages
    is_reached: bool = False  # the stage's `until`
    is_calibrated: bool = False  # a detector's settings have been measured for the best model
    best_epoch: int = 0
    best_score: tuple[float, ...] = ()
    collapse: str | None = None  # how the finished run has collapsed


@dataclass
class Checkpoint:
    """Holds a run's whole state, which `last.safetensors` stores."""

    model: Model
    recipe: Recipe
    overrides: list[Override]
    fingerprint: int  # of the data
    state: dict[str, np.ndarray]  # the optimiser's and the loss's
    progress: Progress
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # what stages have added to the data

    @property
    def train(self) -> Train:
        return self.recipe.all_stages[self.progress.stage].train

    @property
    def frozen(self) -> set[str]:
        """The names of the parameters that the present stage leaves as they are."""
        return frozen_weights(self.model, self.train, self.recipe.all_stages[self.progress.stage].frozen)

    def _optimizer_state(self) -> dict[str, np.ndarray]:
        """Returns views of the optimiser's arrays for the weights that it steps, by the names that are stored."""
        frozen = self.frozen
        return {
            f"{key}.{name}": view
            for key in (() if self.train.solve else self.train.optimizer.state)
            for name, view in self.model.layout.views(self.state[key]).items()
            if name not in frozen
        }

    def model_alone(self) -> file.Stored:
        return file.Stored(self.model, self._notes())

    def _notes(self) -> dict[str, Any]:
        notes = {"recipe": self.recipe.plain(), "epoch": self.progress.epochs, "stage": self.progress.stage}
        if self.recipe.data.is_format_1:
            notes[file.BEGUN_IN_FORMAT_1] = True
        if self.progress.collapse:
            notes[file.COLLAPSE] = self.progress.collapse
        return notes

    def whole(self) -> file.Stored:
        notes = self._notes() | {"progress": self.progress.plain()}
        notes |= {"overrides": self.overrides, "fingerprint": self.fingerprint}
        state = _loss_state(self.state, self.recipe, self.progress.stage) | self._optimizer_state()
        state |= {EXTRA + name: array for name, array in self.extras.items()}
        return file.Stored(self.model, notes, state)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        stored = file.load(path, may_be_collapsed=True)
        notes, layout = stored.notes, stored.model.layout
        try:
            recipe = whole_recipe_of(stored)
            progress = Progress.model_validate(notes["progress"])
            state = {key: aligned_zeros(layout.size) for key in recipe.all_stages[progress.stage].train.optimizer.state}
            state |= _loss_state(stored.state, recipe, progress.stage)
            overrides = [(str(assignment), str(folder)) for assignment, folder in notes["overrides"]]
            extras = {name.removeprefix(EXTRA): a for name, a in stored.state.items() if name.startswith(EXTRA)}
            checkpoint = cls(stored.model, recipe, overrides, notes["fingerprint"], state, progress, extras)
            for name, view in checkpoint._optimizer_state().items():
                view[...] = stored.state[name]
            return checkpoint
        except (InputError, LookupError, TypeError, ValueError):
            raise InputError(f"{path} holds no whole training state. Start from its weights with --from.") from None

    def adopt(self, recipe: Recipe, overrides: list[Override]) -> None:
        """Takes on settings that differ only in when to stop. Stages that are over keep those that they ran with."""
        if self.recipe.data.is_format_1:
            recipe.keep_format_1_defaults()
        for key, old, new in _differences(self.recipe.plain(), recipe.plain(), ""):
            if not key.endswith(MAY_CHANGE):
                raise InputError(
                    f"This run has {key} = {old}, so it cannot resume with {new}. Only train.epochs and "
                    "train.patience may change. To go on from its weights with other settings, use --from."
                )
        for done, stage in zip(self.recipe.all_stages[: self.progress.stage], recipe.all_stages, strict=False):
            stage.train = done.train
        self.recipe, self.overrides = recipe, overrides


def _loss_state(arrays: dict[str, np.ndarray], recipe: Recipe, stage: int) -> dict[str, np.ndarray]:
    """Returns those of the arrays that the stage's loss keeps between batches."""
    loss = recipe.all_stages[stage].loss or recipe.loss
    return {name: array for name, array in arrays.items() if name.partition(".")[0] in loss.state}


def _differences(old: Any, new: Any, key: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield key, old, new
