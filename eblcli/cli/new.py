import json
import re
from pathlib import Path

import click

from eblcli.display.output import note
from eblcli.errors import InputError, suggest

from . import options

SOURCE_LINE = re.compile(r"^  (generate|fetch):.*$", re.MULTILINE)


@click.command()
@click.argument("name", shell_complete=options.nets)
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="Your data, in place of the net's own.")
@click.option("--out", type=options.PATH, default="net.yaml", show_default=True, help="It is never overwritten.")
def new(name: str, data: Path | None, out: Path) -> None:
    """Copy a shipped net, with its comments, to start from.

    \b
    Example:
      ebl new lenet5 --data mnist
    """
    from eblcli.learning.recipe import shipped_nets

    shipped, name = shipped_nets(), name.lower().removesuffix(".yaml")
    if name not in shipped:
        raise InputError(f"There is no shipped net '{name}'. {suggest(name, shipped)}")
    text = shipped[name].read_text(encoding="utf-8")
    if data:
        path = data if out.parent == Path() else data.resolve()
        text = SOURCE_LINE.sub(lambda _: f"  path: {json.dumps(str(path), ensure_ascii=False)}", text, count=1)
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{out} exists already. Move it away, or choose another --out.") from None
    note(f"Wrote {out}. To train it: ebl train {options.as_typed(out)}")
