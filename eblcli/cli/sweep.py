from pathlib import Path
from typing import Any

import click

from eblcli.display.output import wants_tables, write_json, write_table
from eblcli.errors import InputError, Interrupted

from . import options


@click.command()
@click.argument("net", shell_complete=options.nets)
@click.argument("assignments", nargs=-1, metavar="[KEY=A,B]...")
@click.option("--seeds", type=click.IntRange(1, 1000), metavar="N", help="Train each trial with N seeds.")
@click.option("--folds", type=click.IntRange(2, 100), metavar="K", help="Cross-validate each trial in K folds.")
@click.option("--random", type=click.IntRange(1), metavar="N", help="Draw N trials. Values may then be LOW..HIGH.")
@click.option(
    "--by",
    metavar="MEASURE",
    help="The validation measure to rank by. Default: the one that chooses a run's best model.",
)
@click.option("--out", type=options.PATH, metavar="DIR", help="Default: runs/NAME-sweep.")
@click.option("--resume", is_flag=True, help="Go on with the sweep in NET or --out, or else NET's latest.")
@options.force
@options.threads
@options.as_json
def sweep(
    net: str,
    assignments: tuple[str, ...],
    seeds: int | None,
    folds: int | None,
    random: int | None,
    by: str | None,
    out: Path | None,
    resume: bool,
    force: bool,
    threads: int,
    as_json: bool,
) -> int:
    """Train with every combination of some settings, and rank them on validation data.

    With --folds, each trial is trained K times, and scored each time on another part of the training samples.
    A run that fails is reported, and the rest go on. The exit status is 1 only if all fail.

    \b
    Examples:
      ebl sweep shapes train.learning_rate=1e-3,1e-2 loss=nll,hinge --seeds 3
      ebl sweep shapes train.learning_rate=1e-4..1e-1 train.epochs=3 --random 10
      ebl sweep net.yaml --folds 5
      ebl sweep runs/shapes-sweep --resume
    """
    from eblcli.api.sweeping import FILE, Sweep, ranking, remove_runs
    from eblcli.engine.ranks import launched
    from eblcli.learning.recipes.recipe import find_net
    from eblcli.learning.records.run import Run

    ranks, is_sweep = launched(), (Path(net) / FILE).exists()
    if is_sweep and out:
        raise InputError(f"{net} is a sweep, and stays where it is. Leave out --out.")
    out, name = Path(net) if is_sweep else out, "" if is_sweep else f"{find_net(net).stem}-sweep"
    home = Run(out, ranks) if out else Run.latest(name, ranks) if resume else None
    earlier = ranks.broadcast(Sweep.load(home.folder) if home and (home.folder / FILE).exists() else None)
    is_replaced = bool(earlier and force and out and not resume and not is_sweep)
    earlier = None if is_replaced else earlier
    if home and not (earlier and resume) and not is_replaced and ranks.rank == 0 and any(home.folder.glob("[!.]*")):
        raise InputError(f"{home.folder} is in use. Continue a sweep there with --resume, or choose another --out.")
    plan = earlier or Sweep.of(find_net(net), assignments)
    is_same_net = is_sweep or str(find_net(net).resolve()) == plan.net
    if earlier and (not is_same_net or list(assignments) not in ([], plan.assignments) or (random and not plan.random)):
        typed = options.as_typed(*plan.assignments)
        raise InputError(f"That sweep is of {plan.net} with {typed}. Only the counts may rise.")
    if earlier and folds not in (None, plan.folds):
        raise InputError(f"That sweep has {plan.folds or 'no'} folds. Start another one.")
    plan.folds = plan.folds or folds
    plan.seeds, plan.random = max(seeds or 1, plan.seeds), max(random or 0, plan.random or 0) or None
    plan.check()
    home = home or Run.create(name, ranks)
    if is_replaced:
        remove_runs(home)
    try:
        records = ranking(plan.trials, plan.run(home, threads, ranks), by)
    except KeyboardInterrupt:
        raise Interrupted(f"Stopped. To go on: ebl sweep {options.as_typed(home.folder)} --resume") from None
    if wants_tables(as_json):
        keys = list(records[0]["settings"])
        headings = ["", *keys, "run", records[0]["measure"].replace("_", " "), "deviation", "failed"]
        write_table(headings, map(_cells, records), names=len(keys) + 2)
        if plan.folds and records[0]["values"]:
            rows = ([key.replace("_", " "), *_spread_cells(key, x)] for key, x in records[0]["measures"].items())
            write_table(["", "mean", "deviation"], rows, f"The best, over {plan.folds} folds")
    else:
        for record in records:
            write_json(record | ({"folds": plan.folds} if plan.folds else {}))
    return 0 if records[0]["values"] else 1


def _spread_cells(measure: str, spread: dict[str, Any]) -> list[str]:
    form = ".2%" if measure.removeprefix("validation_") == "error" else ".4g"
    return ["" if spread[key] is None else format(spread[key], form) for key in ("mean", "deviation")]


def _cells(record: dict[str, Any]) -> list[Any]:
    numbers = _spread_cells(record["measure"], record)
    run = Path(record["runs"][0]).name
    return [record["rank"], *record["settings"].values(), run, *numbers, len(record["failures"]) or ""]
