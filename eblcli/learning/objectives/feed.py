"""Hands a split's arrays to the executors that read them."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from eblcli.data.dataset import Split
from eblcli.data.fields import LABEL, array_name
from eblcli.engine.executor import NO_ARRAYS, Executor
from eblcli.inference.answers import Results
from eblcli.model.model import Model
from eblcli.model.net import PARTNER
from eblcli.modules.dense import dense_factors

from ..distillation.loss import PASTED, TEACHER
from ..frozen.cut import FEATURE_ROWS
from ..frozen.features import Features
from ..frozen.out_of_fold import OUTPUTS
from . import candidates
from .drawing import DrawsAhead
from .objective import PARTNERS

PLACES = "places"  # the rows of an array that has one for each place in the batch
DRAWN_VALUES = 1 << 23


class Feed:
    """Runs executors on rows of a split, with the arrays, partners and cached features that their graphs read."""

    def __init__(self, model: Model, split: Split, features: Features | None = None) -> None:
        self._model, self._split, self._features = model, split, features
        self._arrays = model.fed(split.arrays) | {array_name(LABEL): np.ascontiguousarray(split.targets, np.float32)}
        others = (
            OUTPUTS,
            TEACHER,
            *candidates.ARRAYS,
            *(factor.targets for factor in dense_factors(model.structure.factors)),
        )
        self._arrays |= {name: split.arrays[name] for name in others if name in split.arrays}
        # So many samples may be run in one call, if their arrays have to be made for it.
        drawn = candidates.Candidates.of(model)
        size = model.input().size + (math.prod(drawn.shapes[candidates.VALUES]) if drawn else 0)
        self.at_once = features.at_once if features else max(1, DRAWN_VALUES // size) if split.draw else 0
        self._draw = DrawsAhead(split.draw) if split.draw else None
        labelled = split.labelled_rows
        self._has_partners = PARTNER in model.structure.read_by(model.structure.factors)
        if self._has_partners:
            self._by_class = labelled[np.argsort(split.targets[labelled], kind="stable")]
            self._place = np.zeros(len(split.targets), np.int64)
            self._place[self._by_class] = np.arange(len(labelled))
            self._ends = np.cumsum(np.r_[0, np.bincount(split.targets[labelled])])

    def run(
        self,
        executor: Executor,
        rows: np.ndarray,
        keys: np.ndarray,
        state: Mapping[str, np.ndarray] = NO_ARRAYS,
        per_batch: Mapping[str, np.ndarray] = NO_ARRAYS,
        view: int = 0,
        coming: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> dict[str, np.ndarray]:
        """`coming` are the rows and keys that the next call is likely to have. They are drawn meanwhile."""
        others = dict(zip(PARTNERS, self.partners(rows, keys), strict=True)) if self._has_partners else {}
        others[PLACES] = np.arange(len(rows)) % (executor.batch or 1)
        if TEACHER in self._arrays:
            others[PASTED] = self._split.rows[keys % len(self._split)]
        arrays = {"weights": self._model.weights, **self._arrays, **state}
        if self._features:
            arrays |= self._features.arrays(rows, view)
            others[FEATURE_ROWS] = np.arange(len(rows))
        if self._draw:
            drawn, rows = self._draw(rows, keys), np.arange(len(rows))
            arrays |= {**drawn, **self._model.fed(drawn)}
        meanwhile = partial(self._draw.expect, *coming) if self._draw and coming else None
        return executor.run(arrays, rows, keys, per_batch, others, meanwhile)

    def outputs(
        self, executor: Executor, rows: np.ndarray, at_once: int = 2048, view: int = 0
    ) -> Iterator[tuple[np.ndarray, Results]]:
        """Yields the results for some rows at a time. The random draws are the same in every call for a view."""
        keys = np.random.default_rng(view).integers(0, 1 << 32, len(rows))
        at_once = min(at_once, self.at_once or at_once)
        for start in range(0, len(rows), at_once):
            piece = slice(start, start + at_once)
            yield rows[piece], self.run(executor, rows[piece], keys[piece], view=view)

    def partners(self, rows: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns for each row another row of its class and one of another class, as its key draws them."""
        place, everyone = self._place[rows], len(self._by_class)
        label = self._split.targets[self._by_class[place]]
        start, count = self._ends[label], np.diff(self._ends)[label]
        far, near = np.divmod(keys.astype(np.int64), np.maximum(count - 1, 1))
        same = start + (place - start + 1 + near) % count
        different = (start + count + (far + keys) % np.maximum(everyone - count, 1)) % everyone
        return self._by_class[same], self._by_class[different]
