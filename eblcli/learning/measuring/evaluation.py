"""Runs a model's inference over a split. What is measured of the results is up to the caller."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import INPUT
from eblcli.engine import ops
from eblcli.engine.executor import Executor
from eblcli.engine.ranks import ALONE, Ranks
from eblcli.inference.answers import VALUES_AT_ONCE, Inference, Results, finished
from eblcli.model.model import Model

from ..frozen.cut import Cut
from ..frozen.features import Features
from ..frozen.out_of_fold import OUTPUTS, with_stored_outputs
from ..objectives.feed import Feed
from ..objectives.losses import Loss
from ..objectives.objective import Objective
from .measures import LOSS, RECONSTRUCTION_ERROR

MAX_SAMPLES_AT_ONCE = 2048

# Takes the results of inference and the targets of some samples, and returns named arrays with a row for each.
Scorer = Callable[[Results, np.ndarray], Results]


class Evaluator:
    """Its results are those of `Inference.answers`, with the loss and the reconstruction error where they apply.

    What follows from the `frozen` parameters comes from the cache. A split from `out_of_fold` is answered as it was
    in cross-validation.
    """

    def __init__(
        self,
        model: Model,
        loss: Loss | None,
        split: Split,
        threads: int,
        ranks: Ranks = ALONE,
        frozen: Collection[str] = (),
    ) -> None:
        self._model, self._split = model, split
        objective = Objective(model, loss, None, split.inputs.dtype) if loss else None
        builder = objective.builder if objective else model.build(model.input(split.inputs.dtype))
        inference = Inference(builder)
        outputs = inference.answers()
        if objective:
            outputs[LOSS.name] = objective.loss
        if rebuilt := inference.rebuilt():
            miss = ops.subtract(builder[INPUT], rebuilt)
            outputs[RECONSTRUCTION_ERROR.name] = ops.affine(ops.dot(miss, miss), 1 / miss.size)
        features = None
        if OUTPUTS in split.arrays:
            outputs = with_stored_outputs(outputs, builder)
        elif frozen and (cut := Cut.under(outputs.values(), frozen)).pays:
            (outputs,), features = cut.above(outputs), Features(model, cut, split.inputs, threads)
            features.prepare(split.rows)
        self._feed = Feed(model, split, features)
        self._executor = Executor(model.layout, outputs, threads, ranks=ranks)
        self._at_once = max(64, min(MAX_SAMPLES_AT_ONCE, VALUES_AT_ONCE // max(x.size for x in outputs.values())))

    def means(self, scorer: Scorer) -> dict[str, float]:
        """Returns the mean over the split of each of the scorer's arrays."""
        sums = defaultdict[str, float](float)
        for scores in self._pieces(scorer):
            for key, values in scores.items():
                sums[key] += float(values.sum(dtype=np.float64))
        return {key: total / len(self._split) for key, total in sums.items()}

    def collect(self, scorer: Scorer) -> Results:
        """Returns each of the scorer's arrays for the whole split, in the order of its rows."""
        pieces = list(self._pieces(scorer))
        return {key: np.concatenate([scores[key] for scores in pieces]) for key in pieces[0]}

    def _pieces(self, scorer: Scorer) -> Iterator[Results]:
        for rows, results in self._feed.outputs(self._executor, self._split.rows, self._at_once):
            yield scorer(finished(self._model, results), self._split.targets[rows])
