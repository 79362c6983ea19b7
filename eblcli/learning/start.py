"""Starts or resumes a run. Everything that can be wrong is checked before a folder is made or a kernel compiled."""

import logging
from dataclasses import dataclass
from pathlib import Path

from eblcli.data.dataset import Dataset, Split, statistics
from eblcli.errors import InputError
from eblcli.model import file
from eblcli.model.model import Model

from .checkpoint import Checkpoint, Progress
from .recipe import Override, Recipe, read_recipe
from .run import Run
from .stepper import Stepper

log = logging.getLogger(__name__)


@dataclass
class Start:
    checkpoint: Checkpoint
    dataset: Dataset  # fitted to the model
    run: Run


def begin(net: Path, overrides: list[Override], run: Run | None, weights_from: Path | None, threads: int) -> Start:
    """`run` is where to write, or None for the next numbered folder."""
    recipe = read_recipe(net, overrides)
    if run:
        run.require_unused()
    source = file.load(weights_from).model if weights_from else None
    dataset = _training_data(recipe, threads)
    model = recipe.model(dataset.description)
    if source:
        model = _warm_start(recipe, dataset, model, source)
    if not model.layout.size:
        raise recipe.error("no layer has weights to learn. Add one, such as `full`.", "layers")
    dataset = model.net.input.fit_dataset(dataset)
    _take_statistics(model, dataset.splits["train"], source)

    state = Stepper.fresh_state(model, recipe)
    checkpoint = Checkpoint(model, recipe, overrides, dataset.fingerprint(), state, Progress())
    run = run or Run.create(net.stem)
    run.folder.mkdir(parents=True, exist_ok=True)
    checkpoint.save(run.last)
    run.restart(recipe, 0)
    return Start(checkpoint, dataset, run)


def resume(net: Path | None, overrides: list[Override], run: Run, threads: int) -> Start:
    """The overrides that the run began with still hold, so they need not be typed again.

    Without `net`, the run's own is used.
    """
    checkpoint = Checkpoint.load(run.last)
    if net is None:
        run.restart(checkpoint.recipe, checkpoint.progress.epochs)
        net = run.net
    overrides = [earlier for earlier in checkpoint.overrides if earlier not in overrides] + overrides
    checkpoint.adopt(read_recipe(net, overrides), overrides)
    dataset = checkpoint.model.net.input.fit_dataset(_training_data(checkpoint.recipe, threads))
    if dataset.fingerprint() != checkpoint.fingerprint:
        raise InputError(f"The data has changed since {run.folder} began. To go on from its weights, use --from.")
    checkpoint.save(run.last)
    run.restart(checkpoint.recipe, checkpoint.progress.epochs)
    return Start(checkpoint, dataset, run)


def _training_data(recipe: Recipe, threads: int) -> Dataset:
    dataset = recipe.data.load(recipe.input, threads)
    if "train" not in dataset.splits:
        raise recipe.data.error(f"there are no training samples, only: {', '.join(dataset.splits)}.")
    if len(dataset.task.classes) == 1:
        raise recipe.data.error(f"every sample has the class '{dataset.task.classes[0]}'. Training needs two or more.")
    if any(stage.train.patience for stage in recipe.course) and "validation" not in dataset.splits:
        raise recipe.train.error("early stopping needs validation data. Raise data.validation.", "patience")
    return dataset


def _take_statistics(model: Model, train: Split, source: Model | None) -> None:
    """For `normalize: standard`. Weights from another model keep the statistics that they were trained with."""
    for name, values in (("input.statistics", train.inputs), ("output.statistics", train.targets)):
        if name in model.store.fixed:
            shape, theirs = model.store.fixed[name].shape, source.store.fixed.get(name) if source else None
            is_kept = theirs is not None and theirs.shape == shape
            model.store.fixed[name] = (
                theirs if theirs is not None and is_kept else statistics(values, train.rows, shape[1])
            )


def _warm_start(recipe: Recipe, dataset: Dataset, fresh: Model, source: Model) -> Model:
    """Kernels mean nothing without their table, so a random table of the same size comes along with them."""
    old_layers, fixed = source.net.layers, dict(fresh.store.fixed)
    for index, (mine, theirs) in enumerate(zip(recipe.layers, old_layers, strict=False)):
        name = f"layers.{index}.table"
        if name in fixed and mine.plain() == theirs.plain() and fixed[name].shape == source.store.fixed[name].shape:
            fixed[name] = source.store.fixed[name]
    model = recipe.model(dataset.description, fixed)
    taken = model.take_weights(source)
    if not taken:
        raise InputError("No weights of the --from model fit this net. They are matched by layer, shape and classes.")
    left = [name for name in model.layout.shapes if name not in taken]
    log.info(f"Took {len(taken)} arrays of weights." + (f" These start anew: {', '.join(left)}." if left else ""))
    return model
