import numpy as np
from pydantic import Field

from eblcli.engine import ops
from eblcli.engine.graph import Tensor

from .base import Layer, Scope, register_layer


@register_layer
class Turn(Layer):
    """While training, mirrors each sample at random, and turns it by quarters if it is square.

    A later one with `back: true` undoes that. The layers between learn from every pose, and all stays in its place.
    """

    name = "turn"
    is_replaceable = True

    back: bool = Field(False, description="undo the turn, on maps of any size")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        if not scope.training:
            return x
        places = np.arange(x.size).reshape(x.shape)
        moves = {"across": places[:, :, ::-1], "down": places[:, ::-1]}
        moves |= {"diagonally": places.swapaxes(1, 2)} if x.shape[1] == x.shape[2] else {}
        for name in reversed(moves) if self.back else moves:
            is_moved = ops.affine(ops.noise(f"turn {name}", (1, 1, 1)), 1, -0.5)
            x = ops.choose(is_moved, ops.take(x, moves[name]), x)
        return x
