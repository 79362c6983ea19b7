"""Chooses how a convolution is computed with its maps in the lanes, and takes in the operations after it."""

import math
from dataclasses import dataclass, replace

from .. import kernels, ops
from ..connectivity import Grouped
from ..graph import Pair, Tensor
from .operations import computed, enter, inside, is_inside, packed, per_map, pitch_of, remapped, vectors_for, zeros

WEIGHT_COST = 12  # in multiply-adds, of fetching a weight from memory


@dataclass(frozen=True)
class Convolution:
    """activation(scale · convolve(x, weights) + bias + residual), on ordinary tensors."""

    x: Tensor
    weights: Tensor
    bias: Tensor
    groups: int
    out_shape: tuple[int, ...]
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    rounds_locally: bool = False
    scale: Tensor | None = None
    residual: Tensor | None = None
    activation: str | None = None

    @classmethod
    def of(cls, y: Tensor) -> "Convolution":
        """Takes a record for which `can_convolve` holds."""
        x, weights, bias = y.inputs
        if y.kind == "dense":
            return cls(x, weights, bias, 1, y.shape, x.shape[1:3])  # type: ignore[arg-type]
        geometry, attrs = y.attrs.geometry, y.attrs
        sizes = geometry.kernel, geometry.stride, attrs.padding
        return cls(x, weights, bias, geometry.connectivity.groups, y.shape, *sizes, attrs.rounds_locally)

    def scaled(self, scale: Tensor, shift: Tensor) -> "Convolution":
        both = ops.multiply(self.scale, scale) if self.scale else scale
        return replace(self, scale=both, bias=ops.add(ops.multiply(self.bias, scale), shift))

    @property
    def out_size(self) -> Pair:
        return self.out_shape[1], self.out_shape[2]

    @property
    def fan_in(self) -> int:
        return self.x.shape[0] // self.groups

    @property
    def fan_out(self) -> int:
        return self.out_shape[0] // self.groups

    def build(self) -> Tensor:
        """Returns the channels-last result."""
        if self.groups > 1 and self.fan_in == self.fan_out == 1:
            return self._depthwise()
        side = self._winograd_side()
        return self._by_winograd(side) if side else self._direct()

    def _finished(self, routine: "kernels.channels_last.Routine", *operands: Tensor) -> Tensor:
        residual = [inside(self.residual)] if self.residual else []
        shape = (*self.out_size, vectors_for(self.out_shape[0]))
        return computed(routine, [*operands, per_map(self.bias), *residual], shape)

    @property
    def _epilogue(self) -> "kernels.channels_last.Epilogue":
        return kernels.channels_last.Epilogue(True, self.residual is not None, self.activation)

    def _packed(self, groups: int = 1, **options: int) -> Tensor:
        fast, taps = kernels.channels_last, math.prod(self.kernel)
        outputs = fast.Loop(self.out_shape[0] // groups, self.fan_in * taps)
        routine = fast.Pack(
            outputs,
            fast.Loop(self.fan_in, taps),
            taps,
            fast.Loop(groups, outputs.turns * outputs.step),
            is_scaled=self.scale is not None,
        )
        return packed(replace(routine, **options), self.weights, self.scale)  # type: ignore[arg-type]

    def _depthwise(self) -> Tensor:
        x, fast = inside(self.x), kernels.channels_last
        sizes = x.shape[:2], self.out_size, pitch_of(x), self.kernel, self.stride, self.padding
        return self._finished(fast.Windows("weighted", *sizes, self._epilogue), x, self._packed(panel=1))  # type: ignore[arg-type]

    def _direct(self) -> Tensor:
        fast, lanes = kernels.channels_last, kernels.vectors.LANES
        if is_inside(self.x):
            rows, columns = (range(-m, size + m) for size, m in zip(self.x.shape[1:], self.padding, strict=True))
            x = remapped(inside(self.x), rows, columns)
            pitch = pitch_of(x)
        else:  # the few maps of a picture lie close together
            x, pitch = enter(self.x, self.x.shape[0], self.padding), self.x.shape[0]
        bundle = lanes // self.fan_out if self.groups > 1 and self.fan_out < lanes else 1
        groups, run, row = self.groups // bundle, bundle * self.fan_in, (self.x.shape[2] + 2 * self.padding[1]) * pitch
        across = fast.Loop(self.kernel[1], pitch)
        if run == pitch:  # a row of the window is one run
            run, across = run * across.turns, fast.Loop(1, 0)
        vectors = vectors_for(bundle * self.fan_out)
        routine = fast.Product(
            (fast.Loop(self.out_size[0], self.stride[0] * row), fast.Loop(self.out_size[1], self.stride[1] * pitch)),
            (fast.Loop(self.kernel[0], row), across),
            run,
            vectors,
            groups * vectors * lanes,
            fast.Loop(groups, bundle * self.fan_in),
            vectors * lanes,
            self._epilogue,
        )
        return self._finished(routine, x, self._packed(groups, bundle=bundle))

    def _winograd_side(self) -> int:
        """Returns the side of the squares of outputs that is fastest, or 0 for the direct sum."""
        if (self.kernel, self.stride, self.groups) != ((3, 3), (1, 1), 1) or self.rounds_locally:
            return 0
        connections, maps = self.fan_in * self.fan_out, self.fan_in + self.fan_out
        costs = {0: 9 * connections * (math.prod(self.out_size) + WEIGHT_COST)}
        for side in (2, 4):
            method = kernels.channels_last.Transform(side, self.out_size, maps)
            costs[side] = (
                method.points * connections * (method.units + WEIGHT_COST) + method.work * kernels.vectors.LANES
            )
        return min(costs, key=costs.__getitem__)

    def _by_winograd(self, side: int) -> Tensor:
        x, fast, vectors = inside(self.x), kernels.channels_last, vectors_for(self.fan_out)
        before = fast.InputTransform(side, self.out_size, pitch_of(x), (x.shape[0], x.shape[1]), self.padding)
        after = fast.OutputTransform(side, self.out_size, vectors * kernels.vectors.LANES, self._epilogue)
        points = fast.Loop(before.points, before.point_step)
        product = fast.Product.of_matrices(
            fast.Loop(before.units, before.pitch), self.fan_in, vectors, after.pitch, points, after.point_step
        )
        at_points = computed(before, [x, zeros(before.pitch)])
        size = (vectors_for(after.buffers["x"]),)
        return self._finished(after, computed(product, [at_points, self._packed(side=side)], size))


def can_convolve(y: Tensor) -> bool:
    """Says whether a record is a dense product, or a convolution whose groups of outputs fit into vectors."""
    if y.kind == "dense":
        return len(y.inputs[0].shape) == 3
    connectivity, lanes = y.attrs.geometry.connectivity, kernels.vectors.LANES
    if (
        not isinstance(connectivity, Grouped)
        or connectivity.is_input_major
        or connectivity.inputs != y.inputs[0].shape[0]
    ):
        return False
    fan_out = connectivity.outputs // connectivity.groups
    is_depthwise = connectivity.groups == connectivity.inputs == connectivity.outputs
    fills_vectors = fan_out % lanes == 0 or (lanes % fan_out == 0 and connectivity.outputs % lanes == 0)
    return y.attrs.geometry.copies == 1 and (connectivity.groups == 1 or is_depthwise or fills_vectors)
