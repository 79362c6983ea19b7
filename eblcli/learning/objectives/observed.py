"""The tensors of what the data says about a sample. The arrays that they read come from a `Feed`."""

from functools import cached_property

import numpy as np

from eblcli.data.distortions import Distortions
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import FLOATS, Model
from eblcli.model.net import LABEL


class Observed:
    def __init__(self, model: Model, dtype: np.dtype = FLOATS, distortions: Distortions | None = None) -> None:
        self._model, self._dtype, self._distortions = model, dtype, distortions
        self._targets = ops.samples("targets", (model.task.outputs or model.task.length or 1, 1, 1), FLOATS)
        self.input = self.sample("rows")

    def sample(self, rows: str) -> Tensor:
        x, input = self._model.input(self._dtype, rows), self._model.net.input
        if self._distortions:
            x = self._distortions.apply(reshape(x, input.sample_shape), input.color, rows.removeprefix("rows"))
        return reshape(x, input.net_shape)

    @cached_property
    def has_label(self) -> Tensor:
        return ops.above(ops.part(self._targets, 0, (1, 1, 1)), ops.fixed(-np.inf if self._model.task.outputs else -1))

    @cached_property
    def label(self) -> Tensor:
        if classes := self._model.task.classes:
            return ops.one_hot(self._targets, len(classes))
        known = ops.choose(self.has_label, self._targets, ops.fixed(np.zeros(self._targets.shape)))
        return self._model.standardized(known, "output")

    @cached_property
    def whole(self) -> GraphBuilder:
        """With the label, and without dropout or noise."""
        builder = self._model.build(self.input)
        return builder.given({LABEL: self.label}) if self._model.answer == LABEL else builder
