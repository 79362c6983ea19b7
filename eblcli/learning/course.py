"""The data and the model of each stage."""

import logging
import zlib
from dataclasses import replace

import numpy as np

from eblcli.data.dataset import Dataset, Split, statistics
from eblcli.data.unlabelled import with_unlabelled
from eblcli.errors import InputError
from eblcli.model.model import Model
from eblcli.model.net import LABEL, PARTNER, QUESTION
from eblcli.model.structure import Structure

from .keepsakes import place_prototypes, start_rbms
from .objective import Objective
from .recipe import Recipe

log = logging.getLogger(__name__)


class Course:
    """Loads and checks all stages at once. The last one's data settles the input."""

    def __init__(self, recipe: Recipe, threads: int) -> None:
        self._threads, self._recipes = threads, [recipe.staged(number) for number in range(len(recipe.course))]
        keys = [repr(stage.data.plain()) for stage in self._recipes]
        different = dict(zip(keys, self._recipes, strict=True))
        loaded = {key: stage.data.load(recipe.input, threads) for key, stage in different.items()}
        language = next((dataset.task.language for dataset in reversed(loaded.values()) if dataset.task.language), None)
        for key, stage in different.items():
            if loaded[key].task.language:
                loaded[key] = loaded[key].in_language(language)
            elif QUESTION in (structure := Structure(stage)).read_by(structure.factors):
                raise stage.data.error("the factors read `question`, and the data has none. List it in a CSV file.")
        tasks = [loaded[key].task for key in keys]
        labelled = next((task for task in reversed(tasks) if task.classes or task.outputs), tasks[-1])
        last = loaded[keys[-1]].description
        tasks = [task if task.classes or task.outputs else labelled for task in tasks]
        self._descriptions = [replace(last, task=task.model_copy(update={"language": language})) for task in tasks]
        for key, stage, description in zip(keys, self._recipes, self._descriptions, strict=True):
            _check(recipe, stage, loaded[key], stage.model(description))

        if language and QUESTION not in Structure(self._recipes[-1]).variables:
            log.warning("The data has questions, and no node of this net reads `question`.")
        input = recipe.input.settled(last)
        self._whole = {
            key: with_unlabelled(input.fit_dataset(loaded[key]), stage.data, input, threads)
            for key, stage in different.items()
        }
        self.datasets = [_useful(self._whole[key], stage) for key, stage in zip(keys, self._recipes, strict=True)]

    def fingerprint(self) -> int:
        first, *others = (dataset.fingerprint() for dataset in self._whole.values())
        return zlib.crc32(repr(others).encode() if others else b"", first)

    def first_model(self, source: Model | None) -> Model:
        """`source` is a model from another run."""
        model, taken = self._model(0, source)
        if source and not taken:
            raise InputError(
                "No weights of the --from model fit this net. They are matched by name, shape and classes."
            )
        if source:
            left = [name for name in model.layout.shapes if name not in taken]
            log.info(f"Took {_listed(taken)}." + (f" These start anew: {_listed(left)}." if left else ""))
        return model

    def next_model(self, stage: int, source: Model) -> Model:
        return self._model(stage, source)[0]

    def _model(self, stage: int, source: Model | None) -> tuple[Model, list[str]]:
        recipe, description = self._recipes[stage], self._descriptions[stage]
        train = self.datasets[stage].splits["train"]
        fresh = recipe.model(description)
        fixed = fresh.store.fixed | _statistics(fresh, train) | (_inherited(fresh, source) if source else {})
        model = recipe.model(description, fixed)
        taken = model.take_weights(source) if source else []
        trained = {factor.key for factor in source.structure.factors} if source else set()
        for factor in model.structure.factors:
            if factor.key not in trained or f"{factor.key}.prototypes" not in taken:
                place_prototypes(model, factor, train, self._threads)
        start_rbms(model, train, self._threads)
        return model, taken


def _check(recipe: Recipe, stage: Recipe, dataset: Dataset, model: Model) -> None:
    task, train = dataset.task, stage.train
    if "train" not in dataset.splits:
        raise stage.data.error(f"there are no training samples, only: {', '.join(dataset.splits)}.")
    if model.answer and not task.classes and not task.outputs:
        raise stage.data.error(f"the samples have no labels, and this stage's factors read `{model.answer}`.")
    if model.answer and len(task.classes) == 1:
        raise stage.data.error(f"every sample has the class '{task.classes[0]}'. Training needs two or more.")
    if train.patience and "validation" not in dataset.splits:
        raise recipe.train.error("early stopping needs validation data. Raise data.validation.", "patience")
    if train.until is not None and ("validation" not in dataset.splits or train.best == "last"):
        raise train.error("this needs validation data, and a `best` of error or loss.", "until")
    if not model.layout.size:
        raise recipe.error("no layer has weights to learn. Add one, such as `full`.", "layers")
    if not Objective(model, stage.loss, train.distortions).derivatives(1, train.frozen or ()):
        raise train.error("the factors reach no weights that are not frozen, so nothing would be learnt.")


def _useful(dataset: Dataset, recipe: Recipe) -> Dataset:
    """Without the unlabelled samples, if no factor counts for them."""
    structure, train = Structure(recipe), dataset.splits["train"]
    needs = [structure.read_by([factor]) & {LABEL, PARTNER} for factor in structure.factors]
    if all(needs):
        train = replace(train, rows=train.rows[train.is_labelled(train.rows)])
    elif not any(needs) and not recipe.train.balance:
        train = replace(train, targets=np.zeros((len(train.targets), 0), np.float32))
    return replace(dataset, splits=dataset.splits | {"train": train})


def _statistics(model: Model, train: Split) -> dict[str, np.ndarray]:
    """For `normalize: standard`."""
    sources = {
        "input": (train.inputs, train.rows),
        "output": (train.targets, train.rows[train.is_labelled(train.rows)]),
    }
    return {
        name: statistics(values, rows, model.store.fixed[name].shape[1])
        for part, (values, rows) in sources.items()
        if (name := f"{part}.statistics") in model.store.fixed and len(rows)
    }


def _inherited(model: Model, source: Model) -> dict[str, np.ndarray]:
    """Weights mean nothing without the tables and the statistics that they were trained with."""
    layers, theirs = source.layers, source.store.fixed
    names = [f"{n}.table" for n, layer in model.layers.items() if n in layers and layer.plain() == layers[n].plain()]
    names += ["input.statistics", *["output.statistics"] * (source.answer == LABEL)]
    mine = model.store.fixed
    return {
        name: theirs[name]
        for name in names
        if name in mine and name in theirs and mine[name].shape == theirs[name].shape
    }


def _listed(parameters: list[str]) -> str:
    return ", ".join(dict.fromkeys(name.rpartition(".")[0] for name in parameters))
