"""The report's section on a model's codes."""

from eblcli.data.fields import INPUT, PictureField
from eblcli.display.content import Figure, Section
from eblcli.display.drawing import as_image, contact_sheet
from eblcli.display.embedding import embedding_chart
from eblcli.display.subject import Subject
from eblcli.engine.executor import Executor
from eblcli.inference.answers import Inference
from eblcli.learning.diagnostics.surface import has_surface

MAX_RECONSTRUCTIONS = 12


def codes(subject: Subject) -> list[Section]:
    """Returns the outputs of a model that predicts no label, with its reconstructions if it makes any."""
    model = subject.model
    if has_surface(model):  # which shows more
        return []
    chart = embedding_chart(model, subject.split, subject.dataset.fields, subject.threads)
    return [Section("Codes", [*_reconstructions(subject), Figure(chart)])]


def _reconstructions(subject: Subject) -> list[Figure]:
    model, split, input = subject.model, subject.split, subject.model.net.input
    inference = Inference(model.build(model.input(split.inputs.dtype)))
    rebuilt = inference.rebuilt()
    if not rebuilt or not isinstance(model.fields.input, PictureField) or model.fields.given:
        return []
    executor = Executor(model.layout, {"given": inference.best[INPUT], "rebuilt": rebuilt}, subject.threads)
    results = executor.run({"weights": model.weights, "inputs": split.inputs}, split.rows[:MAX_RECONSTRUCTIONS])
    rows = [
        (name, [as_image(sample.reshape(input.sample_shape), input.color) for sample in batch])
        for name, batch in results.items()
    ]
    return [Figure(contact_sheet(rows), "Samples, and their reconstructions.")]
