"""Starts or resumes a run. Everything that can be wrong is checked before a folder is made or a kernel compiled."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from eblcli.data.splits.seen import Seen
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.errors import InputError
from eblcli.files import identity
from eblcli.model import file
from eblcli.model.pretrained import using_backbones

from ..distillation.teacher import Teacher
from ..recipes.recipe import Override, Recipe, read_recipe
from ..recipes.teaching import read_teacher
from ..records.checkpoint import Checkpoint, Progress
from ..records.run import Run
from .format_1 import seen_by
from .stages import Stages
from .task import TaskChooser
from .train_step import TrainStep

log = logging.getLogger(__name__)


@dataclass
class Start:
    """Holds what a trainer needs to begin or to resume a run."""

    checkpoint: Checkpoint
    stages: Stages
    run: Run
    claim: ExitStack  # on the run's folder. Whoever trains does so in a `with` block over it
    task_of: TaskChooser


def begin(
    net: Path | Recipe,
    overrides: list[Override],
    where: Run | str,
    weights_from: Path | None,
    threads: int,
    task_of: TaskChooser,
    ranks: Ranks = ALONE,
    force: bool = False,
) -> Start:
    """Prepares a new run. `where` is its folder, or the name for a numbered one.

    With `force`, an earlier run in that folder is replaced, once the new one is ready to begin.
    """
    source = file.load(weights_from, may_be_collapsed=True) if weights_from else None
    with using_backbones(source.model.net.backbones if source else {}):
        recipe = read_recipe(net, overrides) if isinstance(net, Path) else net
    if isinstance(where, Run) and not (force and where.last.exists()):
        where.require_unused()
    teachers = _teachers(recipe, where if isinstance(where, Run) else None, threads)
    if source and weights_from:
        seen = seen_by(source, weights_from, threads, recipe.staged(-1).data.path)
        stages = Stages(recipe, threads, source.model, seen, teachers)
    else:
        stages = Stages(recipe, threads, teachers=teachers)
    model = stages.first_model(task_of)
    state = TrainStep.fresh_state(model, recipe.all_stages[0].train)
    checkpoint = Checkpoint(model, recipe, overrides, stages.fingerprint(), state, Progress())
    run = where if isinstance(where, Run) else Run.create(where, ranks)
    with run.claim() as claim:
        if force:
            run.remove()
        run.require_unused()  # again, since loading the data takes time
        run.save(checkpoint.whole(), run.last)
        run.restart(recipe, 0)
        return Start(checkpoint, stages, run, claim.pop_all(), task_of)


def resume(net: Path | None, overrides: list[Override], run: Run, threads: int, task_of: TaskChooser) -> Start:
    """Prepares a run to go on. The overrides that it began with still hold, so they need not be typed again.

    Without `net`, the net.yaml in the run's folder is used.
    """
    with run.claim() as claim:
        checkpoint = _adapted_checkpoint(net, overrides, run)
        model = checkpoint.model  # whose record includes that of any --from model
        recipe = checkpoint.recipe.as_read_by(model)
        teachers = _teachers(recipe, run, threads)
        stages = Stages(recipe, threads, seen=Seen.stored_in(model.store.fixed), teachers=teachers)
        if stages.fingerprint() != checkpoint.fingerprint:
            what = "The data or the teacher" if teachers else "The data"
            raise InputError(f"{what} has changed since {run.folder} began. To go on from its weights, use --from.")
        model.store.fixed |= stages.seen.arrays()
        run.ranks.barrier()  # all have read the files that are now written
        run.restart(checkpoint.recipe, checkpoint.progress.epochs)
        run.save(checkpoint.whole(), run.last)
        return Start(checkpoint, stages, run, claim.pop_all(), task_of)


def _teachers(recipe: Recipe, run: Run | None, threads: int) -> dict[int, Teacher]:
    """Returns the teacher of each stage that has one."""
    teachers, by_path = {}, dict[Path, Teacher]()
    for number, stage in enumerate(recipe.all_stages):
        if path := stage.train.teacher:
            if path not in by_path:
                stored = read_teacher(path, stage.train)
                by_path[path] = Teacher(path, stored.model, seen_by(stored, path, threads), threads)
            if run and identity(file.find(path)) in (identity(run.best), identity(run.last)):
                raise stage.train.error("this run would replace its own teacher. Choose another --out.", "teacher")
            teachers[number] = by_path[path]
    if not teachers and any(stage.train.distillation for stage in recipe.all_stages):
        log.warning("There is no teacher, so the net learns from its labels alone. Name one with train.teacher=RUN.")
    return teachers


def _adapted_checkpoint(net: Path | None, overrides: list[Override], run: Run) -> Checkpoint:
    checkpoint = Checkpoint.load(run.last)
    earlier = [override for override in checkpoint.overrides if override not in overrides]
    if net is None and not run.ranks.broadcast(run.net.exists()):
        run.restart(checkpoint.recipe, checkpoint.progress.epochs)
    # The run's net.yaml has the earlier overrides in it, and perhaps the user's edits.
    with using_backbones(checkpoint.recipe.backbones):
        recipe = read_recipe(net, earlier + overrides) if net else read_recipe(run.net, overrides)
    if (path := recipe.data.path) and path.name == run.arrays.name and not path.exists() and run.arrays.exists():
        recipe.data.path = run.arrays.resolve()  # the run has moved
    checkpoint.adopt(recipe, earlier + overrides)
    return checkpoint
