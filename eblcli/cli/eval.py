from pathlib import Path

import click

from eblcli.display.output import note, wants_tables, write_json
from eblcli.errors import InputError

from . import options


@click.command("eval")
@click.argument("models", nargs=-1, required=True, type=options.PATH, metavar="MODEL...")
@click.option("--data", "data_path", type=options.PATH, help="Other data than the model was trained on.")
@click.option("--split", "split_name", metavar="NAME", help="train, validation or test. Default: test.")
@options.threads
@options.as_json
def evaluate(
    models: tuple[Path, ...], data_path: Path | None, split_name: str | None, threads: int, as_json: bool
) -> None:
    """Measure a model's error.

    MODEL is a run folder, which stands for its best model, or a model file.

    \b
    Examples:
      ebl eval runs/shapes
      ebl eval runs/lenet5 --data mnist --split train
    """
    from eblcli.data.names import SPLIT_WORDS
    from eblcli.display.evaluation import record_of, show_tables
    from eblcli.learning.evaluation import Evaluator
    from eblcli.learning.recipe import recipe_of
    from eblcli.model import file

    for path in models:
        stored = file.load(path)
        model, recipe = stored.model, recipe_of(stored)
        source = recipe.data.elsewhere(data_path, model.task) if data_path else recipe.data
        if source.path and not source.path.exists():
            raise InputError(f"{source.path} does not exist. Say where the data is with --data.")
        is_new = source is not recipe.data and not split_name  # then the model has seen none of it
        dataset = source.load(model.net.input, threads, divide=not is_new)
        name = SPLIT_WORDS.get((split_name or "test").lower(), split_name or "")
        if is_new and len(dataset.splits) == 1:
            (name,) = dataset.splits
        if name not in dataset.splits and not split_name and "validation" in dataset.splits:
            note("The data has no test split. This is its validation split, which training uses to choose a model.")
            name = "validation"
        if name not in dataset.splits:
            raise InputError(f"The data has no '{name}' split. Choose with --split from: {', '.join(dataset.splits)}.")

        split = model.net.input.fit_dataset(dataset.only(name)).for_task(model.task, name)
        measures = Evaluator(model, recipe.loss, split, threads).measure()
        record = {"model": str(path), "split": name, **record_of(measures, model.task.classes)}
        (show_tables if wants_tables(as_json) else write_json)(record)
