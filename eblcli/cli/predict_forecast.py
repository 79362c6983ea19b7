"""`ebl predict` with a model that continues a series."""

from collections.abc import Sequence
from pathlib import Path

from eblcli.data.selection import Selection, Skips
from eblcli.data.series.clock import spelt
from eblcli.data.series.reading import read_series
from eblcli.display.output import note
from eblcli.display.predictions import PredictionWriter
from eblcli.errors import InputError
from eblcli.tasks.forecast.task import Forecast


def predict_forecasts(task: Forecast, inputs: Sequence[str], writer: PredictionWriter) -> int:
    status, choice = 0, Selection(decimal=task.recipe.data.decimal)
    for name in inputs:
        try:
            if not Path(name).is_file():
                raise InputError(f"There is no file {name}. Give the table that is to be continued.")
            times, forecast = task.continued(read_series(Path(name), choice, task.layout, Skips(False)))
        except InputError as error:
            note(f"Error: {error}")
            status = error.exit_status
            continue
        steps = zip(spelt(times, task.layout.is_utc), *forecast.tolist(), strict=True)
        writer.write(
            [
                {"input": name, "time": time, "output": output, "low": low, "high": high, "series": task.layout.names}
                for time, output, low, high in steps
            ]
        )
    return status
