"""Options that several commands share."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click


class Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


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
HEIGHT = Number(1, 1e6)


def search(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that say which sizes a detector looks for."""
    scales = click.option(
        "--scales", type=click.IntRange(1, 200), metavar="N", help="Exactly N levels. Default: 1.2 apart."
    )
    least = click.option(
        "--min-size", type=HEIGHT, metavar="HEIGHT", help="Of objects, in pixels. Default: the window's."
    )
    most = click.option("--max-size", type=HEIGHT, metavar="HEIGHT", help="Default: the whole image's.")
    return scales(least(most(command)))


as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON Lines, as in a pipe, also on a terminal.")
assignments = click.argument("assignments", nargs=-1, metavar="[KEY=VALUE]...")
PATH = click.Path(path_type=Path)


def typed_here(assignments: Sequence[str]) -> list[tuple[str, str]]:
    return [(assignment, str(Path.cwd())) for assignment in assignments]
