from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from eblcli.display.output import note, wants_tables, write_json
from eblcli.errors import InputError

from . import options

if TYPE_CHECKING:
    from eblcli.detection.scoring import Case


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
@options.search
@options.threads
@options.as_json
def evaluate(
    models: tuple[Path, ...],
    data_path: Path | None,
    split_name: str | None,
    crops: bool,
    chains: int,
    temperatures: int,
    scales: int | None,
    min_size: float | None,
    max_size: float | None,
    threads: int,
    as_json: bool,
    **scoring: Any,
) -> None:
    """Measure a model's error, an RBM's likelihood, or a detector's precision and recall.

    MODEL is a run folder, which stands for its best model, a model file, or `faces`. On data with boxes, it detects.
    MODEL may then also be a JSON file of detections in COCO's results format.

    \b
    Examples:
      ebl eval runs/shapes
      ebl eval faces --data boxes.json --overlap 0.3 --plot curve.png
    """
    from eblcli.data.dataset import Task
    from eblcli.data.selection import Skips
    from eblcli.detection import evaluation
    from eblcli.detection.detector import Detector, Search
    from eblcli.display.embedding import embedding_plot
    from eblcli.display.evaluation import record_of, show_tables
    from eblcli.learning.evaluation import Evaluator
    from eblcli.learning.recipe import recipe_of
    from eblcli.model import file

    if scoring["plot"] and scoring["plot"].suffix.lower() != ".png":
        raise InputError("The plot is a PNG file, so its name should end in .png.")
    if scoring["plot"] and len(models) > 1:
        raise InputError("--plot draws one model. Give each its own command.")
    for path in models:
        if path.suffix.lower() == ".json":
            _score_results(path, data_path, as_json, scoring)
            continue
        stored = file.load(path)
        model, recipe = stored.model, recipe_of(stored)
        task = model.task if model.answer else Task()
        source = recipe.data.elsewhere(data_path, task) if data_path else recipe.data
        if not source.has_source or (source.path and not source.path.exists()):
            raise InputError(f"{source.path or 'Its own data'} is not there. Say where the data is with --data.")
        divide = source is recipe.data or bool(split_name)  # otherwise the model has seen none of it
        skips = Skips(source.strict)
        found = source.open(model.net.input, skips)

        if not crops and model.answer and (scenes := source.boxes(found, divide)):
            name = _chosen_split({scene.split for scene in scenes}, split_name, divide)
            scenes, detector = [scene for scene in scenes if scene.split == name], Detector(model, threads)
            search, names = (
                Search(min_size, max_size, scales, evaluation.LOWEST_SCORE),
                evaluation.names_in_truth(detector, scenes),
            )
            evaluation.warn_of_unreachable(detector, scenes, search, "--min-size ")
            by_class = evaluation.cases_by_class(
                scenes, evaluation.detect_all(detector, scenes, search, "Detecting"), names
            )
            _report({"model": str(path), "split": name, "samples": len(scenes)}, by_class, as_json, **scoring)
            continue
        dataset = source.prepare(found, model.net.input, threads, skips, divide)
        name = _chosen_split(dataset.splits, split_name, divide)
        dataset = model.net.input.fit_dataset(dataset.only(name, *["train"] * bool(model.rbms)))
        dataset = dataset.in_language(model.task.language)
        topics = dataset.task.language.topics if dataset.task.language else []
        splits = {key: dataset.for_task(task, key) if model.answer else own for key, own in dataset.splits.items()}
        evaluator = Evaluator(model, recipe.loss, splits[name], threads, splits.get("train"))
        record = {"model": str(path), "split": name, **record_of(evaluator.measure(), model.task.classes, topics)}
        if evaluator.rbm_meter:
            record |= evaluator.rbm_meter.log_likelihood(record["free_energy"], chains, temperatures)
        (show_tables if wants_tables(as_json) else write_json)(record)
        if scoring["plot"]:
            embedding_plot(model, dataset.splits[name], dataset.task, threads).save(scoring["plot"])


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


def _score_results(path: Path, truth_path: Path | None, as_json: bool, scoring: dict[str, Any]) -> None:
    from eblcli.data.pictures import UNSPLIT
    from eblcli.data.selection import Skips
    from eblcli.data.sources.coco import read_coco
    from eblcli.detection.evaluation import cases_by_class, read_results

    if not truth_path or not truth_path.is_file():
        raise InputError("To score a file of detections, give the COCO file of the true boxes with --data.")
    truth = read_coco({UNSPLIT: truth_path}, None, Skips(strict=False))
    truth.pictures.sort(key=lambda picture: str(picture.id).rjust(24))  # the order in which COCO breaks ties
    by_class = cases_by_class(truth.pictures, read_results(path, truth), truth.classes)
    _report({"model": str(path), "split": UNSPLIT, "samples": len(truth.pictures)}, by_class, as_json, **scoring)


def _report(
    heading: dict[str, Any],
    by_class: dict[str, list["Case"]],
    as_json: bool,
    overlap: float,
    rule: str,
    false_alarms: tuple[int, ...],
    plot: Path | None,
) -> None:
    from eblcli.detection import scoring
    from eblcli.display import scores

    if all(case.difficult.all() for cases in by_class.values() for case in cases):
        raise InputError("These images have no true boxes to find.")
    rules = {
        "overlap": scoring.by_overlap(overlap),
        "uiuc-single": scoring.uiuc_single,
        "uiuc-multi": scoring.uiuc_multi,
    }
    measures, curves = scores.record_of(by_class, rules[rule], false_alarms)
    record = heading | {"rule": f"overlap {overlap:g}" if rule == "overlap" else rule} | measures
    (scores.show_tables if wants_tables(as_json) else write_json)(record)
    if plot:
        scores.plot(curves).save(plot)
