import io
import sys
from pathlib import Path
from typing import cast

import click

from eblcli.display.output import note, wants_tables
from eblcli.errors import InputError

from . import options


@click.command()
@click.argument("model_path", type=options.PATH, metavar="MODEL")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--top", type=click.IntRange(1), metavar="K", help="Give the K most probable classes.")
@click.option("--format", type=click.Choice(["table", "json", "csv"], case_sensitive=False))
@options.threads
@options.as_json
def predict(
    model_path: Path, inputs: tuple[str, ...], top: int | None, format: str | None, threads: int, as_json: bool
) -> int:
    """Answer for images, or for the rows of arrays.

    INPUT is an image, a folder of images, or an array file. `-` reads paths, one a line, or one image's bytes, from
    stdin. An input that cannot be read is reported, the rest go on, and the exit status is 2.

    \b
    Examples:
      ebl predict runs/shapes drawing.png --top 3
      find . -name '*.png' | ebl predict runs/shapes - --format csv
    """
    import numpy as np

    from eblcli.data.queries import files_of, queries
    from eblcli.display.predictions import PredictionWriter, records_of
    from eblcli.inference.answers import Scorer
    from eblcli.model import file

    model = file.load(model_path).model
    if top and not model.task.classes:
        raise InputError("--top ranks classes, and this model gives real values.")
    scorer, status = Scorer(model, threads), 0
    writer = PredictionWriter(format or ("table" if wants_tables(as_json) else "json"))
    for query in queries(files_of(inputs, cast(io.BufferedReader, sys.stdin.buffer)), model.net.input, threads):
        if isinstance(query, InputError):
            note(f"Error: {query}")
            status = query.exit_status
            continue
        for rows, scores in scorer.in_pieces(query.samples, np.arange(len(query.samples))):
            writer.write(list(records_of(model, [query.name(row) for row in rows], scores, top)))
    return status
