"""Each layer as ONNX nodes."""

import math
from dataclasses import dataclass

import numpy as np

from eblcli.engine.graph import Shape
from eblcli.engine.ops.pointwise import STDSIG_HEIGHT, STDSIG_STEEPNESS
from eblcli.errors import InputError
from eblcli.model.model import Model
from eblcli.modules import convolution, decoding, full, normalization, padding, pooling, rbm, selecting
from eblcli.modules.base import Layer

from .onnx_graph import Graph

SAME_IN_ONNX = {"tanh": "Tanh", "sigmoid": "Sigmoid", "relu": "Relu", "abs": "Abs"}
SAME_IN_ONNX |= dict.fromkeys(["dropout", "noise", "distort"], "Identity")


@dataclass(frozen=True)
class Placed:
    """A layer in a trained model, with the shapes that it had in training."""

    layer: Layer
    arrays: dict[str, np.ndarray]
    before: Shape
    after: Shape

    @classmethod
    def at(cls, model: Model, node: str, index: int) -> "Placed":
        prefix, states = f"{model.structure.owner(node)}.{index}.", model.trial.states(node)
        arrays = {
            key.removeprefix(prefix): a
            for key, a in (model.parameters | model.store.fixed).items()
            if key.startswith(prefix)
        }
        return cls(model.structure.layers(node)[index], arrays, states[index].shape, states[index + 1].shape)

    def kernels(self) -> np.ndarray:
        """[output, input, row, column], with zeros where the table has no connection."""
        (sources, targets), weight = self.arrays["table"].T, self.arrays["weight"]
        dense = np.zeros((self.after[0], self.before[0], *weight.shape[1:]), np.float32)
        dense[targets, sources] = weight
        return dense


def add_layer(g: Graph, model: Model, placed: Placed, x: str) -> str:
    layer, weight, bias = placed.layer, placed.arrays.get("weight"), placed.arrays.get("bias")
    maps, rows, columns = placed.before
    match layer:
        case rbm.Rbm() | rbm.ConvolutionalRbm():
            return _hidden_means(g, placed, x)
        case convolution.Convolution() | full.Full():
            return g.scale_and_shift(_product(g, placed, x), None, bias)
        case decoding.Transposed():
            node, _, index = layer.of.partition(".")
            y = _product(g, Placed.at(model, node, int(index)), x, transposes=True)
            if bias is not None and bias.size == math.prod(placed.after):
                return g("Add", y, bias.reshape(placed.after))
            return g.scale_and_shift(y, None, bias)
        case decoding.Upsample():
            y = g("Gather", x, np.arange(rows).repeat(layer.size[0]).tolist(), axis=2)
            return g("Gather", y, np.arange(columns).repeat(layer.size[1]).tolist(), axis=3)
        case decoding.Reshape():
            return g.reshape(x, *placed.after)
        case pooling.Pooling():
            return _pooled(g, layer, placed, x)
        case pooling.GlobalMaxPool() | pooling.GlobalAveragePool():
            kind = "MaxPool" if isinstance(layer, pooling.GlobalMaxPool) else "AveragePool"
            return g(kind, x, kernel_shape=(rows, columns))
        case padding.ZeroPad():
            return g.pad(x, layer.before, layer.after or layer.before)
        case normalization.LocalNorm():
            return locally_normalized(g, layer, placed.before, x)
        case normalization.GlobalNorm():
            return standardized(g, x, 1, layer.EPSILON)
        case normalization.GroupNorm():
            return g.scale_and_shift(standardized(g, x, layer.groups, layer.epsilon), weight, bias)
        case selecting.Embedding():
            return g("Conv", x, np.reshape(placed.arrays["weight"], (-1, maps, 1, 1)))
        case selecting.SpatialSoftmax():
            return g.reshape(g("Mul", g("Softmax", g.reshape(x, maps, -1), axis=2), rows * columns), *placed.after)
        case selecting.Coordinates():
            return g("Concat", x, g.for_each_sample(layer.maps(rows, columns), x), axis=1)
    if layer.name in SAME_IN_ONNX:
        return g(SAME_IN_ONNX[layer.name], x)
    if layer.name in ("gain", "bias"):
        return g.scale_and_shift(x, weight, bias)
    if layer.name == "shrink":
        left = g("Relu", g.scale_and_shift(g("Abs", x), None, -np.abs(placed.arrays["weight"])))
        return g("Mul", g("Sign", x), left)
    if layer.name == "stdsig":  # (p − 1) / (p + 1) is tanh(½ log p)
        u = g("Mul", g("Min", g("Abs", x), 13), STDSIG_STEEPNESS)
        root = g("Add", g("Mul", u, g("Add", g("Mul", u, g("Add", g("Div", u, 3072), 1 / 128)), 1 / 8)), 1)
        return g("Mul", g("Mul", g("Sign", x), STDSIG_HEIGHT), g("Tanh", g("Mul", g("Log", root), 8)))
    raise InputError(f"The layer '{layer.name}' is from another package, and ebl cannot write it as ONNX.")


def _product(g: Graph, placed: Placed, x: str, transposes: bool = False) -> str:
    """A convolution's or a full layer's weighted sums, or their transpose."""
    layer, before, after = placed.layer, placed.before, placed.after
    if not isinstance(layer, convolution.Convolution):
        matrix = placed.arrays["weight"]
        if g.is_scanning:
            return g("Conv", x, matrix.reshape(-1, *before))
        return g.reshape(
            g("MatMul", g("Flatten", x), matrix if transposes else matrix.T), *(before if transposes else after)
        )
    kernels, window = placed.kernels(), {"strides": layer.stride, "pads": layer.padding * 2}
    is_backward = isinstance(layer, decoding.TransposedConvolution)
    x, (small, large) = g.reshape(x, *after) if transposes else x, (before, after) if is_backward else (after, before)
    kernels = kernels.swapaxes(0, 1) if is_backward else kernels
    if is_backward == transposes:
        return g("Conv", x, kernels, **window)
    spare = [
        large[1 + i] + 2 * layer.padding[i] - (small[1 + i] - 1) * layer.stride[i] - layer.kernel[i] for i in (0, 1)
    ]
    return g("ConvTranspose", x, kernels, output_padding=spare, **window)


def _pooled(g: Graph, layer: pooling.Pooling, placed: Placed, x: str) -> str:
    stride = (1, 1) if placed.after[1:] == (1, 1) and g.is_scanning else layer.stride or layer.size
    window = {"kernel_shape": layer.size, "strides": stride, "pads": layer.padding * 2}
    if isinstance(layer, pooling.MaxPool):
        return g("MaxPool", x, **window)
    if isinstance(layer, pooling.L2Pool):
        x = g("Add", g.pad(x, layer.padding, layer.padding), 1e-10)
        weights = (normalization.gaussian(n, 2) for n in layer.size)
        return g("Sqrt", g.filter(g("Mul", x, x), placed.before[0], np.outer(*weights), stride))
    y = g("AveragePool", x, count_include_pad=1, **window)
    if not isinstance(layer, pooling.Subsampling):
        return y
    if layer.append_zeros:
        y = g.pad(y, (0, 0), tuple(int((placed.before[1 + i] + 2 * layer.padding[i]) % stride[i] > 0) for i in (0, 1)))
    return g.scale_and_shift(y, placed.arrays["weight"] * math.prod(layer.size), placed.arrays.get("bias"))


def standardized(g: Graph, x: str, groups: int, epsilon: float) -> str:
    grouped = g.reshape(x, groups, -1)
    for _ in range(2):  # as in the layer itself, for flat pictures
        grouped = g("Sub", grouped, g.mean(grouped, 2))
    deviation = g("Sqrt", g("Add", g.mean(g("Mul", grouped, grouped), 2), epsilon))
    return g("Reshape", g("Div", grouped, deviation), g("Shape", x))


def locally_normalized(g: Graph, layer: normalization.LocalNorm, shape: Shape, x: str) -> str:
    before, after = tuple(n // 2 for n in layer.size), tuple((n - 1) // 2 for n in layer.size)

    def local_mean(values: str) -> str:
        values = g.mean(values, 1) if layer.across_maps else values
        if layer.mirror:  # symmetric before, and reflected after
            values = g.pad(values, (0, 0), after, "reflect")
            for axis in (axis for axis in (0, 1) if before[axis]):
                start = g("Gather", values, list(range(before[axis]))[::-1], axis=2 + axis)
                values = g("Concat", start, values, axis=2 + axis)
        else:
            values = g.pad(values, before, after)
        window = np.outer(*(normalization.gaussian(n, layer.gaussian) for n in layer.size))
        return g.filter(values, 1 if layer.across_maps else shape[0], window)

    if isinstance(layer, normalization.SubtractiveNorm | normalization.ContrastNorm):
        x = g("Sub", x, local_mean(x))
    if not isinstance(layer, normalization.DivisiveNorm):
        return x
    deviation = g("Sqrt", g("Add", local_mean(g("Mul", x, x)), layer.epsilon))
    return g("Div", x, g("Max", deviation, g.mean(deviation, 2, 3) if layer.threshold is None else layer.threshold))


def hidden_sums(g: Graph, placed: Placed, x: str) -> tuple[str, str, str]:
    """An RBM's visible units, their weighted sums, and those with the hidden biases."""
    layer, arrays = placed.layer, placed.arrays
    assert isinstance(layer, rbm.Stochastic)
    if getattr(layer, "history", 0):
        raise InputError("A temporal RBM answers by iterating, so it cannot be written as ONNX.")
    if layer.binarize == "threshold" and layer.visible == "binary":
        x = g("Cast", g("Greater", x, 0.5), to=1)
    is_full = isinstance(layer, rbm.Rbm)
    x = g.reshape(x, -1, 1, 1) if is_full else x
    centered = g.scale_and_shift(x, None, -arrays["visible_mean"]) if layer.centered else x
    pull = g("Conv", centered, arrays["weight"].T[..., None, None]) if is_full else _product(g, placed, centered)
    return x, pull, g.scale_and_shift(pull, None, arrays["bias"])


def pool_logits(g: Graph, placed: Placed, sums: str) -> str:
    """log Σ exp over each of an RBM's pools."""
    (tall, wide), (maps, rows, columns) = getattr(placed.layer, "pool", (1, 1)), placed.after
    return g("ReduceLogSumExp", g.reshape(sums, maps, rows, tall, columns, wide), axes=(3, 5), keepdims=0)


def _hidden_means(g: Graph, placed: Placed, x: str) -> str:
    return g("Sigmoid", pool_logits(g, placed, hidden_sums(g, placed, x)[2]))
