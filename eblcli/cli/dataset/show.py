from functools import partial
from pathlib import Path

import click

from eblcli.display.output import wants_tables, write_json
from eblcli.errors import InputError

from .. import options


@click.command()
@click.argument("arguments", nargs=-1, metavar="PATH [KEY=VALUE]...")
@click.option("--out", "--sheet", type=options.PATH, metavar="PNG", help="The contact sheet. Default: NAME-sheet.png.")
@click.option("--boxes", is_flag=True, help="Draw whole images with their boxes.")
@click.option("--distort", metavar="NET|KEYS", help="Draw a net's distortions, or ones such as rotation=15,shift=2.")
@options.force
@options.threads
@options.as_json
def show(
    arguments: tuple[str, ...],
    out: Path | None,
    boxes: bool,
    distort: str | None,
    force: bool,
    threads: int,
    as_json: bool,
) -> None:
    """Count a dataset's classes, sizes and duplicates, and draw a contact sheet.

    PATH is a built dataset, or any source that `build` reads, with the same keys.

    \b
    Examples:
      ebl dataset show photos --distort rotation=15,flip=true
      ebl dataset show datasets/scenes --boxes --out boxes.png
    """
    import numpy as np

    from eblcli.config.overrides import from_assignments
    from eblcli.data.built.building import identities, read_build, straddling
    from eblcli.data.distortions import Distortions
    from eblcli.data.fields import RowField
    from eblcli.display import datasets
    from eblcli.files import OutputFile
    from eblcli.learning.recipes.recipe import find_net, read_recipe

    distortions = None
    if distort:
        typed = "=" in distort and Distortions.model_validate(from_assignments(distort.split(",")))
        distortions = typed or read_recipe(find_net(distort)).train.distortions
    if out and out.suffix.lower() != ".png":
        raise InputError(f"The contact sheet is a PNG file, so {out} should end in .png.")
    settings = read_build(arguments)
    sheet_file = partial(OutputFile, force=force, origin=("dataset show", settings.source), inputs=[settings.source])
    output = sheet_file(out) if out else None  # a table has no sheet, and needs no folder to write to
    dataset, sizes = settings.inspect(threads)
    if boxes and not dataset.scenes:
        raise InputError(f"{settings.source} has no boxes to draw.")

    record = datasets.record_of(dataset, settings.source)
    sums = np.concatenate(list(identities(dataset).values()))
    record |= {"duplicates": len(sums) - len(np.unique(sums)), "in_several_splits": straddling(dataset)}
    box_sizes = [(box.width, box.height) for scene in dataset.scenes for box in scene.boxes or ()]
    record |= {
        key: datasets.spread_of(found) for key, found in (("image_sizes", sizes), ("box_sizes", box_sizes)) if found
    }
    if not isinstance(dataset.fields.input, RowField):
        output = output or sheet_file(Path(f"{settings.source.stem}-sheet.png"), numbered=True)
        output.write_picture(datasets.scene_sheet(dataset) if boxes else datasets.sample_sheet(dataset, distortions))
        record["sheet"] = str(output.path)
    (datasets.show_tables if wants_tables(as_json) else write_json)(record)
