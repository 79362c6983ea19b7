"""The HTML report of `ebl show`: one run in full, or several side by side. It looks at validation data only."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

from PIL import Image

from eblcli.config import document
from eblcli.engine.executor import Executor
from eblcli.errors import InputError
from eblcli.inference.answers import Inference
from eblcli.inference.sampling import Sampler, top_factor
from eblcli.learning.diagnostics.surface import Surface, has_surface
from eblcli.learning.measuring.evaluation import Evaluator, Measures, main_measure
from eblcli.learning.records.run import metrics_of, validation_measures
from eblcli.model.net import INPUT
from eblcli.model.summary import summarize, weight_count
from eblcli.modules.rbm import FreeEnergy
from eblcli.tasks.detect import evaluation, scoring
from eblcli.tasks.detect.detector import Detector, Search

from . import charts, samples, scores
from .drawing import as_image, contact_sheet, ink
from .embedding import embedding_plot
from .kernels import kernel_panels
from .markup import Markup, page, picture, table, tag
from .subject import Subject
from .surfaces import surface_picture

log = logging.getLogger(__name__)

MAX_SCENES, WIDEST_MATRIX = 30, 30


def report(subjects: Sequence[Subject]) -> str:
    if len(subjects) > 1:
        body = [
            _overview(subjects),
            *_section("Settings that differ", [_differences(subjects)]),
            *_section("Curves", _curves(subjects)),
        ]
        return page(f"{len(subjects)} runs", *body)
    (subject,), body = subjects, [_overview(subjects), *_section("Curves", _curves(subjects))]
    try:
        for part in (_precision_and_recall, _answers, _outputs):
            body += part(subject)
    except InputError as error:
        log.warning(reason := f"The parts that need the data are left out. {error}")
        body.append(tag("p", reason, class_="aside"))
    body += _section("Samples", _samples(subject))
    body += _section("The net", [charts.diagram(summarize(subject.model))])
    body += _section("Kernels", (_figure(image, caption) for caption, image in kernel_panels(subject.model)))
    return page(subject.name, *body, *_section("Settings", [tag("pre", document.dump(subject.settings))]))


def _section(title: str, parts: Iterator[Markup] | list[Markup]) -> list[Markup]:
    return [tag("h2", title), *content] if (content := list(parts)) else []


def _figure(image: Image.Image, *caption: object) -> Markup:
    return tag("figure", picture(image, "figure"), tag("figcaption", *caption))


def _overview(subjects: Sequence[Subject]) -> Markup:
    rows = []
    for number, subject in enumerate(subjects):
        measures = validation_measures(metrics_of(subject.history, subject.epoch))
        key = main_measure(measures)[0] if measures else ""
        result = f"{key.replace('_', ' ')} {measures[key]:{'.2%' if key == 'error' else '.5g'}}" if key else ""
        name = tag("td", tag("span", "■ ", style=f"color: {ink(number)}"), subject.name)
        weights = weight_count(subject.model)
        rows.append([name, f"{weights:,}", len(subject.history) or "", subject.epoch, result])
    return table(["run", "weights", "epochs done", "best epoch", "validation"], rows)


def _curves(subjects: Sequence[Subject]) -> Iterator[Markup]:
    keys = dict.fromkeys(key for subject in subjects for line in subject.history for key in line)
    for key in sorted((key for key in keys if key not in ("epoch", "stage", "run")), key="samples_per_second".__eq__):
        lines = [
            [(line["epoch"], line[key]) for line in subject.history if _is_number(line.get(key))]
            for subject in subjects
        ]
        if any(lines):
            yield charts.curves(key.replace("_", " "), lines)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _flat(value: Any, key: str = "") -> dict[str, Any]:
    is_nested = isinstance(value, dict) or (isinstance(value, list) and any(isinstance(item, dict) for item in value))
    if not is_nested:
        return {key: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for name, item in items for k, v in _flat(item, f"{key}.{name}".lstrip(".")).items()}


def _differences(subjects: Sequence[Subject]) -> Markup:
    settings = [_flat(subject.settings) for subject in subjects]
    rows = [
        [key, *(own.get(key, "") for own in settings)] for key in dict.fromkeys(key for own in settings for key in own)
    ]
    rows = [row for row in rows if any(value != row[1] for value in row[2:])]
    return table(["key", *(subject.name for subject in subjects)], rows) if rows else tag("p", "None.")


def _answers(subject: Subject) -> list[Markup]:
    model, split = subject.model, subject.split
    if not model.answer or not model.task.classes:
        return []
    measures = Evaluator(model, subject.recipe.loss, split, subject.threads).measure()
    about = tag("p", f"{measures.means['error']:.2%} of {len(split):,} {subject.split_name} samples are wrong.")
    language = subject.dataset.task.language
    by_topic = (
        [(language.topics[k], f"{error:.2%}") for k, error in measures.error_by_topic.items()] if language else []
    )
    topics = [table(["topic", "error"], by_topic)] * bool(by_topic)
    gallery = [tag("div", *_mistakes(subject, measures), class_="gallery")] * bool(measures.mistakes)
    confusion = [about, *topics, _confusion(measures, model.task.classes)]
    return _section("Confusion matrix", confusion) + _section("Worst mistakes", gallery)


def _confusion(measures: Measures, classes: list[str]) -> Markup:
    if len(classes) > WIDEST_MATRIX:
        wrong = [(classes[i], classes[j], count) for (i, j), count in measures.answers.most_common() if i != j]
        return table(["truth", "answer", "times"], wrong[:WIDEST_MATRIX])

    def cell(count: int, total: int, is_right: bool) -> Markup:
        shade = f"rgba({'46, 125, 50' if is_right else '211, 47, 47'}, {0.6 * math.sqrt(count / max(total, 1)):.2f})"
        return tag("td", count or "", style=f"background: {shade}")

    matrix = measures.confusion(len(classes)).tolist()
    rows = (
        [classes[i], *(cell(count, sum(row), i == j) for j, count in enumerate(row))] for i, row in enumerate(matrix)
    )
    return table(["truth \\ answer", *classes], rows)


def _mistakes(subject: Subject, measures: Measures) -> Iterator[Markup]:
    split, task, input = subject.split, subject.model.task, subject.model.net.input
    for row, answer in measures.mistakes:
        asked = f"{task.language.text(split.questions.words[row])}? " if task.language and split.questions else ""
        caption = asked, tag("b", task.classes[split.targets[row]]), f", taken for {task.classes[answer]}"
        if min(input.sample_shape[1:]) > 1:
            image = as_image(split.inputs[row], input.color)
            yield _figure(
                image.resize((112, max(1, 112 * image.height // image.width)), Image.Resampling.NEAREST), *caption
            )
        else:
            values = ", ".join(f"{value:.3g}" for value in split.inputs[row].ravel()[:8])
            yield tag("figure", values, tag("figcaption", *caption))


def _precision_and_recall(subject: Subject) -> list[Markup]:
    scenes = [scene for scene in subject.dataset.scenes if scene.split == subject.split_name and scene.boxes]
    scenes = scenes[:MAX_SCENES]
    if not scenes or not subject.model.task.background:
        return []
    detector = Detector(subject.model, subject.threads)
    found = evaluation.detect_all(detector, scenes, Search(threshold=evaluation.LOWEST_SCORE), "Detecting")
    cases = evaluation.cases_by_class(scenes, found, evaluation.names_in_truth(detector, scenes))
    curves = scoring.curves_by_class(cases, scoring.by_overlap(0.5))
    caption = f"At overlap 0.5, on {len(scenes)} {subject.split_name} images."
    return _section("Precision and recall", [_figure(scores.plot(curves), caption)])


def _outputs(subject: Subject) -> list[Markup]:
    model = subject.model
    if has_surface(model):
        surface = Surface(model, subject.split, subject.threads)
        return _section("Energy surface", [_figure(surface_picture(surface, model))])
    if model.answer == "label":
        return []
    figures = [_figure(embedding_plot(model, subject.split, subject.dataset.task, subject.threads), "The outputs.")]
    inference, input = Inference(model.build(model.input(subject.split.inputs.dtype))), model.net.input
    if (rebuilt := inference.rebuilt()) and min(input.sample_shape[1:]) > 1 and not model.task.language:
        executor = Executor(model.layout, {"given": inference.best[INPUT], "rebuilt": rebuilt}, subject.threads)
        found = executor.run({"weights": model.weights, "inputs": subject.split.inputs}, subject.split.rows[:12])
        rows = [
            (name, [as_image(x.reshape(input.sample_shape), input.color) for x in own]) for name, own in found.items()
        ]
        figures.insert(0, _figure(contact_sheet(rows)))
    return _section("Codes", figures)


def _samples(subject: Subject) -> Iterator[Markup]:
    model = subject.model
    has_rbm = any(isinstance(factor, FreeEnergy) for factor in model.structure.all_factors)
    if has_rbm and min(model.net.input.sample_shape[1:]) > 1:
        try:
            if not model.trial.rbm(top_factor(model)).past:
                *_, last = Sampler(model, {}, 25, 0).chain(1000, subject.threads)
                yield _figure(samples.sheet(last[INPUT], model.net.input), "After 1,000 Gibbs steps.")
        except InputError as error:
            yield tag("p", error, class_="aside")
