from eblcli.data.distortions import Distortions
from eblcli.engine.graph import Tensor

from .base import Layer, Scope, register_layer


@register_layer
class Distort(Layer, Distortions):
    """While training, distorts its input at random. It has the keys of `train.distortions`, and draws of its own."""

    name = "distort"
    is_stepwise = True  # the padding stays where it is
    hints = Distortions.hints

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        distorted = self.apply(x, name=scope.place)  # always, since that checks the options
        return distorted if scope.training else x
