"""A whole YAML file: the net, and the data, loss and settings that train it."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PrivateAttr

from eblcli.config import document
from eblcli.config.options import Count, Fraction, Index, Names, NonNegative, Options, Positive, Seed, UserPath
from eblcli.config.overrides import override
from eblcli.data.dataset import Description
from eblcli.data.distortions import Distortions
from eblcli.data.fields import LABEL, ClassField, Fields, PictureField, StringField, ValuesField, field_for_shape
from eblcli.data.fields.values import CLASSIFICATION_ADVICE
from eblcli.data.source import Data, task_name_for
from eblcli.errors import InputError, suggest
from eblcli.inference.answers import Inference
from eblcli.model.file import BEGUN_IN_FORMAT_1, Stored
from eblcli.model.model import Model
from eblcli.model.net import PARTNER, Net
from eblcli.model.nodes import output_layer_of
from eblcli.model.pretrained import using_backbones
from eblcli.model.structure import Structure
from eblcli.modules.autoregression import Autoregression
from eblcli.modules.boxes import boxes_factors
from eblcli.modules.dense import dense_factors, patches_factor, pixels_factor
from eblcli.modules.energies import TwoClass
from eblcli.modules.registry import AnyFactor
from eblcli.modules.value import ranking_factor, value_factor

from ..objectives.candidates import Candidates
from ..objectives.loss_warnings import safe_loss, warnings_for
from ..objectives.losses import EnergyLoss, Loss
from ..objectives.objective import Objective
from ..objectives.registry import AnyLoss, default_loss_of
from .freezing import is_autoregression, is_linear_probe, solve_refusal, unfreeze_refusal
from .inheritance import with_defaults
from .optimizers import Adam, AnyOptimizer, LevenbergMarquardt
from .schedules import AnySchedule, Constant
from .teaching import Distillation, read_teacher, role_refusal

Override = tuple[str, str]  # KEY=VALUE, and the working folder in which it was typed
STEP_KEYS = {
    "batch",
    "optimizer",
    "learning_rate",
    "momentum",
    "l1",
    "prior",
    "schedule",
    "warmup",
    "patience",
    "unfreeze",
    "adversarial",
    "precision",
}
FINE_TUNING_RATE = 0.1  # as a share of the optimiser's usual one


class Train(Options):
    hints = {"lr": "learning_rate", "rate": "learning_rate", "batch_size": "batch", "weight_decay": "l2"}
    hints |= {"early_stopping": "patience", "augment": "distortions", "augmentation": "distortions"}
    hints |= {"freeze": "frozen", "fine_tune": "unfreeze", "finetune": "unfreeze", "unfrozen": "unfreeze"}
    hints |= dict.fromkeys(["distill", "temperature"], "distillation")

    epochs: Count = 10
    batch: Count = Field(32, description="samples in a step, which follows the mean of their gradients")
    optimizer: AnyOptimizer = Field(default_factory=Adam)
    learning_rate: NonNegative = Field(
        0, description="by default, the optimiser's usual one, or a tenth with `unfreeze`"
    )
    momentum: Fraction = Field(0, description="by default, the optimiser's usual one")
    l1: NonNegative = Field(0, description="adds l1·sign(w) to each gradient")
    l2: NonNegative = Field(0, description="adds l2·w to each gradient. With `solve`, 0 has it chosen")
    prior: NonNegative = Field(0, description="adds to `l2` so much, divided by the number of training samples")
    schedule: AnySchedule = Field(default_factory=Constant)
    warmup: NonNegative = Field(0, description="epochs, or a part of one, in which the rate rises from zero")
    patience: Count | None = Field(None, description="stop after this many epochs without a better model")
    best: Literal["auto", "error", "loss", "last"] = Field(
        "auto", description="the model to keep; `auto` is the last, unless validation clearly favours an earlier one"
    )
    until: float | None = Field(None, description="stop once the validation measure that `best` names is this low")
    frozen: Names | None = Field(None, description="nodes or layers, as NODE.NUMBER, whose weights stay as they are")
    unfreeze: str | None = Field(None, description="the first level of a pretrained layer that learns, or `all`")
    pretrained_rate: Positive | None = Field(None, description="the share of the learning rate that those levels get")
    solve: bool | None = Field(
        None, description="fit the last layer exactly, and cross-validate it; by default, on a frozen pretrained layer"
    )
    least_squares: bool | None = Field(
        None, description="solve for classes so, which suits many more features than samples"
    )
    folds: int | None = Field(None, ge=2, le=100, description="of that cross-validation; 5 by default")
    labelled_share: float = Field(0.25, gt=0, lt=1, description="of each batch at least, if some samples have no label")
    balance: bool = Field(False, description="take the classes in turn, so that rare ones are seen as often as others")
    distortions: Distortions = Field(default_factory=Distortions, description="see below")
    adversarial: NonNegative = Field(
        0, description="also learn from each picture moved uphill by this root mean square, where white is 1"
    )
    precision: Literal["float32", "bfloat16"] = Field(
        "float32", description="of the factors in large matrix products, where the processor has both"
    )
    views: int | None = Field(
        None, ge=1, le=1000, description="distortions of each sample that frozen layers see; 4 for pretrained ones"
    )

    teacher: UserPath | None = Field(None, description="a run or a model file, from whose energies the net learns")
    distillation: Distillation | None = Field(None, description="see below")

    _asks_for_steps: bool = PrivateAttr(False)  # it states a key that only gradient steps have

    def resolve(self) -> None:
        stated = self.model_fields_set
        self._asks_for_steps = bool(STEP_KEYS & stated or self.teacher) or ("epochs" in stated and self.epochs > 1)
        if self.teacher:
            self.distillation = self.distillation or Distillation()
            if self.solve:
                raise self.error("a solved head learns from labels alone, so it can have no teacher.", "solve")
        if self.adversarial and (self.solve or self.teacher or self.views):
            raise self.error("this does not work with `solve`, `views` or a `teacher`.", "adversarial")
        if "learning_rate" not in self.model_fields_set:
            self.learning_rate = self.optimizer.default_rate * (
                FINE_TUNING_RATE if self.unfreeze and not self.pretrained_rate else 1
            )
        if self.teacher and "labelled_share" not in stated:
            self.labelled_share = 0.01  # every sample has the teacher's answer, so labelled ones need not recur
        if "momentum" not in self.model_fields_set:
            self.momentum = self.optimizer.default_momentum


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

    data: Data | None = Field(None, description="the keys that differ from the net's `data`")
    factors: list[AnyFactor] | None = Field(None, min_length=1, description="in place of the net's")
    loss: AnyLoss | None = Field(None, description="in place of the net's")
    frozen: Names | None = Field(None, description="the same as `train.frozen`")
    bootstrap: Bootstrap | None = Field(None, description="`{}` for its defaults")
    train: Train = Field(default_factory=Train, description="the keys that differ from the net's `train`")


class Recipe(Net):
    data: Data = Field(default_factory=Data)
    loss: AnyLoss = Field(
        default_factory=EnergyLoss,
        description="by default `energy` where that is safe, and else `nll`, unless a factor calls for another",
    )
    train: Train = Field(default_factory=Train)
    seed: Annotated[Seed, Field(description="draws the weights, tables, order of samples and dropout")] = 0
    stages: list[Stage] | None = Field(None, min_length=1, max_length=1000)

    _is_loss_chosen: bool = PrivateAttr(False)  # and not named by the user
    _whole: "Recipe | None" = PrivateAttr(None)  # the recipe of which this is one stage
    _is_last_stage: bool = PrivateAttr(True)

    @classmethod
    def _known_keys(cls, table: dict[str, Any]) -> Any:
        values, origins = super()._known_keys(table)
        if isinstance(stages := values.get("stages"), list):
            values["stages"] = [with_defaults(stage, values) for stage in stages]
        return values, origins

    def resolve(self) -> None:
        super().resolve()
        for data in (self.data, *(stage.data for stage in self.stages or () if stage.data)):
            data.further_fields = data.further_fields or self.further_fields
        for stage in (
            self.stages or ()
        ):  # one that leaves out the pairs, in order to have all samples, lacks those fields
            if stage.data and (unpaired := (self.data.paired or {}).keys() - (stage.data.paired or {}).keys()):
                stage.data.further_fields = {
                    k: v for k, v in (stage.data.further_fields or {}).items() if k not in unpaired
                }
        if "loss" not in self.model_fields_set:
            self._choose_losses()
        for stage in self.all_stages:
            (stage.loss or self.loss).configure(self.all_layers)
        if self.stages and self.stages[0].bootstrap:
            raise self.stages[0].error("the first stage has no trained net to scan with. Put a plain one before it.")
        if any(stage.bootstrap for stage in self.all_stages) and any(stage.data for stage in self.all_stages):
            raise self.error("stages that bootstrap must all have the net's own data.", "stages")
        for number in range(len(self.all_stages)):
            structure = Structure(recipe := self.staged(number))
            structure.require_known(recipe.train.frozen or (), self.all_stages[number], "frozen")
            _resolve_freezing(self.all_stages[number].train, recipe.train.frozen or (), structure, recipe.loss)
        for stage in self.all_stages:
            if stage.train.teacher and stage.bootstrap:
                raise stage.error("a stage that bootstraps can have no teacher.", "bootstrap")
            if stage.train.distillation and stage.train.distillation.mix is None:
                stage.train.distillation.mix = not self.pretrained  # whose frozen layers could not be cached
        for data in (self.data, *(stage.data for stage in self.all_stages if stage.data)):
            data._is_cross_validated = all(stage.train.solve for stage in self.all_stages)
            _say_how_to_read(data, Structure(self.staged(-1)))

    def _choose_losses(self) -> None:
        """Gives the net, and each stage that names no loss, the one that is safe for its factors."""
        safe = [safe_loss(Structure(self.staged(number))) for number in range(len(self.all_stages))]
        of_net = self.factors or ([self.energy] if self.energy else [])
        self.loss = default_loss_of(of_net) or safe[-1]
        self._is_loss_chosen = True
        for stage, loss in zip(self.stages or (), safe, strict=False):
            if not stage.loss and loss.name != self.loss.name:
                stage.loss = loss

    def as_read_by(self, model: Model) -> "Recipe":
        """Returns the recipe that reads its data as this model did, whatever the data would now suggest."""
        data = self.data
        if model.answer and not data.task and not any(stage.data for stage in self.all_stages):
            data = data.model_copy(update={"task": task_name_for(model.fields.label)})
        return self.model_copy(update={"input": model.net.input, "data": data})

    def keep_format_1_defaults(self) -> None:
        """Makes a run of format 1 go on with the splits that it drew, and choose its best model as it began to."""
        for data in (self.data, *(stage.data for stage in self.all_stages if stage.data)):
            data._is_format_1 = True
        for train in (self.train, *(stage.train for stage in self.all_stages)):
            if train.best == "auto":
                train.best = "error"

    def plain(self) -> dict[str, Any]:
        """Writes null for a key that a stage leaves blank, which would otherwise take the net's value when read."""
        plain = super().plain()
        for stage, section in itertools.product(plain.get("stages", ()), ("train", "data")):
            if section in stage:
                stage[section] = dict.fromkeys(plain[section]) | stage[section]
        return plain

    @property
    def all_stages(self) -> list[Stage]:
        return self.stages or [Stage(train=self.train)]

    def staged(self, number: int) -> "Recipe":
        """Returns a recipe without stages, whose settings are those of one stage."""
        stage = self.all_stages[number]
        train = stage.train.model_copy(update={"frozen": stage.frozen or stage.train.frozen})
        settings: dict[str, Any] = {"data": stage.data or self.data, "loss": stage.loss or self.loss}
        settings |= {"train": train, "stages": None}
        if any(other.factors for other in self.all_stages):
            active = stage.factors or self.active_factors
            of_net = self.active_factors if self.factors or self.energy else []
            known = {f.key: f for f in (*of_net, *(f for other in self.all_stages for f in other.factors or ()))}
            idle = [factor for key, factor in known.items() if key not in (f.key for f in active)]
            settings |= {"factors": stage.factors, "energy": None} if stage.factors else {}
            settings |= {"idle_factors": idle or None}
        staged = self.model_copy(update=settings)
        staged._whole = self.whole
        staged._is_last_stage = self._is_last_stage and number in (-1, len(self.all_stages) - 1)
        return staged

    @property
    def is_last_stage(self) -> bool:
        return self._is_last_stage

    @property
    def whole(self) -> "Recipe":
        """Returns the recipe with all stages, also for one that `staged` returned."""
        return self._whole or self

    def model(self, data: Description, fixed: dict | None = None) -> Model:
        """Returns an untrained model of the last stage for such data, after checking that it can be trained."""
        recipe = self.staged(-1)
        structure, fields, train = Structure(recipe), data.fields, recipe.train
        read = structure.variables
        if dense := dense_factors(structure.all_factors):
            if any(factor.name != dense[0].name for factor in structure.all_factors):
                raise self.error(f"`{dense[0].name}` goes with no other kind of factor.", "factors")
            if not recipe.loss.has_term_for(dense[0]):
                raise self.error(f"the factor `{dense[0].name}` takes the loss '{dense[0].default_loss}'.", "loss")
        elif not read & {LABEL, PARTNER}:
            if not any(latent.like for latent in structure.latent.values()):
                fields = fields.replaced(label=None, boxes=None)
        elif not fields.label:
            raise self.data.error("the samples have no labels. Put images in a folder for each class, or list labels.")
        has_candidates = value_factor(structure.factors) or ranking_factor(structure.factors)
        if isinstance(fields.label, ValuesField) and not isinstance(recipe.loss, EnergyLoss) and not has_candidates:
            if self._is_loss_chosen:
                advice = "Compare a node with `label`, by euclidean, l1 or cross_entropy, or score it with `value`."
                raise self.error(f"no loss is safe for this energy with real targets. {advice} {CLASSIFICATION_ADVICE}")
            raise self.error(
                f"regression takes the loss 'energy', unless it has the factor `value`. {CLASSIFICATION_ADVICE}", "loss"
            )
        if not read & {LABEL, PARTNER} and not isinstance(recipe.loss, EnergyLoss) and not has_candidates:
            raise self.error("no factor reads `label` or `partner`, so no answer is wrong. Use 'energy'.", "loss")
        if any(stage.bootstrap for stage in self.all_stages) and not fields.background:
            advice = "Use data with boxes, add data.scenes=FOLDER, or name the class with data.background=NAME."
            raise self.error(f"bootstrapping needs a background class. {advice}", "stages")
        if (train.balance or PARTNER in read) and data.fields.has_class_set:
            what = "balancing" if train.balance else "drawing partners"
            raise self.train.error(f"{what} needs one class for each sample.", "balance" if train.balance else "")
        if (train.balance or PARTNER in read) and (not data.fields.classes or isinstance(fields.label, StringField)):
            what = "only classes can be balanced" if train.balance else "partners are drawn by class"
            raise self.train.error(f"{what}. {CLASSIFICATION_ADVICE}", "balance" if train.balance else "")
        net = recipe.model_copy(update={"input": self.input.resolved(data)})
        model = Model(net, fields, recipe.loss.beta, self.seed, fixed)
        is_contrasted = not isinstance(recipe.loss, EnergyLoss) and not fields.classes
        if has_candidates and is_contrasted and not Candidates.of(model):
            raise self.error(
                "`value` must read a real `label`, or else the `input` of a net of rows that has no other variable. "
                "To model pictures, start from the net `features`.",
                "factors",
            )
        if refusal := recipe.loss.refusal(model.structure.factors):
            raise self.error(refusal, "loss")
        if recipe.loss.curvature_refusal and isinstance(train.optimizer, LevenbergMarquardt):
            raise train.error(recipe.loss.curvature_refusal, "optimizer")
        if train.teacher and (refusal := role_refusal(model)):
            raise train.error(f"only a classifier of pictures can have one, and this net {refusal}.", "teacher")
        if train.adversarial and any(recipe.loss.has_term_for(x) or x.is_fitted for x in model.structure.factors):
            advice = "If the net has stages, state it only for one that learns classes or values."
            raise train.error(f"it does not suit the loss {recipe.loss.name} on these factors. {advice}", "adversarial")
        if train.adversarial and not isinstance(fields.input, PictureField):
            raise train.error("only pictures can be moved in this way.", "adversarial")
        # These two refuse what cannot be inferred or distorted.
        Objective(model, recipe.loss, train.distortions, adversarial=train.adversarial)
        Inference(model.build(model.input())).answers()
        return model

    def describe_data(self, threads: int) -> Description:
        """Describes the data. Without data, a net with an input shape has the classes that its end implies, or ten."""
        maps = self.pretrained[0].backbone.shape[0] if self.pretrained else None
        net_shape = (maps, *self.input.size) if maps and self.input.size else self.input.shape and self.input.net_shape
        if (data := self.staged(-1).data).has_source or not net_shape:
            found, train = data.describe(self.input, threads), self.staged(-1).train
            if found.fields.label or not train.teacher:
                return found
            teacher = read_teacher(train.teacher, train).model
            return replace(found, fields=found.fields.replaced(label=teacher.fields.label))
        output_layer = output_layer_of(self.layers or ())
        last = output_layer.plain() if output_layer else {}
        count = 2 if isinstance(self.energy, TwoClass) else last.get("outputs") or last.get("maps") or 10
        is_values = self.data.task == "regression" or count == 1
        label = ValuesField(count=count) if is_values else ClassField(classes=[str(number) for number in range(count)])
        maps, *size = net_shape
        shape = (max(self.input.channels) + 1 if self.input.channels else maps, *size)
        return Description(Fields(input=field_for_shape(shape), label=label))

    def warnings(self) -> list[str]:
        recipes = map(self.staged, range(len(self.all_stages)))
        warnings = [warning for recipe in recipes for warning in warnings_for(Structure(recipe), recipe.loss)]
        return list(dict.fromkeys(warnings))


def _say_how_to_read(data: Data, structure: Structure) -> None:
    """Tells the data what the net's factors need of it."""
    factors = structure.factors
    data._takes_whole_scenes = bool(boxes_factors(factors))
    if pixels_factor(factors) or patches_factor(factors):
        data.task = "masks" if pixels_factor(factors) else "defects"
    if any(isinstance(layer, Autoregression) for node in structure.nodes.values() for layer in node.layers):
        data.task = "forecast"
    data._looks_for_query = bool(ranking_factor(factors))
    if value_factor(factors) and not structure.variables & {LABEL, PARTNER}:  # a density is of all of a table's columns
        data._marks_all_blanks = True
        data.labels = data.labels or (None if data.target else "none")


def _resolve_freezing(train: Train, frozen: Sequence[str], structure: Structure, loss: Loss) -> None:
    """Checks a stage's `unfreeze` and `solve`. A lone head on pretrained layers is solved by default."""
    if train.unfreeze and (refusal := unfreeze_refusal(structure, train.unfreeze)):
        raise train.error(refusal, "unfreeze")
    if any(factor.is_fitted for factor in structure.factors):
        train.solve, train.epochs = True, 1
        return
    is_partly_frozen = any(name.count(".") > 1 for name in frozen)
    is_plain = is_linear_probe(structure, loss) or is_autoregression(structure)
    if train.solve is None and not (train._asks_for_steps or is_partly_frozen) and is_plain:
        train.solve = True
    if train.solve:
        if refusal := solve_refusal(structure, loss):
            raise train.error(refusal, "solve")
        train.epochs = 1


def typed_here(assignments: Iterable[str]) -> list[Override]:
    return [(assignment, str(Path.cwd())) for assignment in assignments]


def read_recipe(path: Path, overrides: Sequence[Override] = ()) -> Recipe:
    values = document.read(path)
    for assignment, folder in overrides:
        override(values, assignment, Path(folder))
    return Recipe.model_validate(values)


def whole_recipe_of(stored: Stored) -> Recipe:
    with using_backbones(stored.model.net.backbones, only=True):
        recipe = Recipe.model_validate(stored.notes.get("recipe") or stored.model.net.plain())
    if stored.notes.get(BEGUN_IN_FORMAT_1):
        recipe.keep_format_1_defaults()
    return recipe


def recipe_of(stored: Stored) -> Recipe:
    """Returns the recipe of the stage that trained the model."""
    recipe = whole_recipe_of(stored).as_read_by(stored.model)
    stage = stored.notes.get("stage", -1)
    return recipe.staged(stage if stage in range(len(recipe.all_stages)) else -1)


def shipped_nets() -> dict[str, Path]:
    package = Path(__file__).parents[2]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"  # wheel, checkout
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_net(name: str) -> Path:
    """Returns the net's file, given a YAML file, a run folder, or the name of a shipped net."""
    path, shipped = Path(name), shipped_nets()
    for candidate in (path, path / "net.yaml", Path(f"{name}.yaml")):
        if candidate.is_file():
            return candidate
    if path.parent in (Path(), Path("configs")) and path.suffix in ("", ".yaml") and path.stem in shipped:
        return shipped[path.stem]
    raise InputError(f"There is no file '{name}', and no shipped net of that name. {suggest(path.stem, shipped)}")
