from pathlib import Path

import click

from eblcli.display.output import note
from eblcli.errors import InputError

from . import options


@click.command()
@click.argument("model_path", type=options.PATH, metavar="MODEL")
@click.option("--out", type=options.PATH, metavar="ONNX", help="Default: a new model.onnx.")
@click.option("--node", metavar="NAME", help="Export only this node or layer (NODE.NUMBER), such as an encoder.")
@options.force
def export(model_path: Path, out: Path | None, node: str | None, force: bool) -> None:
    """Write a model as ONNX.

    The graph takes float32 [batch, channels, rows, columns] from 0 to 1, and its first output is the energies. That of
    a dense detector takes a scaled picture, and gives its boxes.

    \b
    Examples:
      ebl export runs/shapes --out shapes.onnx
      ebl export runs/psd --node guess
    """
    from eblcli.exchange.onnx_model import to_onnx
    from eblcli.files import OutputFile
    from eblcli.model import file

    if out and out.suffix.lower() != ".onnx":
        raise InputError(f"{out} should end in .onnx.")
    origin = ("export", model_path, node or "") if out else ()
    output = OutputFile(out or Path("model.onnx"), force, origin=origin, numbered=not out)
    exported = to_onnx(file.load(model_path).model, node)
    output.write(exported.SerializeToString())
    note(f"Wrote {output.path}, with the outputs: {', '.join(result.name for result in exported.graph.output)}.")
