"""The tensors of what the data says about a sample. The arrays that they read come from a `Feed`."""

import math
from functools import cached_property

import numpy as np

from eblcli.data.distortions import Distortions
from eblcli.data.fields import LABEL, ValuesField, array_name
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape
from eblcli.model.builder import GraphBuilder
from eblcli.model.model import FLOATS, Model
from eblcli.modules.dense import dense_factors


class Observed:
    """Holds the tensors of one sample's input and label. `distortions` are given only in training."""

    def __init__(
        self, model: Model, dtype: np.dtype = FLOATS, distortions: Distortions | None = None, rows: str = "rows"
    ) -> None:
        if distortions and dense_factors(model.structure.factors):
            distortions = distortions.lighting  # its samples arrive moved already, together with their boxes or masks
        self.model, self._dtype, self._distortions = model, dtype, distortions
        size = math.prod(model.fields.label.stored_shape) if model.fields.label else 1
        self._targets = ops.samples(array_name(LABEL), (size, 1, 1), FLOATS, rows)
        self.input = self.sample(rows)

    def sample(self, rows: str) -> Tensor:
        x, input = self.model.input(self._dtype, rows), self.model.net.input
        if self._distortions:
            draws = rows.removeprefix("rows")
            x = self.model.fields.input.distorted(reshape(x, input.sample_shape), self._distortions, input.color, draws)
        return reshape(x, input.net_shape)

    def with_moved_fields(self, builder: GraphBuilder) -> GraphBuilder:
        """Returns the builder with the other fields distorted as the input is, as far as their types follow it."""
        if not self._distortions or all(kind.is_discrete for kind in self.model.fields.given.values()):
            return builder
        return builder.given(self.model.given(self._distortions))

    @cached_property
    def has_label(self) -> Tensor:
        blank = -np.inf if isinstance(self.model.fields.label, ValuesField) else -1
        return ops.above(ops.part(self._targets, 0, (1, 1, 1)), ops.fixed(blank))

    @cached_property
    def label(self) -> Tensor:
        if self.model.fields.has_class_set:
            return ops.relu(self._targets)  # an unlabelled sample has −1
        if classes := self.model.fields.classes:
            return ops.one_hot(self._targets, len(classes))
        known = ops.choose(self.has_label, self._targets, ops.fixed(np.zeros(self._targets.shape)))
        return self.model.standardized(known, "output")

    @cached_property
    def whole(self) -> GraphBuilder:
        """Returns the graph with the label given, and without dropout or noise."""
        builder = self.with_moved_fields(self.model.build(self.input))
        return builder.given({LABEL: self.label}) if self.model.answer == LABEL else builder
