"""The task of scoring rows, so that those of each query fall into the order of their grades."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from eblcli.data.dataset import Arrays, Dataset, Split
from eblcli.data.fields import LABEL, RowField, ValuesField
from eblcli.data.storage import as_floats
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.errors import InputError
from eblcli.inference.answers import Predictor, Results
from eblcli.inference.real.mixture import uniform_draws
from eblcli.learning.measuring.intervals import mean_interval
from eblcli.learning.measuring.measures import LOSS, Measure
from eblcli.learning.objectives.candidates import WEIGHT, Candidates
from eblcli.learning.recipes.recipe import Recipe
from eblcli.learning.records.checkpoint import Checkpoint
from eblcli.model.model import Model
from eblcli.modules.value import ranking_factor

from ..base import Task
from ..evaluation import Record, Request, Samples
from ..prediction import Prediction
from .queries import Queries

NDCG = Measure("ndcg", higher_is_better=True)
NDCG_AT_10 = Measure("ndcg_at_10", higher_is_better=True, meaning="of the first ten rows of each query")


class Rank(Task):
    """The output is a score, which is higher for a more relevant row."""

    name = "ranking"
    measures = (NDCG, NDCG_AT_10, LOSS)

    @classmethod
    def suits(cls, model: Model, recipe: Recipe) -> bool:
        return bool(ranking_factor(model.structure.factors))

    def check(self) -> None:
        if self.model.fields.given or not isinstance(self.model.fields.input, RowField):
            raise self.recipe.data.error("a ranking is of the rows of a table.")

    def sample_measures(self, results: Results, targets: np.ndarray) -> Results:
        return {}

    def label_energies(self, predictor: Predictor, arrays: Arrays, prediction: Prediction) -> None:
        """A row's grade does not change its energy."""

    def fixed_arrays(self, dataset: Dataset) -> dict[str, np.ndarray]:
        _require_queries(dataset)
        _, starts, ends = Queries(dataset.splits["train"]).lower_rows()
        if not (ends > starts).any():
            raise self.recipe.data.error("no query has rows of different grades, so there is no order to learn.")
        return {}

    def training_data(self, checkpoint: Checkpoint, dataset: Dataset) -> Dataset:
        """Each row that has less relevant ones in its query is a sample."""
        train, queries = dataset.splits["train"], Queries(dataset.splits["train"])
        order, starts, ends = queries.lower_rows()
        stakes, table = queries.stakes(), np.zeros((len(train.inputs), 3))
        table[train.rows] = np.c_[starts, ends - starts, stakes / stakes[ends > starts].mean()]
        drawn = replace(
            train, rows=train.rows[ends > starts], draw=partial(self._draw, train, train.rows[order], table)
        )
        return replace(dataset, splits=dataset.splits | {"train": drawn})

    def _draw(self, train: Split, ordered: np.ndarray, table: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> Arrays:
        candidates, (starts, counts, stakes) = Candidates.of(self.model), table[rows].T[..., None]
        assert candidates
        lower = ordered[(starts + counts * uniform_draws(keys, (candidates.count - 1,))[0]).astype(int)]
        arrays = candidates.plain_arrays(as_floats(train.inputs[np.c_[rows, lower]]))
        return (
            {name: array[rows] for name, array in train.arrays.items()} | arrays | {WEIGHT: stakes.astype(np.float32)}
        )

    def _scorer(self, split: Split) -> Callable[[], np.ndarray]:
        predictor = Predictor(self.model, self.threads)
        return lambda: predictor.all_of("output", split.inputs, split.rows).ravel()

    def validator(self, split: Split, train: Split | None, ranks: Ranks = ALONE) -> Callable[[], dict[str, float]]:
        queries, scores = Queries(split), self._scorer(split)

        def measures() -> dict[str, float]:
            values = _measures(queries, found := scores())
            return values | {LOSS.name: 1 - values[NDCG.name] if np.isfinite(found).all() else np.nan}

        return measures

    def main_scores(self, split: Split) -> tuple[Measure, np.ndarray]:
        return NDCG, Queries(split).ndcg(self._scorer(split)())

    def measure(self, samples: Samples, request: Request) -> Record:
        _require_queries(samples.dataset)
        queries, scores = Queries(samples.split), self._scorer(samples.split)()
        low, high = mean_interval(queries.ndcg(scores), np.arange(len(queries.sizes)))
        return {
            "queries": len(queries.sizes),
            **_measures(queries, scores),
            "interval": [max(low, 0.0), min(high, 1.0)],
            "baseline": float(queries.ndcg(np.zeros(len(scores))).mean()),
            "baseline_from": "scored",
        }

    def summary_rows(self, record: Record) -> Iterator[tuple[str, str, str]]:
        low, high = (NDCG.text(end, 4) for end in record["interval"])
        yield (
            NDCG.title,
            NDCG.text(record[NDCG.name]),
            f"over {record['queries']:,} queries; 95% interval: {low} to {high}",
        )
        yield "baseline", NDCG.text(record["baseline"]), "the ndcg of a random order"
        yield from super().summary_rows({key: value for key, value in record.items() if key != NDCG.name})

    def collapse_symptom(self, train: Split) -> str | None:
        return "it gives every row the same score" if np.ptp(self._scorer(train)()) < 1e-6 else None


def _measures(queries: Queries, scores: np.ndarray) -> dict[str, float]:
    return {NDCG.name: float(queries.ndcg(scores).mean()), NDCG_AT_10.name: float(queries.ndcg(scores, 10).mean())}


def _require_queries(dataset: Dataset) -> None:
    if dataset.preparation.grouping != "query":
        raise InputError("A ranking needs to know each row's query. Name that column with data.query=NAME.")
    if dataset.fields.require(LABEL, ValuesField).offsets:
        raise InputError("The grades of a ranking go from 0, for an irrelevant row, upwards. These are far larger.")
