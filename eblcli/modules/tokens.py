"""The layers that turn maps into a vision transformer's row of tokens, and read its class token."""

import numpy as np
from pydantic import Field

from eblcli.config.options import Index
from eblcli.engine import ops
from eblcli.engine.graph import Shape, Tensor, reshape

from .base import Draw, Layer, Scope, register_layer


@register_layer
class Tokens(Layer):
    """Lays the positions in one row, adds a learnt vector to each, and puts learnt tokens before them."""

    name = "tokens"
    shorthand = "leading"
    can_scan = False
    is_replaceable = True

    leading: Index = Field(1, description="so many learnt tokens: the class token, and any registers")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        maps, row = x.shape[0], (x.shape[0], 1, x.size // x.shape[0])
        self.check_size((maps, self.leading + row[2]))
        position = scope.parameter("position", x.shape, _faint(x.shape))
        tokens = ops.add(reshape(x, row), ops.broadcast(position, row))
        if not self.leading:
            return tokens
        leading = scope.parameter("leading", (maps, self.leading), _faint((maps, self.leading)))
        return ops.join_columns(ops.broadcast(leading, (maps, 1, self.leading)), tokens)

    @staticmethod
    def as_grid(tokens: Tensor, grid: Shape) -> Tensor:
        """Returns the tokens of the positions, in the shape of the maps that they were made from."""
        count = tokens.shape[2]
        return reshape(ops.remap(tokens, np.arange(1), np.arange(count - grid[1] * grid[2], count)), grid)


@register_layer
class ClassToken(Layer):
    """The first token alone, which is the first position of each map."""

    name = "class_token"
    can_scan = False
    is_replaceable = True

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        return ops.remap(x, np.arange(1), np.arange(1))


def _faint(shape: Shape) -> Draw:
    return lambda random: 0.02 * random.standard_normal(shape, np.float32)
