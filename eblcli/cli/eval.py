from collections.abc import Callable, Collection, Sized
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from eblcli.data.fields import TOPIC
from eblcli.display.output import note, wants_tables, write_json
from eblcli.errors import InputError

from . import options

if TYPE_CHECKING:
    from eblcli.data.dataset import Dataset
    from eblcli.data.source import Data
    from eblcli.learning.objectives.losses import Loss
    from eblcli.model.model import Model

Samples = TypeVar("Samples", bound=Sized)


@click.command("eval")
@click.argument("models", nargs=-1, required=True, type=options.PATH, metavar="MODEL...")
@click.option("--data", "data_path", type=options.PATH, help="Other data than the model was trained on.")
@click.option("--split", "split_name", metavar="NAME", help="train, validation or test. Default: test.")
@click.option("--crops", is_flag=True, help="For data with boxes: classify the crops, and do not detect.")
@click.option(
    "--overlap", type=options.Number(0, 1, min_open=True), default=0.5, show_default=True, help="Of a right box."
)
@click.option(
    "--rule", type=click.Choice(["overlap", "uiuc-single", "uiuc-multi"]), default="overlap", help="Of matching."
)
@click.option(
    "--false-alarms",
    type=click.IntRange(0),
    multiple=True,
    default=(10, 31, 100),
    metavar="N",
    help="Give the recall at N.",
)
@click.option(
    "--plot",
    type=options.PATH,
    metavar="PNG",
    help="Draw a detector's precision against recall, or another model's outputs.",
)
@click.option("--chains", type=click.IntRange(2, 100_000), default=100, show_default=True, help="Of an RBM's AIS.")
@click.option("--temperatures", type=click.IntRange(1), default=14_500, show_default=True, help="Of an RBM's AIS.")
@click.option(
    "--same-class", is_flag=True, help="A detector's one class is the data's one class, whatever their names."
)
@options.search
@options.force
@options.threads
@options.as_json
def evaluate(
    models: tuple[Path, ...],
    data_path: Path | None,
    split_name: str | None,
    crops: bool,
    overlap: float,
    rule: str,
    false_alarms: tuple[int, ...],
    plot: Path | None,
    chains: int,
    temperatures: int,
    same_class: bool,
    scales: int | None,
    min_size: float | None,
    max_size: float | None,
    force: bool,
    threads: int,
    as_json: bool,
) -> None:
    """Measure a model's error, an RBM's likelihood, or a detector's precision and recall.

    MODEL is a run folder, which stands for its best model, a model file, or `faces`. On data with boxes, it detects.
    MODEL may then also be a JSON file of detections in COCO's results format.

    Samples that the model was trained on, and their copies, are left out of the score and counted.

    \b
    Examples:
      ebl eval runs/shapes
      ebl eval faces --data boxes.json --overlap 0.3 --plot curve.png
    """
    from eblcli.data.selection import Skips
    from eblcli.data.splits.seen import Seen
    from eblcli.display.embedding import embedding_chart
    from eblcli.display.evaluation import show_tables
    from eblcli.files import OutputFile
    from eblcli.learning.recipes.recipe import recipe_of
    from eblcli.learning.training.format_1 import seen_by
    from eblcli.model import file
    from eblcli.tasks.detect.detector import Detector, Search
    from eblcli.tasks.detect.evaluation import LOWEST_SCORE

    from .scoring import Scoring

    scoring = Scoring(overlap, rule, false_alarms, plot, as_json, force, same_class)
    if plot and plot.suffix.lower() != ".png":
        raise InputError("The plot is a PNG file, so its name should end in .png.")
    if plot and len(models) > 1:
        raise InputError("--plot draws one model. Give each its own command.")
    for path in models:
        if path.suffix.lower() in (".jsonl", ".csv"):
            raise InputError(f"{path} is no model. To score detections, save `ebl detect --format coco` as .json.")
        if path.suffix.lower() == ".json":
            scoring.of_results(path, data_path)
            continue
        stored = file.load(path, may_be_collapsed=True)
        model, recipe = stored.model, recipe_of(stored)
        source = _source(model, recipe.data, data_path)
        if collapse := stored.notes.get(file.COLLAPSE):
            note(f"The training of {path} collapsed: {collapse}")
        found = source.open(model.net.input, skips := Skips(source.strict))
        divide = not data_path or bool(split_name)  # other data is measured whole
        seen = seen_by(stored, path, threads)
        if not crops and model.answer and (scenes := source.boxes(found, divide)):
            name = _chosen_split({scene.split for scene in scenes}, split_name, divide)
            scenes = [scene for scene in scenes if scene.split == name]
            new_scenes, left_out = _unseen(partial(seen.new_scenes, scenes), name, len(scenes))
            search = Search(min_size, max_size, scales, LOWEST_SCORE)
            scoring.of_detector(path, Detector(model, threads), new_scenes, search, left_out)
            continue

        plot_file = plot and OutputFile(plot, force, origin=("eval", path), inputs=filter(None, [source.path]))
        dataset = source.prepare(found, model.net.input, threads, skips, divide)
        name = _chosen_split(dataset.splits, split_name, divide)
        if source is not recipe.data and not seen.applies_to(dataset):
            seen = Seen()
        split = dataset.splits[name]
        split, left_out = _unseen(partial(seen.new_part, split, dataset.fields), name, len(split))
        dataset = replace(dataset, splits=dataset.splits | {name: split})
        dataset = dataset.only(name, "train") if model.rbms else dataset.only(name)  # for the gap in free energy
        dataset = model.net.input.fit_dataset(dataset).with_given_fields_of(model.fields)
        record = {"model": str(path), "split": name, "samples": len(split), "left_out": left_out}
        record |= _measures(model, recipe.loss, dataset, name, threads, chains, temperatures)
        if collapse:
            record["collapsed"] = True
        (show_tables if wants_tables(as_json) else write_json)(record)
        if plot_file:
            from eblcli.display import charts

            chart = embedding_chart(model, dataset.splits[name], dataset.fields, threads)
            plot_file.write_picture(charts.to_image(chart))


def _unseen(new_as: Callable[[str], Samples], name: str, count: int) -> tuple[Samples, int]:
    """Those of a split's `count` samples that may be scored, and how many are left out."""
    new = new_as(name)
    if not len(new) and name != "validation" and len(new := new_as("validation")):
        note("No sample is new to the model. These are validation samples, which training uses to choose a model.")
    if not len(new):
        raise InputError(
            f"The model was trained on all {count:,} of these samples, or on copies of them, so they cannot test it. "
            "Give new data with --data, or measure its training data with --split train."
        )
    if left_out := count - len(new):
        note(f"{left_out:,} of {count:,} samples are left out: the model has seen them, or their copies, in training.")
    return new, left_out


def _source(model: "Model", own: "Data", other: Path | None) -> "Data":

    source = own.elsewhere(other, model.fields.label if model.answer else None) if other else own
    if not source.has_source or (source.path and not source.path.exists()):
        raise InputError(f"{source.path or 'Its own data'} is not there. Say where the data is with --data.")
    return source


def _measures(
    model: "Model", loss: "Loss", dataset: "Dataset", name: str, threads: int, chains: int, temperatures: int
) -> dict[str, Any]:
    from eblcli.display.evaluation import record_of
    from eblcli.learning.measuring.evaluation import Evaluator

    splits = {key: dataset.labelled_as(model.fields, key) for key in dataset.splits} if model.answer else dataset.splits
    evaluator = Evaluator(model, loss, splits[name], threads, splits.get("train"))
    topics = dataset.fields.in_arrays[TOPIC].states if TOPIC in dataset.fields else []
    record = record_of(evaluator.measure(), model.fields.classes, topics)
    if evaluator.rbm_meter:
        record |= evaluator.rbm_meter.log_likelihood(record["free_energy"], chains, temperatures)
    return record


def _chosen_split(present: Collection[str], asked: str | None, is_divided: bool) -> str:
    from eblcli.data.names import SPLIT_WORDS

    name = SPLIT_WORDS.get((asked or "test").lower(), asked)
    if name in present:
        return str(name)
    if not is_divided and len(present) == 1:
        return next(iter(present))
    if not asked and "validation" in present:
        note("The data has no test split. This is its validation split, which training uses to choose a model.")
        return "validation"
    raise InputError(f"The data has no '{name}' split. Choose with --split from: {', '.join(sorted(present))}.")
