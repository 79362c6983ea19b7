import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from eblcli.data.fields import ClassField
from eblcli.display.output import note, wants_tables
from eblcli.errors import InputError
from eblcli.files import OutputFile

from . import options

if TYPE_CHECKING:
    import numpy as np


@click.command()
@click.argument("model_path", type=options.PATH, metavar="MODEL")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--question", metavar="TEXT", help="For a model that answers questions about its input.")
@click.option("--top", type=click.IntRange(1), metavar="K", help="Give the K most probable classes.")
@click.option("--node", metavar="NAME", help="Give this node, layer (NODE.NUMBER) or latent variable as the output.")
@click.option("--out", type=options.PATH, metavar="NPY", help="Write only the outputs, as one array.")
@click.option("--reject", type=options.Number(), metavar="ENERGY", help="Mark inputs of higher energy as `rejected`.")
@click.option("--rank", is_flag=True, help="Wait for all inputs, and give those of the highest energy first.")
@click.option("--format", type=click.Choice(["table", "json", "csv"], case_sensitive=False))
@options.force
@options.threads
@options.as_json
def predict(
    model_path: Path,
    inputs: tuple[str, ...],
    question: str | None,
    top: int | None,
    node: str | None,
    out: Path | None,
    reject: float | None,
    rank: bool,
    format: str | None,
    force: bool,
    threads: int,
    as_json: bool,
) -> int:
    """Answer for images, or for the rows of arrays.

    INPUT is an image, a folder of images, or an array file. `-` reads paths, one a line, or the bytes of images, from
    stdin. Every frame of a file is answered. An input that cannot be read is reported, the rest go on, and the exit
    status is 2.

    \b
    Examples:
      ebl predict runs/shapes drawing.png --top 3
      find . -name '*.png' | ebl predict runs/shapes - --format csv
      ebl predict runs/babyai scene.png --question "What color is the triangle?"
      ebl predict runs/psd patches.npy --node guess --out codes.npy
    """
    from eblcli.api.predicting import prediction_of
    from eblcli.data.queries import files_of, queries
    from eblcli.data.questions import QuestionReader
    from eblcli.data.storage import Pile
    from eblcli.display.predictions import PredictionWriter, records_of
    from eblcli.inference.answers import Predictor, default_output
    from eblcli.model import file

    model = file.load(model_path).model
    if top and not (model.answer and isinstance(model.fields.label, ClassField)):
        raise InputError("--top ranks classes, and this model gives real values or strings.")
    if out and (top or rank or reject is not None or format):
        raise InputError("--out writes the outputs alone, so it does not go with --top, --rank, --reject or --format.")
    if out and (out.suffix.lower() != ".npy" or not out.parent.is_dir()):
        raise InputError(f"--out must name a .npy file in a folder that exists, which {out} is not.")
    output = OutputFile(out, force, inputs=filter(os.path.isfile, inputs)) if out else None
    node = node or (default_output(model) if out else model.net.output)
    predictor, questions = Predictor(model, threads, node, alone=bool(out)), QuestionReader(model.fields.question)
    questions.read(question, 1)  # a mistake in it is found before any input is read
    for name, latent in model.structure.latent.items():
        if latent.marginalize and latent.shape:
            note(f"'{name}' is marginalised only in training. These results are at its least energy.")

    writer = PredictionWriter(format or ("table" if wants_tables(as_json) else "json"))
    held, pile, status = list[dict](), Pile(), 0
    for query in queries(files_of(inputs, options.stdin()), model.net.input, threads):
        if isinstance(query, InputError):
            if out:  # a missing row would shift all later ones
                raise query
            note(f"Error: {query}")
            status = query.exit_status
            continue
        for start in range(0, len(query.samples), predictor.at_once):
            samples = query.samples[start : start + predictor.at_once]
            asked = questions.read(question, len(samples))
            if out:
                pile.add(predictor.all(samples, given=asked.arrays)["output"])
                continue
            rows = range(start, start + len(samples))
            names, frames = list(map(query.name, rows)), list(map(query.frame, rows))
            records = records_of(names, frames, prediction_of(predictor, samples, asked), model.fields.classes, top)
            if reject is not None:
                records = [record | {"rejected": not record["energy"] <= reject} for record in records]
            (held.extend if rank else writer.write)(records)
    if held:
        writer.write(sorted(held, key=lambda record: -record["energy"]))
    if output and node:
        _save(pile.finish(), model.trial[node].shape, output)
        note(f"Wrote '{node}' for {len(pile):,} inputs to {out}.")
    return status


def _save(outputs: "np.ndarray", shape: tuple[int, ...], output: OutputFile) -> None:
    """Maps get their shape back. Anything else stays a row for each input."""
    import numpy as np

    is_maps = shape[1:] != (1, 1) and outputs[:1].size == np.prod(shape)
    output.write(lambda file: np.save(file, outputs.reshape(-1, *shape) if is_maps else outputs))
