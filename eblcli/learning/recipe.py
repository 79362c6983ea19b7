"""A whole YAML file: the net, and the data, loss and settings that train it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from eblcli.config import document
from eblcli.config.document import Table, is_null, origin_of, placed
from eblcli.config.options import Count, Fraction, Index, NonNegative, Options, Seed, spelling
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
    best: Literal["error", "loss", "last"] = Field("error", description="on validation data; `last` if that is scarce")
    balance: bool = Field(False, description="take the classes in turn, so that rare ones are seen as often as others")
    distortions: Distortions = Field(default_factory=Distortions, description="see below")

    def settle(self) -> None:
        if "learning_rate" not in self.model_fields_set:
            self.learning_rate = self.optimizer.usual_rate
        if "momentum" not in self.model_fields_set:
            self.momentum = self.optimizer.usual_momentum


class Bootstrap(Options):
    """Before the stage trains, the scenes are scanned, and the false alarms join the background class."""

    most: Count = Field(5000, description="false alarms to add, the worst first")
    threshold: float = Field(0.05, gt=0, lt=1, description="the least score of a false alarm")
    overlap: float = Field(0.3, ge=0, lt=1, description="a window that overlaps a true box by more is no false alarm")
    enlarge: float = Field(1, ge=1, le=4, description="scan the scenes from this many times their size")
    mosaics: Index = Field(0, description="also scan this many made of training samples, to learn from near misses")
    turn: bool = Field(False, description="also scan scenes without objects turned, another way in each stage")


class Stage(Options):
    """A phase of training. It starts from the last one's weights, with a fresh optimiser and schedule."""

    bootstrap: Bootstrap | None = Field(None, description="`{}` for its defaults")
    train: Train = Field(default_factory=Train, description="the keys that differ from the net's `train`")


class Recipe(Net):
    data: Data = Field(default_factory=Data)
    loss: AnyLoss = Field(default_factory=EnergyLoss)
    train: Train = Field(default_factory=Train)
    seed: Annotated[Seed, Field(description="draws the weights, tables, order of samples and dropout")] = 0
    stages: list[Stage] | None = Field(None, min_length=1, max_length=1000)

    @classmethod
    def _known_keys(cls, table: dict[str, Any]) -> Any:
        values, origins = super()._known_keys(table)
        if isinstance(stages := values.get("stages"), list) and isinstance(usual := values.get("train", {}), dict):
            values["stages"] = [_with_defaults(stage, usual) for stage in stages]
        return values, origins

    def settle(self) -> None:
        if self.stages and self.stages[0].bootstrap:
            raise self.stages[0].error("the first stage has no trained net to scan with. Put a plain one before it.")

    @property
    def course(self) -> list[Stage]:
        return self.stages or [Stage(train=self.train)]

    def model(self, data: Description, fixed: dict | None = None) -> Model:
        """An untrained model for such data."""
        if not data.task.classes and not data.task.outputs:
            raise self.data.error("the samples have no labels. Put images in a folder for each class, or list labels.")
        if not data.task.classes and not isinstance(self.loss, EnergyLoss):
            raise self.error(f"regression takes the loss 'energy'. {Task.REGRESSION_ADVICE}", "loss")
        if any(stage.bootstrap for stage in self.course) and not data.task.background:
            advice = "Use data with boxes, add data.scenes=FOLDER, or name the class with data.background=NAME."
            raise self.error(f"bootstrapping needs a background class. {advice}", "stages")
        if not data.task.classes and any(stage.train.balance for stage in self.course):
            raise self.train.error(f"only classes can be balanced. {Task.REGRESSION_ADVICE}", "balance")
        net = self.model_copy(update={"input": self.input.settled(data)})
        model = Model(net, data.task, self.loss.beta, self.seed, fixed)
        for stage in self.course:  # refuses distortions that cannot apply
            stage.train.distortions.apply(reshape(model.input(), net.input.sample_shape))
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


def _with_defaults(stage: Any, usual: dict[str, Any]) -> Any:
    """A stage's own keys win over `train`, and the command line wins over the file."""
    given = Table({stage: None}) if isinstance(stage, str) else stage
    if not isinstance(given, dict):
        return stage
    own = {spelling(key): value for key, value in given.items()}
    if not isinstance(own.get("train", {}), dict):
        return stage
    items = sorted([*usual.items(), *own.get("train", {}).items()], key=lambda item: origin_of(item[0]).is_override)
    train = placed(Table({spelling(key): (key, value) for key, value in items}.values()), origin_of(stage))
    others: dict[str, Any] = {
        key: {} if is_null(value) else value for key, value in given.items() if spelling(key) != "train"
    }
    return placed(Table(others, train=train), origin_of(stage))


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
