"""A whole YAML file: the net, and the data, loss and settings that train it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from eblcli.config import document
from eblcli.config.options import Count, Fraction, NonNegative, Options, Seed
from eblcli.config.overrides import override
from eblcli.data.dataset import Description, Task
from eblcli.data.distortions import Distortions
from eblcli.data.source import Data
from eblcli.engine.graph import reshape
from eblcli.errors import InputError, suggest
from eblcli.model.file import Stored
from eblcli.model.model import Model
from eblcli.model.net import Net
from eblcli.modules.energies import TwoClass

from .losses import AnyLoss, EnergyLoss, Hinge, Perceptron
from .optimizers import Adam, AnyOptimizer
from .schedules import AnySchedule, Constant

Override = tuple[str, str]  # KEY=VALUE, and the working folder in which it was typed


class Train(Options):
    hints = {"lr": "learning_rate", "rate": "learning_rate", "batch_size": "batch", "weight_decay": "l2"}
    hints |= {"early_stopping": "patience", "augment": "distortions", "augmentation": "distortions"}

    epochs: Count = 10
    batch: Count = Field(32, description="samples in a step, which follows the mean of their gradients")
    optimizer: AnyOptimizer = Field(default_factory=Adam)
    learning_rate: NonNegative = Field(default_factory=float, description="by default, the optimiser's usual one")
    momentum: Fraction = Field(default_factory=float, description="by default, the optimiser's usual one")
    l1: NonNegative = Field(0, description="adds l1·sign(w) to each gradient")
    l2: NonNegative = Field(0, description="adds l2·w to each gradient")
    schedule: AnySchedule = Field(default_factory=Constant)
    warmup: NonNegative = Field(0, description="epochs, or a part of one, in which the rate rises from zero")
    patience: Count | None = Field(None, description="stop after this many epochs without a better model")
    balance: bool = Field(False, description="take the classes in turn, so that rare ones are seen as often as others")
    distortions: Distortions = Field(default_factory=Distortions, description="see below")

    def settle(self) -> None:
        if "learning_rate" not in self.model_fields_set:
            self.learning_rate = self.optimizer.usual_rate
        if "momentum" not in self.model_fields_set:
            self.momentum = self.optimizer.usual_momentum


class Recipe(Net):
    data: Data = Field(default_factory=Data)
    loss: AnyLoss = Field(default_factory=EnergyLoss)
    train: Train = Field(default_factory=Train)
    seed: Annotated[Seed, Field(description="draws the weights, tables, order of samples and dropout")] = 0

    def model(self, data: Description, fixed: dict | None = None) -> Model:
        """An untrained model for such data."""
        if not data.task.classes and not data.task.outputs:
            raise self.data.error("the samples have no labels. Put images in a folder for each class, or list labels.")
        if not data.task.classes and not isinstance(self.loss, EnergyLoss):
            raise self.error(f"regression takes the loss 'energy'. {Task.REGRESSION_ADVICE}", "loss")
        if not data.task.classes and self.train.balance:
            raise self.train.error(f"only classes can be balanced. {Task.REGRESSION_ADVICE}", "balance")
        net = self.model_copy(update={"input": self.input.settled(data)})
        model = Model(net, data.task, self.loss.beta, self.seed, fixed)
        self.train.distortions.apply(reshape(model.input(), net.input.sample_shape))  # refuses what cannot apply
        return model

    def describe_data(self, threads: int) -> Description:
        """A net with an input shape and no data is taken to have the classes that its end implies, or else ten."""
        if self.data.has_source or not self.input.shape:
            return self.data.describe(self.input, threads)
        last = next((layer.plain() for layer in reversed(self.layers) if layer.chooses_outputs), {})
        count = 2 if isinstance(self.energy, TwoClass) else last.get("outputs") or last.get("maps") or 10
        is_values = self.data.task == "regression" or count == 1
        task = Task(outputs=count) if is_values else Task(classes=[str(number) for number in range(count)])
        maps, *size = self.input.net_shape
        return Description((max(self.input.channels) + 1 if self.input.channels else maps, *size), task)

    def warnings(self) -> list[str]:
        """Pairs of energy and loss that have a useless optimum."""
        pair = f"The loss '{self.loss.name}' with the energy '{self.energy.name}'"
        if isinstance(self.loss, EnergyLoss) and self.energy.flaw:
            return [f"{pair} pushes no wrong answer up: {self.energy.flaw}. Use nll or hinge."]
        if isinstance(self.loss, Perceptron) or (isinstance(self.loss, Hinge) and not self.loss.margin):
            return [f"{pair} has no margin, so it can collapse to a flat energy at no loss. nll and hinge cannot."]
        return []


def read_recipe(path: Path, overrides: Sequence[Override] = ()) -> Recipe:
    values = document.read(path)
    for assignment, folder in overrides:
        override(values, assignment, Path(folder))
    return Recipe.model_validate(values)


def recipe_of(stored: Stored) -> Recipe:
    return Recipe.model_validate(stored.notes.get("recipe") or stored.model.net.plain())


def shipped_nets() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"  # wheel, checkout
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_net(name: str) -> Path:
    """A YAML file, a run folder, or the name of a shipped net."""
    path, shipped = Path(name), shipped_nets()
    for candidate in (path, path / "net.yaml", Path(f"{name}.yaml")):
        if candidate.is_file():
            return candidate
    if path.parent in (Path(), Path("configs")) and path.suffix in ("", ".yaml") and path.stem in shipped:
        return shipped[path.stem]
    raise InputError(f"There is no file '{name}', and no shipped net of that name. {suggest(path.stem, shipped)}")
