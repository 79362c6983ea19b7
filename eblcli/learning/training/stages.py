"""The data and the model of each stage."""

import functools
import logging
import zlib
from collections.abc import Mapping
from dataclasses import replace

from eblcli.data.arrays.column import Column
from eblcli.data.dataset import Dataset, Description, missing_field
from eblcli.data.fields import LABEL, Fields
from eblcli.data.formats.sheet import plain_name
from eblcli.data.splits.seen import Seen
from eblcli.data.splits.unlabelled import with_unlabelled
from eblcli.engine import ops
from eblcli.engine.resources import require_memory
from eblcli.errors import InputError
from eblcli.model.model import Model
from eblcli.model.net import PARTNER
from eblcli.model.structure import Structure

from ..distillation.lessons import with_classes_of, with_energies, without_spent_validation
from ..distillation.teacher import Teacher, with_originals
from ..frozen.head import head_weights
from ..frozen.out_of_fold import seen_below
from ..frozen.weights import frozen_weights
from ..objectives.objective import Objective
from ..recipes.freezing import head_of
from ..recipes.recipe import Recipe
from .data_dependent import place_prototypes, require_probabilities, start_weights
from .fixed_arrays import fixed_arrays
from .task import TaskChooser

log = logging.getLogger(__name__)

SCALING_KEYS = ("white", "sample_type", "offsets", "backdrop", "rate", "channel_names", "any_length")


class Stages:
    """Loads and checks all stages at once. The last one's data decides the input's shape and type."""

    def __init__(
        self,
        recipe: Recipe,
        threads: int,
        source: Model | None = None,
        seen: Seen | None = None,
        teachers: Mapping[int, Teacher] | None = None,
    ) -> None:
        """The first stage starts from `source`, a model of another run, which has seen the samples `seen`.

        `teachers` are by the numbers of their stages. What they have seen, the model has.
        """
        self._teachers = teachers = teachers or {}
        self._threads, self._source, self._seen_by_source = threads, source, seen or Seen()
        recipe = _scaled_as_for(source, recipe) if source else recipe
        self._recipes = [recipe.staged(number) for number in range(len(recipe.all_stages))]
        keys = [repr(stage.data.plain()) for stage in self._recipes]
        different = dict(zip(keys, self._recipes, strict=True))
        last_data = _in_columns_of(source, self._recipes[-1], threads)
        shared = {key: getattr(last_data.preparation, key) for key in ("columns", "rate", "channel_names")}
        reading = recipe.input.model_copy(update=shared)
        loaded = {
            key: last_data if key == keys[-1] else stage.data.load(reading, threads) for key, stage in different.items()
        }
        given = Fields(**{name: kind for dataset in loaded.values() for name, kind in dataset.fields.given.items()})
        for key, stage in different.items():
            loaded[key] = _with_given_fields(loaded[key], given, stage)
        lack_labels = {key for key, dataset in loaded.items() if not dataset.fields.label}
        for number, teacher in teachers.items():
            loaded[keys[number]] = with_originals(with_classes_of(teacher, loaded[keys[number]]))
        last = loaded[keys[-1]].description
        self._descriptions = _descriptions([loaded[key].fields for key in keys], last, given)
        models = [stage.model(shape) for stage, shape in zip(self._recipes, self._descriptions, strict=True)]
        for number, (key, stage, model) in enumerate(zip(keys, self._recipes, models, strict=True)):
            _check(recipe, stage, loaded[key], model, key not in lack_labels or number in teachers)

        for name in sorted(given.keys() - Structure(self._recipes[-1]).variables):
            log.warning(f"The data has the field '{name}', and no node of this net reads `{name}`.")
        input = recipe.input.resolved(last)
        self._whole, of_teachers = dict[str, Dataset](), [teacher.seen for teacher in teachers.values()]
        for key, stage in different.items():
            fitted = functools.reduce(without_spent_validation, of_teachers, input.fit_dataset(loaded[key]))
            self._whole[key] = with_unlabelled(fitted, stage.data, input, threads, with_originals if teachers else None)
        self.seen = Seen.joined([seen or Seen(), *of_teachers, *map(Seen.of, self._whole.values())])
        self._is_format_1 = recipe.data.is_format_1
        unseen = {key: self._without_seen(dataset) for key, dataset in self._whole.items()}
        self.datasets = [_trainable_part(unseen[key], stage) for key, stage in zip(keys, self._recipes, strict=True)]
        for stage, dataset in zip(self._recipes, self.datasets, strict=True):
            _check_validation(recipe, stage, dataset)
        for number, teacher in teachers.items():
            train = self._recipes[number].train
            self.datasets[number] = with_energies(self.datasets[number], teacher, models[number], train)

    def _without_seen(self, dataset: Dataset) -> Dataset:
        """Drops the validation samples that the model trains on, in any stage or earlier run."""
        unseen = dataset if self._is_format_1 else self.seen.with_new_validation(dataset)
        if count := len(dataset.splits.get("validation", ())) - len(unseen.splits.get("validation", ())):
            log.info(f"{count:,} validation samples are left out, because the model trains on them or on their copies.")
        return unseen

    def fingerprint(self) -> int:
        first, *others = (dataset.fingerprint(self._is_format_1) for dataset in self._whole.values())
        teachers = b"".join(teacher.digest for teacher in self._teachers.values())
        return zlib.crc32((repr(others).encode() if others else b"") + teachers, first)

    def first_model(self, task_of: TaskChooser) -> Model:
        """Returns the model to start from, once the task of every stage has accepted that stage's model."""
        for recipe, description in zip(self._recipes, self._descriptions, strict=True):
            task_of(recipe.model(description), recipe, self._threads).check()
        source = self._source
        model, taken = self._model(0, source, task_of)
        if source and not taken:
            raise InputError(
                "No weights of the --from model fit this net. They are matched by name, shape and classes."
            )
        if source:
            left = [name for name in model.layout.shapes if name not in taken]
            log.info(f"Took {_listed(taken)}." + (f" These start anew: {_listed(left)}." if left else ""))
        return model

    def next_model(self, stage: int, source: Model, task_of: TaskChooser) -> Model:
        return self._model(stage, source, task_of)[0]

    def _model(self, stage: int, source: Model | None, task_of: TaskChooser) -> tuple[Model, list[str]]:
        recipe, description = self._recipes[stage], self._descriptions[stage]
        train = self.datasets[stage].splits["train"]
        untrained = recipe.model(description)
        fixed = fixed_arrays(untrained, train, source)
        fixed |= task_of(untrained, recipe, self._threads).fixed_arrays(self.datasets[stage])
        if source and recipe.train.solve:
            fixed |= seen_below(source, self.seen if stage else self._seen_by_source)
        model = recipe.model(description, fixed | self.seen.arrays())
        taken = model.take_weights(source) if source else []
        trained = {factor.key for factor in source.structure.factors} if source else set()
        for factor in model.structure.factors:
            if factor.key not in trained or f"{factor.key}.prototypes" not in taken:
                place_prototypes(model, factor, train, self._threads)
        require_probabilities(model, train, self._threads)
        start_weights(model, train, self._threads)
        return model, taken


def _with_given_fields(dataset: Dataset, given: Fields, stage: Recipe) -> Dataset:
    """Fits a stage's data to the types that all stages share. It may lack a field that its factors do not read."""
    structure = Structure(stage)
    if missing := structure.read_by(structure.factors) - {LABEL, PARTNER, *structure.latent, *dataset.fields}:
        raise missing_field(min(missing))
    return dataset.with_given_fields_of(Fields(**{name: given[name] for name in dataset.fields.given}))


def _descriptions(stages: list[Fields], last: Description, given: Fields) -> list[Description]:
    """Describes each stage's data with the last one's input. One without labels borrows the last labels' type."""
    labelled = next((fields for fields in reversed(stages) if fields.label), stages[-1])
    with_labels = [fields if fields.label else labelled for fields in stages]
    return [replace(last, fields=fields.replaced(input=last.fields.input, **given)) for fields in with_labels]


def _scaled_as_for(source: Model, recipe: Recipe) -> Recipe:
    """Returns the recipe with the scale of inputs that the source was trained on, unless it states another."""
    blanks = [key for key in SCALING_KEYS if getattr(recipe.input, key) is None]
    input = recipe.input.model_copy(update={key: getattr(source.net.input, key) for key in blanks})
    return recipe.model_copy(update={"input": input})


def _in_columns_of(source: Model | None, recipe: Recipe, threads: int) -> Dataset:
    """Loads the recipe's data. A table with the columns of `source`, in any order, is encoded as it reads them."""
    dataset = recipe.data.load(recipe.input, threads)
    found, stored = dataset.preparation.columns, source and source.net.input.columns
    if not found or not stored or found == stored or _names(found) != _names(stored):
        return dataset
    return recipe.data.load(recipe.input.model_copy(update={"columns": stored}), threads)


def _names(columns: list[Column]) -> set[str]:
    return {plain_name(column.name) for column in columns}


def _check(recipe: Recipe, stage: Recipe, dataset: Dataset, model: Model, has_targets: bool) -> None:
    train = stage.train
    if "train" not in dataset.splits:
        raise stage.data.error(f"there are no training samples, only: {', '.join(dataset.splits)}.")
    if model.answer and not has_targets:
        raise stage.data.error(f"the samples have no labels, and this stage's factors read `{model.answer}`.")
    if any(factor.is_fitted for factor in model.structure.factors):
        return
    if not model.layout.size:
        raise recipe.error("no layer has weights to learn. Add one, such as `full`.", "layers")
    copies = 6 + 3 * len(train.optimizer.state)  # with gradients, and a second set while a checkpoint is saved
    frozen = frozen_weights(model, train)
    require_memory(4 * sum(x.size * (4 if name in frozen else copies) for name, x in model.store.parameters.items()))
    objective = Objective(model, stage.loss, train.distortions, frozen=frozen)
    ops.running_averages([objective.loss], train.batch)  # refuses a batch that is too small for its statistics
    if not (learnt := objective.derivatives(1).keys()):
        advice = " A pretrained layer is frozen unless train.unfreeze says otherwise." if stage.pretrained else ""
        raise train.error(f"the factors reach no weights that are not frozen, so nothing would be learnt.{advice}")
    if (
        train.solve
        and head_of(model.structure)
        and (others := [name for name in learnt if name not in head_weights(model)])
    ):
        raise train.error(f"only the last layer can be solved. Freeze the others: {_listed(others[:20])}.", "solve")


def _check_validation(recipe: Recipe, stage: Recipe, dataset: Dataset) -> None:
    train = stage.train
    if train.solve:
        return
    if train.patience and "validation" not in dataset.splits:
        raise recipe.train.error("early stopping needs validation data. Raise data.validation.", "patience")
    if train.until is not None and ("validation" not in dataset.splits or train.best == "last"):
        raise train.error("this needs validation data, and a `best` of error or loss.", "until")


def _trainable_part(dataset: Dataset, recipe: Recipe) -> Dataset:
    """Drops the unlabelled samples if no factor counts for them, and the labels if no factor reads them."""
    structure, train = Structure(recipe), dataset.splits["train"]
    needs = [structure.read_by([factor]) & {LABEL, PARTNER} for factor in structure.factors]
    if all(needs) and not recipe.train.teacher:
        train = replace(train, rows=train.labelled_rows)
    elif not any(needs) and not recipe.train.balance:
        train = train.replaced(label=None)
    return replace(dataset, splits=dataset.splits | {"train": train})


def _listed(parameters: list[str]) -> str:
    """Names the layers that have these parameters, and of a block or a pretrained net only the outermost parts."""
    owners = (name.split(".")[:-1] for name in parameters)
    return ", ".join(dict.fromkeys(".".join(parts if parts[0] == "factors" else parts[:3]) for parts in owners))
