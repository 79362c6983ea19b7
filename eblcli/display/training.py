"""A run as it goes: a live bar on a terminal, and plain lines in a log."""

import math
import sys
import time
from datetime import timedelta
from typing import Any, Self

from eblcli.learning.records.run import validation_measures
from eblcli.learning.training.task import TrainedTask
from eblcli.learning.training.trainer import Status

from .output import console, note, printable, wants_tables, write_json

LOG_SECONDS = 60  # between lines within a long epoch


class TrainingDisplay:
    def __init__(self, epochs: int, epochs_done: float, as_json: bool) -> None:
        self._epochs, self._first, self._tables = epochs, epochs_done, wants_tables(as_json)
        self._began = self._logged = time.monotonic()
        self._validation, self._heading = "", list[str]()
        self._bar = None
        if sys.stderr.isatty():
            from rich.progress import BarColumn, Progress, TextColumn

            columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False)
            self._task = self._bar.add_task("", total=epochs)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def status(self, status: Status) -> None:
        line = self._line(status)
        if self._bar:
            self._bar.update(self._task, completed=status.epochs_done, description=line)
        elif time.monotonic() - self._logged > LOG_SECONDS:
            self._log(line)

    def epoch(self, metrics: dict[str, Any], task: TrainedTask) -> None:
        cells = {"epoch": str(metrics["epoch"]), "loss": f"{metrics['loss']:.4g}"}
        if values := validation_measures(metrics):
            measure = task.progress_measure(values)
            cells[f"validation {measure.title}"] = value = measure.text(values[measure.name], 4)
            self._validation = f"  {measure.title} {value}"
        cells["samples/s"] = f"{metrics['samples_per_second']:,.0f}"

        if not self._bar:
            self._log(self._line(Status(metrics["epoch"], metrics["loss"], metrics["samples_per_second"])))
        else:
            self._bar.stop()  # it makes way for the result
        if self._tables:
            self._table_row(cells)
        else:
            write_json(metrics)
        if "cross_validated" in metrics:
            note(_cross_validation(metrics, task))
        if self._bar:
            self._bar.start()

    def _table_row(self, cells: dict[str, str]) -> None:
        widths = [max(len(heading), 9) + 2 for heading in cells]
        if self._heading != list(cells):
            console().print("".join(map(str.rjust, cells, widths)), style="bold")
            self._heading = list(cells)
        console().print(printable("".join(map(str.rjust, cells.values(), widths))))

    def _line(self, status: Status) -> str:
        seconds_per_epoch = (time.monotonic() - self._began) / max(status.epochs_done - self._first, 1e-9)
        left = timedelta(seconds=round(min(seconds_per_epoch * (self._epochs - status.epochs_done), 1e9)))
        return (
            f"epoch {math.ceil(status.epochs_done)}/{self._epochs}  loss {status.loss:.4g}{self._validation}  "
            f"{status.samples_per_second:,.0f} samples/s  {left} left"
        )

    def _log(self, line: str) -> None:
        note(line)
        self._logged = time.monotonic()


def _cross_validation(metrics: dict[str, Any], task: TrainedTask) -> str:
    values = validation_measures(metrics)
    main = task.main_measure(values)
    score = f"{main.title} {main.text(values[main.name], 4)}"
    if "interval" in metrics:
        score += f" (95% interval: {' to '.join(main.text(end, 4) for end in metrics['interval'])})"
    return f"Cross-validated on {metrics['cross_validated']:,} samples: {score}. The head is fitted to all of them."
