"""What a net needs to let words select an object, besides a node that multiplies maps by the question's features."""

import numpy as np
from pydantic import Field

from eblcli.config.options import Count
from eblcli.engine import ops
from eblcli.engine.connectivity import Dense
from eblcli.engine.graph import Tensor, detach, reshape

from .base import Layer, Scope, register_layer, unit_variance


@register_layer
class Embedding(Layer):
    """A learnt vector for each state of a discrete variable, such as each word of `question`, as [size, 1, place]."""

    name = "embedding"
    shorthand = "size"
    hints = dict.fromkeys(["outputs", "maps", "dimensions", "dim"], "size")
    can_scan = False

    size: Count = Field(16, description="of a vector")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        shape = (self.size, x.shape[0])
        self.check_size(shape)
        weight = scope.parameter("weight", shape, unit_variance(shape, 1))
        return ops.convolve(x, reshape(weight, (weight.size, 1, 1)), None, Dense(x.shape[0], self.size))


@register_layer
class Coordinates(Layer):
    """Appends two maps that run from −1 to 1, across and down, so that later layers know where they are."""

    name = "coordinates"
    can_scan = False

    @staticmethod
    def maps(rows: int, columns: int) -> np.ndarray:
        return np.stack(np.meshgrid(*((np.arange(side) + 0.5) * 2 / side - 1 for side in (columns, rows))))

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        maps, rows, columns = x.shape
        return reshape(ops.concatenate([x, ops.fixed(self.maps(rows, columns))]), (maps + 2, rows, columns))


@register_layer
class SpatialSoftmax(Layer):
    """exp(x), scaled to a mean of 1 in each map. Multiply maps by it and average them, to read them at its peak."""

    name = "spatial_softmax"
    can_scan = False

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        highest = detach(ops.max_pool(x, (x.shape[1], x.shape[2]), (1, 1)))  # cancels, and keeps exp from overflowing
        weights = ops.exp(ops.subtract(x, ops.repeat(highest, x.shape)))
        return ops.divide(weights, ops.repeat(ops.mean_over(weights, 1, 2), x.shape))
