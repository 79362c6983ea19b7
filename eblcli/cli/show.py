from pathlib import Path
from typing import TYPE_CHECKING

import click

from eblcli.display.output import note
from eblcli.errors import InputError

from . import options

if TYPE_CHECKING:
    from PIL.Image import Image

    from eblcli.display.subject import Subject


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="MODEL... [INPUT]")
@click.option("--input", "given", metavar="FILE", help="A picture, or an array whose first row is taken.")
@click.option("--question", metavar="TEXT", help="With an input, for a model that answers questions.")
@click.option("--out", type=options.PATH, metavar="FILE", help="An .html, a .png or a .gif. Default: a new file here.")
@options.force
@options.threads
def show(
    paths: tuple[Path, ...], given: str | None, question: str | None, out: Path | None, force: bool, threads: int
) -> None:
    """Look inside a model, or report on runs.

    \b
    .html  A run's report, or a comparison of several. The default for run folders.
    .png   Kernels and tables; with an input, every layer's state and each answer's
           energy; for a 1-D or 2-D problem, the energy surface. The default otherwise.
    .gif   For a 1-D or 2-D problem, the energy surface as training digs it out.

    \b
    Examples:
      ebl show runs/shapes runs/shapes-2
      ebl show runs/shapes drawing.png --out states.png
      ebl show runs/spirals --out digging.gif
    """
    from eblcli.api import report
    from eblcli.display import samples
    from eblcli.display.subject import Subject
    from eblcli.files import OutputFile

    if len(paths) > 1 and not given and not paths[-1].is_dir() and paths[-1].suffix not in (".safetensors", ""):
        paths, given = paths[:-1], str(paths[-1])
    is_report = len(paths) > 1 or (paths[0].is_dir() and not given)
    name = "runs" if len(paths) > 1 else paths[0].resolve().stem
    default = Path(f"{name}.html" if is_report else f"{name}-{'states' if given else 'inside'}.png")
    suffix = (out or default).suffix.lower()
    if suffix not in (".html", ".htm", ".png", ".gif"):
        raise InputError("--out must end in .html, .png or .gif.")
    if (given and suffix != ".png") or (len(paths) > 1 and suffix in (".png", ".gif")) or (question and not given):
        raise InputError("Several runs make an .html page, and one model with an input makes a .png.")
    subjects = [Subject(path, threads) for path in paths]
    inputs = filter(None, [given, *(subject.recipe.data.path for subject in subjects)])
    origin: list[str | Path] = ["show", *paths] if out else []
    output = OutputFile(out or default, force, origin=origin, inputs=inputs, numbered=not out)
    if suffix == ".gif":
        samples.save_film(_film(subjects[0]), output)
    elif suffix == ".png":
        output.write_picture(_picture(subjects[0], given, question))
    else:
        output.write(report.report(subjects).encode())
    note(f"Wrote {output.path}.")


def _picture(subject: "Subject", given: str | None, question: str | None) -> "Image":
    from eblcli.data.queries import files_of, queries
    from eblcli.data.questions import QuestionReader
    from eblcli.display import charts
    from eblcli.display.kernels import kernel_panels
    from eblcli.display.panels import stacked
    from eblcli.display.states import state_panels
    from eblcli.display.surfaces import surface_chart
    from eblcli.learning.diagnostics.surface import has_surface, surface_of

    model = subject.model
    if given:
        query = next(queries(files_of([given], options.stdin()), model.net.input, 1, model.further_fields), None)
        if query is None or isinstance(query, InputError):
            raise query or InputError("No input arrived.")
        asked = QuestionReader(model.fields.question).read(question, 1)
        return stacked(list(state_panels(model, query.part(slice(1)) | asked.arrays)))
    panels = list(kernel_panels(model))
    if has_surface(model):
        try:
            surface = surface_of(model, subject.split, subject.threads)
            panels.insert(0, ("the energy surface", charts.to_image(surface_chart(surface, model))))
        except InputError as error:
            note(f"The energy surface is left out. {error}")
    if not panels:
        raise InputError("This model has no kernels to draw. With an input, its states are drawn.")
    return stacked(panels)


def _film(subject: "Subject") -> list["Image"]:
    import numpy as np

    from eblcli.display import charts
    from eblcli.display.surfaces import film_charts
    from eblcli.learning.diagnostics.surface import has_surface, surface_of
    from eblcli.learning.recipes.recipe import Recipe
    from eblcli.learning.records.run import Run
    from eblcli.model import file
    from eblcli.tasks.registry import task_of

    if not has_surface(subject.model):
        raise InputError(
            "Only a problem of one or two inputs has an energy surface. For an RBM's chain, use ebl sample."
        )
    surface, last = surface_of(subject.model, subject.split, subject.threads), Run(Path(subject.name)).last
    frames, model = surface.film(Recipe.model_validate(subject.settings), len(subject.dataset.splits["train"]), task_of)
    if last.exists() and not np.array_equal(model.weights, file.load(last, may_be_collapsed=True).model.weights):
        note("The film is of a new run from the same seed. It ends elsewhere: is the run unfinished, or begun --from?")
    return charts.to_frames(film_charts(surface, frames))
