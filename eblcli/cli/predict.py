import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from eblcli.config.command_line import Number
from eblcli.display.output import note, outlive_reader, wants_tables
from eblcli.errors import InputError
from eblcli.files import OutputFile

from . import options

if TYPE_CHECKING:
    import numpy as np


@click.command()
@click.argument("model_path", type=options.PATH, metavar="MODEL")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--question", metavar="TEXT", help="For a model that answers questions about its input.")
@click.option("--sound", type=options.PATH, metavar="FILE", help="For a model that takes a sound beside its input.")
@click.option("--top", type=click.IntRange(1), metavar="K", help="Give the K best classes, or minima of a `value`.")
@click.option("--node", metavar="NAME", help="Give this node, layer (NODE.NUMBER) or latent variable as the output.")
@click.option("--out", type=options.PATH, metavar="NPY", help="Write only the outputs, as one array.")
@click.option("--reject", type=Number(), metavar="ENERGY", help="Mark inputs of higher energy as `rejected`.")
@click.option("--rank", is_flag=True, help="Wait for all inputs, and give those of the highest energy first.")
@click.option("--masks", type=options.PATH, metavar="DIR", help="Write each picture's mask, as a PNG of its size.")
@click.option("--heat-map", type=options.PATH, metavar="DIR", help="Draw on each picture where the evidence lies.")
@click.option("--format", type=click.Choice(["table", "json", "csv"], case_sensitive=False))
@options.force
@options.threads
@options.as_json
def predict(
    model_path: Path,
    inputs: tuple[str, ...],
    question: str | None,
    sound: Path | None,
    top: int | None,
    node: str | None,
    out: Path | None,
    reject: float | None,
    rank: bool,
    masks: Path | None,
    heat_map: Path | None,
    format: str | None,
    force: bool,
    threads: int,
    as_json: bool,
) -> int:
    """Answer for images and recordings, or for the rows of tables and arrays.

    INPUT is an image, a recording, a folder of them, a table or an array. `-` reads paths, one a line, or the bytes of
    images, from stdin. Every frame of a file is answered. An input that cannot be read is reported, the rest go on,
    and the exit status is 2.

    \b
    Examples:
      ebl predict runs/shapes drawing.png --top 3
      ebl predict runs/flowers holiday/ --heat-map heat
      ebl predict runs/cells slides/ --masks masks
      ebl predict runs/sales sales.csv --format csv
      find . -name '*.png' | ebl predict runs/shapes - --format csv
      ebl predict runs/babyai scene.png --question "What color is the triangle?"
      ebl predict runs/psd patches.npy --node guess --out codes.npy
    """
    from eblcli.data.fields import INPUT, LABEL
    from eblcli.data.queries import files_of, queries, recording_suffixes
    from eblcli.data.questions import QuestionReader
    from eblcli.data.sources.new_rows import Target
    from eblcli.data.storage import Pile
    from eblcli.display.heat_maps import HeatMapWriter
    from eblcli.display.picture_folder import PictureFolders
    from eblcli.display.predictions import PredictionWriter, records_of
    from eblcli.inference.answers import Predictor, default_output
    from eblcli.learning.recipes.recipe import recipe_of
    from eblcli.model import file
    from eblcli.tasks.forecast.task import Forecast
    from eblcli.tasks.registry import task_of

    stored = file.load(model_path)
    stored.model.weights.flags.writeable = False  # so that they are packed only once
    model, recipe = stored.model, recipe_of(stored)
    task, label = task_of(model, recipe, threads), model.fields.label
    target = Target(label, recipe.data.target) if label and model.answer == LABEL and not out else None
    writer = PredictionWriter(format or ("table" if wants_tables(as_json) else "json"), task.occasional_columns)
    if masks or (task.takes_whole_pictures and not (node and out)):
        from .predict_masks import predict_masks

        if top or node or out or rank or heat_map or question or reject is not None:
            raise InputError("Masks go only with --masks and --format.")
        return predict_masks(task, inputs, masks, force, writer)
    if isinstance(task, Forecast):
        from .predict_forecast import predict_forecasts

        if top or node or out or rank or heat_map or question or reject is not None:
            raise InputError("A forecast goes only with --format.")
        return predict_forecasts(task, inputs, writer)
    if top and not task.ranks_answers:
        raise InputError("--top ranks classes, or the minima of a `value` factor. This model has one answer.")
    if out and (top or rank or reject is not None or format or heat_map):
        others = "--top, --rank, --reject, --heat-map or --format"
        raise InputError(f"--out writes the outputs alone, so it does not go with {others}.")
    if out and (out.suffix.lower() != ".npy" or not out.parent.is_dir()):
        raise InputError(f"--out must name a .npy file in a folder that exists, which {out} is not.")
    output = OutputFile(out, force, inputs=filter(os.path.isfile, inputs)) if out else None
    node = node or (default_output(model) if out else model.net.output)
    predictor, questions = Predictor(model, threads, node, alone=bool(out)), QuestionReader(model.fields.question)
    questions.read(question, 1)  # a mistake in it is found before any input is read
    for name, latent in model.structure.latent.items():
        if latent.marginalize and latent.shape:
            note(f"'{name}' is marginalised only in training. These results are at its least energy.")

    if heat_map:
        heat_maps = HeatMapWriter(model.net.input, heat_map, PictureFolders(force, inputs))
        heat_of = task.heat_mapper()
        heat_map.mkdir(parents=True, exist_ok=True)
        outlive_reader()

    held, pile, status = list[dict](), Pile(), 0
    files = files_of(inputs, options.stdin(), [heat_map] if heat_map else [], recording_suffixes(model.net.input))
    if sound or [kind.name for kind in model.further_fields.values()] == ["sound"]:
        from .with_sound import queries_with_sound

        asked_for = queries_with_sound(files, model, sound, threads)
    else:
        asked_for = queries(files, model.net.input, threads, model.further_fields, target)
    for query in asked_for:
        if isinstance(query, InputError):
            if out:  # a missing row would shift all later ones
                raise query
            note(f"Error: {query}")
            status = query.exit_status
            continue
        for start in range(0, len(query.samples), predictor.at_once):
            rows = range(start, min(start + predictor.at_once, len(query.samples)))
            asked = questions.read(question, len(rows))
            arrays = query.part(slice(rows.start, rows.stop)) | asked.arrays
            if out:
                pile.add(predictor.all_of("output", arrays[INPUT], given=arrays))
                continue
            columns: dict = {"input": list(map(query.name, rows)), "frame": list(map(query.frame, rows))}
            prediction = task.predict(predictor, arrays)
            prediction = task.with_top(prediction, predictor, arrays, top) if top else prediction
            if LABEL in arrays:
                prediction = replace(prediction, label_energy=task.label_energies(predictor, arrays, prediction))
            columns |= task.columns(prediction, top)
            if heat_map:
                columns["heat_map"] = list(map(partial(heat_maps.write, query), rows, heat_of(arrays, prediction)))
            if asked.unknown:
                columns["unknown_words"] = [list(asked.unknown)] * len(rows)
            records = records_of(columns)
            if reject is not None:
                records = [record | {"rejected": not record["energy"] <= reject} for record in records]
            (held.extend if rank else writer.write)(records)
    if held:
        writer.write(sorted(held, key=lambda record: -record["energy"]))
    if output and node:
        _save(pile.finish(), model.graph[node].shape, output)
        note(f"Wrote '{node}' for {len(pile):,} inputs to {out}.")
    return status


def _save(outputs: "np.ndarray", shape: tuple[int, ...], output: OutputFile) -> None:
    """Maps get their shape back. Anything else stays a row for each input."""
    import numpy as np

    is_maps = shape[1:] != (1, 1) and outputs[:1].size == np.prod(shape)
    output.write(lambda file: np.save(file, outputs.reshape(-1, *shape) if is_maps else outputs))
