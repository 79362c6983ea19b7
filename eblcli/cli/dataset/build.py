from pathlib import Path

import click

from eblcli.display.output import note, wants_tables, write_json

from .. import options


@click.command()
@click.argument("arguments", nargs=-1, metavar="[SOURCE] [KEY=VALUE]...")
@click.option("--out", type=options.PATH, metavar="DIR", help="Default: datasets/NAME.")
@options.force
@click.option("--strict", is_flag=True, help="Stop at an unreadable file, row or box, and do not skip it.")
@options.threads
@options.as_json
def build(arguments: tuple[str, ...], out: Path | None, force: bool, strict: bool, threads: int, as_json: bool) -> None:
    """Turn images, boxes, tables or arrays into a dataset.

    SOURCE is a folder, a data file, or a YAML file of settings; without it, ./dataset.yaml is read. Keys include size,
    fit, color, validation, test, classes, rename, max_per_class, target and patches.

    \b
    Examples:
      ebl dataset build photos size=64 fit=crop
      ebl dataset build houses.csv target=price
    """
    from eblcli.data.built.building import read_build
    from eblcli.data.built.folder import is_built, reserved, write_built
    from eblcli.data.names import SPLIT_WORDS
    from eblcli.display.datasets import record_of, show_tables

    settings = read_build([*arguments, "strict=true"] if strict else arguments)
    name = settings.source.name if settings.source.is_dir() else settings.source.name.partition(".")[0]
    if name.lower() in (*SPLIT_WORDS, "data", "images", "labels", "annotations"):  # which many sources share
        name = f"{settings.source.parent.name}-{name}"
    folder = out or settings.out or Path("datasets", name)
    if not (out or settings.out) and folder.resolve() == settings.source:
        folder = folder.with_name(f"{name}-built")
    with reserved(folder, str(settings.source), force):
        dataset = settings.dataset(threads)
        if is_built(folder):
            note(f"Replacing the dataset in {folder}.")
        write_built(dataset, folder, str(settings.source), force)
    (show_tables if wants_tables(as_json) else write_json)(record_of(dataset, folder))
