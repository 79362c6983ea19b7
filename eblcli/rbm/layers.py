"""Restricted Boltzmann machines as layers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from eblcli.config.options import Count, Index, Size
from eblcli.engine import ops
from eblcli.engine.graph import Tensor
from eblcli.modules.base import Layer, Scope, Store, register_layer, show
from eblcli.modules.convolution import ConvolutionBase

from .boltzmann import Boltzmann, ConvolutionLink, FullLink, Link
from .units import Binary, Gaussian, Mixed, Pooled, Softmax, Units

KINDS: dict[str, type[Units]] = {"binary": Binary, "gaussian": Gaussian, "softmax": Softmax}


class RbmLayer(Layer):
    """The options and the building steps that dense and convolutional RBMs share."""

    can_scan = False
    default_energy = "free_energy"

    visible: Literal["binary", "gaussian", "softmax"] = Field(
        "binary", description="Gaussian ones have variance 1; softmax ones have one map on at each position"
    )
    binarize: Literal["sample", "threshold", "none"] = Field(
        "sample", description="for binary units: inputs are chances, or are cut at 0.5, or are trained on as they are"
    )
    centered: bool = Field(False, description="subtract each unit's running mean, which usually learns a better model")
    correlations: bool = Field(False, description="keep running ones; a loss with `decorrelation` turns this on")

    def units(self, scope: Scope, parts: Sequence[Tensor]) -> Mixed:
        return Mixed([(Softmax if part in scope.discrete else KINDS[self.visible])(part.shape) for part in parts])

    def rbm(self, scope: Scope, link: Link, weight: Tensor, parts: Sequence[Tensor], hidden: Units) -> Boltzmann:
        visible = self.units(scope, parts)
        data = visible.joined(parts)
        if self.binarize == "threshold" and self.visible == "binary":
            data = ops.above(data, ops.fixed(np.full(data.shape, 0.5)))
        return Boltzmann(scope, link, weight, (visible, hidden), parts, data, self.centered, self.binarize == "sample")

    def output(self, scope: Scope, rbm: Boltzmann) -> Tensor:
        if self.correlations:
            self.check_size((rbm.hidden.shape[0],) * 2)
            rbm.statistics()
        output = rbm.hidden.output(rbm.up(rbm.data))
        scope.store.annotations[output] = rbm
        return output


@register_layer
class Rbm(RbmLayer):
    """An RBM whose visible units are its input, a label being softmax units. Its output is p(h = 1 | v)."""

    name = "rbm"
    shorthand = "hidden"
    hints = dict.fromkeys(["outputs", "units", "size"], "hidden")

    hidden: Count
    history: Index = Field(0, description="makes it temporal: so many first maps are earlier frames, and are given")

    @property
    def export_refusal(self) -> str | None:
        return "A temporal RBM answers by iterating, so it cannot be written as ONNX." if self.history else None

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        parts, past = scope.parts or [x], None
        if self.history:
            if not 0 < x.shape[0] - self.history <= self.history or len(parts) > 1:
                raise self.error(f"{show(x.shape)} arrive. The frame to model must follow one as large.", "history")
            past = ops.part(x, 0, (self.history, *x.shape[1:]))
            parts = [ops.part(x, past.size, (x.shape[0] - self.history, *x.shape[1:]))]
        size = sum(part.size for part in parts)
        weight = self._matrix(scope, "weight", size, self.hidden)
        rbm = self.rbm(scope, FullLink(), weight, parts, Binary((self.hidden, 1, 1)))
        if past:
            to_hidden = ops.sparse_dense(past, self._matrix(scope, "past_to_hidden", past.size, self.hidden), None)
            to_visible = ops.sparse_dense(past, self._matrix(scope, "past_to_visible", past.size, size), None)
            rbm.past, rbm.hidden_bias = past, ops.add(rbm.hidden_bias, to_hidden)
            rbm.visible_bias = ops.add(rbm.visible_bias, to_visible)
        return self.output(scope, rbm)

    def _matrix(self, scope: Scope, name: str, *shape: int) -> Tensor:
        self.check_size(shape)
        return scope.parameter(name, shape, lambda random: 0.01 * random.standard_normal(shape, np.float32))


@register_layer
class ConvolutionalRbm(RbmLayer, ConvolutionBase):
    """An RBM whose weights are a convolution, with its keys. Its output is the chance that a pool has a unit on."""

    name = "convolutional_rbm"
    chooses_outputs = False

    pool: Size = Field((1, 1), description="probabilistic max pooling: at most one unit is on in each such block")

    def resolve(self) -> None:
        super().resolve()
        if not self.bias:
            raise self.error("an RBM always has biases.", "bias")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        self.check_window(x, self.kernel, self.padding)
        taps = 10 * self.kernel[0] * self.kernel[1]  # more than there are, since small weights mix well
        connectivity, weight, _ = self._arrays(scope, x, taps)
        shape = (connectivity.outputs, *ops.slide(x.shape, self.kernel, self.stride, self.padding))
        if shape[1] % self.pool[0] or shape[2] % self.pool[1]:
            raise self.error(f"{show(self.pool)} does not divide maps of {show(shape[1:])}. Change the kernel.", "pool")
        hidden = Binary(shape) if self.pool == (1, 1) else Pooled(shape, self.pool)
        link = ConvolutionLink(x.shape, connectivity, self.stride, self.padding)
        return self.output(scope, self.rbm(scope, link, weight, [x], hidden))


def rbm_behind(store: Store, output: Tensor) -> Boltzmann | None:
    """Returns the RBM of the layer that made this tensor, if that layer is one."""
    annotation = store.annotations.get(output)
    return annotation if isinstance(annotation, Boltzmann) else None
