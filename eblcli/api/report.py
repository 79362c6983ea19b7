"""The HTML report of `ebl show`: one run in full, or several side by side. It never looks at test data."""

import logging
import math
from collections.abc import Sequence
from typing import Any

from eblcli.config import document
from eblcli.display import page
from eblcli.display.content import Cell, Code, Figure, Gallery, LineChart, Paragraph, Section, Series, Table
from eblcli.display.diagram import net_diagram
from eblcli.display.kernels import kernel_panels
from eblcli.display.subject import Subject
from eblcli.errors import InputError
from eblcli.learning.records.run import metrics_of, validation_measures
from eblcli.model.summary import summarize, weight_count
from eblcli.tasks.base import Task
from eblcli.tasks.registry import TASKS, task_of

log = logging.getLogger(__name__)


def report(subjects: Sequence[Subject]) -> str:
    """Returns the page for one run or model, or the page that compares several."""
    if len(subjects) > 1:
        return page.render(f"{len(subjects)} runs", [_overview(subjects), _differences(subjects), _curves(subjects)])
    (subject,) = subjects
    credits = [Paragraph(f"Pretrained: {backbone.credit}.") for backbone in subject.model.net.backbones.values()]
    sections = [
        _overview(subjects),
        *([] if subject.recipe.train.solve and len(subject.history) == 1 else [_curves(subjects)]),
        *_sections_from_data(subject),
        *(section for kind in TASKS.values() for section in kind.report_on_any_model(subject)),
        Section("The net", [Figure(net_diagram(summarize(subject.model))), *credits]),
        Section("Kernels", [Figure(image, caption) for caption, image in kernel_panels(subject.model)]),
        Section("Settings", [Code(document.dump(subject.settings))]),
    ]
    return page.render(subject.name, sections)


def _sections_from_data(subject: Subject) -> list[Section]:
    """Returns the sections that need the run's data, or says why they are missing."""
    sections: list[Section] = []
    try:
        for section in _task(subject).report(subject):
            sections.append(section)  # one by one, so that those before an error stay
    except InputError as error:
        reason = f"The parts that need the data are left out. {error}"
        log.warning(reason)
        sections.append(Section("", [Paragraph(reason, aside=True)]))
    return sections


def _overview(subjects: Sequence[Subject]) -> Section:
    """Returns a row for each run. Its colours are the legend of the curves."""
    rows = []
    for index, subject in enumerate(subjects):
        name, weights = Cell(subject.name, series=index), f"{weight_count(subject.model):,}"
        rows.append([name, weights, len(subject.history) or "", subject.epoch, _validation_result(subject)])
    return Section("", [Table(["run", "weights", "epochs done", "best epoch", "validation"], rows)])


def _validation_result(subject: Subject) -> str:
    measures = validation_measures(metrics_of(subject.history, subject.epoch))
    if not measures:
        return ""
    main = _task(subject).main_measure(measures)
    return f"{main.title} {main.text(measures[main.name], 5)}"


def _task(subject: Subject) -> Task:
    return task_of(subject.model, subject.recipe, subject.threads)


def _curves(subjects: Sequence[Subject]) -> Section:
    """Returns a chart for each number in the runs' histories, with a line for each run."""
    keys = dict.fromkeys(key for subject in subjects for record in subject.history for key in record)
    figures = []
    for key in sorted(keys, key=lambda key: key == "samples_per_second"):  # speed comes last
        if key in ("epoch", "stage", "run"):
            continue
        histories = [[record for record in subject.history if _is_number(record.get(key))] for subject in subjects]
        if any(histories):
            series = [Series([r["epoch"] for r in records], [r[key] for r in records]) for records in histories]
            figures.append(Figure(LineChart(key.replace("_", " "), series, x_label="epoch", small=True)))
    return Section("Curves", [Gallery(figures)] if figures else [])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _differences(subjects: Sequence[Subject]) -> Section:
    all_settings = [_flattened(subject.settings) for subject in subjects]
    rows = []
    for key in dict.fromkeys(key for settings in all_settings for key in settings):
        values = [settings.get(key, "") for settings in all_settings]
        if any(value != values[0] for value in values):
            rows.append([key, *values])
    headings = ["key", *(subject.name for subject in subjects)]
    return Section("Settings that differ", [Table(headings, rows) if rows else Paragraph("None.")])


def _flattened(value: Any, key: str = "") -> dict[str, Any]:
    """Returns nested settings by their dotted keys. A list of plain values stays whole."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {key: value}
    flat: dict[str, Any] = {}
    for name, item in value.items():
        flat |= _flattened(item, f"{key}.{name}" if key else str(name))
    return flat
