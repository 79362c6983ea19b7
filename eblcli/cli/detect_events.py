"""`ebl detect` with a model of signals or sounds."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from eblcli.data.queries import files_of, recording_suffixes
from eblcli.display.output import note
from eblcli.display.predictions import PredictionWriter
from eblcli.errors import InputError
from eblcli.model.model import Model
from eblcli.tasks.events.finder import EventFinder

from . import options


def detect_events(
    model: Model, inputs: Sequence[str], threshold: float | None, continuous: bool, format: str, threads: int
) -> int:
    finder, writer, status = EventFinder(model, threads), PredictionWriter(format), 0
    for files in files_of(inputs, options.stdin(), (), recording_suffixes(model.net.input)):
        for file in files:
            held, count = list[dict](), 0  # a table needs all its rows for its widths
            try:
                for event in finder.find(Path(file.name), threshold, continuous):
                    (held.extend if format == "table" else writer.write)([{"input": file.name, **asdict(event)}])
                    count += 1
                note(f"Events in {file.name}: {count:,}.")
            except InputError as error:
                note(f"Error: {error}")
                status = error.exit_status
            if held:
                writer.write([row | {key: f"{row[key]:.10g}" for key in ("start", "end")} for row in held])
    return status
