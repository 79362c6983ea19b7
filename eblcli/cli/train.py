import signal
from pathlib import Path

import click

from eblcli.display.output import note
from eblcli.errors import Interrupted

from . import options


@click.command()
@click.argument("net", default="", metavar="NET", shell_complete=options.nets)
@options.assignments
@click.option("--out", type=options.PATH, metavar="RUN", help="The run folder. Default: runs/NAME, then runs/NAME-2.")
@click.option("--resume", is_flag=True, help="Continue a stopped run exactly: the one in --out, or else NET's latest.")
@click.option(
    "--from",
    "weights_from",
    type=options.PATH,
    metavar="MODEL",
    help="Begin a new run, at epoch 1, from these weights.",
)
@click.option("--seed", type=click.IntRange(0), metavar="N", help="The same as seed=N.")
@options.force
@options.threads
@options.as_json
def train(
    net: str,
    assignments: tuple[str, ...],
    out: Path | None,
    resume: bool,
    weights_from: Path | None,
    seed: int | None,
    force: bool,
    threads: int,
    as_json: bool,
) -> None:
    """Train a net.

    NET is a YAML file, or the name of a shipped one. KEY=VALUE overrides one of its keys.

    \b
    Examples:
      ebl train shapes
      ebl train lenet5 data.path=mnist train.epochs=3
      ebl train runs/lenet5 --resume
      mpiexec -n 4 ebl train lenet7 train.batch=64
    """
    from eblcli.api.training import Training
    from eblcli.display.training import TrainingDisplay
    from eblcli.engine.ranks import launched
    from eblcli.learning.recipes.recipe import typed_here
    from eblcli.model.summary import weight_count

    if not net or ("=" in net and not Path(net).exists()):
        if not (resume and out):
            raise click.UsageError("Name a net first, as in: ebl train shapes")
        net, assignments = str(out), (*filter(None, [net]), *assignments)
    overrides = typed_here([*assignments, *([] if seed is None else [f"seed={seed}"])])
    training = Training(net, overrides, threads, out, resume, weights_from, launched(), force)
    if resume and not training.is_resumed:
        note("There is no checkpoint to resume, so training starts from the beginning.")
    checkpoint, dataset, folder = training.checkpoint, training.dataset, options.as_typed(training.run.folder)
    progress, epochs = checkpoint.progress, sum(stage.train.epochs for stage in checkpoint.recipe.all_stages)
    if training.is_finished:
        advice = "Its head is solved." if checkpoint.train.solve else "Raise train.epochs to go on."
        note(f"{folder} is finished after {progress.epochs} epochs: nothing to do. {advice}")
        return
    counts = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
    note(f"Run {folder}: {weight_count(checkpoint.model):,} weights; samples: {counts}.")

    try:
        trainer = training.trainer()

        def stop(*_: object) -> None:
            """A second Ctrl-C does not wait. The files are whole at every moment."""
            if trainer.stop.is_set() or not trainer.is_training:
                raise KeyboardInterrupt
            trainer.stop.set()

        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)
        with TrainingDisplay(epochs, trainer.epochs_done, as_json) as display:
            for metrics in trainer.epochs(display.status):
                display.epoch(metrics, trainer.task)
    except (Interrupted, KeyboardInterrupt) as stopped:
        raise Interrupted(f"{str(stopped) or 'Stopped.'} To go on: ebl train {folder} --resume") from None
    if progress.epochs - progress.stage_start < checkpoint.train.epochs and not progress.is_reached:
        note(f"Stopped early: {progress.epochs - progress.best_epoch} epochs brought no better model.")
    kept = "The model is ready" if checkpoint.train.solve else f"The best model is from epoch {progress.best_epoch}"
    note(f"{kept}. To test it: ebl eval {folder}")
