from pathlib import Path

import click

from eblcli.display.output import note, wants_tables, write_json
from eblcli.errors import InputError

from . import options


@click.command("import")
@click.argument("conf_path", type=click.Path(exists=True, dir_okay=False, path_type=Path), metavar="FILE.conf")
@click.option("--out", type=options.PATH, metavar="RUN", help="The folder to write. Default: runs/NAME.")
@options.force
@options.as_json
def import_eblearn(conf_path: Path, out: Path | None, force: bool, as_json: bool) -> None:
    """Convert an EBLearn .conf, with its tables and weights.

    It writes net.yaml and, if the file names weights, a model. Commands in back-ticks are never run.

    \b
    Example:
      ebl import best.conf --out old-faces
      ebl detect photo.jpg --model old-faces
    """
    from eblcli.config import document
    from eblcli.exchange.conf import Conf
    from eblcli.exchange.eblearn import convert
    from eblcli.files import OutputFile
    from eblcli.learning.records.run import Run
    from eblcli.model import file

    recipe, model = convert(Conf(conf_path))
    run = Run(out) if out else Run.create(conf_path.stem)
    with run.claim():
        if run.last.exists() or run.metrics.exists():
            raise InputError(f"{run.folder} already holds a run, which an import never replaces. Choose another --out.")
        if run.best.exists() and not model:
            raise InputError(f"{run.best} is the model of another net. Choose another --out.")
        net_file = OutputFile(run.net, force, inputs=[conf_path])
        if model:  # first, since it is the larger, and more likely to fill the disk
            OutputFile(run.best, force)  # only to check, since `file.save` replaces whatever is there
            file.save(file.Stored(model, {"recipe": recipe.plain()}), run.best)
        net_file.write(document.dump(recipe.plain()).encode())
    note(
        f"Wrote {run.net} and {run.best}."
        if model
        else f"Wrote {run.net}. The file names no weights, so there is no model."
    )
    if not wants_tables(as_json):
        write_json({"run": str(run.folder), "net": str(run.net), "model": str(run.best) if model else None})
