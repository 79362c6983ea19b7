"""Layers that lead from a code back to a picture."""

import math

import numpy as np
from pydantic import Field

from eblcli.config.options import Dimensions, Size
from eblcli.engine import ops
from eblcli.engine.connectivity import SparseTable
from eblcli.engine.graph import Tensor, reshape
from eblcli.engine.transposition import transposed, transposed_convolve

from .base import Layer, Scope, as_maps, register_layer, show
from .convolution import ConvolutionBase


@register_layer
class TransposedConvolution(ConvolutionBase):
    """Each input value adds a copy of its kernel. A side of n gives (n − 1)·stride + kernel − 2·padding."""

    name = "transposed_convolution"
    can_scan = False

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        connectivity, weight, bias = self._arrays(scope, x, max(1, math.prod(self.kernel) / math.prod(self.stride)))
        if isinstance(connectivity, SparseTable) and len(np.unique(connectivity.pairs()[:, 0])) < x.shape[0]:
            raise self.error("the table leaves an input map unused. Connect them all.")
        sides = [(x.shape[1 + i] - 1) * self.stride[i] + self.kernel[i] - 2 * self.padding[i] for i in (0, 1)]
        if min(sides) < 1:
            raise self.error("the padding leaves no output. Use less.", "padding")
        shape = (connectivity.outputs, *sides)
        self.check_size(shape)
        y = transposed_convolve(x, weight, shape, connectivity.transposed(), self.stride, self.padding)
        scope.offer(y)
        return ops.scale_and_shift(y, None, bias) if bias else y


@register_layer
class Transposed(Layer):
    """The transpose of a `full` layer or a convolution, with its weights: from its outputs back to its inputs."""

    name = "transposed"
    shorthand = "of"
    can_scan = False

    of: str = Field(description="the layer, as NODE.NUMBER")
    bias: bool = Field(True, description="a new one")

    @property
    def borrows(self) -> str:
        return self.of

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        if not (product := scope.store.products.get(self.of)):
            known = ", ".join(scope.store.products) or "none"
            raise self.error(f"'{self.of}' is no earlier full layer or undilated convolution. Those are: {known}.")
        if x.size != product.size:
            raise self.error(f"{self.of} gives {show(product.shape)}, but {show(x.shape)} arrive here.")
        y = reshape(transposed(product, x), product.inputs[0].shape)
        if not self.bias:
            return y
        biased = reshape(y, (y.size, 1, 1)) if product.kind == "dense" else y
        return reshape(ops.scale_and_shift(biased, None, scope.parameter("bias", biased.shape[:1], 0)), y.shape)


@register_layer
class Upsample(Layer):
    """Repeats each row and column."""

    name = "upsample"
    shorthand = "size"
    can_scan = False

    size: Size = (2, 2)

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        self.check_size((*x.shape, *self.size))
        rows, columns = (np.repeat(np.arange(x.shape[1 + i]), self.size[i]) for i in (0, 1))
        return ops.remap(x, rows, columns)


@register_layer
class Reshape(Layer):
    """The same values in another shape, in the order map, row, column."""

    name = "reshape"
    shorthand = "shape"
    can_scan = False

    shape: Dimensions = Field(description="[maps, rows, columns], [rows, columns] or [n]")

    def build(self, scope: Scope, x: Tensor) -> Tensor:
        if math.prod(self.shape) != x.size:
            raise self.error(f"{show(x.shape)} is {x.size:,} values, and {show(self.shape)} is not. Change the shape.")
        return reshape(x, as_maps(self.shape))
