from pathlib import Path
from typing import TYPE_CHECKING

import click

from eblcli.display.output import note, wants_tables, write_json
from eblcli.errors import InputError

from . import options

if TYPE_CHECKING:
    from eblcli.learning.recipes.recipe import Recipe
    from eblcli.model.model import Model


@click.command("import")
@click.argument("source", metavar="NAME | FOLDER | FILE.onnx | FILE.conf")
@click.option("--out", type=options.PATH, metavar="RUN", help="The folder to write. Default: runs/NAME.")
@click.option(
    "--classes",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The names of a pretrained net's classes, one on each line.",
)
@click.option("--size", metavar="N | ROWSxCOLUMNS", help="The size of a pretrained net's pictures. Default: its own.")
@click.option(
    "--mean", metavar="N | R,G,B", help="Subtracted from its pictures, in which white is 1. Default: its own."
)
@click.option("--deviation", metavar="N | R,G,B", help="Then divides them. For a net in which white is 255, say 1/255.")
@click.option("--values", "has_values", is_flag=True, help="Its outputs are real values, and not scores of classes.")
@options.force
@options.as_json
def import_model(
    source: str,
    out: Path | None,
    classes: Path | None,
    has_values: bool,
    force: bool,
    as_json: bool,
    **pictures: str | None,
) -> None:
    """Make a model of a pretrained net, or of an EBLearn .conf.

    A name on the Hugging Face hub, a folder with its files, or an ONNX file gives a model that answers with the net's
    own classes, or with its embedding if it has none. A .conf gives net.yaml and, if it names weights, a model. Its
    commands in back-ticks are never run.

    \b
    Examples:
      ebl import timm/resnet18.a1_in1k --out resnet
      ebl predict resnet photo.jpg --top 5
      ebl import net.onnx --classes names.txt --mean 0.5 --deviation 0.5
      ebl import best.conf --out old-faces
    """
    from eblcli.config import document
    from eblcli.files import OutputFile
    from eblcli.learning.records.run import Run
    from eblcli.model import file

    path = Path(source)
    recipe, model = _converted(source, classes, has_values, pictures)
    if model:
        model.weights  # noqa: B018 (reading them may fail, and that should leave no folder behind)
    run = Run(out) if out else Run.create(path.stem if path.is_file() else path.resolve().name)
    with run.claim():
        if run.last.exists() or run.metrics.exists():
            raise InputError(f"{run.folder} already holds a run, which an import never replaces. Choose another --out.")
        if run.best.exists() and not model:
            raise InputError(f"{run.best} is the model of another net. Choose another --out.")
        net_file = OutputFile(run.net, force, inputs=[path] if path.is_file() else [])
        if model:  # first, since it is the larger, and more likely to fill the disk
            OutputFile(run.best, force)  # only to check, since `file.save` replaces whatever is there
            file.save(file.Stored(model, {"recipe": recipe.plain()}), run.best)
        net_file.write(document.dump(recipe.plain()).encode())
    for backbone in recipe.backbones.values():
        note(f"Imported {backbone.credit}.")
    note(
        f"Wrote {run.net} and {run.best}."
        if model
        else f"Wrote {run.net}. The file names no weights, so there is no model."
    )
    if not wants_tables(as_json):
        record = {"run": str(run.folder), "net": str(run.net), "model": str(run.best) if model else None}
        write_json(record | next((backbone.provenance for backbone in recipe.backbones.values()), {}))


def _converted(
    source: str, classes: Path | None, has_values: bool, pictures: dict[str, str | None]
) -> "tuple[Recipe, Model | None]":
    from eblcli.exchange import eblearn, pretrained_model
    from eblcli.exchange.conf import Conf
    from eblcli.extensions import BACKBONE_READERS

    path, suffix = Path(source), Path(source).suffix.lower()
    is_weights = suffix in (*filter(None, BACKBONE_READERS), ".safetensors", ".json", ".bin", ".pt", ".pth", ".ckpt")
    if suffix != ".conf" and (is_weights or not path.is_file()):
        return pretrained_model.convert(source, classes, has_values, **pictures)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if classes or has_values or any(pictures.values()):
        raise InputError(
            "--classes, --values, --size, --mean and --deviation are for pretrained nets. A .conf states its own."
        )
    return eblearn.convert(Conf(path))
