import numpy as np

from eblcli.data.distortions import Distortions
from eblcli.data.fields.signals import SignalField
from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape

from .base import Layer, Scope, register_layer
from .timeline import Timeline

WHOLLY = 0.9999  # a moved step with less of the signal in it lies partly in the padding


@register_layer
class Distort(Layer, Distortions):
    """While training, distorts its input at random. It has the keys of `train.distortions`, and draws of its own."""

    name = "distort"
    hints = Distortions.hints

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        distorted = self.apply(x, name=scope.place)  # always, since that checks the options
        return distorted if scope.training else x

    def build_padded(self, scope: Scope, x: Tensor, timeline: Timeline) -> Tensor:
        maps, rows, steps = x.shape
        signal = SignalField(shape=(maps * rows, 1, steps), any_length=True)
        y, present = self._moved(signal, reshape(x, signal.shape), timeline.present, scope.place)
        if self.blur or self.contrast or self.masking:
            y = signal.changed(y, _above(present, 0), self.lighting, scope.place)
        else:  # noise and brightness treat each step alone
            y = self.lighting.apply(y, name=scope.place)
        return scope.store.on_timeline(reshape(y, x.shape), Timeline(present, timeline.rate)) if scope.training else x

    def _moved(self, signal: SignalField, x: Tensor, present: Tensor, draws: str) -> tuple[Tensor, Tensor]:
        """The same draws move the signal and its padding. One that would have no step left stays where it is."""
        y, fades, inside = (signal.moved(each, self.moves, draws) for each in (x, present, _above(present, 0)))
        if y is x:
            return x, present
        kept = ops.keep_where_positive(fades, _above(inside, WHOLLY))
        length = ops.sum_over(kept, 2)
        return ops.choose(length, y, x), ops.choose(length, kept, present)


def _above(x: Tensor, level: float) -> Tensor:
    return ops.above(x, ops.fixed(np.full(x.shape, level)))
