import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from eblcli.display.output import note, wants_tables, write_json
from eblcli.errors import InputError, suggest

from . import options

if TYPE_CHECKING:
    from eblcli.data.source import Data

NAMES_A_KEY = re.compile(r"\w=\w|`(target|ignore|images)`")


@click.command()
@click.argument("arguments", nargs=-1, metavar="[NAME] [KEY=VALUE]...", shell_complete=options.nets)
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="Your data, in place of the net's own.")
@click.option("--out", type=options.PATH, default="net.yaml", show_default=True, metavar="FILE")
@options.force
@options.threads
@options.as_json
def new(arguments: tuple[str, ...], data: Path | None, out: Path, force: bool, threads: int, as_json: bool) -> None:
    """Write a net to start from: the one that suits your data, or a shipped one.

    Without NAME, it looks at the data, chooses a net, and says why and about how long that will train. KEY=VALUE
    says how to read the data, with the keys of a net's `data` section.

    \b
    Examples:
      ebl new --data my-photos
      ebl new --data houses.csv target=price
      ebl new lenet5 --data mnist
    """
    from eblcli.files import OutputFile

    name = arguments[0] if arguments and "=" not in arguments[0] else None
    assignments = [assignment.removeprefix("data.") for assignment in arguments[name is not None :]]
    text = "" if name is None else _shipped_text(name)
    if not data and (not text or assignments):
        raise InputError(
            "Say where your data is, as in `ebl new --data my-photos`, and ebl chooses a net for it. "
            "Or copy a shipped net by its name alone, as in `ebl new lenet5`."
        )
    output = OutputFile(out, force, inputs=[data] if data and data.is_file() else [])
    if data:
        from eblcli.api.new_net.net_text import with_data

        source, keys = _source(data, assignments)
        path = (data if out.parent == Path() and not str(data).startswith("~") else data.resolve()).as_posix()
        text = with_data(text, path, keys) if text else _chosen_text(source, path, keys, out, threads, as_json)
    output.write(text.encode())
    note(f"Wrote {out}. To train it: ebl train {options.as_typed(out)}")


def _shipped_text(name: str) -> str:
    from eblcli.learning.recipes.recipe import shipped_nets

    shipped, plain = shipped_nets(), name.lower().removesuffix(".yaml")
    if plain in shipped:
        return shipped[plain].read_text(encoding="utf-8")
    as_data = f"To choose a net for that data: ebl new --data {options.as_typed(name)}"
    raise InputError(
        f"There is no shipped net '{plain}'. {as_data if os.path.lexists(name) else suggest(plain, shipped)}"
    )


def _source(path: Path, assignments: list[str]) -> tuple["Data", dict[str, Any]]:
    """Returns the `data` section, and those of its keys that were typed."""
    from eblcli.config.overrides import from_assignments
    from eblcli.data.source import Data

    settings = from_assignments(assignments)
    if taken := settings.keys() & {*Data.alternatives}:
        raise InputError(f"--data says where the data is, so leave out `{min(taken)}`.")
    source = Data.model_validate(settings)
    typed = source.model_dump(mode="json", exclude_unset=True, by_alias=True)
    return source.model_copy(update={"path": path.resolve()}), typed


def _chosen_text(source: "Data", path: str, keys: dict[str, Any], out: Path, threads: int, as_json: bool) -> str:
    from eblcli.api.new_net.proposal import propose

    try:
        proposal = propose(source, path, keys, threads)
    except InputError as error:
        if NAMES_A_KEY.search(str(error)):
            raise InputError(f"{error} Here, add such keys to the command: ebl new --data PATH KEY=VALUE") from None
        raise
    note("\n".join([proposal.reason, *proposal.notes]))
    if not wants_tables(as_json):
        record = {"net": str(out), "template": proposal.template, "reason": proposal.reason}
        write_json(record | {"seconds": round(proposal.seconds), "download_megabytes": proposal.download_megabytes})
    return proposal.text
