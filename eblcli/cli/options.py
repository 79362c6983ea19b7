"""Options that several commands share."""

import glob
import io
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import click
from click.shell_completion import CompletionItem

from eblcli.config.command_line import Number

SHARED_BY_RANKS = ("train", "sweep", "detect")  # only these commands start MPI


def _threads_or_cores(context: click.Context, _: click.Parameter, threads: int | None) -> int:
    from eblcli.engine.ranks import ALONE, launched

    is_shared = context.command.name in SHARED_BY_RANKS and not context.resilient_parsing  # not while completing
    ranks = launched() if is_shared else ALONE
    return threads or ranks.cores()


def nets(_: click.Context, __: click.Parameter, begun: str) -> list[CompletionItem]:
    """For shell completion: the shipped nets that begin so, or else files."""
    from eblcli.learning.recipes.recipe import shipped_nets

    names = [name for name in shipped_nets() if name.startswith(begun)]
    if names and not any(Path().glob(f"{glob.escape(begun)}*.y*ml")):
        return list(map(CompletionItem, names))
    return [CompletionItem(begun, type="file")]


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
        "--scales", type=click.IntRange(1, 200), metavar="N", help="Exactly N levels. Default: the model's."
    )
    min_size = click.option(
        "--min-size",
        type=HEIGHT,
        metavar="HEIGHT",
        help="The least height of objects, in pixels. Default: the model's.",
    )
    max_size = click.option(
        "--max-size", type=HEIGHT, metavar="HEIGHT", help="The greatest height of objects. Default: the image's."
    )
    return scales(min_size(max_size(command)))


as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON Lines, as in a pipe, also on a terminal.")
force = click.option("--force", is_flag=True, help="Replace the output if it exists. Your data is never replaced.")
assignments = click.argument("assignments", nargs=-1, metavar="[KEY=VALUE]...")
PATH = click.Path(path_type=Path)


def stdin() -> io.BufferedReader:
    return cast(io.BufferedReader, sys.stdin.buffer)


def as_typed(*words: object) -> str:
    """Quoted for the user's shell, in advice that is to be pasted. Windows' cmd knows no single quotes."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(list(map(str, words)))
