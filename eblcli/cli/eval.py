from pathlib import Path
from typing import Any

import click

from eblcli.display.output import wants_tables, write_json
from eblcli.errors import InputError

from . import options


class CommandWithTaskOptions(click.Command):
    """Adds the options that tasks declare. It does so only when it is used, so that `ebl --help` imports no task."""

    def get_params(self, context: click.Context) -> list[click.Parameter]:
        from eblcli.tasks.registry import TASKS

        declared = {option.name: option for kind in TASKS.values() for option in kind.eval_options}
        *own, help_option = super().get_params(context)
        return [*own, *declared.values(), help_option]


@click.command("eval", cls=CommandWithTaskOptions)
@click.argument("models", nargs=-1, required=True, type=options.PATH, metavar="MODEL...")
@click.option("--data", "data_path", type=options.PATH, help="Other data than the model was trained on.")
@click.option("--split", "split_name", metavar="NAME", help="train, validation or test. Default: test.")
@click.option(
    "--plot",
    type=options.PATH,
    metavar="PNG",
    help="Draw a detector's precision against recall, or another model's outputs.",
)
@click.option("--new-data", "is_new_data", is_flag=True, help="Vouch for the data, where the model cannot tell.")
@click.option("--sound", type=options.PATH, help="Other sounds to pair the samples with.")
@click.option("--without", metavar="FIELD", help="Leave out `input` or a further field, if the net has learnt to.")
@options.force
@options.threads
@options.as_json
@options.search
def evaluate(
    models: tuple[Path, ...],
    data_path: Path | None,
    split_name: str | None,
    plot: Path | None,
    force: bool,
    threads: int,
    as_json: bool,
    **task_options: Any,
) -> None:
    """Measure a model: its error, its likelihood, or its precision and recall.

    MODEL is a run folder, which stands for its best model, a model file, or `faces`. On data with boxes, it detects.
    MODEL may then also be a JSON file of detections in COCO's results format.

    With labels, the main measure comes with its 95% interval, and with a baseline: the score of the trivial answer.
    Samples that the model was trained on, and their copies, are left out of the score and counted.

    \b
    Examples:
      ebl eval runs/shapes
      ebl eval faces --data boxes.json --overlap 0.3 --plot curve.png
    """
    from eblcli.files import OutputFile
    from eblcli.tasks.detect.scores import evaluate_results_file
    from eblcli.tasks.evaluation import Request
    from eblcli.tasks.registry import task_to_evaluate

    if plot and plot.suffix.lower() != ".png":
        raise InputError("The plot is a PNG file, so its name should end in .png.")
    if plot and len(models) > 1:
        raise InputError("--plot draws one model. Give each its own command.")
    for path in models:
        if path.suffix.lower() in (".jsonl", ".csv"):
            raise InputError(f"{path} is no model. To score detections, save `ebl detect --format coco` as .json.")
        if path.suffix.lower() == ".json":
            plot_file = plot and OutputFile(plot, force)
            evaluation = evaluate_results_file(path, data_path, task_options)
        else:
            request = Request(path, data_path, split_name, task_options, threads)
            plot_file = plot and OutputFile(plot, force, origin=("eval", path), inputs=request.files())
            evaluation = task_to_evaluate(request, threads).evaluate(request)
            if request.collapse:
                evaluation.record["collapsed"] = True
        if wants_tables(as_json):
            evaluation.show()
        else:
            write_json(evaluation.record)
        if plot_file:
            from eblcli.display import charts

            plot_file.write_picture(charts.to_image(evaluation.chart()))
