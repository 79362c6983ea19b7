"""The parts of the report that depend on what a model is for. Each returns no sections where it does not apply."""

import math

from PIL import Image

from eblcli.data.fields import INPUT, LABEL, QUESTION, TOPIC, PictureField
from eblcli.engine.executor import Executor
from eblcli.errors import InputError
from eblcli.inference.answers import Inference
from eblcli.inference.sampling import Sampler, top_factor
from eblcli.learning.diagnostics.surface import Surface, has_surface
from eblcli.learning.measuring.evaluation import Evaluator, Measures
from eblcli.model.model import Model
from eblcli.modules.rbm import FreeEnergy
from eblcli.tasks.detect import evaluation, scoring
from eblcli.tasks.detect.detector import Detector, Search

from .content import Cell, Element, Figure, Gallery, Paragraph, Section, Table
from .drawing import as_image, contact_sheet
from .embedding import embedding_chart
from .samples import sheet
from .scores import precision_recall_chart
from .subject import Subject
from .surfaces import surface_chart

MAX_MATRIX_CLASSES, MAX_CONFUSED_PAIRS = 30, 30
MAX_SCENES, MAX_RECONSTRUCTIONS, MAX_VALUES_SHOWN = 30, 12, 8
THUMBNAIL_WIDTH = 128
SAMPLE_COUNT, GIBBS_STEPS = 25, 1000


def answers(subject: Subject) -> list[Section]:
    """Returns a classifier's confusion matrix and its worst mistakes."""
    model = subject.model
    if not model.answer or not model.fields.classes:
        return []
    split = subject.split
    measures = Evaluator(model, subject.recipe.loss, split, subject.threads).measure()
    summary = f"{measures.means['error']:.2%} of {len(split):,} {subject.split_name} samples are wrong."
    elements: list[Element] = [Paragraph(summary)]
    language = subject.dataset.fields.question
    if language and measures.error_by_topic:
        rows = [
            (subject.dataset.fields.in_arrays[TOPIC].states[topic], f"{error:.2%}")
            for topic, error in measures.error_by_topic.items()
        ]
        elements.append(Table(["topic", "error"], rows))
    elements.append(_confusion_table(measures, model.fields.classes))
    sections = [Section("Confusion matrix", elements)]
    if measures.mistakes:
        figures = [_mistake(subject, row, answer) for row, answer in measures.mistakes]
        sections.append(Section("Worst mistakes", [Gallery(figures)]))
    return sections


def _confusion_table(measures: Measures, classes: list[str]) -> Table:
    """Returns the matrix, or the most frequent confusions if there are too many classes for one."""
    if len(classes) > MAX_MATRIX_CLASSES:
        pairs = [(classes[i], classes[j], count) for (i, j), count in measures.answers.most_common() if i != j]
        return Table(["truth", "answer", "times"], pairs[:MAX_CONFUSED_PAIRS])
    rows = []
    for truth, counts in enumerate(measures.confusion(len(classes)).tolist()):
        cells = []
        for answer, count in enumerate(counts):
            strength = math.sqrt(count / max(sum(counts), 1))  # the root keeps rare mistakes visible
            cells.append(Cell(count or "", shade=strength if answer == truth else -strength))
        rows.append([classes[truth], *cells])
    return Table(["truth \\ answer", *classes], rows)


def _mistake(subject: Subject, row: int, answer: int) -> Figure:
    model, split = subject.model, subject.split
    caption = f"{model.fields.classes[split.targets[row]]}, taken for {model.fields.classes[answer]}"
    if model.fields.question:
        caption = f"{model.fields.question.text(split.arrays[QUESTION][row])}? {caption}"
    if not _reads_pictures(model):
        return Figure(", ".join(f"{value:.3g}" for value in split.inputs[row].ravel()[:MAX_VALUES_SHOWN]), caption)
    image = as_image(split.inputs[row], model.net.input.color)
    height = max(1, THUMBNAIL_WIDTH * image.height // image.width)
    return Figure(image.resize((THUMBNAIL_WIDTH, height), Image.Resampling.NEAREST), caption)


def precision_and_recall(subject: Subject) -> list[Section]:
    """Returns a detector's precision against its recall, for each class."""
    if not subject.model.fields.background:
        return []
    scenes = [scene for scene in subject.dataset.scenes if scene.split == subject.split_name and scene.boxes]
    scenes = scenes[:MAX_SCENES]
    if not scenes:
        return []
    detector = Detector(subject.model, subject.threads)
    found = evaluation.detect_all(detector, scenes, Search(threshold=evaluation.LOWEST_SCORE), "Detecting")
    cases = evaluation.cases_by_class(scenes, found, evaluation.names_in_truth(detector, scenes))
    curves = scoring.curves_by_class(cases, scoring.by_overlap(0.5))
    caption = f"At an overlap (IoU) of 0.5, on {len(scenes)} {subject.split_name} images."
    return [Section("Precision and recall", [Figure(precision_recall_chart(curves), caption)])]


def energy_surface(subject: Subject) -> list[Section]:
    """Returns the energy over the plane, for a problem of one or two dimensions."""
    if not has_surface(subject.model):
        return []
    chart = surface_chart(Surface(subject.model, subject.split, subject.threads), subject.model)
    return [Section("Energy surface", [Figure(chart, f"Dark is low. The dots are {subject.split_name} samples.")])]


def codes(subject: Subject) -> list[Section]:
    """Returns the outputs of a model that predicts no label, with its reconstructions if it makes any."""
    model = subject.model
    if model.answer == LABEL or has_surface(model):
        return []
    chart = embedding_chart(model, subject.split, subject.dataset.fields, subject.threads)
    return [Section("Codes", [*_reconstructions(subject), Figure(chart)])]


def _reconstructions(subject: Subject) -> list[Figure]:
    model, split, input = subject.model, subject.split, subject.model.net.input
    inference = Inference(model.build(model.input(split.inputs.dtype)))
    rebuilt = inference.rebuilt()
    if not rebuilt or not _reads_pictures(model) or model.fields.question:
        return []
    executor = Executor(model.layout, {"given": inference.best[INPUT], "rebuilt": rebuilt}, subject.threads)
    results = executor.run({"weights": model.weights, "inputs": split.inputs}, split.rows[:MAX_RECONSTRUCTIONS])
    rows = [
        (name, [as_image(sample.reshape(input.sample_shape), input.color) for sample in batch])
        for name, batch in results.items()
    ]
    return [Figure(contact_sheet(rows), "Samples, and their reconstructions.")]


def samples(subject: Subject) -> list[Section]:
    """Returns pictures drawn from an RBM. They need no data."""
    model = subject.model
    has_rbm = any(isinstance(factor, FreeEnergy) for factor in model.structure.all_factors)
    if not has_rbm or not _reads_pictures(model):
        return []
    try:
        if top_factor(model).rbm(model.trial).past:
            return []
        *_, last = Sampler(model, {}, SAMPLE_COUNT, 0).chain(GIBBS_STEPS, subject.threads)
    except InputError as error:
        return [Section("Samples", [Paragraph(str(error), aside=True)])]
    return [Section("Samples", [Figure(sheet(last[INPUT], model.net.input), f"After {GIBBS_STEPS:,} Gibbs steps.")])]


def _reads_pictures(model: Model) -> bool:
    return isinstance(model.fields.input, PictureField)
