"""Starts or resumes a run. Everything that can be wrong is checked before a folder is made or a kernel compiled."""

from dataclasses import dataclass
from pathlib import Path

from eblcli.engine.ranks import ALONE, Ranks
from eblcli.errors import InputError
from eblcli.model import file

from .checkpoint import Checkpoint, Progress
from .course import Course
from .recipe import Override, Recipe, read_recipe
from .run import Run
from .stepper import Stepper


@dataclass
class Start:
    checkpoint: Checkpoint
    course: Course
    run: Run


def begin(
    net: Path, overrides: list[Override], run: Run | None, weights_from: Path | None, threads: int, ranks: Ranks = ALONE
) -> Start:
    """`run` is where to write, or None for the next numbered folder."""
    return begin_recipe(read_recipe(net, overrides), overrides, run or net.stem, weights_from, threads, ranks)


def begin_recipe(
    recipe: Recipe,
    overrides: list[Override],
    where: Run | str,
    weights_from: Path | None,
    threads: int,
    ranks: Ranks = ALONE,
) -> Start:
    if isinstance(where, Run):
        where.require_unused()
    source = file.load(weights_from).model if weights_from else None
    course = Course(recipe, threads)
    model = course.first_model(source)
    state = Stepper.fresh_state(model, recipe.course[0].train)
    checkpoint = Checkpoint(model, recipe, overrides, course.fingerprint(), state, Progress())
    run = where if isinstance(where, Run) else Run.create(where, ranks)
    run.claim()
    run.require_unused()  # again, since loading the data takes time
    run.save(checkpoint.whole(), run.last)
    run.restart(recipe, 0)
    return Start(checkpoint, course, run)


def resume(net: Path | None, overrides: list[Override], run: Run, threads: int) -> Start:
    """The overrides that the run began with still hold, so they need not be typed again.

    Without `net`, the run's own is used.
    """
    run.claim()
    try:
        return _resume(net, overrides, run, threads)
    except BaseException:
        run.release()
        raise


def _resume(net: Path | None, overrides: list[Override], run: Run, threads: int) -> Start:
    checkpoint = Checkpoint.load(run.last)
    earlier = [override for override in checkpoint.overrides if override not in overrides]
    if net is None:  # the run's own has the earlier overrides in it, and perhaps the user's edits
        if not run.ranks.leaders(run.net.exists()):
            run.restart(checkpoint.recipe, checkpoint.progress.epochs)
        recipe = read_recipe(run.net, overrides)
    else:
        recipe = read_recipe(net, earlier + overrides)
    if (path := recipe.data.path) and path.name == run.arrays.name and not path.exists() and run.arrays.exists():
        recipe.data.path = run.arrays.resolve()  # the run has moved
    checkpoint.adopt(recipe, earlier + overrides)
    course = Course(checkpoint.recipe, threads)
    if course.fingerprint() != checkpoint.fingerprint:
        raise InputError(f"The data has changed since {run.folder} began. To go on from its weights, use --from.")
    run.ranks.collect(None)  # all have read the files that are now written
    run.restart(checkpoint.recipe, checkpoint.progress.epochs)
    run.save(checkpoint.whole(), run.last)
    return Start(checkpoint, course, run)
