"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path

import click


def _threads_or_cores(_: click.Context, __: click.Parameter, threads: int | None) -> int:
    from eblcli.engine.machine import usable_cores

    return threads or usable_cores()


threads = click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    callback=_threads_or_cores,
    metavar="N",
    help="Default: the cores that this process may use. Results do not depend on it.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON Lines, as in a pipe, also on a terminal.")
assignments = click.argument("assignments", nargs=-1, metavar="[KEY=VALUE]...")
PATH = click.Path(path_type=Path)


def typed_here(assignments: Sequence[str]) -> list[tuple[str, str]]:
    return [(assignment, str(Path.cwd())) for assignment in assignments]
