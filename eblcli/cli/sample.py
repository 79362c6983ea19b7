from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from eblcli.display.output import note, wants_tables, write_json, write_table
from eblcli.errors import InputError

from . import options

if TYPE_CHECKING:
    import numpy as np

    from eblcli.files import OutputFile
    from eblcli.model.file import Stored

DEFAULT_STEPS, DEFAULT_STEPS_FOR_A_FRAME, DEFAULT_FRAMES = 2000, 10, 12
MAX_CHAINS = 4096


@click.command()
@click.argument("model_path", type=options.PATH, metavar="MODEL")
@click.option("--out", type=options.PATH, metavar="FILE", help="A .png, .gif, .npy or .csv. Default: a new file.")
@click.option("--count", type=click.IntRange(1, 1_000_000), default=36, show_default=True)
@click.option("--steps", type=click.IntRange(1), help=f"Steps of Gibbs sampling. Default: {DEFAULT_STEPS}.")
@click.option("--label", metavar="CLASS", help="Draw this class.")
@click.option("--question", metavar="TEXT", help="Draw pictures and answers that go with it.")
@click.option("--sound", type=options.PATH, metavar="FILE", help="Draw what it hears.")
@click.option("--image", "images", multiple=True, type=options.PATH, metavar="FILE", help="Pictures, or an array.")
@click.option(
    "--keep",
    default="all",
    metavar="PART",
    help="The part of --image to keep: top, bottom, left, right, or X,Y,WIDTH,HEIGHT.",
)
@click.option("--frames", type=click.IntRange(1, 1000), metavar="N", help="Continue --image, or the test sequences.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N")
@options.force
@options.threads
@options.as_json
def sample(
    model_path: Path,
    out: Path | None,
    count: int,
    steps: int | None,
    label: str | None,
    question: str | None,
    sound: Path | None,
    images: tuple[Path, ...],
    keep: str,
    frames: int | None,
    seed: int,
    force: bool,
    threads: int,
    as_json: bool,
) -> None:
    """Draw from an RBM or a belief net: a sheet of samples, or a GIF of their chains. Or draw rows from a density.

    \b
    Examples:
      ebl sample runs/dbn --label 7 --out sevens.gif
      ebl sample runs/rbm --image digit.png --keep top
      ebl sample runs/babyai-dbn --question "What color is the triangle?" --label red
      ebl sample runs/picture-and-sound --sound seven.wav
      ebl sample runs/temporal-rbm --frames 20
      ebl sample runs/density --count 1000 --out rows.csv
    """
    import numpy as np

    from eblcli.data.fields import INPUT, LABEL, QUESTION, CategoricalField, RowField
    from eblcli.display import samples
    from eblcli.files import OutputFile
    from eblcli.inference.real.variable import real_variable
    from eblcli.learning.recipes.recipe import recipe_of
    from eblcli.model import file
    from eblcli.rbm import clamping
    from eblcli.rbm.sampling import Sampler, top_factor

    stored = file.load(model_path)
    model, inputs = stored.model, filter(None, [*images, sound, recipe_of(stored).data.path])
    origin = ("sample", model_path) if out else ()
    is_density = real_variable(model) == INPUT
    default = Path("samples.csv" if is_density else "samples.png")
    output = OutputFile(out or default, force, origin=origin, inputs=inputs, numbered=not out)
    if is_density:
        if steps or frames or images or sound or label is not None or question is not None:
            raise InputError("A density draws whole rows. To complete some, leave cells blank for `ebl predict`.")
        return _write_rows(stored, output, count, seed, threads, as_json)
    if real_variable(model):
        raise InputError(
            "Only a density or an RBM can draw samples. For this model's answers, use `ebl predict --top`."
        )
    if count > MAX_CHAINS:
        raise InputError(f"An RBM can draw at most {MAX_CHAINS:,} samples at once.")
    input, suffix, top = model.net.input, output.path.suffix.lower(), top_factor(model).rbm(model.graph)
    if suffix not in (".png", ".gif", ".npy") or (suffix != ".npy" and isinstance(model.fields.input, RowField)):
        raise InputError("--out must end in .png or .gif for pictures, or in .npy for any samples.")
    if frames and not top.past:
        raise InputError("Only a temporal RBM, one with a `history`, can continue a sequence.")
    if keep != "all" and not images:
        raise InputError("--keep names a part of --image. Give that too.")

    known = {LABEL: clamping.known_label(model, label, count)} if label is not None else {}
    known |= {QUESTION: clamping.known_question(model, question, count)} if question is not None else {}
    if sound:
        from .with_sound import heard

        known |= clamping.known_field(model, model.sound_field, heard(model, sound), count, threads) | known
    if images or top.past:
        known[INPUT] = clamping.known_input(model, _given(stored, images, count, threads), keep, count)
    sampler, last = Sampler(model, known, count, seed), dict[str, np.ndarray]()
    if top.past:
        drawn = sampler.sequence(frames or DEFAULT_FRAMES, steps or DEFAULT_STEPS_FOR_A_FRAME, threads)
        film = drawn.reshape(count, -1, *top.visible.shape).swapaxes(0, 1)
    else:
        chain = list(sampler.chain(steps or DEFAULT_STEPS, threads))
        film, last = np.array([state[INPUT] for state in chain]), chain[-1]
        drawn = film[-1]

    if suffix == ".npy":
        output.write(lambda target: np.save(target, drawn))
    elif suffix == ".gif":
        samples.save_film([samples.sheet(frame, input) for frame in film], output)
    else:
        output.write_picture(samples.film_strips(film.swapaxes(0, 1)) if top.past else samples.sheet(drawn, input))
    note(f"Wrote {output.path}.")

    records: list[dict[str, Any]] = [{"sample": number, "file": str(output.path)} for number in range(count)]
    if language := model.fields.question:
        for record, chances in zip(records, last.get(QUESTION, ()), strict=False):
            record["question"] = language.text(chances.argmax(0).ravel())
    if isinstance(label_type := model.fields.label, CategoricalField):
        for record, chances in zip(records, last.get(LABEL, ()), strict=False):
            record["label"] = label_type.text(chances.argmax(0))
    if not wants_tables(as_json):
        for record in records:
            write_json(record)
    elif len(records[0]) > 2:
        keys = [key for key in records[0] if key != "file"]
        write_table(keys, ([record[key] for key in keys] for record in records), names=len(keys))


def _write_rows(stored: "Stored", output: "OutputFile", count: int, seed: int, threads: int, as_json: bool) -> None:
    import numpy as np

    from eblcli.display.output import csv_text
    from eblcli.learning.recipes.recipe import recipe_of
    from eblcli.tasks.real.rows import RowDensity

    task, suffix = RowDensity(stored.model, recipe_of(stored), threads), output.path.suffix.lower()
    if not task.has_likelihood:
        raise InputError("Only the loss `nll` makes the energy a density that can be drawn from.")
    if suffix not in (".csv", ".npy"):
        raise InputError("--out must end in .csv or .npy for rows.")
    points = task.new_points(count, seed)
    rows = task.rows_of(points)
    if suffix == ".npy":
        output.write(lambda target: np.save(target, points))
    else:
        output.write(csv_text([task.headings, *(row.values() for row in rows)]).encode())
    note(f"Wrote {output.path}.")
    for number, row in enumerate(() if wants_tables(as_json) else rows):
        write_json({"sample": number, "file": str(output.path), "row": row}, flush=False)


def _given(stored: "Stored", files: tuple[Path, ...], count: int, threads: int) -> "np.ndarray":
    """The files' samples, or without files some of the model's own data."""
    import numpy as np

    from eblcli.data.queries import files_of, queries
    from eblcli.data.storage import as_floats
    from eblcli.learning.recipes.recipe import recipe_of

    input, pieces = stored.model.net.input, []
    if not files:
        split = [*input.fit_dataset(recipe_of(stored).data.load(input, threads)).splits.values()][-1]
        return as_floats(split.inputs[split.rows[:count]])
    for query in queries(files_of(list(map(str, files)), options.stdin()), input, threads):
        if isinstance(query, InputError):
            raise query
        pieces.append(as_floats(query.samples[:count]))
    return np.concatenate(pieces)
