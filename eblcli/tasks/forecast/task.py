"""The task of a net whose samples are windows of a series."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from eblcli.data.dataset import Dataset, Split
from eblcli.data.fields import INPUT, LABEL, ValuesField
from eblcli.data.selection import Skips
from eblcli.data.series.layout import KNOWN, SeriesLayout
from eblcli.data.series.reading import Series
from eblcli.data.series.windows import latest_window
from eblcli.data.storage import pieces
from eblcli.display.content import BarChart, Figure, ForecastChart, Paragraph, Section
from eblcli.display.output import write_table
from eblcli.display.subject import Subject
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.inference.answers import Predictor, Results
from eblcli.learning.measuring.intervals import mean_interval
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.recipes.recipe import Recipe
from eblcli.learning.records.checkpoint import Checkpoint
from eblcli.model.model import Model

from ..base import Task
from ..evaluation import Evaluation, Record, Request
from ..prediction import Prediction
from ..regress.task import MAE, MSE, R2, RMSE
from . import bands
from .solving import Moments, Windows, last_season, solved

SCALED_MSE = Measure("scaled_mse", meaning="with each series in units of its training rows' deviation")
COVERAGE = Measure("coverage", is_share=True, meaning=f"of the values lie in their {bands.COVERAGE:.0%} interval")
SIMPLE = (
    "baseline.seasons"  # the model's fixed array: for each series, the length of the past that its baseline repeats
)
CALIBRATED_VALUES, SHOWN_SERIES, BLOCKS = 1 << 22, 8, 20


class Forecast(Task):
    name = "forecast"
    measures = (SCALED_MSE, MSE, RMSE, MAE, R2, COVERAGE, LOSS)
    needs_calibration = True

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return bool(model.net.input.series and model.answer)

    @property
    def layout(self) -> SeriesLayout:
        assert self.model.net.input.series
        return self.model.net.input.series

    def check(self) -> None:
        if self.model.net.input.normalize != "standard" or self.model.net.input.channels:
            raise self.recipe.input.error("a forecast standardises its series, and `data.target` chooses them.")
        if self.recipe.train.distortions.model_dump(exclude_defaults=True).keys() - {"noise", "masking", "share"}:
            raise self.recipe.train.error("a forecast's history can take only noise and masking.", "distortions")

    # Answers

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.model, self.threads)

    def _by_step(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), self.layout.horizon, -1)

    def _widths(self, inputs: np.ndarray) -> np.ndarray:
        """Returns half the interval as [window, step, series]. It is unknown until training has ended."""
        fixed = self.model.store.fixed
        if bands.WIDTHS not in fixed:
            return np.full((len(inputs), self.layout.horizon, inputs.shape[1]), np.nan)
        return fixed[bands.WIDTHS] * bands.volatility(inputs[:, :, 0].std(2), fixed[bands.DEVIATIONS])

    def predict(self, predictor: Predictor, arrays: Any, unknown_words: tuple[str, ...] = ()) -> Prediction:
        prediction = super().predict(predictor, arrays, unknown_words)
        if predictor.node or prediction.output is None:
            return prediction
        widths = self._widths(arrays[INPUT]).reshape(prediction.output.shape)
        return replace(prediction, low=prediction.output - widths, high=prediction.output + widths)

    def continued(self, series: Series) -> tuple[np.ndarray, np.ndarray]:
        """Returns the times that follow a series, and its forecast with the interval's ends as [3, step, series]."""
        found = self.predict(self._predictor, {INPUT: latest_window(series, self.model.net.input)})
        times = series.times(len(series.values) + np.arange(self.layout.horizon))
        least = np.where(np.nanmin(series.values, 0) >= 0, 0, -np.inf)  # counts and amounts stay so
        return times, np.maximum(self._by_step(np.array([found.output, found.low, found.high])), least)

    # Measures

    def _errors(self, split: Split) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields the inputs of some windows, and their targets and errors as [window, step, series] or NaN."""
        label = self.model.fields.require(LABEL, ValuesField)
        for piece in pieces(split.rows, split.inputs[0].nbytes):
            rows = split.rows[piece]
            targets = np.where(split.arrays[KNOWN][rows], split.targets[rows].astype(np.float64), np.nan)
            errors = self._predictor.all_of("output", split.inputs, rows) - label.restored(targets)
            yield split.inputs[rows], self._by_step(targets), self._by_step(errors)

    def _scaled(self, errors: np.ndarray) -> np.ndarray:
        return np.nanmean(np.square(errors / self.model.store.fixed["input.statistics"][1]), (1, 2))

    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        return {}

    def main_scores(self, split: Split) -> tuple[Measure, np.ndarray]:
        return SCALED_MSE, np.concatenate([self._scaled(errors) for *_, errors in self._errors(split)])

    def validator(self, split: Split, train: Split | None, ranks: Ranks = ALONE) -> Callable[[], dict[str, float]]:
        return lambda: dict.fromkeys([SCALED_MSE.name, LOSS.name], float(self.main_scores(split)[1].mean()))

    def _repeated(self, inputs: np.ndarray, seasons: np.ndarray) -> np.ndarray:
        """Returns [window, step, series], in which each series repeats so many of its last steps."""
        steps = [last_season(self.layout.history, self.layout.horizon, season) for season in seasons.tolist()]
        return inputs[:, np.arange(len(seasons)), 0, np.transpose(steps)]

    def evaluate(self, request: Request) -> Evaluation:
        samples, names = request.samples(), self.layout.names
        scaled, simple, sums = [], [], np.zeros((6, len(names)))
        for inputs, targets, errors in self._errors(samples.split):
            scaled.append(self._scaled(errors))
            simple.append(self._scaled(self._repeated(inputs, self.model.store.fixed[SIMPLE]) - targets))
            centred, is_inside = (
                targets - self.model.store.fixed["input.statistics"][0],
                abs(errors) <= self._widths(inputs),
            )
            sums += np.nansum([~np.isnan(errors), errors**2, abs(errors), is_inside, centred, centred**2], (1, 2))
        scores, counts = np.concatenate(scaled), np.maximum(sums[0], 1)
        squares, sizes, _, means, mean_squares = sums[1:] / counts
        mse, mae, coverage = (sums[1:4].sum(1) / counts.sum()).tolist()
        variances = mean_squares - means**2
        # Neighbouring windows share most of their steps, so whole blocks of them are drawn.
        low, high = mean_interval(scores, np.arange(len(scores)) // max(self.layout.horizon, len(scores) // BLOCKS))
        record = samples.heading | {
            SCALED_MSE.name: float(scores.mean()),
            "interval": [max(low, 0.0), high],
            "baseline": float(np.concatenate(simple).mean()),
            "baseline_from": "train",
            **{MSE.name: mse, RMSE.name: math.sqrt(mse), MAE.name: mae, COVERAGE.name: coverage},
            R2.name: float(np.where(variances > 0, 1 - squares / np.maximum(variances, 1e-300), squares == 0).mean()),
            "mae_by_column": dict(zip(names, sizes.tolist(), strict=True)),
        }
        return Evaluation(record, partial(self.show, record), partial(BarChart, "Mean absolute error", names, sizes))

    def summary_rows(self, record: Record) -> Iterator[tuple[str, str, str]]:
        first, *others = super().summary_rows(record)
        yield *first[:2], "{}; 95% interval: {:.4g} to {:.4g}".format(first[2], *record["interval"])
        yield "baseline", SCALED_MSE.text(record["baseline"]), "that of repeating the last value or the last season"
        yield from others

    def show(self, record: Record) -> None:
        super().show(record)
        if len(record["mae_by_column"]) > 1:
            write_table(["series", "mae"], ([name, f"{mae:.4g}"] for name, mae in record["mae_by_column"].items()))

    # Training

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        """The input and the label get one scale, that of the training steps. The baseline is chosen on them too."""
        train, horizon = dataset.splits["train"], self.layout.horizon
        ends = train.inputs[0, :, 0].T, self._by_step(train.targets)[:, 0], self._by_step(train.targets)[-1, 1:]
        steps = np.concatenate(ends).astype(np.float64)
        statistics = np.array([steps.mean(0), np.where(steps.std(0) > 1e-30, steps.std(0), 1)], np.float32)
        rows = train.rows[:: len(train) * train.inputs[0].size // CALIBRATED_VALUES | 1]
        seasons = np.array([1, season if (season := self.layout.season or 1) <= self.layout.history else 1], np.int32)
        errors = [
            np.square(
                self._repeated(train.inputs[rows], np.full(steps.shape[1], season)) - self._by_step(train.targets[rows])
            )
            for season in seasons
        ]
        best = seasons[np.mean(errors, (1, 2)).argmin(0)]
        return {"input.statistics": statistics, "output.statistics": np.tile(statistics, horizon), SIMPLE: best}

    def training_data(self, checkpoint: Checkpoint, dataset: Dataset) -> Dataset:
        self._validation = dataset.splits.get("validation")
        return dataset

    def _windows(self, split: Split) -> Iterator[Windows]:
        mean, deviation = self.model.store.fixed["input.statistics"][..., None]
        for piece in pieces(split.rows, split.inputs[0].nbytes):
            x, y = split.inputs[split.rows[piece], :, 0], self._by_step(split.targets[split.rows[piece]]).swapaxes(1, 2)
            yield ((x - mean) / deviation).reshape(-1, x.shape[2]), ((y - mean) / deviation).reshape(-1, y.shape[2])

    def fit(self, train: Split) -> dict[str, Any]:
        with threadpool_limits(1, "blas"):  # which may round differently on several threads
            moments = Moments.of(self._windows(train), steadied=True)
            held_out = Moments.of(self._windows(self._validation), steadied=False) if self._validation else None
            weight, l2 = solved(moments, held_out, self.layout.season, self.recipe.train.l2)
        (target,) = self.model.parameters.values()
        target[...] = weight
        return {"loss": moments.error(weight), "l2": l2}

    def calibrate(self, dataset: Dataset) -> None:
        split = dataset.splits.get("validation") or dataset.splits["train"]
        split = replace(split, rows=split.rows[:: len(split) * split.targets[0].size // CALIBRATED_VALUES | 1])
        parts = [(errors, inputs[:, :, 0].std(2)) for inputs, _, errors in self._errors(split)]
        self.model.store.fixed |= bands.fitted_bands(*map(np.concatenate, zip(*parts, strict=True)))

    def collapse_symptom(self, train: Split) -> str | None:
        return None

    def report(self, subject: Subject) -> Iterator[Section]:
        split, data, layout = subject.split, self.recipe.data, self.layout
        assert split.origins is not None
        series = replace(data.series(self.model.net.input, Skips(False)), layout=layout)
        start = int(split.origins[split.rows[-1]])
        earlier = series.until(start)
        band = Paragraph(f"The band should hold {bands.COVERAGE:.0%} of the values.", aside=True)
        for title, past in (("The forecast", series), (f"The last {subject.split_name} window", earlier)):
            times, forecast = self.continued(past)
            steps = np.arange(max(0, len(past.values) - 3 * layout.horizon), len(past.values) + layout.horizon)
            steps = steps[steps < len(series.values)]
            charts = [
                ForecastChart(name, series.times(steps), series.values[steps, number], times, *forecast[..., number])
                for number, name in enumerate(layout.names[:SHOWN_SERIES])
            ]
            yield Section(title, [band, *map(Figure, charts)])
