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
@click.option("--out", type=options.PATH, default="net.yaml", show_default=True, metavar="FILE")
@options.force
def new(name: str, data: Path | None, out: Path, force: bool) -> None:
    """Copy a shipped net, with its comments, to start from.

    \b
    Example:
      ebl new lenet5 --data mnist
    """
    from eblcli.files import OutputFile
    from eblcli.learning.recipes.recipe import shipped_nets

    shipped, name = shipped_nets(), name.lower().removesuffix(".yaml")
    if name not in shipped:
        raise InputError(f"There is no shipped net '{name}'. {suggest(name, shipped)}")
    text = shipped[name].read_text(encoding="utf-8")
    if data:
        path = data if out.parent == Path() else data.resolve()
        text = SOURCE_LINE.sub(lambda _: f"  path: {json.dumps(str(path), ensure_ascii=False)}", text, count=1)
    OutputFile(out, force, inputs=[data] if data and data.is_file() else []).write(text.encode())
    note(f"Wrote {out}. To train it: ebl train {options.as_typed(out)}")
